package untorn

import (
	"context"
	"fmt"
	"io"

	"github.com/untorn-kv/untorn/internal/archive"
)

// Backup writes every key and value as of one moment to w, in a checksummed format
// for [Restore]. Writers go on and never wait for it, but what they overwrite or
// delete of that moment stays taken until it ends.
//
// A damaged value or index fails it with [ErrCorrupt]. It fails with [ErrFull] if
// the volume gets so full that a checkpoint needs those blocks.
func (e *Engine) Backup(ctx context.Context, w io.Writer) error {
	e.checkpoints.mu.Lock()
	s, err := e.snapshot(ctx)
	e.checkpoints.mu.Unlock()
	if err != nil {
		return pathError("backup", e.path, err)
	}
	defer s.release()
	out := archive.NewWriter(w, s.at.totals)
	err = s.each(func(en entry) error {
		if en.damage != nil {
			return fmt.Errorf("%w: %s; run `untorn verify`, and overwrite or delete what it names", ErrCorrupt, en.damage.Detail)
		}
		return out.Add(en.key, en.value)
	})
	if err == nil {
		err = out.Finish()
	}
	return pathError("backup", e.path, err)
}
