package space

import (
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/stripe"
)

// pollInterval is how often to look whether reads have ended. They do not signal
// it, so that they share no lock. Nothing waits for them in the steady state.
const pollInterval = 50 * time.Microsecond

// A Pin is one short read. The blocks that the index reaches when it begins stay
// as they are until [Manager.Unpin].
type Pin struct{ count *atomic.Int64 }

// pins counts the reads that are running. A read belongs to the era in which it
// began, and the era moves on only when no read is left from the one before.
type pins struct {
	era    atomic.Uint64
	closed atomic.Bool
	_      [64]byte
	// active counts the reads of even and of odd eras.
	active stripe.Array[[2]atomic.Int64]
}

// Pin begins a read. It takes no lock, and fails only after [Manager.Close].
func (m *Manager) Pin() (Pin, error) {
	p := &m.pins
	for active := p.active.Mine(); ; {
		era := p.era.Load()
		pin := Pin{&active[era%2]}
		pin.count.Add(1)
		if p.closed.Load() {
			m.Unpin(pin)
			return Pin{}, fault.ErrClosed
		}
		if p.era.Load() == era {
			return pin, nil
		}
		m.Unpin(pin)
	}
}

// Unpin ends a read.
func (m *Manager) Unpin(pin Pin) { pin.count.Add(-1) }

// anyOf says whether a read of an era, or of another with the same parity, is running.
func (p *pins) anyOf(era uint64) bool {
	for active := range p.active.All() {
		if active[era%2].Load() > 0 {
			return true
		}
	}
	return false
}

// oldest moves the era on as far as it can, and returns the earliest in which a
// running read may have begun. It needs Manager.mu.
func (p *pins) oldest() uint64 {
	era := p.era.Load()
	for range 2 {
		if !p.anyOf(era + 1) {
			era = p.era.Add(1)
		}
	}
	return max(era, 1) - 1
}

// AwaitPins returns once the reads that are running now keep no block from being free.
func (m *Manager) AwaitPins() {
	for era := m.pins.era.Load(); !m.reclaimPast(era); {
		time.Sleep(pollInterval)
	}
}

func (m *Manager) reclaimPast(era uint64) (done bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	done = m.blocks.Waiting() == 0 || m.pins.oldest() > era
	m.reclaim()
	return done
}

// Close refuses new reads, and waits for the others.
func (m *Manager) Close() {
	m.pins.closed.Store(true)
	for m.pins.anyOf(0) || m.pins.anyOf(1) {
		time.Sleep(pollInterval)
	}
}
