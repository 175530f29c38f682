// Package expire owns the reaper, which deletes the keys that have expired so that their space comes back.
// Reads hide such keys by themselves, and do not depend on it.
//
// The reaper sleeps until the earliest expiry. It then makes a pass: it scans the index for expired keys,
// which reads only the leaves that have any, and deletes them a batch at a time. The deletes are plain ones, so
// recovery and watchers know nothing of expiry. The scan also finds the next expiry, and each later put brings
// that forward if it must.
//
// Invariants:
//
//   - A key is deleted only if its latest value has expired by both the wall clock and the trusted time.
//   - No key expires before [Reaper.NextExpiry], unless its part of the index is damaged.
//   - A standby deletes nothing. It gets the deletes of its primary.
//   - With nothing due, the reaper neither runs nor reads.
//   - A batch never waits for the mover or for a transaction, and makes its own room. So the mover may wait for one.
//
// Reaper.mu is the one lock. It is held for one batch, across that batch's reads and its commit.
package expire

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/internal/base/clock"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/base/wake"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/engine/txn"
)

// A Reaper works from Start until the health refuses writes. It is safe for concurrent use.
type Reaper struct {
	health *health.Health
	log    *slog.Logger
	store  *store.Store
	txns   *txn.Manager
	// makeRoom makes the checkpoints that deletes need on a full volume that is mostly index.
	makeRoom func() error

	running sync.WaitGroup
	reaped  atomic.Uint64
	// passFrom is the earliest expiry as of the start of the pass under way, or zero between passes.
	passFrom atomic.Int64
	wake     wake.Signal

	mu   sync.Mutex
	pass pass
}

// New returns a reaper that deletes nothing unasked until it is started.
func New(h *health.Health, log *slog.Logger, s *store.Store, txns *txn.Manager, makeRoom func() error) *Reaper {
	return &Reaper{health: h, log: log, store: s, txns: txns, makeRoom: makeRoom, wake: wake.New()}
}

// NextExpiry returns a time before which no key that is stored expires, or zero if none has an expiry.
func (r *Reaper) NextExpiry() int64 {
	at := r.store.Expiries().At() // A pass takes over the alarm's time before it clears the alarm.
	return stamp.Earlier(stamp.Earlier(at, r.passFrom.Load()), r.store.Expiries().At())
}

// Wake has the reaper look at the clock and the alarm again.
func (r *Reaper) Wake() {
	r.wake.Raise()
}

// Start runs the reaper. It deletes the first keys that are due before it returns, or a program that
// closes the volume again at once would never get any space back.
func (r *Reaper) Start() {
	start := meter.Now()
	r.Hurry(func() bool {
		return r.Reaped() > 0 && meter.Now()-start > startWork || meter.Now()-start > maxStartWork
	})
	r.running.Go(r.run)
}

// Wait returns when the reaper has ended.
func (r *Reaper) Wait() { r.running.Wait() }

// Reaped counts the keys that have been deleted.
func (r *Reaper) Reaped() uint64 { return r.reaped.Load() }

func (r *Reaper) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for reported := int64(0); r.health.Admit() == nil; {
		var due <-chan time.Time
		if at := r.NextExpiry(); at != 0 {
			now := r.store.Clock.Read()
			if now.Doubted != 0 && now.Doubted != reported {
				r.reportDoubt(now)
			}
			reported = now.Doubted
			if at <= now.Certain() {
				timer.Reset(r.reapUnasked(now.Certain()))
				r.rest(timer.C)
				continue
			}
			timer.Reset(untilDue(at, now))
			due = timer.C
		}
		select {
		case <-due:
		case <-r.store.Expiries().Changed():
		case <-r.wake:
		case <-r.health.Refusing():
		}
		timer.Stop()
	}
}

func (r *Reaper) rest(over <-chan time.Time) {
	select {
	case <-over:
	case <-r.health.Refusing():
	}
}

// reapUnasked deletes what has expired by a time, and returns how long to rest afterwards.
func (r *Reaper) reapUnasked(by int64) (rest time.Duration) {
	if r.store.IsStandby() {
		return standbyRest
	}
	scanned, err := r.reap(context.Background(), by, func() bool { return false })
	if err != nil && r.health.Admit() == nil {
		r.log.Warn("some expired keys cannot be deleted now, and keep their space until a later try", "cause", err, "retry", retryRest)
		return retryRest
	}
	return restAfter(scanned)
}

func (r *Reaper) reportDoubt(now clock.Reading) {
	if !now.Outage {
		r.log.Warn("the system clock has jumped; reads go by the new time, but no key is deleted by it until the clock has kept it",
			"jump", now.Jump().Round(time.Second), "wait", now.Probation.Round(time.Second))
	}
}

// Hurry deletes the keys that are due, on the caller's goroutine and without rest, until enough returns true.
// With nothing due, it returns at once.
func (r *Reaper) Hurry(enough func() bool) {
	_, _ = r.reap(context.Background(), r.store.Clock.Read().Certain(), enough) // The reaper's own try reports the error.
}

// Insist deletes every key that has expired, for a caller who cannot succeed otherwise. If the volume seems
// merely to have been closed for a while, Insist ends the wall clock's probation. If keys stay because
// the probation goes on, the error says so.
func (r *Reaper) Insist(ctx context.Context) error {
	r.store.CatchUp()
	now := r.store.Clock.Read()
	if r.hidesKeys(now) {
		now = r.store.Clock.AcceptOutage()
	}
	if _, err := r.reap(ctx, now.Certain(), func() bool { return false }); err != nil {
		return fmt.Errorf("delete the expired keys: %w", err)
	}
	if r.hidesKeys(now) {
		return fmt.Errorf("some keys have expired only by a jump of the system clock, of %v, "+
			"and keep their space for another %v in case the clock is wrong; correct the clock, or wait",
			now.Jump().Round(time.Second), now.Probation.Round(time.Second))
	}
	return nil
}

// ReapAll is Insist, and also waits for the transactions that can still see a key which had expired at the call.
func (r *Reaper) ReapAll(ctx context.Context) error {
	for called := r.store.Now(); ; time.Sleep(claimInterval) {
		if err := r.Insist(ctx); err != nil {
			return err
		}
		if at := r.NextExpiry(); at == 0 || at > min(called, r.store.Now()) || r.store.IsStandby() {
			return nil
		}
	}
}

// hidesKeys says that a wall clock which is on probation is ahead, and that some key may have expired by it.
func (r *Reaper) hidesKeys(now clock.Reading) bool {
	at := r.NextExpiry()
	return now.Jump() > 0 && at != 0 && at <= now.Wall
}
