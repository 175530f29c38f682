package health

import (
	"cmp"
	"context"
)

// Interrupted says why a long job must stop: the engine takes no more writes, or the job's context has ended.
func (h *Health) Interrupted(ctx context.Context) error { return cmp.Or(h.Admit(), ctx.Err()) }

// A JobLock lets one goroutine at a time do a long job. Its waiters give up when they are [Health.Interrupted].
type JobLock struct {
	health *Health
	// held is full while the lock is held.
	held chan struct{}
}

// NewJobLock returns a lock that nobody holds.
func (h *Health) NewJobLock() JobLock { return JobLock{h, make(chan struct{}, 1)} }

// Lock holds the lock if it returns nil.
func (l JobLock) Lock(ctx context.Context) error {
	select {
	case l.held <- struct{}{}:
	case <-l.health.Refusing():
		return l.health.Admit()
	case <-ctx.Done():
		return ctx.Err()
	}
	err := l.health.Interrupted(ctx)
	if err != nil {
		l.Unlock()
	}
	return err
}

// Unlock ends the job.
func (l JobLock) Unlock() { <-l.held }

// Wait returns once the job that is under way, if any, has ended.
func (l JobLock) Wait() {
	l.held <- struct{}{}
	l.Unlock()
}
