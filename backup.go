package untorn

import (
	"context"
	"io"

	"github.com/untorn-kv/untorn/internal/engine/check"
)

// Backup writes a point-in-time copy of every key and value to w, in a checksummed format that
// [Restore] reads.
//
// Writers continue during a backup. Old versions of keys use disk space until the backup has read
// them, so on a full volume writers may have to wait for it. A backup never makes a write fail: if
// w blocks for two seconds while writers need that space, the backup fails with [ErrExpired] and
// the writers continue.
//
// If a value or part of the index is damaged, Backup fails with [ErrCorrupt]. If a disk read fails,
// Backup returns the device's error instead, because the data may still be intact.
func (e *Engine) Backup(ctx context.Context, w io.Writer) error {
	return pathError("backup", e.path, check.Backup(ctx, e.store, w))
}
