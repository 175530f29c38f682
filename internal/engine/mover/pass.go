package mover

import (
	"cmp"
	"errors"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/engine/space"
)

// maxLossBlocks is how far a pass may fall below its greatest gain so far. A batch that ends
// within a stretch loses a block or two until the next one. More is lost only to padding,
// when batches are so small that going on would use up the mover's reserve.
const maxLossBlocks = 4

// A pass is one sweep of the index, and the moves that were planned from it.
type pass struct {
	aim
	// before is the usage when the pass began.
	before datazone.Usage
	// moves are those still to make. possible is the bytes that the plan would gain if it spared no view.
	moves    []survivor
	possible int64
	// lastCommit has the last batch of moves, and may still be under way.
	lastCommit uint64
	// stream, if set, has further moves. The pass then gains most of its blocks at its end.
	stream *stream
	// ledger is a copy from which the moved values are taken out. By it, the pass has
	// freed gained blocks more than it took, and mostGained at its best.
	ledger             *datazone.Ledger
	gained, mostGained int64
	// partial says that the sweep had too many values to list, and spared that the plan leaves blocks to views.
	partial, spared bool
	// declined says that no move was planned because all of them together would not be enough for the write.
	declined bool
	// abandoned says that writers have taken the room which the rest of its stream needed.
	abandoned bool
	// pause lets writers have the processor and the device between two steps.
	pause func()
}

// begin sweeps the index and plans a pass. The pass may have ended by the time it returns.
func (m *Mover) begin(a aim) *pass {
	blocks := m.Store.Space()
	m.Store.FreezeViews() // A live view would keep the moves from being applied.
	p := blocks.Pressure()
	sparing := m.spares(&p)
	pause := m.Intake.Pacer(func() bool {
		p := blocks.Pressure()
		return p.First != nil || p.Spare < p.Gainable/3
	})
	rankBy := sparseFirst
	if a.maxCost == tidyCost {
		rankBy = inSparseBlocks
	}
	var chosen *datazone.Selection
	ps, err := m.plan(a, rankBy, sparing, pause, func(sample []survivor) bool {
		if p.First == nil && !sparing {
			chosen = m.chooseForStream(a, sample)
		}
		return chosen != nil
	})
	if chosen != nil {
		ps.partial, ps.stream = true, &stream{pause: pause, selected: func(p *datazone.Pointer) bool { return p.Shared() && touches(p, chosen.Has) }}
		ps.moves, err = m.read(ps.stream, m.Health.Admit)
	} else if err == nil && ps.partial && a.maxCost > tidyCost && ps.possible < min(a.goal, ListBytes)/4 {
		// The list may be full of sparse blocks that gain nothing without their neighbours.
		var other *pass
		other, err = m.plan(a, bySegment, sparing, pause, nil)
		if other.possible > ps.possible {
			ps = other
		}
	}
	ps.before, ps.pause, m.pass = p.Usage, pause, ps
	if err != nil || len(ps.moves) == 0 {
		m.end(err)
	}
	return ps
}

// spares says whether a pass is to leave alone the blocks that views hold. Moving their
// values frees nothing until those views end, and takes room meanwhile. But readers may
// overlap for ever. So once the views that a pass has spared have all ended, the next pass
// spares none: the views that open after a move do not hold the blocks that it emptied.
func (m *Mover) spares(p *space.Pressure) bool {
	outlasted := m.sparedUpTo != 0 && !m.sparedAreOpen(p)
	if m.sparedUpTo == 0 || outlasted {
		m.sparedUpTo = p.NewestHold
	}
	return p.NewestHold != 0 && !outlasted
}

func (m *Mover) sparedAreOpen(p *space.Pressure) bool {
	return p.OldestHold != 0 && p.OldestHold <= m.sparedUpTo
}

// plan makes one sweep, and chooses the cheapest moves that reach the aim.
func (m *Mover) plan(a aim, rankBy func(*datazone.Ledger) ranking, sparing bool, pause func(), enough func([]survivor) bool) (*pass, error) {
	found, err := m.sweep(rankBy, pause, enough)
	ps := &pass{aim: a, partial: found.partial, ledger: m.Store.Ledger()}
	if err != nil {
		return ps, err
	}
	l := newLayout(found.survivors, ps.ledger, func(block int64) bool { return sparing && m.Store.Space().Reached(block) })
	if found.partial {
		// The list has only some of the dead space, and the same share of that is the goal.
		a.goal = min(a.goal, l.choose(a.maxCost, false)/2)
	}
	var cost float64
	cost, ps.possible = a.cheapest(func(cost float64) int64 { return l.choose(cost, false) })
	if ps.possible < a.short && !found.partial {
		ps.declined = true
		return ps, nil
	}
	if a.maxCost == scarceCost && a.goal > 0 && ps.possible >= a.goal {
		cost, ps.possible = l.preferLongStretches(cost, ps.possible, a.goal)
	}
	planned := l.choose(cost, true)
	ps.spared = planned < ps.possible
	if ps.spared && planned < a.short+2*blockdev.BlockSize && a.maxCost == urgentCost {
		planned = l.choose(urgentCost, true) // Costly moves are better than ending a view.
	}
	if planned >= blockdev.BlockSize {
		ps.moves = l.moves()
	}
	return ps, nil
}

// advance makes the next batch of moves, or ends the pass. It returns false, and does
// neither, if views keep the room that the batch needs.
func (m *Mover) advance() bool {
	ps := m.pass
	if ps.stream != nil {
		m.advanceStream()
		return true
	}
	n, small, err := m.makeRoomForBatch(ps.moves, space.Moving)
	if err == nil && small && m.Store.Space().Pressure().Kept > 0 {
		return false
	}
	if err == nil && n > 0 {
		err = m.moveNext(ps, n)
	}
	if errors.Is(err, fault.ErrFull) {
		return true // Writers have taken the room meanwhile. They cannot take the mover's reserve.
	}
	ps.mostGained = max(ps.mostGained, ps.gained)
	if err != nil || n == 0 || len(ps.moves) == 0 || ps.gained < ps.mostGained-maxLossBlocks {
		m.end(err)
	}
	return true
}

// moveNext moves up to limit of the pass's values, and counts what that has gained.
func (m *Mover) moveNext(ps *pass, limit int) error {
	underWay := &ps.lastCommit
	if ps.stream != nil {
		underWay = nil // Its index is short of memory. Reading on would evict the leaves that the moves are yet to change.
	}
	b, err := m.moveBatch(ps.moves[:limit], limit < len(ps.moves), underWay)
	if err != nil {
		return err
	}
	before := ps.ledger.Usage().Blocks
	for i := range b.done {
		if cause := b.unreadable[i]; cause != nil {
			m.Log.Warn("the mover skips a value that it cannot read", "cause", cause)
		} else if p, err := m.Store.Zone().Parse(ps.moves[i].stored().Pointer); err == nil {
			_, _ = ps.ledger.Release(&p, nil) // A value that died before the ledger was copied frees nothing in it.
		}
	}
	ps.moves = ps.moves[b.done:]
	ps.gained += before - ps.ledger.Usage().Blocks - datazone.BlocksFor(b.movedBytes)
	return nil
}

// end ends the pass. Unless that has gained a fair share of what there seemed to be, the
// rest is beyond reach, and no move is due until more has died.
func (m *Mover) end(err error) {
	ps := m.pass
	m.pass, ps.moves, ps.ledger = nil, nil, nil
	if err = cmp.Or(err, m.Intake.Wait(ps.lastCommit)); err != nil && m.Health.Admit() == nil {
		m.Log.Warn("the mover could not finish a pass", "cause", err)
	}
	if ps.declined {
		return
	}
	gained := ps.gained * blockdev.BlockSize
	if ps.abandoned || gained > 0 && (ps.partial || gained >= max(ps.goal, ps.before.SparseDeadBytes)/2) {
		m.Store.Space().Rest(0, 0, 0)
		return
	}
	var deadBytes int64
	var untilHold uint64
	if ps.maxCost > tidyCost { // A pass that only tidies says nothing about dense blocks.
		deadBytes = ps.before.DeadBytes - gained
	}
	if ps.spared {
		untilHold = m.sparedUpTo
	}
	m.Store.Space().Rest(deadBytes, ps.before.SparseDeadBytes-gained, untilHold)
}
