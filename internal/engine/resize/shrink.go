package resize

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/internal/base/progress"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/internal/engine/state"
)

// A volume shrinks in these steps, beside the writers. The tail is the blocks past the new size, with
// the block that will hold the third superblock copy. The head is the rest.
//
//  1. Checkpoints drop the deleted keys from the index, so that it is known what the data need.
//  2. If the journal reaches into the tail or is too long, a run of the head is emptied as the tail is
//     in steps 3 to 5. The journal moves there as it does in a growth.
//  3. Writes and checkpoints begin to avoid the tail. They still use it rather than wait or fail.
//  4. The mover reclaims dead space in the head as far as that is needed, and moves the tail's values.
//  5. Checkpoints rewrite the tail's blobs.
//  6. The free blocks at the end are taken out of the zone. That may be only a part of the tail.
//  7. The old third copy is cleared, and a checkpoint gives both copies the new size.
//  8. The file is truncated. The superblock says that this is due, so Open finishes it after a crash.
//
// Steps 1 to 5 are ordinary commits and checkpoints. A crash or a cancellation there changes no size,
// and a growth may come between them. Step 6 decides, from the blocks alone and in one moment, what can go.

const (
	// maxShrinkRounds is how often a shrink takes its steps, if writers keep using the tail. The journal may take one round.
	maxShrinkRounds = 5
	viewInterval    = 5 * time.Millisecond
)

// ViewPatience is how long a shrink waits for the views that keep blocks in its way. Tests shorten it.
var ViewPatience = 5 * time.Second

// These say why a shrink has ended short of its goal.
var (
	errViews        = errors.New("open snapshots, scans or backups keep the space; close them or let them finish, and shrink again")
	errWriters      = errors.New("writes kept using the space; give a larger size, or try again with fewer writes")
	errNoRoomToMove = errors.New("there is no room for the second copy of a large value while it moves; delete keys, or give a larger size")
)

// A shrink is one call of [Resizer.shrink].
type shrink struct {
	*Resizer
	ctx   context.Context
	meter progress.Meter
	// largestMove is the bytes of the largest batch that has been moved.
	largestMove int64
	// asked says that a caller waits for it.
	asked bool
}

// A goal returns the size to shrink to. least is the smallest that the volume can have now.
type goal func(sb *superblock.Superblock, load space.Load, least int64) (int64, error)

// Shrink gives the volume the size in bytes that a caller asks for, whatever the policy. With a size of
// zero it goes as low as is safe.
func (r *Resizer) Shrink(ctx context.Context, size int64, report func(done, total int64)) error {
	if size != 0 && size < superblock.MinBlocks*blockdev.BlockSize {
		return fmt.Errorf("a volume has at least 16 MiB, not %d bytes: give a larger size, or none to go as low as is safe", size)
	}
	if err := r.Health.Interrupted(ctx); err != nil || size/blockdev.BlockSize >= r.size() {
		return err
	}
	s := &shrink{Resizer: r, ctx: ctx, meter: progress.Meter{Report: report}, asked: true}
	// A volume takes the stepwise reserve only when room is short. To a size that needs it, the volume shrinks in two stages.
	blocks, firstStage, stopsShort := size/blockdev.BlockSize, true, false
	goal := func(sb *superblock.Superblock, load space.Load, least int64) (int64, error) {
		lowest := least
		if load.Least = load.LeastStepwise; firstStage {
			lowest = min(least, r.Policy.safe(sb, load))
		}
		switch {
		case size == 0:
			return least, nil
		case blocks >= lowest:
			stopsShort = stopsShort || blocks < min(least, sb.Blocks)
			return max(blocks, least), nil
		case blocks < sb.LeastBlocks():
			return 0, fmt.Errorf("the volume cannot have less than %d bytes, four times the journal that it was formatted with: "+
				"give a larger size, or back it up and restore it into a smaller one", sb.LeastBlocks()*blockdev.BlockSize)
		}
		return 0, fmt.Errorf("%w: its data, index, journal and reserve need %d bytes, not %d; delete keys, or give a larger size",
			fault.ErrFull, lowest*blockdev.BlockSize, size)
	}
	err := s.run(goal)
	if err == nil && stopsShort && r.size() > blocks {
		firstStage = false
		err = s.run(goal)
	}
	if size == 0 && (errors.Is(err, errWriters) || errors.Is(err, errNoRoomToMove)) {
		return nil // The volume is as small as is safe for its writes and its values.
	}
	return err
}

// run shrinks the volume to its goal, or as near to it as it can.
func (s *shrink) run(goal goal) error {
	if err := s.shrinking.Lock(s.ctx); err != nil {
		return err
	}
	defer s.shrinking.Unlock()
	defer s.Store.Space().Avoid(datazone.Run{})
	if err := s.Mover.Settle(); err != nil {
		return err
	}
	if err := s.Checkpoints.DropDeleted(s.ctx); errors.Is(err, fault.ErrFull) {
		return errViews
	} else if err != nil {
		return err
	}
	reached := false
	for round := 1; ; round++ {
		if err := s.Mover.Settle(); err != nil {
			return err
		}
		sb, load := s.Store.Superblock(), s.Store.Space().Load()
		size, err := goal(&sb, load, s.Policy.safe(&sb, load))
		if err != nil && reached {
			return nil // The data have grown since the volume got its size.
		}
		// The rounds so far may have made the index smaller, but only a clear gain is worth another.
		if err != nil || size >= sb.Blocks || reached && size > sb.Blocks-sb.Blocks/16 {
			return err
		}
		err = s.round(&sb, load, size)
		reached = s.size() <= size
		switch {
		case err == nil && round < maxShrinkRounds:
			continue
		case reached:
			return err
		case (err == nil || errors.Is(err, fault.ErrFull)) && s.Store.Space().Load().Held > 0:
			err = errViews
		case errors.Is(err, fault.ErrFull):
			err = errNoRoomToMove
		case err == nil:
			err = errWriters
		}
		return fmt.Errorf("the volume still has %d bytes: %w", s.size()*blockdev.BlockSize, err)
	}
}

// round takes the steps from the second on. If something keeps a part of the tail, it gives up the rest.
func (s *shrink) round(sb *superblock.Superblock, load space.Load, size int64) error {
	next := *sb
	size, length := s.Policy.stage(sb, size)
	next.Blocks = size
	head := datazone.Run{Blocks: next.DataBlocks()}
	tail := datazone.Run{Start: head.Blocks, Blocks: sb.Blocks - size}
	s.meter.Total = s.meter.Done + s.bytesIn(tail)

	var err error
	journal := state.JournalRun(sb)
	if journal.Blocks > 0 {
		if journal.End() > head.End() || length < journal.Blocks {
			err = s.lowerJournal(sb, head, length)
		}
		journal.Blocks = length
	}
	if err == nil {
		s.Store.Space().Avoid(tail)
		err = s.compact(head, head.Blocks-journal.Blocks-load.Least-load.Held)
	}
	if err == nil {
		err = s.empty(tail)
	}
	if err == nil && s.largestMove > datazone.RegionBlocks*blockdev.BlockSize && s.bytesIn(tail) > 0 {
		err = s.unstraddle(head, tail)
	}
	if err != nil && !errors.Is(err, errViews) && !errors.Is(err, fault.ErrCorrupt) && !errors.Is(err, fault.ErrFull) {
		return err
	}
	return errors.Join(err, s.cut(size))
}

// unstraddle is for a large value that lies partly in the head and partly in the tail. The head has room
// for that value, but not for its new copy beside a part of the old one. So it first moves wholly into the tail.
func (s *shrink) unstraddle(head, tail datazone.Run) error {
	s.Store.Space().Avoid(head)
	err := s.Mover.Evacuate(s.ctx, tail.Has, s.moved)
	s.Store.Space().Avoid(tail)
	if err != nil {
		return err
	}
	return s.empty(tail)
}

func (s *shrink) moved(bytes int64) {
	s.largestMove = max(s.largestMove, bytes)
	s.meter.Add(bytes)
}

func (s *shrink) bytesIn(run datazone.Run) (bytes int64) {
	for _, live := range s.Store.Ledger().InUse(run) {
		bytes += int64(live)
	}
	return bytes
}

// compact reclaims dead bytes of the head if they take more than half of its spare blocks.
func (s *shrink) compact(head datazone.Run, spare int64) error {
	ledger, dead := s.Store.Ledger(), int64(0)
	for _, live := range ledger.InUse(head) {
		dead += int64(blockdev.BlockSize - live)
	}
	excess := dead - max(0, spare-datazone.RegionBlocks)*blockdev.BlockSize/2
	if excess <= 0 {
		return nil
	}
	chosen := ledger.Deadest(datazone.Choice{
		Within: head, GroupBlocks: 128, EdgeBytes: blockdev.BlockSize, MaxCost: 128, GoalBytes: excess, BudgetBytes: head.Blocks * blockdev.BlockSize,
	})
	s.meter.Total += chosen.MoveBytes
	return s.Mover.Evacuate(s.ctx, func(block int64) bool { return head.Has(block) && chosen.Has(block) }, s.moved)
}

// empty moves the values and the blobs out of a run that writes avoid, and waits for the views that keep some of it.
// The run may be in use again when it returns nil.
func (s *shrink) empty(run datazone.Run) error {
	blocks := s.Store.Space()
	// What cannot be read stays, but the rest is still worth moving.
	damage := s.Mover.Evacuate(s.ctx, run.Has, s.moved)
	if damage != nil && !errors.Is(damage, fault.ErrCorrupt) {
		return damage
	}
	blocks.AwaitDiscard()
	if free, _ := blocks.Vacancy(run); free {
		return nil
	}
	// A value that a blind write has replaced belongs to no key, and stays until the write is settled.
	if s.Store.Index().Unsettled() > 0 && s.bytesIn(run) > 0 {
		damage = errors.Join(damage, s.Checkpoints.DropDeleted(s.ctx))
	}
	err := s.Checkpoints.Rewrite(s.ctx, func(p *datazone.Pointer) bool {
		for part := range p.Runs() {
			if part.Overlaps(run) {
				return true
			}
		}
		return false
	})
	if err := errors.Join(damage, err, s.Mover.Settle()); err != nil {
		return err
	}
	for deadline := meter.Now() + ViewPatience; ; time.Sleep(viewInterval) {
		if _, held := blocks.Vacancy(run); held == 0 {
			return nil
		}
		if err := s.Health.Interrupted(s.ctx); err != nil {
			return err
		}
		if meter.Now() >= deadline {
			return errViews
		}
	}
}

// lowerJournal moves the journal to a run of the head that has this length. It leaves the journal
// where it is if writers use that run meanwhile, or if the volume grows.
func (s *shrink) lowerJournal(sb *superblock.Superblock, head datazone.Run, length int64) error {
	blocks, journal := s.Store.Space(), state.JournalRun(sb)
	run, found := emptiestRun(s.Store.Ledger(), head, length, journal)
	if !found {
		return nil
	}
	s.meter.Total += s.bytesIn(run)
	blocks.Avoid(run)
	if err := s.empty(run); err != nil {
		return err
	}
	// With a short tail, the journal fits the shorter ring at once, and no writer waits for a checkpoint.
	if err := s.Checkpoints.Save(nil); err != nil {
		return err
	}
	if err := s.changing.Lock(s.ctx); err != nil {
		return err
	}
	defer s.changing.Unlock()
	next := s.Store.Superblock()
	if next.Blocks != sb.Blocks || !blocks.LendToJournal(run) {
		return nil
	}
	next.MoveJournal(next.DataStart()+run.Start, run.Blocks)
	if err := s.Volume.ClearJournal(&next, s.pace(s.ctx, 0), nil); err != nil {
		blocks.LendToJournal(datazone.Run{})
		return err
	}
	if err := s.moveJournal(&next); err != nil {
		return err // The run stays lent, since commits in flight may still write to it.
	}
	if err := s.relayout(); err != nil {
		return err
	}
	return s.signpost(s.ctx, &next)
}

// emptiestRun returns the run of this length within the head that has the fewest bytes in use, and no
// block of the journal. Of several, it returns the lowest, which a later shrink is the least likely to move.
func emptiestRun(ledger *datazone.Ledger, head datazone.Run, length int64, journal datazone.Run) (best datazone.Run, found bool) {
	const region = datazone.RegionBlocks
	// before[n] is the bytes in use in the regions before region n.
	before := make([]int64, head.Blocks/region+2)
	for block, live := range ledger.InUse(head) {
		before[block/region+1] += int64(live)
	}
	for n := 1; n < len(before); n++ {
		before[n] += before[n-1]
	}
	var least int64
	for run := (datazone.Run{Blocks: length}); run.End() <= head.End(); run.Start += region {
		bytes := before[(run.End()+region-1)/region] - before[run.Start/region]
		if !run.Overlaps(journal) && (!found || bytes < least) {
			best, least, found = run, bytes, true
		}
	}
	return best, found
}

// cut takes the last three steps, for as much of the tail as is free.
func (s *shrink) cut(size int64) error {
	if err := s.changing.Lock(s.ctx); err != nil {
		return err
	}
	defer s.changing.Unlock()
	defer s.publish()
	sb, blocks := s.Store.Superblock(), s.Store.Space()
	if !s.asked {
		size = max(size, s.floor.Load()) // A caller may have grown the volume since the round began.
	}
	outside := sb.Blocks - sb.DataBlocks()
	resume := s.Checkpoints.Pause() // A checkpoint under way has blocks that it will give back.
	blocks.AwaitPins()
	size = outside + blocks.Cut(max(size, 4*sb.JournalBlocks)-outside)
	resume()
	if size == sb.Blocks {
		return nil
	}

	// The zone is shorter now, so nothing but a failure of the device ends this early.
	var cleared error
	err := s.Checkpoints.Save(func(next *superblock.Superblock) {
		cleared = s.Volume.ClearLastCopy(&sb) // No other checkpoint can write it again from here on.
		next.Blocks, next.Truncate = size, true
	})
	if err := errors.Join(cleared, err); err != nil {
		return err
	}
	if s.asked {
		s.floor.Store(0)
		s.snug, s.snugHeadroom = true, max(0, blocks.Spare(space.Ordinary))/2
	}
	s.cramped = false
	if err := s.relayout(); err != nil {
		return err
	}
	if err := s.truncate(s.Pipeline.Pacer(func() bool { return blocks.Pressure().First != nil })); err != nil {
		return err
	}
	s.Log.Info("the volume has shrunk", "size", size*blockdev.BlockSize, "was", sb.Blocks*blockdev.BlockSize, "journal", sb.JournalBlocks*blockdev.BlockSize)
	return nil
}

// truncate is the last step. It needs changing, unless no other goroutine has the resizer yet.
func (r *Resizer) truncate(pause func()) error {
	sb := r.Store.Superblock()
	if err := r.Volume.Release(&sb, pause); err != nil {
		return err
	}
	return r.Checkpoints.Amend(func(sb *superblock.Superblock) { sb.Truncate = false })
}
