package untorn

import (
	"io/fs"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

// These are the errors that callers may want to handle. Test for them with [errors.Is], because
// most are returned wrapped with the operation, the path and other details.
var (
	// ErrNotFound means that the key does not exist.
	ErrNotFound = fault.ErrNotFound
	// ErrFull means that the volume has no space for a write and cannot grow. The message says
	// whether Options.MaxSize or the file system is the limit. The engine stays usable: delete keys
	// or free some disk space, and write again.
	//
	// A full volume still takes deletes, and writes that store no more than they replace,
	// out of a reserve: a 64th of the volume, and at least 256 KiB. New keys that take the place of
	// others can use up that reserve if they share shorter prefixes, if the volume is mostly index,
	// or if it was filled by an earlier release or while it could still grow. Keys must then be
	// deleted. An expiry takes room, so a full volume refuses to give one to a key that has none.
	ErrFull = fault.ErrFull
	// ErrCorrupt means that data in a volume or a backup is damaged or missing.
	ErrCorrupt = fault.ErrCorrupt
	// ErrClosed means that the engine has been closed.
	ErrClosed = fault.ErrClosed
	// ErrLocked means that the volume is already open, in this process or another, or that the
	// block device is mounted. On Linux, the message names the process that holds the volume, if
	// the caller has permission to see it.
	ErrLocked = fault.ErrLocked
	// ErrReadOnly means that a write was attempted on an engine opened with Options.ReadOnly, or
	// through a [Namespace] of a [Snapshot].
	ErrReadOnly = fault.ErrReadOnly
	// ErrTooLarge means that a key, value, batch or transaction exceeds its size limit. See
	// [MaxKeySize], [MaxValueSize] and [Batch].
	ErrTooLarge = fault.ErrTooLarge
	// ErrEmptyKey means that a key is empty, or that the end of a range is empty but not nil.
	ErrEmptyKey = fault.ErrEmptyKey
	// ErrNotFormatted means that the file or device does not hold a complete volume. It may never
	// have been formatted, or a [Load] or [Restore] may have been interrupted.
	ErrNotFormatted = fault.ErrNotFormatted
	// ErrNotBlank means that [Format], [Load] or [Restore] refused to overwrite existing data.
	ErrNotBlank = fault.ErrNotBlank
	// ErrBrokenChain means that the backups given to [RestoreChain] are not a full backup followed
	// by each of its incremental backups in order.
	ErrBrokenChain = fault.ErrBrokenChain
	// ErrVersion means that a volume or backup is in a format that needs a newer release.
	ErrVersion = fault.ErrVersion
	// ErrContractNotMet means that the storage cannot provide the durability that was asked for.
	// Either [ModeFsyncFree] was requested on a device that is not known to be safe without
	// flushes, or writes are known not to be durable in any mode, as on ext4 mounted with
	// nobarrier.
	ErrContractNotMet = fault.ErrContractNotMet
	// ErrExpired means that a snapshot, transaction, cursor, scan, backup or verification was ended
	// because writers needed the disk space of the old versions that it held. The writers were not
	// refused. Start the read again. See [Snapshot].
	//
	// From a call that takes a [Position], it means that the volume cannot tell what has changed
	// since that position. Start again with a full copy.
	ErrExpired = fault.ErrExpired
	// ErrDiverged means that a [Position] names a state that this volume never had. The position is
	// from another volume, or from a copy that has been written to separately. Such an error also
	// matches [ErrExpired], which alone means that the position is too old.
	ErrDiverged = fault.ErrDiverged
	// ErrEnded means that a [Tx] was used after it ended, or a [Snapshot] or [Cursor] after it was
	// closed.
	ErrEnded = fault.ErrEnded
	// ErrConflict means that [Tx.Commit] wrote nothing, because another write changed something
	// that the transaction had read, or because the transaction was open too long to be checked.
	// Run the transaction again. See [Engine.Begin].
	ErrConflict = fault.ErrConflict
	// ErrStalled means that the function passed to [Engine.Update] kept waiting for a write that
	// was itself waiting for the transaction. The usual cause is that the function writes through
	// the Engine instead of the [Tx].
	ErrStalled = fault.ErrStalled
	// ErrFailed means that a disk write or flush failed, and that the engine refuses all writes
	// until it is reopened. Writes that were in flight may or may not have taken effect. Reads
	// continue to work, and see every acknowledged write.
	ErrFailed = fault.ErrFailed
)

// pathError gives err an operation and a path, unless it is nil.
func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: withoutPath(err, path)}
}

func withoutPath(err error, path string) error {
	if named, ok := err.(*fs.PathError); ok && named.Path == path { //nolint:errorlint // only the outermost can be cut off
		return named.Err
	}
	return err
}
