package untorn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/untorn-kv/untorn/internal/archive"
	"github.com/untorn-kv/untorn/internal/engine/check"
)

// Backup writes a point-in-time copy of every key, value and expiry to w, in a checksummed format
// that [Restore] reads. To write only what has changed since an earlier backup, use
// [Engine.BackupWith].
//
// Writers continue during a backup. Old versions of keys use disk space until the backup has read
// them, so on a full volume writers may have to wait for it. A backup never makes a write fail: if
// w blocks for two seconds while writers need that space, the backup fails with [ErrExpired] and
// the writers continue.
//
// If a value or part of the index is damaged, Backup fails with [ErrCorrupt]. If a disk read fails,
// Backup returns the device's error instead, because the data may still be intact.
func (e *Engine) Backup(ctx context.Context, w io.Writer) error {
	_, err := e.BackupWith(ctx, w, BackupOptions{})
	return err
}

// BackupOptions configures [Engine.BackupWith]. The zero value asks for a full backup.
type BackupOptions struct {
	// Since makes the backup incremental: it then holds only the changes since this position. Use
	// the position of an earlier backup of the same volume, from its [BackupResult] or from
	// [BackupPosition].
	Since Position
	// Format is the number of the backup format to write. Zero means the current format, which is
	// 2. Format 1 is for going back to a release that reads no other. A backup of format 1 cannot be
	// incremental or be followed by one, and it fails if a key has an expiry.
	Format int
}

func (o BackupOptions) validate() error {
	switch {
	case o.Format < 0 || o.Format > archive.Format2:
		return fmt.Errorf("there is no backup format %d: use 2, or 1 for an earlier release", o.Format)
	case o.Format == archive.Format1 && !o.Since.IsZero():
		return errors.New("a backup of format 1 cannot be incremental: make a full one, or use the current format")
	}
	return nil
}

// A BackupResult describes a backup that has been written.
type BackupResult struct {
	// Position is the state of the volume that the backup restores. It is zero for format 1.
	Position Position
	// Keys is the number of keys that the backup stores. Deletes is the number of deletes and range
	// deletes, which only an incremental backup has.
	Keys, Deletes int64
}

// BackupWith is like [Engine.Backup], but can write an incremental backup, which [RestoreChain]
// restores on top of the backups before it. An incremental backup reads only the parts of the index
// and the values that have changed.
//
// If opts.Since is older than the deletes that the volume remembers, or belongs to another volume,
// BackupWith writes nothing and returns [ErrExpired]. Make a full backup then.
func (e *Engine) BackupWith(ctx context.Context, w io.Writer, opts BackupOptions) (BackupResult, error) {
	if err := opts.validate(); err != nil {
		return BackupResult{}, pathError("backup", e.path, err)
	}
	done, err := check.Backup(ctx, e.store, w, cmp.Or(opts.Format, archive.Format2), opts.Since.at)
	return BackupResult{Position: Position{done.Position}, Keys: done.Puts, Deletes: done.Deletes}, pathError("backup", e.path, err)
}

// BackupPosition returns the position of the backup in r, for use as [BackupOptions.Since]. It reads
// only the backup's header, and so does not check that the rest is intact.
func BackupPosition(r io.Reader) (Position, error) {
	in, err := archive.NewReader(r, MaxKeySize, MaxValueSize)
	if err != nil {
		return Position{}, err
	}
	position := Position{in.Position}
	if position.IsZero() {
		return position, fmt.Errorf("the backup has format %d and no position, so no incremental backup can follow it: make a full backup first", in.Format)
	}
	return position, nil
}
