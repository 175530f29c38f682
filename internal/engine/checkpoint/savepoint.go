package checkpoint

import (
	"context"

	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/internal/engine/state"
)

// A savepoint makes any number of commits take effect together. It is a checkpoint whose blocks are
// all held, and which the superblock copies go on naming while later checkpoints come and go. The
// copies are marked clean, so that no Open replays the journal after them. A crash or a Close
// therefore takes the volume back to the savepoint, and the next Open has nothing to undo.
//
// The engine otherwise works as always, and keeps its real last checkpoint and the journal after it
// whole. So one update of the superblock, which names that checkpoint, ends the savepoint.
//
// Acknowledged writes can be undone meanwhile, so a savepoint is only for an engine with one user, who knows.

// BeginSavepoint makes a savepoint of the commits that are visible now. It fails with ErrFull if
// the volume has no room to keep one. The savepoint is in force even then.
func (c *Checkpointer) BeginSavepoint(ctx context.Context) error {
	c.store.CatchUp()
	c.store.HoldNextCheckpoint()
	if err := c.Save(nil); err != nil {
		return err
	}
	// The savepoint's index will not be freed, so checkpoints need more room than has been kept for them.
	blocks := c.store.Space()
	if err := blocks.Reserve(ctx, space.Need{}, space.Ordinary); err != nil {
		return err
	}
	blocks.Cancel(space.Need{})
	return nil
}

// EndSavepoint makes the commits that have been acknowledged since [Checkpointer.BeginSavepoint] survive a crash.
func (c *Checkpointer) EndSavepoint() error {
	c.store.CatchUp() // Until the last commit is applied, only the savepoint shows that the volume is a standby.
	err := c.Amend(func(*superblock.Superblock) { c.savepoint = nil })
	if err == nil {
		c.store.Space().EndSavepoint()
	}
	return err
}

// noteSavepoint takes in a checkpoint that has been written. It needs saving.
func (c *Checkpointer) noteSavepoint(next *state.Checkpoint) {
	if next.Savepoint {
		c.store.Space().HoldSavepoint(next.Ledger.Clone(), next.Map)
		c.savepoint = new(next.Superblock)
	}
}

// stored returns what the superblock copies are to hold in place of sb. It needs saving.
func (c *Checkpointer) stored(sb *superblock.Superblock) *superblock.Superblock {
	if c.savepoint == nil {
		return sb
	}
	kept := *c.savepoint
	// The volume may have grown since, or shrunk by blocks that the savepoint does not hold. Its map takes the added blocks as free.
	kept.Truncate = sb.Truncate
	kept.Features, kept.Blocks, kept.JournalBlocks, kept.Moved = sb.Features, sb.Blocks, sb.JournalBlocks, sb.Moved
	// Journal blocks name an epoch, and one that is later than the superblock's would look like a lost write.
	kept.Epoch, kept.Clean = sb.Epoch, true
	return &kept
}
