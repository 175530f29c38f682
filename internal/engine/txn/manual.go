package txn

import (
	"context"
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

// Begin starts a transaction that its caller ends, with Commit or Rollback. It has only one run, and
// takes the turn for no longer than its Commit lasts. So one that is forgotten holds up nobody.
func (rn *Runner) Begin(ctx context.Context) (*Run, error) {
	r := runPool.Get().(*Run)
	r.Runner, r.ctx, r.manual = rn, ctx, true
	if err := r.ready(); err != nil {
		r.release()
		return nil, err
	}
	if view, intake := r.view, rn.Intake; ctx.Done() != nil {
		r.stopWatching = context.AfterFunc(ctx, func() {
			view.End(ctx.Err())
			intake.Abandon(&r.reads)
		})
	}
	return r, nil
}

// awaitSeen keeps a transaction from Begin from showing what is not yet durable. Its
// caller, unlike the function of an Update, may act on what it reads before the end.
func (r *Run) awaitSeen() error {
	if !r.manual {
		return nil
	}
	return r.Intake.Wait(r.reads.DependsOn)
}

// Commit ends a transaction from Begin, and returns nil once its writes are durable.
func (r *Run) Commit() error {
	return r.toTheEnd(func() (id uint64, err error) {
		if err := r.endReading(); err != nil {
			return 0, err
		}
		id, _, err = r.submit(Lease)
		if errors.Is(err, fault.ErrConflict) {
			err = fmt.Errorf("%w: another write has changed what the transaction read, or too much has been written since it began; "+
				"nothing was written, so run it again", fault.ErrConflict)
		}
		return id, err
	})
}

// Rollback ends a transaction from Begin, and writes nothing.
func (r *Run) Rollback() { r.release() }
