package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/internal/engine/state"
)

// Rewrite makes checkpoints until the last one reaches none of the selected blobs that were saved
// before the call. Those are the blobs of the index, both copies of its root, and the space map. Each
// checkpoint rewrites a few MiB, beside the writers.
//
// A blob that cannot be read stays where it is. Rewrite then finishes the rest, and returns that error.
// It expires no view, and fails with ErrFull if views keep the room that it needs.
func (c *Checkpointer) Rewrite(ctx context.Context, selected func(*datazone.Pointer) bool) error {
	return c.rewrite(ctx, &index.Rewrite{Select: func(ref []byte) bool {
		p, err := c.store.Zone().Parse(ref)
		return err == nil && selected(&p)
	}}, nil)
}

// Purge is Rewrite of every blob. The index then keeps nothing of the keys whose deletes were applied
// before the call: see [index.Rewrite]. rewritten, if set, is told the bytes of each step.
func (c *Checkpointer) Purge(ctx context.Context, rewritten func(bytes int64)) error {
	return c.rewrite(ctx, &index.Rewrite{}, rewritten)
}

// DropDeleted makes checkpoints until the changes that were applied before the call have all gone into
// the index's tree. The saved index then takes no room for keys that were deleted.
func (c *Checkpointer) DropDeleted(ctx context.Context) error {
	return c.rewrite(ctx, &index.Rewrite{Select: func([]byte) bool { return false }, Flatten: true}, nil)
}

func (c *Checkpointer) rewrite(ctx context.Context, r *index.Rewrite, rewritten func(bytes int64)) error {
	pause := c.journal.Pacer(c.late)
	for !r.Done() {
		if err := c.health.Admit(); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		// Another checkpoint may come first and take the step. It has ended when Save returns.
		before := r.Bytes
		c.store.RewriteNext(r)
		if err := c.Save(nil); err != nil {
			return err
		}
		if rewritten != nil {
			rewritten(r.Bytes - before)
		}
		if r.Stalled() {
			if err := c.awaitViews(ctx); err != nil {
				return err
			}
		}
		pause()
	}
	return state.IndexError(r.Err())
}

// awaitViews is for a rewrite that lacks room, perhaps because views keep the blobs that it has replaced.
// It returns once they keep fewer blocks, or none. It fails with ErrFull if that takes too long.
func (c *Checkpointer) awaitViews(ctx context.Context) error {
	const patience, interval = 5 * time.Second, 5 * time.Millisecond
	blocks, start := c.store.Space(), meter.Now()
	for kept := blocks.Pressure().Kept; kept > 0 && blocks.Pressure().Kept >= kept; time.Sleep(interval) {
		if c.health.Interrupted(ctx) != nil || meter.Now()-start > patience {
			return cmp.Or(c.health.Interrupted(ctx),
				fmt.Errorf("%w: open snapshots or readers keep the room in which to rewrite the index; close them, and try again", fault.ErrFull))
		}
	}
	return nil
}
