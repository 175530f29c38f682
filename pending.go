package untorn

import (
	"sync"
	"sync/atomic"
)

// A Pending is a write that is on its way to the device. It may be copied,
// waited for more than once, or dropped.
type Pending struct {
	engine *Engine
	commit uint64
	err    error
}

// Wait returns nil once the write is durable and visible, or why it is not.
func (p Pending) Wait() error {
	if p.engine == nil || p.engine.acks.last.Load() >= p.commit {
		return p.err
	}
	return p.engine.await(p.commit)
}

func (e *Engine) refuse(op string, err error) Pending {
	return Pending{err: pathError(op, e.path, err)}
}

// acks wakes the writers of a commit, all with one broadcast. A commit has no
// result of its own: once admitted, it fails only if all later ones do.
type acks struct {
	// last numbers the latest commit that is durable and applied.
	last atomic.Uint64
	// waking counts the writers that have been woken and have yet to run.
	waking atomic.Int64
	// There are enough slots that the commits under way do not share one.
	slots [2 * maxInFlight]ackSlot
}

type ackSlot struct {
	mu       sync.Mutex
	cond     sync.Cond
	sleepers int64
}

func (a *acks) slot(commit uint64) *ackSlot { return &a.slots[commit%uint64(len(a.slots))] }

func (a *acks) wake(commit uint64) {
	s := a.slot(commit)
	s.mu.Lock()
	a.waking.Add(s.sleepers)
	s.sleepers = 0
	s.cond.Broadcast()
	s.mu.Unlock()
}

func (e *Engine) await(commit uint64) error {
	for s := e.acks.slot(commit); ; {
		s.mu.Lock()
		// No commit is acknowledged after a failure, so in this order the answer is final.
		failure := e.failure.Load()
		if done := e.acks.last.Load() >= commit; done || failure != nil {
			s.mu.Unlock()
			if done {
				return nil
			}
			return pathError("write", e.path, *failure)
		}
		s.sleepers++
		s.cond.Wait()
		s.mu.Unlock()
		if e.acks.waking.Add(-1) == 0 {
			e.mu.Lock()
			e.nudge()
			e.mu.Unlock()
		}
		if e.acks.last.Load() >= commit {
			return nil
		}
	}
}
