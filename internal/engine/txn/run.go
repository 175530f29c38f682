package txn

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/view"
	"github.com/untorn-kv/untorn/journal"
)

// A Run is one call of a transaction's function, and is valid only during that call. A transaction
// from [Runner.Begin] is one run, which lasts until it is ended.
type Run struct {
	*Runner
	ctx    context.Context
	manual bool
	// number tells a loop that is still open from one of a later run.
	number atomic.Uint64
	reads  commit.Reads
	own    ownWrites
	// refusal is the first write that was refused, which fails the transaction.
	refusal error

	// view is nil until the first read, and overlay until a cursor needs it. reading has the view of each loop or cursor that is open.
	view         *view.View
	overlay      *overlay
	reading      []*view.View
	cursors      []*cursor
	stopWatching func() bool
}

// Write adds a change, and copies its bytes.
func (r *Run) Write(w commit.Write) error {
	if err := r.ctx.Err(); err != nil {
		return err
	}
	if err := r.Intake.CheckSize(r.own.recordBytes + w.RecordBytes()); err != nil {
		return r.Refuse(err)
	}
	r.own.add(w)
	r.reads.Idle()
	return nil
}

// Refuse makes the transaction fail with err, even if its function goes on, and returns err.
func (r *Run) Refuse(err error) error {
	if r.refusal == nil {
		r.refusal = err
	}
	return err
}

// begin gives the run its moment or, while it has the turn, a later one.
func (r *Run) begin() error {
	for {
		view, err := r.Intake.Store.View(false)
		if err != nil {
			return err
		}
		ok, await := r.Intake.Begin(&r.reads, view.Commit())
		if ok {
			old := r.view
			r.view, r.overlay = view, nil
			r.endIfUnused(old)
			return nil
		}
		view.End(fault.ErrEnded)
		if await == 0 {
			return nil // The turn is lost, and the run keeps the moment that it has.
		}
		if err := r.Intake.Wait(await); err != nil {
			return err
		}
	}
}

func (r *Run) endIfUnused(view *view.View) {
	if view != nil && view != r.view && !slices.Contains(r.reading, view) {
		view.End(fault.ErrEnded)
	}
}

func (r *Run) doneReading(view *view.View) {
	r.reading = without(r.reading, view)
	r.endIfUnused(view)
}

// endViews closes the cursors that are still open, and ends all that the run has read from.
func (r *Run) endViews() {
	for len(r.cursors) > 0 {
		r.cursors[len(r.cursors)-1].Close()
	}
	for _, view := range r.reading {
		view.End(fault.ErrEnded)
	}
	if r.view != nil {
		r.view.End(fault.ErrEnded)
	}
	r.view, r.overlay, r.reading = nil, nil, nil
	r.number.Add(1)
}

// ready comes before each read.
func (r *Run) ready() error {
	if err := r.ctx.Err(); err != nil || r.view != nil {
		return err
	}
	return r.begin()
}

// last returns the last write to key that the run sees, or nil if its view has the answer.
func (r *Run) last(key []byte) (*commit.Write, error) {
	if w := r.own.last(key); w != nil {
		return w, r.ctx.Err()
	}
	for err := r.ready(); ; err = r.begin() {
		if err != nil {
			return nil, err
		}
		switch admitted, behind := r.Intake.ReadKey(&r.reads, key); {
		case admitted != nil:
			return &admitted.Write, r.awaitSeen()
		case !behind:
			return nil, nil
		}
	}
}

// Get returns key's value, in buf's storage if it fits.
func (r *Run) Get(key, buf []byte) ([]byte, error) {
	r.reads.Working()
	defer r.reads.Idle()
	switch w, err := r.last(key); {
	case err != nil:
		return nil, err
	case w == nil:
		return r.view.Get(key, buf)
	default:
		return valueOf(w, buf)
	}
}

func valueOf(w *commit.Write, buf []byte) ([]byte, error) {
	if w.Kind != journal.Put {
		return nil, fault.ErrNotFound
	}
	return append(buf[:0], w.Value...), nil
}

// Size returns the length of key's value.
func (r *Run) Size(key []byte) (int64, error) {
	r.reads.Working()
	defer r.reads.Idle()
	switch w, err := r.last(key); {
	case err != nil:
		return 0, err
	case w == nil:
		return r.view.Size(key)
	case w.Kind != journal.Put:
		return 0, fault.ErrNotFound
	default:
		return int64(len(w.Value)), nil
	}
}
