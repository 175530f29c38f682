package untorn

import (
	"context"
	"io"

	"github.com/untorn-kv/untorn/internal/check"
)

// Backup writes every key and value as of one moment to w, in a checksummed format
// for [Restore]. Writers go on beside it. What they overwrite or delete of that moment
// stays taken until the backup has read it, so on a full volume they may wait for it.
// They never fail for its sake: if w stalls for two seconds while they need that space,
// the backup fails with [ErrExpired].
//
// A damaged value or index fails it with [ErrCorrupt]. A failed read is no proof of damage,
// and fails it with the device's own error.
func (e *Engine) Backup(ctx context.Context, w io.Writer) error {
	return pathError("backup", e.path, check.Backup(ctx, e.store, w))
}
