package resize

import (
	"context"
	"fmt"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/disk/volume"
	"github.com/untorn-kv/untorn/journal"
)

// The records of a batch must fit the journal, and a small volume has a short journal. So
// that the limit on a batch follows MaxSize and not the size that the volume happens to have,
// a batch that needs a longer journal makes the volume grow, and the journal moves into the
// added blocks.

// MaxBatchBytes is what the longest journal holds that the volume has or can grow by itself.
func (r *Resizer) MaxBatchBytes() int64 { return journal.Capacity(r.longestJournal.Load()) }

// FitBatch grows the volume until its journal holds this many bytes of records. If they
// are more than [Resizer.MaxBatchBytes] by the time that it has the lock, it does nothing.
func (r *Resizer) FitBatch(ctx context.Context, recordBytes int64) error {
	if err := r.changing.Lock(ctx); err != nil {
		return err
	}
	defer r.changing.Unlock()
	defer r.publish()
	sb, needed := r.Store.Superblock(), journal.BlocksFor(recordBytes)
	if needed <= sb.JournalBlocks || recordBytes > r.MaxBatchBytes() {
		return nil
	}
	// Twice what is needed spares a run of ever larger batches a move for each.
	err := r.growUnasked(ctx, sb.Blocks, min(2*needed, r.longestJournal.Load()), true)
	if volume.NoRoom(err) {
		err = r.growUnasked(ctx, sb.Blocks, needed, true)
	}
	if volume.NoRoom(err) {
		// Both errors are true, and a caller that splits what is too large can still delete.
		return fmt.Errorf("%w: the batch is %w for the journal of %d bytes, and the file system has no room for a longer one: "+
			"split the batch, or make room there (%w)", fault.ErrFull, fault.ErrTooLarge, sb.JournalBlocks*blockdev.BlockSize, err)
	}
	return err
}

// moveJournal gives both superblock copies the size and the journal of next. The journal's
// new place must hold zeros. It needs changing.
func (r *Resizer) moveJournal(next *superblock.Superblock) error {
	if err := r.Pipeline.Mirror(next.Ring()); err != nil {
		return err
	}
	err := r.Checkpoints.Save(func(sb *superblock.Superblock) {
		sb.Blocks = next.Blocks
		sb.MoveJournal(next.RingStart(), next.JournalBlocks)
	})
	if err != nil {
		return err
	}
	return r.Pipeline.LeaveRing()
}

// signpost says in the journal's first place where it is now. The journal has moved already, so nothing ends this early.
func (r *Resizer) signpost(ctx context.Context, sb *superblock.Superblock) error {
	pace := r.pace(ctx, 0)
	return r.Volume.Signpost(sb, func() (bool, error) {
		gently, _ := pace()
		return gently, nil
	})
}
