// Package txn runs serializable transactions that share commits.
//
// A run of a transaction's function sees one moment of the pipeline's order: a view of
// the store, then the writes that were admitted after that view, then its own. At its
// end its writes are admitted like a batch, unless something admitted since has changed
// what it read. So the journal holds plain batches, and replay knows of no conditions.
//
// Invariants:
//
//   - Every run sees one consistent state, also a run that is thrown away.
//   - A transaction is admitted only if all that it read, ranges included, still holds there.
//   - Update tells its caller nothing until all that the last run read is durable.
//   - After optimisticRuns conflicts a transaction takes the turn, and cannot meet another.
//   - However a run ends, its view and its turn end with it.
//
// The package imports commit and store. It has no lock: a run belongs to one goroutine.
package txn

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/internal/engine/commit"
)

const (
	// optimisticRuns may end in a conflict before a transaction takes the turn.
	optimisticRuns = 2
	// maxLostTurns may be lost by standing idle before a transaction fails.
	maxLostTurns = 3
)

// Lease is how long a function that has the turn may stand idle while others wait, on
// top of four times its longest run without the turn. It doubles with each loss. Tests shorten it.
var Lease = 500 * time.Millisecond

// A Runner runs the transactions of one engine. It is safe for concurrent use.
type Runner struct {
	Intake commit.Intake
	Log    *slog.Logger

	committed, reruns atomic.Uint64
}

// Counts returns how many transactions have succeeded, and how many runs were thrown away.
func (rn *Runner) Counts() (committed, reruns uint64) { return rn.committed.Load(), rn.reruns.Load() }

// A FuncError is the error that a transaction's function returned.
type FuncError struct{ Err error }

func (e FuncError) Error() string { return e.Err.Error() }

func (e FuncError) Unwrap() error { return e.Err }

var runPool = sync.Pool{New: func() any { return new(Run) }}

// Update calls fn until a run of it is admitted, and returns nil once that is durable.
// fn's own error comes back as a [FuncError].
func (rn *Runner) Update(ctx context.Context, fn func(*Run) error) error {
	run := runPool.Get().(*Run)
	run.Runner, run.ctx = rn, ctx
	return run.toTheEnd(func() (id uint64, err error) { return run.untilAdmitted(fn) })
}

// toTheEnd calls admit, which returns the ID of the commit, if there is one. It then releases r, and waits for all that the transaction wrote or read. It does
// so after a panic too, whose value may also rest on what was read.
func (r *Run) toTheEnd(admit func() (id uint64, err error)) (err error) {
	id, returned := uint64(0), false
	defer func() {
		ctx, runner, dependsOn := r.ctx, r.Runner, max(id, r.reads.DependsOn)
		r.release()
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			err = ctx.Err() // This alone rests on nothing that was read.
		} else if lost := runner.Intake.Wait(dependsOn); lost != nil {
			err = lost
		} else if returned && err == nil {
			runner.committed.Add(1)
		}
	}()
	id, err = admit()
	returned = true
	return err
}

// untilAdmitted returns the ID of the transaction's commit, or zero if it wrote nothing.
func (r *Run) untilAdmitted(fn func(*Run) error) (id uint64, err error) {
	var longest time.Duration
	for runs, lostTurns := 1, 0; ; runs++ {
		if err := r.ctx.Err(); err != nil {
			return 0, err
		}
		start := meter.Now()
		if err := r.call(fn); err != nil {
			return 0, err
		}
		has, lost := r.Intake.Turn(&r.reads)
		if !lost {
			longest = max(longest, meter.Now()-start)
		}
		id, tookTurn, err := r.submit(Lease<<lostTurns + 4*longest)
		if !errors.Is(err, fault.ErrConflict) {
			return id, err
		}

		r.reruns.Add(1)
		r.reset()
		if lost {
			lostTurns++
			r.Log.Warn("a transaction stood idle while others waited for it, and has to run again; " +
				"its function may be writing through the engine to a key that it has read")
		}
		if lostTurns == maxLostTurns {
			return 0, fmt.Errorf("%w: %d times its function kept other writers waiting, and one of them then changed what it had read; "+
				"inside a transaction, write through the Tx and not through the engine", fault.ErrStalled, lostTurns)
		}
		if !has && !tookTurn && runs >= optimisticRuns {
			if _, err := r.takeTurn(Lease<<lostTurns + 4*longest); err != nil {
				return 0, err
			}
		}
	}
}

// call runs the function once, and ends the views that it read.
func (r *Run) call(fn func(*Run) error) error {
	r.reads.Idle()
	err := fn(r)
	r.reads.Working()
	if refusal := r.endReading(); err == nil {
		return refusal
	}
	return FuncError{err}
}

// endReading ends the views, and says why the run's writes may not be submitted, if they may not.
func (r *Run) endReading() error {
	r.endViews()
	if r.refusal != nil {
		return r.refusal
	}
	return r.ctx.Err()
}

// submit has the run's writes admitted. If they would change what the holder of the turn has read,
// it first waits for the turn. After a conflict the run then still has it.
func (r *Run) submit(lease time.Duration) (id uint64, tookTurn bool, err error) {
	id, err = r.Intake.SubmitIf(r.ctx, r.own.writes, &r.reads)
	if !errors.Is(err, commit.ErrHeld) {
		return id, false, err
	}
	valid, err := r.takeTurn(lease)
	if err != nil {
		return 0, false, err
	}
	if !valid {
		return 0, true, fault.ErrConflict
	}
	id, err = r.Intake.SubmitIf(r.ctx, r.own.writes, &r.reads)
	return id, true, err
}

// takeTurn keeps the turn until the run is admitted or released, or its context ends.
func (r *Run) takeTurn(lease time.Duration) (valid bool, err error) {
	valid, err = r.Intake.TakeTurn(r.ctx, &r.reads, lease)
	if err == nil && r.stopWatching == nil && r.ctx.Done() != nil {
		intake := r.Intake
		r.stopWatching = context.AfterFunc(r.ctx, func() { intake.Yield(&r.reads) })
	}
	return valid, err
}

// reset readies r for the next run.
func (r *Run) reset() {
	r.Intake.Reset(&r.reads, false)
	r.reads.DependsOn = 0
	r.own.reset()
}

// release ends the transaction, and keeps r's memory for another if nothing can still refer to it.
func (r *Run) release() {
	r.endViews()
	r.Intake.Reset(&r.reads, true)
	if r.stopWatching != nil && !r.stopWatching() {
		return
	}
	r.own.reset()
	r.manual = false
	r.Runner, r.ctx, r.refusal, r.stopWatching, r.reads.DependsOn = nil, nil, nil, nil, 0
	runPool.Put(r)
}
