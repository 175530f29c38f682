package commit

import (
	"context"
	"sync"
	"sync/atomic"
)

// acks wakes the writers of a commit, all with one broadcast. A commit has no
// result of its own: once admitted, it fails only if all later ones do.
type acks struct {
	// last is the ID of the latest commit that is durable and visible. It never
	// changes once failure is set.
	last    atomic.Uint64
	failure atomic.Pointer[error]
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

// unlockOnly lets a writer return from [sync.Cond.Wait] without the lock, for which all the writers of a commit would compete at once.
type unlockOnly struct{ *sync.Mutex }

func (unlockOnly) Lock() {}

func (a *acks) start() {
	for i := range a.slots {
		a.slots[i].cond.L = unlockOnly{&a.slots[i].mu}
	}
}

func (a *acks) slot(id uint64) *ackSlot { return &a.slots[id%uint64(len(a.slots))] }

func (a *acks) wake(id uint64) {
	s := a.slot(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	a.waking.Add(s.sleepers)
	s.sleepers = 0
	s.cond.Broadcast()
}

func (a *acks) wakeAll() {
	for slot := range a.slots {
		a.wake(uint64(slot))
	}
}

// sleep waits for the next news of a commit, unless its fate is known or ctx has ended.
func (a *acks) sleep(ctx context.Context, id uint64) (slept bool) {
	s := a.slot(id)
	s.mu.Lock()
	if a.failure.Load() != nil || a.last.Load() >= id || ctx.Err() != nil {
		s.mu.Unlock()
		return false
	}
	s.sleepers++
	s.cond.Wait() // This unlocks s.mu for good.
	return true
}

// Wait returns nil once a commit is durable and visible, or why it is not.
func (p *Pipeline) Wait(id uint64) error { return p.WaitContext(context.Background(), id) }

// WaitContext is Wait, but returns the error of ctx if that ends before the commit's fate is known.
func (p *Pipeline) WaitContext(ctx context.Context, id uint64) error {
	if ctx.Done() != nil && p.acks.last.Load() < id {
		// This wakes the commit's other writers too. They find no news, and sleep again.
		stop := context.AfterFunc(ctx, func() { p.acks.wake(id) })
		defer stop()
	}
	for p.acks.last.Load() < id {
		if !p.acks.sleep(ctx, id) {
			break
		}
		// The open commit may have been waiting for the writers that were woken.
		if p.acks.waking.Add(-1) == 0 {
			p.mu.Lock()
			p.nudge()
			p.mu.Unlock()
		}
	}
	// The failure is read first, because last no longer changes once that is set.
	failure := p.acks.failure.Load()
	switch {
	case p.acks.last.Load() >= id:
		return nil
	case failure != nil:
		return *failure
	}
	return ctx.Err()
}

// Flush waits for all the writes that have been admitted so far.
func (p *Pipeline) Flush() error {
	p.mu.Lock()
	id := p.open.ID - 1
	if p.open.writes() > 0 {
		id = p.hurry()
	}
	p.mu.Unlock()
	return p.Wait(id)
}

// hurry has the open commit sent without waiting for company, and returns its ID. It needs mu.
func (p *Pipeline) hurry() (id uint64) {
	p.open.urgent = true
	p.nudge()
	return p.open.ID
}
