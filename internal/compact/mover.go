// Package compact owns the mover: which blocks to empty, and when to stop. Small
// values share blocks, and a block stays in use for its last one. The mover stores
// those survivors again, end to end, as a client of the pipeline like any other.
//
// It also gives its verdict to each write that waits for room, since it knows when
// nothing more can be gained.
//
// Invariants:
//
//   - Unasked, it makes only moves that lower the count of blocks in use. So it comes to rest.
//   - For a waiting write, it goes on only while the shortfall falls.
//   - It never spends its own reserve on a batch that loses blocks.
//   - It moves nothing out of a block that a view holds, which would free nothing.
//   - A write gets ErrFull only if it would not fit with every view gone, and the volume cannot grow.
//
// The package imports commit, store and space. It has no lock: one goroutine does all its work.
package compact

import (
	"log/slog"
	"sync"
	"time"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/commit"
	"github.com/untorn-kv/untorn/internal/health"
	"github.com/untorn-kv/untorn/internal/space"
	"github.com/untorn-kv/untorn/internal/store"
)

// A Mover works from Start until the health refuses writes.
type Mover struct {
	Health *health.Health
	Log    *slog.Logger
	Store  *store.Store
	Intake commit.Intake
	// Checkpoint makes one now.
	Checkpoint func() error
	// Grow makes the volume larger for a write, or says why it cannot.
	Grow func(*space.Demand) error

	running sync.WaitGroup
	// unsaved says that there have been moves since the mover last made a checkpoint for them.
	unsaved bool
	// exhausted is the usage in which moving last gained nothing, down to this level.
	exhausted      datazone.Usage
	exhaustedLevel int
	// repackFrom is the block at which the next repacking begins.
	repackFrom int64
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
			m.serve(p.First)
		case p.MoveDue:
			m.tidy(p)
		default:
			select {
			case <-blocks.Wanted():
			case <-m.Health.Refusing():
			}
		}
	}
}

// tidy makes one pass unasked. Unless that gains a fair share of what there seemed to
// be, the rest is beyond reach, and the mover sleeps until more has died.
func (m *Mover) tidy(before space.Pressure) {
	result := m.pass(space.SparseLevel, false)
	if result.yielded {
		return
	}
	dead := before.Usage.DeadBytes(space.SparseLevel)
	if result.gained == 0 || !result.partial && result.gainedBytes() < dead/2 {
		m.Store.Space().Rest(dead-result.gainedBytes(), result.held)
	}
}

// serve makes room for the first write in line, until it has left the line.
func (m *Mover) serve(demand *space.Demand) {
	blocks := m.Store.Space()
	var tried attempts
	for m.settle() == nil {
		p := blocks.Pressure()
		if p.First != demand {
			return
		}
		if p.Unsettled {
			time.Sleep(settleInterval) // A write has its room and is on its way into a commit.
			continue
		}
		cannotGrow := m.Grow(demand)
		if cannotGrow == nil || m.Health.Admit() != nil {
			continue
		}
		tried.observe(&p)
		tried.exhausted = m.exhausted == p.Usage && m.exhaustedLevel <= lowestLevel(p.Rank)
		switch next, level := decide(&p, &tried); next {
		case checkpoint:
			tried.checkpointed = true
			_ = m.Checkpoint() // A failure stops the engine, which ends the demand.
		case move:
			tried.before = p.Short
			tried.held = m.pass(level, true).held
		case repack:
			tried.before = p.Short
			tried.held = m.repack(p.Short).held
		case pressViews:
			m.Store.PressViews()
		case refuse:
			if tried.futile >= futileLimit(p.Rank) && !tried.held {
				m.exhausted, m.exhaustedLevel = p.Usage, lowestLevel(p.Rank)
			}
			blocks.Refuse(demand, cannotGrow)
		}
	}
}

const settleInterval = 50 * time.Microsecond

// settle waits until all that the writes admitted so far give up is free, or kept by a view.
func (m *Mover) settle() error {
	err := m.Intake.Flush()
	m.Store.AwaitSweeps()
	// Moves that the index has buffered count in the reserve as new keys would, until they are saved.
	if p := m.Store.Space().Pressure(); err == nil && m.unsaved && p.Tiered && p.Spare <= 0 {
		m.unsaved = false
		err = m.Checkpoint()
	}
	if err == nil && m.Store.Space().Unconfirmed() {
		err = m.Intake.Confirm()
	}
	if err != nil {
		return err
	}
	m.Store.Space().AwaitPins()
	return m.Health.Admit()
}
