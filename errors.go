package untorn

import (
	"io/fs"

	"github.com/untorn-kv/untorn/internal/fault"
)

// Test for these with [errors.Is]: most come wrapped with where and what.
var (
	// ErrNotFound means that the key has no value.
	ErrNotFound = fault.ErrNotFound
	// ErrFull means that the volume has no room for a write, and cannot grow. Its text
	// says whether Options.MaxSize or the file system is the limit. It is not sticky:
	// delete keys or make room, and write again.
	//
	// A full volume still takes deletes, and writes that store no more than they replace,
	// out of a reserve: a 64th of the volume, from 256 KiB to 16 MiB. Two things can wear
	// that down until keys are deleted: an index that grows as new keys take the place of
	// others, and dead bytes that are spread too thinly among small values to be gathered.
	ErrFull = fault.ErrFull
	// ErrCorrupt means that stored bytes, or a backup's, are damaged or missing.
	ErrCorrupt = fault.ErrCorrupt
	// ErrClosed means that the engine has been closed.
	ErrClosed = fault.ErrClosed
	// ErrLocked means that the volume is open elsewhere, or the device mounted.
	// On Linux its text names the process, if this one may see it.
	ErrLocked = fault.ErrLocked
	// ErrReadOnly means a write to an engine opened with Options.ReadOnly.
	ErrReadOnly = fault.ErrReadOnly
	// ErrTooLarge means that a key, value or batch is past its limit.
	ErrTooLarge = fault.ErrTooLarge
	// ErrEmptyKey means a key, or the end of a range, of no bytes.
	ErrEmptyKey = fault.ErrEmptyKey
	// ErrNotFormatted means that the path holds no complete volume.
	ErrNotFormatted = fault.ErrNotFormatted
	// ErrNotBlank means that Format or Restore found data that it would destroy.
	ErrNotBlank = fault.ErrNotBlank
	// ErrVersion means that a volume or backup needs a later release.
	ErrVersion = fault.ErrVersion
	// ErrContractNotMet means that ModeFsyncFree is not known to be safe here, or that
	// writes are known not to be durable in any mode, as on ext4 with nobarrier.
	ErrContractNotMet = fault.ErrContractNotMet
	// ErrExpired means that a snapshot, scan, backup or check stood still while writers
	// needed the space that it held. No write has been refused, so start the read again.
	ErrExpired = fault.ErrExpired
	// ErrEnded means a call on a [Tx] that has ended, or on a [Snapshot] or [Cursor] that is closed.
	ErrEnded = fault.ErrEnded
	// ErrConflict means that [Tx.Commit] wrote nothing, because another write has changed what the
	// transaction read. Run the transaction again.
	ErrConflict = fault.ErrConflict
	// ErrStalled means that a transaction's function kept waiting for a write which had
	// to wait for the transaction: see [Engine.Update].
	ErrStalled = fault.ErrStalled
	// ErrFailed means that a write or flush failed, and the engine writes no
	// more until it is reopened. Calls that were in flight may or may not have
	// taken effect. Reads go on, unless the device stopped reading halfway through
	// a batch or a range delete: half of one is never shown.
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
