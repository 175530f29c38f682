// Package scrub erases what deletes, overwrites and expiry leave on a volume. Call that the old data:
// the keys and values that had ceased to exist when the scrub began. A scrub has three steps.
//
//  1. It deletes the expired keys. It removes the old data from all that the engine may still write:
//     the log of deletes, the index, the mover's batches and the journal's notes. No later write holds old data.
//  2. It begins a [volume.Erasure], in which every block is pending until something overwrites it, and
//     makes a checkpoint, which frees the journal. It then exempts the blocks that are wholly in use.
//  3. It moves the live values out of the pending blocks that they share with dead bytes, and writes
//     zeros to each pending block once that is free.
//
// Invariants:
//
//   - One scrub is under way at a time.
//   - Zeros go only to a block that a commit could have overwritten, or that lies outside the volume. So
//     a crash at any moment loses nothing, and a scrub needs no recovery.
//   - No block is kept from the writers. A write waits only if its block is being zeroed just then.
//   - No view is ended for a scrub's sake. The scrub waits for the blocks that views keep.
//
// The package imports expire, mover, checkpoint, commit, store and volume. Scrubber.busy is its one lock, which
// only another scrub and Close wait for.
package scrub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/base/progress"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/disk/volume"
	"github.com/untorn-kv/untorn/internal/engine/checkpoint"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/expire"
	"github.com/untorn-kv/untorn/internal/engine/mover"
	"github.com/untorn-kv/untorn/internal/engine/store"
)

const blockSize = blockdev.BlockSize

// Config is what a [Scrubber] works on.
type Config struct {
	Health      *health.Health
	Log         *slog.Logger
	Volume      *volume.Volume
	Store       *store.Store
	Pipeline    *commit.Pipeline
	Checkpoints *checkpoint.Checkpointer
	Mover       *mover.Mover
	Reaper      *expire.Reaper
}

// A Scrubber is safe for concurrent use.
type Scrubber struct {
	Config
	busy health.JobLock
}

// New returns a scrubber. It does nothing unasked.
func New(cfg Config) *Scrubber { return &Scrubber{Config: cfg, busy: cfg.Health.NewJobLock()} }

// Wait returns when no scrub is under way. The health must already refuse writes, so that no other begins.
func (s *Scrubber) Wait() { s.busy.Wait() }

// A scrub is one call of [Scrubber.Scrub].
type scrub struct {
	Config
	ctx     context.Context
	meter   progress.Meter
	erasure *volume.Erasure
	// counted is how many of the pending blocks the meter has yet to count.
	counted int64
	// damage is the first reason why some old data may stay. The scrub goes on, and erases the rest.
	damage error
}

// Scrub returns nil once no old data is left on the volume. report may be nil.
func (s *Scrubber) Scrub(ctx context.Context, report func(done, total int64)) error {
	if err := s.busy.Lock(ctx); err != nil {
		return err
	}
	defer s.busy.Unlock()
	sc := &scrub{Config: s.Config, ctx: ctx, meter: progress.Meter{Report: report}}
	unreaped := sc.reap() // If some expired keys must stay, all else is still worth erasing.
	if err := sc.stopWritingOldData(); err != nil {
		return err
	}
	if err := sc.overwrite(); err != nil {
		return err
	}
	// The engine's own writes have replaced some of the old data, and may still be in a cache.
	if err := s.Volume.Flush(); err != nil {
		s.Health.Stop(err)
	}
	if err := s.Health.Commit(); err != nil {
		return err
	}
	if sc.damage != nil {
		return fmt.Errorf("old data may remain beside what cannot be read: %w; "+
			"delete or overwrite the keys that a verify lists, reopen the volume, and scrub it again", sc.damage)
	}
	if unreaped != nil {
		return fmt.Errorf("expired keys remain, so scrub again later: %w", unreaped)
	}
	sc.meter.Add(max(0, sc.meter.Total-sc.meter.Done))
	return nil
}

func (s *scrub) interrupted() error { return s.Health.Interrupted(s.ctx) }

// tolerate notes an error that costs only a part of the scrub, and returns any other.
func (s *scrub) tolerate(err error) error {
	if errors.Is(err, fault.ErrCorrupt) {
		s.damage = cmp.Or(s.damage, err)
		return s.interrupted()
	}
	return err
}

// reap deletes the keys that have expired, or says why some of them stay.
func (s *scrub) reap() error {
	if !s.Store.IsStandby() {
		return s.Reaper.ReapAll(s.ctx)
	}
	return s.Store.Walk(index.Query{ExpiredAt: s.Store.Now(), Limit: 1}, func(expired []index.Item, _ *index.DamageError) error {
		if len(expired) > 0 {
			return errors.New("the volume is a standby, which gets the deletes of expired keys from its primary: let it follow that first")
		}
		return nil
	})
}

// stopWritingOldData is the first step.
func (s *scrub) stopWritingOldData() error {
	indexBytes := s.Store.Ledger().Usage().IndexBlocks * blockSize
	s.meter.Total = indexBytes + s.Volume.Size()
	s.meter.Add(0)

	// A batch of moves may have read a value just before it was deleted, and would store it once more.
	s.Mover.AwaitBatches()
	if err := s.Mover.Settle(); err != nil {
		return err
	}
	s.Store.ForgetDeletes()
	if err := s.purge(func(bytes int64) { s.meter.Add(min(bytes, indexBytes-s.meter.Done)) }); err != nil {
		return err
	}
	s.meter.Add(indexBytes - s.meter.Done)
	return s.Pipeline.FlushNotes() // Notes have the hashes of old values.
}

// overwrite is the second and the third step.
func (s *scrub) overwrite() error {
	s.erasure, s.counted = s.Volume.BeginErasure(), s.Volume.Size()/blockSize
	defer s.erasure.End()
	if err := s.Pipeline.Flush(); err != nil {
		return err
	}
	if err := s.Checkpoints.Save(nil); err != nil {
		return err
	}
	if err := s.exemptBlocksInUse(); err != nil {
		return err
	}
	if err := s.emptySharedBlocks(); err != nil {
		return err
	}
	return s.zeroPendingBlocks()
}

// exemptBlocksInUse leaves pending only the blocks that may hold old data. A block of the journal is
// among those unless it has been written since the erasure began, and the checkpoint covers all others.
func (s *scrub) exemptBlocksInUse() error {
	audit, err := s.Store.Audit()
	if err != nil {
		return err
	}
	audit.End(fault.ErrClosed)
	if audit.Lossy || audit.Unreliable {
		s.damage = cmp.Or(s.damage, fault.Corrupt("a part of the index was lost, so the values of its keys are not known"))
	}

	start := audit.Superblock.DataStart()
	s.erasure.Forget(0, superblock.JournalStart)
	if s.Volume.HasSignpost(&audit.Superblock) {
		s.erasure.Forget(start-1, start)
	}
	for _, run := range s.Store.MapRuns() {
		s.erasure.Forget(start+run.Start, start+run.End())
	}
	for block, live := range audit.Ledger.InUse(wholeZone) {
		if live == blockSize {
			s.erasure.Forget(start+block, start+block+1)
		} else {
			s.meter.Total += int64(live)
		}
	}
	s.countErased()
	return nil
}

// wholeZone covers a zone of any size.
var wholeZone = datazone.Run{Blocks: superblock.MaxBlocks}

// countErased reports the blocks that have stopped being pending.
func (s *scrub) countErased() {
	left := min(s.erasure.Left(), s.counted)
	s.meter.Add((s.counted - left) * blockSize)
	s.counted = left
}
