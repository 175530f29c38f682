package txn

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/view"
	"github.com/untorn-kv/untorn/journal"
)

// A Txn is a transaction and its present attempt. It is for one goroutine at a time.
type Txn struct {
	transaction
	// number tells a loop that is still open from one of a later attempt.
	number atomic.Uint64
	reads  readSet
	own    writeSet
	// dependsOn is the last commit with a write that the attempt has seen.
	dependsOn uint64

	// The snapshot is taken at the first read, and overlay is built when a cursor needs it.
	snapshot
	overlay *overlay
	// reading has the view of each loop or cursor that is open.
	reading []*view.View
	cursors []*cursor
}

// transaction is what lasts from one attempt to the next.
type transaction struct {
	m      *Manager
	ctx    context.Context
	manual bool
	// refusal is the first write that was refused, which fails the transaction.
	refusal error
	// claim is nil until the transaction needs one. Its lease depends on the longest attempt, and on expiredLeases.
	claim            *claim
	started, longest time.Duration
	expiredLeases    int
	// These cancel what the end of the context would do.
	stopClaim, stopView func() bool
}

// working tells the lease that the function is inside the engine, and idle that it has left.
func (t *Txn) working() {
	if t.claim != nil {
		t.claim.idleSince.Store(working)
	}
}

func (t *Txn) idle() {
	if t.claim != nil {
		t.claim.idleSince.Store(int64(meter.Now()))
	}
}

// Write adds a change, and copies its bytes.
func (t *Txn) Write(w commit.Write) error {
	if err := t.ctx.Err(); err != nil {
		return err
	}
	if err := t.m.intake.CheckSize(t.own.recordBytes + w.RecordBytes()); err != nil {
		return t.Refuse(err)
	}
	t.own.add(w)
	t.idle()
	return nil
}

// Refuse makes the transaction fail with err, even if its function goes on, and returns err.
func (t *Txn) Refuse(err error) error {
	if t.refusal == nil {
		t.refusal = err
	}
	return err
}

// ready comes before each read.
func (t *Txn) ready() (err error) {
	if err := t.ctx.Err(); err != nil || t.view != nil {
		return err
	}
	if c := t.claim; c != nil {
		t.m.mu.Lock()
		c.intact.Store(slices.Contains(t.m.claims.granted, c))
		t.m.mu.Unlock()
	}
	t.snapshot, err = t.m.snapshot(t.pending)
	return err
}

// protected says that the attempt has a claim which covers all that it has read.
func (t *Txn) protected() bool { return t.claim != nil && t.claim.intact.Load() }

// extend has change add keys to the claim of a protected attempt. If those keys may have been written since
// the snapshot, the attempt moves to a new one. That keeps it consistent, since its earlier reads still hold there.
func (t *Txn) extend(keys keyrange.Range, change func(*claim)) error {
	t.m.mu.Lock()
	change(t.claim)
	t.m.mu.Unlock()
	if !t.at.mayTouch(keys) {
		return nil
	}
	other, err := t.m.snapshot(nil)
	if err != nil {
		t.claim.intact.Store(false)
		return err
	}
	if t.protected() {
		other.view.SetNow(t.view.Now())
		t.snapshot, other, t.overlay = other, t.snapshot, nil
	}
	other.at.unpin()
	t.endIfUnused(other.view)
	return nil
}

func (t *Txn) endIfUnused(v *view.View) {
	if v != t.view && !slices.Contains(t.reading, v) {
		v.End(fault.ErrEnded)
	}
}

func (t *Txn) doneReading(v *view.View) {
	t.reading = without(t.reading, v)
	t.endIfUnused(v)
}

func (t *Txn) closeCursors() {
	for len(t.cursors) > 0 {
		t.cursors[len(t.cursors)-1].Close()
	}
}

// endViews ends all that the attempt has read from. Its cursors must be closed.
func (t *Txn) endViews() {
	for _, v := range t.reading {
		v.End(fault.ErrEnded)
	}
	if t.view != nil {
		t.view.End(fault.ErrEnded)
		t.number.Add(1)
	}
	clear(t.pending)
	t.view, t.scans, t.overlay, t.reading = nil, nil, nil, nil
}

// last adds key to the read set. It returns the last write to key that the attempt sees, or nil if its view has the answer.
func (t *Txn) last(key []byte) (*commit.Write, error) {
	if w := t.own.last(key); w != nil && w.Expires == 0 {
		return w, t.ctx.Err()
	} else if w != nil {
		if err := t.ready(); err != nil { // The snapshot gives the attempt its time.
			return nil, err
		}
		return t.unlessExpired(w), nil
	}
	if err := t.ready(); err != nil {
		return nil, err
	}
	if t.protected() && !t.claim.reads.Has(key) {
		keys := keyrange.Copy(key)
		if err := t.extend(keys, func(c *claim) { c.reads.Add(keys) }); err != nil {
			return nil, err
		}
	}
	t.reads.add(key)
	for i := len(t.pending) - 1; i >= 0; i-- {
		if w := t.pending[i].last(key); w != nil {
			return t.unlessExpired(w), t.dependOn(t.pending[i].id)
		}
	}
	return nil, nil
}

// expiredPut stands for a put that has expired, and so hides its key as a delete does.
var expiredPut = commit.Delete(nil)

func (t *Txn) unlessExpired(w *commit.Write) *commit.Write {
	if w.ExpiredAt(t.view.Now()) {
		return &expiredPut
	}
	return w
}

// Get returns key's value, in buf's storage if it fits.
func (t *Txn) Get(key, buf []byte) ([]byte, error) {
	t.working()
	defer t.idle()
	switch w, err := t.last(key); {
	case err != nil:
		return nil, err
	case w == nil:
		return t.view.Get(key, buf)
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

// Stat describes key's value.
func (t *Txn) Stat(key []byte) (view.Info, error) {
	t.working()
	defer t.idle()
	switch w, err := t.last(key); {
	case err != nil:
		return view.Info{}, err
	case w == nil:
		return t.view.Stat(key)
	case w.Kind != journal.Put:
		return view.Info{}, fault.ErrNotFound
	default:
		return view.Info{Size: int64(len(w.Value)), Expires: w.Expires}, nil
	}
}
