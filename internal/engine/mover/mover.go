// Package mover owns the mover: which blocks to empty, and when to stop. Small
// values share blocks, and a block stays in use for its last one. The mover stores
// those survivors again, end to end, as a client of the pipeline like any other.
//
// It is a greedy cleaner, and works in passes:
//
//	sweep.go   read the index, and list the values that lie among the most dead bytes
//	plan.go    choose the blocks that gain the most for what must be moved
//	batch.go   move their values, one batch at a time
//
// A list is bounded, so it serves an index that must be read from the device badly. There a pass chooses its
// blocks from the ledger alone, and moves their values as the sweep meets them, as far as the free space allows:
// see stream.go. evacuate.go does the same for a caller that chooses the blocks.
//
// A pass aims at half of all dead space, so that one sweep serves many writes. It goes
// on from one waiting write to the next, and when none waits.
//
// The mover also gives its verdict to each write that waits for room, since it knows when
// nothing more can be gained.
//
// Invariants:
//
//   - Unasked, a pass follows another only if that one lowered the count of blocks in use,
//     or more has died, or a view has ended. So the mover comes to rest.
//   - For a waiting write, passes go on only while they gain blocks or wait for views that were open before them.
//   - No put can take the room for one batch of moves, in blocks or in the index.
//     Where an earlier release has let puts take it, package space lends the mover room in the index.
//   - A write gets ErrFull only if it would not fit with every view gone, every expired key deleted, and the volume cannot grow.
//
// The package imports commit, store and space. It has no lock: one goroutine makes all its passes.
package mover

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/internal/engine/store"
)

// A Mover works from Start until the health refuses writes.
type Mover struct {
	Health *health.Health
	Log    *slog.Logger
	Store  *store.Store
	Intake commit.Intake
	// Checkpoint makes as many as help a write that lacks room.
	Checkpoint func() error
	// Grow makes the volume larger for a write, or says why it cannot. canReclaim offers a pass instead.
	Grow func(d *space.Demand, canReclaim bool) error
	// Reaper, if set, deletes expired keys for a write that lacks room.
	Reaper Reaper

	running sync.WaitGroup
	// batches is held for reading from the reading of a batch of values until their moves have joined a commit.
	batches sync.RWMutex
	// pass is the one under way, or nil.
	pass *pass
	// unsaved says that there have been moves since the mover last made a checkpoint.
	unsaved atomic.Bool
	// sparedUpTo is the serial number of the newest hold whose blocks passes leave alone, or zero.
	sparedUpTo uint64
	// exhausted is the usage in which a pass last failed to gain exhaustedBy blocks for a write.
	// It saves a full volume a sweep for each write that is refused.
	exhausted   datazone.Usage
	exhaustedBy int64
	// reaped is the reaper's count from when the first write in line began to be served.
	// servedAgain is the last write that was not refused because that count had risen.
	reaped      uint64
	servedAgain *space.Demand
}

// Start runs the mover.
func (m *Mover) Start() { m.running.Go(m.run) }

// Wait returns when the mover has ended.
func (m *Mover) Wait() { m.running.Wait() }

func (m *Mover) run() {
	blocks := m.Store.Space()
	for m.Health.Admit() == nil {
		switch p := blocks.Pressure(); {
		case p.First != nil:
			m.reapFor(p.First)
			m.serve(p.First)
		case m.pass == nil && p.MoveDue:
			m.begin(unaskedAim(&p))
		case m.pass != nil && m.advanceUnasked(&p):
		default:
			select {
			case <-blocks.Wanted():
			case <-m.Health.Refusing():
			}
		}
	}
}

// advanceUnasked is advance while no write waits. It stops turning free blocks into
// ones that views keep once those are the more, since writers would soon wait for the views.
func (m *Mover) advanceUnasked(p *space.Pressure) bool {
	ps := m.pass
	if p.Kept > max(p.Spare, 0) && m.Store.Space().Reached(ps.moves[0].first()) {
		return false
	}
	if !m.advance() {
		// Only the end of a frozen view wakes the mover, and live ones may have opened meanwhile.
		m.Store.FreezeViews()
		return m.Store.Space().Pressure().OldestHold == 0
	}
	ps.pause()
	return true
}

// serve makes room for the first write in line, until it has left the line.
func (m *Mover) serve(demand *space.Demand) {
	blocks := m.Store.Space()
	var tried attempts
	// own is the last pass that shows what moving can do for this write.
	var own *pass
	for p := blocks.Pressure(); p.First == demand && m.Health.Admit() == nil; p = blocks.Pressure() {
		if m.pass == nil && p.Scarce && own == nil && helps(&p) {
			if ps := m.begin(unaskedAim(&p)); ps.spared && ps.possible > p.Short*blockdev.BlockSize {
				own = ps // Another sweep would find the same views in its way.
			}
		}
		tried.stuck = m.pass != nil && (m.pass == own || helps(&p))
		if tried.stuck && m.advance() {
			tried.checkpointed = false
			continue
		}
		if m.settle() != nil {
			return
		}
		if p = blocks.Pressure(); p.First != demand {
			return
		}
		if p.Unsettled {
			time.Sleep(settleInterval) // A write has its room and is on its way into a commit.
			continue
		}
		tried.spared = own != nil && own.spared && m.sparedAreOpen(&p)
		tried.futile = own != nil && own != m.pass && own.gained <= 0 && (tried.spared || !own.spared) ||
			m.exhausted == p.Usage && m.exhaustedBy <= p.Short-p.Kept
		canReclaim := p.CanGrow && reclaimsFirst(&p, tried)
		cannotGrow := m.Grow(demand, canReclaim)
		if cannotGrow == nil || m.Health.Admit() != nil {
			continue
		}
		next := decide(&p, tried)
		if canReclaim {
			next = beginPass
		}
		switch next {
		case checkpoint:
			tried.checkpointed = true
			_ = m.checkpoint() // A failure stops the engine, which ends the demand.
		case beginPass:
			own = m.begin(urgentAim(&p))
		case pressViews:
			m.Store.PressViews()
		case refuse:
			if own != nil && own.before == p.Usage && !own.spared {
				m.exhausted, m.exhaustedBy = p.Usage, own.short/blockdev.BlockSize
			}
			m.refuseUnlessReaped(demand, cannotGrow)
			return
		}
	}
}

func (m *Mover) checkpoint() error {
	m.unsaved.Store(false)
	return m.Checkpoint()
}

const settleInterval = 50 * time.Microsecond

// settle waits until all that the writes admitted so far give up is free, or kept by a view.
func (m *Mover) settle() error {
	err := m.Intake.Flush()
	m.Store.AwaitSweeps()
	if err == nil && m.Store.Space().Unconfirmed() {
		err = m.Intake.Confirm()
		m.Store.CatchUp()
	}
	if err != nil {
		return err
	}
	m.Store.Space().AwaitPins()
	return m.Health.Admit()
}
