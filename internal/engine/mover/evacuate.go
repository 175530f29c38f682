package mover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/internal/engine/space"
)

const (
	// viewPatience is how long an evacuation waits for views that keep the room which it needs.
	viewPatience = 5 * time.Second
	viewInterval = 5 * time.Millisecond
)

// An evacuation is one call of [Mover.Evacuate].
type evacuation struct {
	*Mover
	ctx   context.Context
	pause func()
	moved func(bytes int64)
	// skipped is the error of the first value or part of the index that could not be read.
	skipped error
}

// Evacuate stores again each value, of any size, that has bytes in a selected block. It covers the writes
// that were admitted before the call. When it returns nil, the selected blocks that held only such values are
// free, unless a view keeps them. Index blobs are not its business: checkpoints move those.
//
// It runs on the caller's goroutine, beside writers and beside the mover's own passes, and holds one batch of
// values in memory at a time. It leaves the mover's part of the reserve alone. If the values do not
// fit in half of the remaining room, it takes the blocks in several rounds, with one sweep of the index each.
// It expires no view for its own sake, and fails with ErrFull if views keep all of the room.
//
// moved, if set, is told the bytes of each batch. A value that cannot be read stays where it is.
// Evacuate then moves the others, and returns that error.
func (m *Mover) Evacuate(ctx context.Context, selected func(block int64) bool, moved func(bytes int64)) error {
	blocks := m.Store.Space()
	e := &evacuation{Mover: m, ctx: ctx, moved: moved, pause: m.Intake.Pacer(func() bool { return false })}
	if err := e.Settle(); err != nil {
		return err
	}
	ledger := m.Store.Ledger()
	for from := int64(0); ; {
		budget := max(blocks.Spare(space.Replacing)*blockdev.BlockSize/2, maxBatchValueBytes)
		round := nextRound(ledger, from, selected, budget)
		if round.Blocks == 0 {
			return e.skipped
		}
		inRound := func(block int64) bool { return round.Has(block) && selected(block) }
		if err := e.sweep(inRound); err != nil {
			return err
		}
		if err := e.Settle(); err != nil {
			return err
		}
		from = round.End()
	}
}

// Settle returns once the blocks that the writes admitted so far give up are free, or kept by a view that needs them.
func (m *Mover) Settle() error {
	m.Store.FreezeViews()
	return m.settle()
}

// nextRound returns the shortest run from a block on whose selected blocks have budget bytes in use,
// or else the run that has all the rest of them.
func nextRound(ledger *datazone.Ledger, from int64, selected func(block int64) bool, budget int64) datazone.Run {
	round := datazone.Run{Start: from}
	for block, live := range ledger.InUse(datazone.Run{Start: from, Blocks: math.MaxInt64 - from}) {
		if !selected(block) {
			continue
		}
		round.Blocks, budget = block+1-from, budget-int64(live)
		if budget <= 0 {
			break
		}
	}
	return round
}

func (e *evacuation) interrupted() error { return e.Health.Interrupted(e.ctx) }

// sweep moves the values that touch a selected block.
func (e *evacuation) sweep(selected func(block int64) bool) error {
	s := &stream{selected: func(p *datazone.Pointer) bool { return touches(p, selected) }, pause: e.pause}
	for !s.done {
		moves, err := e.read(s, e.interrupted)
		for err == nil && len(moves) > 0 {
			moves, err = e.moveSome(moves)
		}
		if err != nil {
			return err
		}
	}
	e.skipped = cmp.Or(e.skipped, s.damage)
	return nil
}

// moveSome makes one batch of moves, and returns the moves that are left.
func (e *evacuation) moveSome(moves []survivor) (left []survivor, err error) {
	n, err := e.awaitRoom(moves)
	if err != nil {
		return nil, err
	}
	b, err := e.moveBatch(moves[:n], n < len(moves), nil)
	if errors.Is(err, fault.ErrFull) {
		return moves, nil // Writers have taken the room meanwhile.
	}
	for i := range b.done {
		e.skipped = cmp.Or(e.skipped, b.unreadable[i])
	}
	if e.moved != nil {
		e.moved(b.movedBytes)
	}
	e.pause()
	return moves[b.done:], err
}

// awaitRoom returns how many of the moves there is room to make together, which is at least one.
func (e *evacuation) awaitRoom(moves []survivor) (int, error) {
	blocks := e.Store.Space()
	for deadline := meter.Now() + viewPatience; ; {
		if err := e.interrupted(); err != nil {
			return 0, err
		}
		n, small, err := e.makeRoomForBatch(moves, space.Replacing)
		switch kept := blocks.Pressure().Kept; {
		case err != nil || n > 0 && !small:
			return n, err
		case kept > 0 && meter.Now() < deadline:
			time.Sleep(viewInterval)
			continue
		case kept > 0:
			return 0, fmt.Errorf("%w: open snapshots or readers keep %d bytes, and there is no other room to move values to; "+
				"close them, and try again", fault.ErrFull, kept*blockdev.BlockSize)
		}
		// It waits in line like a write, so that the mover makes room for it.
		need := moves[0].need()
		need.Blocks = datazone.BlocksFor(max(int64(moves[0].size), smallBatchBytes))
		need.Entries = min(int64(len(moves)), space.MoveEntries/2)
		err = blocks.Reserve(e.ctx, need, space.Replacing)
		if err == nil {
			blocks.Cancel(need)
			n, _, err = e.makeRoomForBatch(moves, space.Replacing)
		}
		if n > 0 {
			return n, e.interrupted()
		}
		if err != nil {
			return 0, err
		}
	}
}
