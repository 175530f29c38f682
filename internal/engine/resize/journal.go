package resize

import (
	"context"
	"fmt"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/volume"
	"github.com/untorn-kv/untorn/journal"
)

// The records of a batch must fit the journal, and a small volume has a short journal. So
// that the limit on a batch follows MaxSize and not the size that the volume happens to have,
// a batch that needs a longer journal makes the volume grow, and the journal moves into the
// added blocks.

// MaxBatchBytes is what the longest journal holds that the volume has or can grow by itself.
func (g *Grower) MaxBatchBytes() int64 { return journal.Capacity(g.longestJournal.Load()) }

// FitBatch grows the volume until its journal holds this many bytes of records. If they
// are more than [Grower.MaxBatchBytes] by the time that it has the turn, it does nothing.
func (g *Grower) FitBatch(ctx context.Context, recordBytes int64) error {
	if err := g.takeTurn(ctx); err != nil {
		return err
	}
	defer g.endTurn()
	defer g.publish()
	sb, needed := g.Store.Superblock(), journal.BlocksFor(recordBytes)
	if needed <= sb.JournalBlocks || recordBytes > g.MaxBatchBytes() {
		return nil
	}
	// Twice what is needed spares a run of ever larger batches a move for each.
	err := g.growUnasked(ctx, sb.Blocks, min(2*needed, g.longestJournal.Load()), true)
	if volume.NoRoom(err) {
		err = g.growUnasked(ctx, sb.Blocks, needed, true)
	}
	if volume.NoRoom(err) {
		// Both errors are true, and a caller that splits what is too large can still delete.
		return fmt.Errorf("%w: the batch is %w for the journal of %d bytes, and the file system has no room for a longer one: "+
			"split the batch, or make room there (%w)", fault.ErrFull, fault.ErrTooLarge, sb.JournalBlocks*blockdev.BlockSize, err)
	}
	return err
}
