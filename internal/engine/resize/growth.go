package resize

import (
	"context"
	"fmt"
	"log/slog"
	"syscall"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/disk/volume"
)

// A volume grows in four steps, beside the writers:
//
//  1. The added blocks are readied. No superblock names them yet.
//  2. If the journal is to move, commits start to go to both its places.
//  3. Both superblock copies get the new size, with a checkpoint if the journal moves.
//  4. The added blocks become free, and so do those that the journal has left.

// Grow gives the volume the size that a caller asks for, whatever the policy.
func (r *Resizer) Grow(ctx context.Context, opts volume.GrowOptions) error {
	if err := r.changing.Lock(ctx); err != nil {
		return err
	}
	defer r.changing.Unlock()
	defer r.publish()
	sb := r.Store.Superblock()
	next, err := r.Volume.Plan(&sb, opts.Size)
	if err != nil {
		return err
	}
	if next.Blocks == sb.Blocks {
		r.floor.Store(sb.Blocks)
		return nil
	}
	if length := r.Policy.dueJournal(&sb, next.Blocks); length > next.JournalBlocks && sb.Blocks+length < next.Blocks {
		next.MoveJournal(sb.Blocks, length)
	}
	if err := r.growTo(ctx, &sb, &next, opts.Progress, slog.LevelInfo); err != nil {
		return err
	}
	r.floor.Store(next.Blocks)
	return nil
}

// growUnasked grows to at least this size and this length of journal, within the policy's
// limit. With considerate, it leaves the file system what [keptFree] says. It needs changing.
func (r *Resizer) growUnasked(ctx context.Context, size, journal int64, considerate bool) error {
	sb := r.Store.Superblock()
	next := r.Policy.plan(&sb, size, journal)
	room, added := r.Volume.Room(), (next.Blocks-sb.Blocks)*blockdev.BlockSize
	if kept := keptFree(room, next.Blocks*blockdev.BlockSize); considerate && room.Total > 0 && room.Free-added < kept {
		why := "for other programs"
		if room.CopyOnWrite {
			why = "for other programs, and because the file system copies this file on write"
		}
		return fmt.Errorf("%w: %d bytes are free, and a volume that grows by itself leaves %d %s",
			syscall.ENOSPC, max(room.Free, 0), kept, why)
	}
	level := slog.LevelDebug
	if r.Policy.worthLogging(sb.Blocks, next.Blocks) {
		level = slog.LevelInfo
	}
	return r.growTo(ctx, &sb, &next, nil, level)
}

// growTo takes the four steps, and logs the growth at this level. It needs changing.
func (r *Resizer) growTo(ctx context.Context, sb, next *superblock.Superblock, report func(done, total int64), level slog.Level) error {
	err := r.Volume.Extend(sb, next, r.pace(ctx, r.Policy.headroom(sb.Blocks)), report)
	if err != nil {
		return err
	}
	if next.RingStart() == sb.RingStart() {
		err = r.Checkpoints.Amend(func(sb *superblock.Superblock) { sb.Blocks = next.Blocks })
	} else {
		err = r.moveJournal(next)
	}
	if err != nil {
		return err
	}
	r.snug = false
	if err := r.relayout(); err != nil {
		return err
	}
	r.Log.Log(ctx, level, "the volume has grown", "size", next.Blocks*blockdev.BlockSize, "journal", next.JournalBlocks*blockdev.BlockSize)
	return r.signpost(ctx, next)
}

// pace leaves the device to the writers, unless they are about to need the room.
func (r *Resizer) pace(ctx context.Context, headroom int64) volume.Pace {
	pause := r.Pipeline.Pacer(func() bool {
		p := r.Store.Space().Pressure()
		return p.First != nil || late(max(p.Spare, 0), headroom)
	})
	return func() (gently bool, err error) {
		pause()
		return r.Store.Space().Pressure().First == nil, r.Health.Interrupted(ctx)
	}
}
