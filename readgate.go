package untorn

import (
	"sync/atomic"
	"time"
)

// pollInterval is how often to look whether reads have ended. They do not signal
// it, so that they share no lock; nothing waits for them in the steady state.
const pollInterval = 50 * time.Microsecond

// A readGate knows which reads may still be running, for the sake of freed blocks
// and of Close. A read belongs to the epoch in which it began, and the epoch moves
// on only when no read is left from the one before.
type readGate struct {
	epoch  atomic.Uint64
	active [2]atomic.Int64
	closed atomic.Bool
}

// pin begins a read. Blocks that the index reaches now stay as they are until leave.
func (g *readGate) pin() (epoch uint64) {
	for {
		epoch = g.epoch.Load()
		g.active[epoch%2].Add(1)
		if g.epoch.Load() == epoch {
			return epoch
		}
		g.leave(epoch)
	}
}

// enter is pin for a caller that Close may have overtaken.
func (g *readGate) enter() (epoch uint64, err error) {
	if epoch = g.pin(); g.closed.Load() {
		g.leave(epoch)
		return 0, ErrClosed
	}
	return epoch, nil
}

func (g *readGate) leave(epoch uint64) { g.active[epoch%2].Add(-1) }

// oldest moves the epoch on as far as it can, and returns the earliest in which a
// running read may have begun. One goroutine at a time may call it.
func (g *readGate) oldest() uint64 {
	epoch := g.epoch.Load()
	for range 2 {
		if g.active[(epoch+1)%2].Load() == 0 {
			epoch = g.epoch.Add(1)
		}
	}
	return max(epoch, 1) - 1
}

// close refuses new reads and waits for the others.
func (g *readGate) close() {
	g.closed.Store(true)
	for i := range g.active {
		for g.active[i].Load() > 0 {
			time.Sleep(pollInterval)
		}
	}
}
