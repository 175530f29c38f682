package txn

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/journal"
)

const (
	// optimisticAttempts may end in a conflict before a transaction takes a claim.
	optimisticAttempts = 2
	// maxExpiredLeases may end in a conflict before a transaction fails.
	maxExpiredLeases = 3
)

// Lease is how long a function that has a claim may stand idle while others wait, on top of four
// times its longest earlier attempt. It doubles each time that it runs out. Tests shorten it.
var Lease = 500 * time.Millisecond

// errClaimed means that a write would change what an older claim covers.
var errClaimed = errors.New("another transaction has claimed a key")

// A FuncError is the error that a transaction's function returned.
type FuncError struct{ Err error }

func (e FuncError) Error() string { return e.Err.Error() }

func (e FuncError) Unwrap() error { return e.Err }

var txnPool = sync.Pool{New: func() any { return new(Txn) }}

// Update calls fn until an attempt is admitted, and returns nil once that is durable.
// fn's own error comes back as a [FuncError].
func (m *Manager) Update(ctx context.Context, fn func(*Txn) error) error {
	t := txnPool.Get().(*Txn)
	t.m, t.ctx = m, ctx
	return t.finish(func() (id uint64, err error) { return t.untilAdmitted(fn) })
}

// finish calls admit, which returns the ID of the commit, if there is one. It then releases t, and waits for all that the
// transaction wrote or read. It does so after a panic too, whose value may also rest on what was read.
func (t *Txn) finish(admit func() (id uint64, err error)) (err error) {
	id, returned := uint64(0), false
	defer func() {
		ctx, m, dependsOn := t.ctx, t.m, max(id, t.dependsOn)
		t.release()
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			err = ctx.Err() // This alone rests on nothing that was read.
		} else if lost := m.intake.Wait(dependsOn); lost != nil {
			err = lost
		} else if returned && err == nil {
			m.committed.Add(1)
		}
	}()
	id, err = admit()
	returned = true
	return err
}

// untilAdmitted returns the ID of the transaction's commit, or zero if it wrote nothing.
func (t *Txn) untilAdmitted(fn func(*Txn) error) (id uint64, err error) {
	for attempts := 1; ; attempts++ {
		if err := t.ctx.Err(); err != nil {
			return 0, err
		}
		if err := t.call(fn); err != nil {
			return 0, err
		}
		expired := t.claim != nil && t.claim.expired.Load()
		if id, err = t.commit(); !errors.Is(err, fault.ErrConflict) {
			return id, err
		}
		t.m.reruns.Add(1)
		t.noteDuration()
		if expired {
			t.dropClaim()
			t.expiredLeases++
			t.m.log.Warn("a transaction stood idle while others waited for it, and has to run again; " +
				"its function may be writing through the engine to a key that it has read")
		}
		if t.expiredLeases == maxExpiredLeases {
			return 0, fmt.Errorf("%w: %d times its function kept other writers waiting, and one of them then changed what it had read; "+
				"inside a transaction, write through the Tx and not through the engine", fault.ErrStalled, t.expiredLeases)
		}
		if t.claim == nil && (attempts >= optimisticAttempts || t.forbidden()) {
			if err := t.acquire(); err != nil {
				return 0, err
			}
		}
		t.reset()
	}
}

// call makes one attempt.
func (t *Txn) call(fn func(*Txn) error) error {
	t.started = meter.Now()
	t.idle()
	err := fn(t)
	t.working()
	if err != nil {
		return FuncError{err}
	}
	return nil
}

// noteDuration lets the attempt lengthen the lease, unless it stalled. Only attempts that are held up read the clock for this.
func (t *Txn) noteDuration() {
	if t.started != 0 && (t.claim == nil || !t.claim.expired.Load()) {
		t.longest = max(t.longest, meter.Now()-t.started)
	}
	t.started = 0
}

// commit ends the attempt's reading, and has its write set admitted.
func (t *Txn) commit() (id uint64, err error) {
	t.closeCursors()
	if t.refusal != nil {
		return 0, t.refusal
	}
	if err := t.ctx.Err(); err != nil || len(t.own.writes) == 0 {
		return 0, err // A transaction that only reads has its place in the order at its snapshot.
	}
	err = t.validate()
	t.endViews()
	if err != nil {
		return 0, err
	}
	return t.submit(true)
}

// submit has the write set admitted, and waits for older claims if it must. waits is as for [commit.Intake.Submit].
func (t *Txn) submit(waits bool) (id uint64, err error) {
	for {
		id, err = t.m.intake.SubmitIf(t.ctx, t.own.writes, waits, t.admit)
		if !errors.Is(err, errClaimed) {
			return id, err
		}
		if err := t.acquire(); err != nil {
			return 0, err
		}
		if conflict, lost := t.check(); conflict || lost {
			return 0, fault.ErrConflict
		}
	}
}

// admit is the transaction's [commit.Condition].
func (t *Txn) admit(id uint64) error {
	if err := t.ctx.Err(); err != nil {
		return err
	}
	t.m.mu.Lock()
	defer t.m.mu.Unlock()
	if t.m.claims.forbid(t.own.writes, t.claim) {
		return errClaimed
	}
	if conflict, lost := t.check(); conflict || lost {
		return fault.ErrConflict
	}
	t.own.admitted = t.m.first != 0
	t.m.record(t.own.writes, id, t.claim)
	return nil
}

// forbidden says that another optimistic attempt would be wasted, since its writes would have to wait for a claim.
func (t *Txn) forbidden() bool {
	t.m.mu.Lock()
	defer t.m.mu.Unlock()
	return t.m.claims.forbid(t.own.writes, nil)
}

// acquire waits for a claim on the attempt's read set and write set. The transaction keeps
// the claim until it is admitted or released, or until its context ends.
func (t *Txn) acquire() error {
	t.noteDuration()
	var reads, writes keyrange.Set
	for keys := range t.reads.all {
		reads.Add(keys)
	}
	for i := range t.own.writes {
		if w := &t.own.writes[i]; w.Kind == journal.DeleteRange {
			writes.Add(w.Keys().Clone())
		} else {
			writes.Add(keyrange.Copy(w.Key))
		}
	}
	if t.claim == nil {
		m, c := t.m, &claim{began: t.m.intake.Store.Now(), granted: make(chan struct{}, 1)}
		t.claim = c
		if t.ctx.Done() != nil {
			t.stopClaim = context.AfterFunc(t.ctx, func() { m.release(c) })
		}
	}
	return t.m.acquire(t.ctx, t.claim, reads, writes, t.m.lease<<t.expiredLeases+4*t.longest)
}

func (t *Txn) dropClaim() {
	if t.stopClaim != nil {
		t.stopClaim()
	}
	if t.claim != nil && !t.own.admitted {
		t.m.release(t.claim)
	}
	t.claim, t.stopClaim = nil, nil
}

// reset readies t for the next attempt.
func (t *Txn) reset() {
	t.closeCursors()
	t.endViews()
	t.at.unpin()
	t.reads.reset()
	t.own.reset()
	t.dependsOn = 0
}

// release ends the transaction, and keeps t's memory for another.
func (t *Txn) release() {
	t.closeCursors()
	t.dropClaim()
	t.reset()
	if t.stopView != nil {
		t.stopView()
	}
	t.transaction = transaction{}
	txnPool.Put(t)
}
