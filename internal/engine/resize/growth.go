// Package resize owns the size of an open volume: when it grows by itself, and the
// steps by which it grows beside the writers.
//
//  1. The added blocks are readied. No superblock names them yet.
//  2. If the journal is to move, commits start to go to both its places.
//  3. Both superblock copies get the new size, with a checkpoint if the journal moves.
//  4. The added blocks become free, and so do those that the journal has left.
//
// Invariants:
//
//   - One growth is under way at a time. A crash leaves the old size or the new.
//   - No value or blob is put in a block that either superblock copy leaves out.
//   - The journal that either copy names holds every commit after that copy's checkpoint.
//   - By itself the volume never takes the file system's last room: see [keptFree].
//   - No growth uses up the room that the longest journal needs, unless it makes that journal.
//   - A file system that has no room changes nothing, and stops nothing.
//   - While there is room to spare, nothing runs and no timer is set.
//
// The package imports volume, store, commit and checkpoint. It has no lock: whoever
// grows the volume has the turn, and only a write that lacks room or a longer journal waits for that.
package resize

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/disk/volume"
	"github.com/untorn-kv/untorn/internal/engine/checkpoint"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/store"
)

// Config is what a [Grower] works on.
type Config struct {
	Health      *health.Health
	Log         *slog.Logger
	Volume      *volume.Volume
	Store       *store.Store
	Pipeline    *commit.Pipeline
	Checkpoints *checkpoint.Checkpointer
	Policy      Policy
	// MaxSize is the policy's limit in bytes, as the user gave it. It is for messages.
	MaxSize int64
}

// A Grower is safe for concurrent use.
type Grower struct {
	Config
	// turn is full while a growth is under way.
	turn chan struct{}
	// cramped says that the file system had no room at the last try. It needs the turn.
	cramped bool
	// longestJournal is the result of [Policy.longestJournal] for the present size.
	longestJournal atomic.Int64
	// grown tells the background that the size has changed.
	grown   chan struct{}
	running sync.WaitGroup
}

// New returns a grower that does nothing unasked until it is started.
func New(cfg Config) *Grower {
	if cfg.Volume.Stats().Info.Raw {
		cfg.Policy = Policy{}
	}
	g := &Grower{Config: cfg, turn: make(chan struct{}, 1), grown: make(chan struct{}, 1)}
	g.publish()
	return g
}

// publish passes on what the volume can still do by itself. It needs the turn.
func (g *Grower) publish() {
	sb := g.Store.Superblock()
	g.longestJournal.Store(g.Policy.longestJournal(&sb))
	g.Store.Space().SetCanGrow(!g.cramped && sb.Blocks < g.Policy.Limit)
}

// Wait returns when no growth is under way. The health must already refuse writes,
// so that no other begins.
func (g *Grower) Wait() {
	g.running.Wait()
	g.turn <- struct{}{}
	g.endTurn()
}

// takeTurn fails once the engine takes no more writes.
func (g *Grower) takeTurn(ctx context.Context) error {
	select {
	case g.turn <- struct{}{}:
	case <-g.Health.Refusing():
		return g.Health.Admit()
	case <-ctx.Done():
		return ctx.Err()
	}
	err := g.interrupted(ctx)
	if err != nil {
		g.endTurn()
	}
	return err
}

func (g *Grower) endTurn() { <-g.turn }

func (g *Grower) interrupted(ctx context.Context) error {
	if err := g.Health.Admit(); err != nil {
		return err
	}
	return ctx.Err()
}

// Grow gives the volume the size that a caller asks for, whatever the policy.
func (g *Grower) Grow(ctx context.Context, opts volume.GrowOptions) error {
	if err := g.takeTurn(ctx); err != nil {
		return err
	}
	defer g.endTurn()
	defer g.publish()
	sb := g.Store.Superblock()
	next, err := g.Volume.Plan(&sb, opts.Size)
	if err != nil || next.Blocks == sb.Blocks {
		return err
	}
	if length := g.Policy.dueJournal(&sb, next.Blocks); length > next.JournalBlocks && sb.Blocks+length < next.Blocks {
		next.MoveJournal(sb.Blocks, length)
	}
	return g.growTo(ctx, &sb, &next, opts.Progress, slog.LevelInfo)
}

// growUnasked grows to at least this size and this length of journal, within the policy's
// limit. With considerate, it leaves the file system what [keptFree] says. It needs the turn.
func (g *Grower) growUnasked(ctx context.Context, size, journal int64, considerate bool) error {
	sb := g.Store.Superblock()
	next := g.Policy.plan(&sb, size, journal)
	room, added := g.Volume.Room(), (next.Blocks-sb.Blocks)*blockdev.BlockSize
	if kept := keptFree(room, next.Blocks*blockdev.BlockSize); considerate && room.Total > 0 && room.Free-added < kept {
		why := "for other programs"
		if room.CopyOnWrite {
			why = "for other programs, and because the file system copies this file on write"
		}
		return fmt.Errorf("%w: %d bytes are free, and a volume that grows by itself leaves %d %s",
			syscall.ENOSPC, max(room.Free, 0), kept, why)
	}
	level := slog.LevelDebug
	if g.Policy.worthLogging(sb.Blocks, next.Blocks) {
		level = slog.LevelInfo
	}
	return g.growTo(ctx, &sb, &next, nil, level)
}

// growTo takes the four steps, and logs the growth at this level. It needs the turn.
func (g *Grower) growTo(ctx context.Context, sb, next *superblock.Superblock, report func(done, total int64), level slog.Level) error {
	err := g.Volume.Extend(sb, next, g.pace(ctx, g.Policy.headroom(sb.Blocks)), report)
	if err != nil {
		return err
	}
	if next.RingStart() == sb.RingStart() {
		err = g.Checkpoints.Amend(func(sb *superblock.Superblock) { sb.Blocks = next.Blocks })
	} else {
		err = g.moveJournal(next)
	}
	if err != nil {
		return err
	}
	if err := g.Store.Grow(); err != nil {
		g.Health.Stop(fmt.Errorf("take up the new size: %w", err))
		return g.Health.Commit()
	}
	select {
	case g.grown <- struct{}{}:
	default:
	}
	g.Log.Log(ctx, level, "the volume has grown", "size", next.Blocks*blockdev.BlockSize, "journal", next.JournalBlocks*blockdev.BlockSize)
	// The growth is done, so nothing ends this early.
	pace := g.pace(ctx, 0)
	return g.Volume.Signpost(next, func() (bool, error) {
		gently, _ := pace()
		return gently, nil
	})
}

func (g *Grower) moveJournal(next *superblock.Superblock) error {
	if err := g.Pipeline.Mirror(next.Ring()); err != nil {
		return err
	}
	err := g.Checkpoints.Save(func(sb *superblock.Superblock) {
		sb.Blocks = next.Blocks
		sb.MoveJournal(next.RingStart(), next.JournalBlocks)
	})
	if err != nil {
		return err
	}
	return g.Pipeline.LeaveRing()
}

// pace leaves the device to the writers, unless they are about to need the room.
func (g *Grower) pace(ctx context.Context, headroom int64) volume.Pace {
	pause := g.Pipeline.Pacer(func() bool {
		p := g.Store.Space().Pressure()
		return p.First != nil || late(max(p.Spare, 0), headroom)
	})
	return func() (gently bool, err error) {
		pause()
		return g.Store.Space().Pressure().First == nil, g.interrupted(ctx)
	}
}
