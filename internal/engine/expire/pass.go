package expire

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/internal/engine/state"
	"github.com/untorn-kv/untorn/journal"
)

// A pass is one scan of the index for expired keys. Any caller of [Reaper.reap] may take its next step.
type pass struct {
	// begun counts the passes, and open says that the last of them has yet to end.
	begun uint64
	open  bool
	// rest is the part of the scan that is left, unless scanned says that none is.
	rest    index.Query
	scanned bool
	page    index.Page
	// found is what is left of the page's items.
	found []index.Item
	// scanTime and failure are those of the pass so far.
	scanTime time.Duration
	failure  error
}

// reap deletes the keys that have expired by a time, until enough returns true. It finishes the pass under way, and
// makes one more if need be. It returns how long the last pass spent scanning, and the first error of that pass.
func (r *Reaper) reap(ctx context.Context, by int64, enough func() bool) (scanTime time.Duration, err error) {
	// last is the number of the first pass to begin after the call, or zero until the first step.
	last := uint64(0)
	for done := false; !done && !enough(); {
		if err := cmp.Or(ctx.Err(), r.health.Admit()); err != nil {
			return 0, err
		}
		r.mu.Lock()
		p := &r.pass
		last = cmp.Or(last, p.begun+1)
		if done = p.begun > last || !p.open && (p.begun == last || !r.begin(by)); !done {
			r.step()
			scanTime, err = p.scanTime, p.failure
		}
		r.mu.Unlock()
	}
	return scanTime, err
}

// begin starts a pass, unless nothing is due by a time. It needs mu.
func (r *Reaper) begin(by int64) (begun bool) {
	alarm, p := r.store.Expiries(), &r.pass
	if at := alarm.At(); at == 0 || at > by || r.store.IsStandby() {
		return false
	}
	// A later time only adds keys, and so serves every caller that is waiting for this pass.
	by = r.txns.Horizon(max(by, r.store.Clock.Read().Certain()))
	r.passFrom.Store(alarm.At())
	alarm.Clear()
	*p = pass{begun: p.begun + 1, open: true, rest: index.Query{ExpiredAt: max(by, 1), Limit: maxBatchKeys}, page: p.page}
	return true
}

// step deletes one batch. It needs mu.
func (r *Reaper) step() {
	p := &r.pass
	if len(p.found) == 0 {
		r.fail(r.scan())
	}
	if keys := p.takeBatch(); len(keys) > 0 {
		r.fail(r.deleteBatch(keys))
	}
	if p.open = !p.scanned || len(p.found) > 0; !p.open {
		p.page, p.found = index.Page{}, nil
		r.passFrom.Store(0)
	}
}

// deleteBatch makes the room that its deletes need. That takes checkpoints, and then the end of the views that keep
// the old leaves. The mover does that for other deletes, but it may be waiting for these.
func (r *Reaper) deleteBatch(keys [][]byte) error {
	for tries := 1; ; tries++ {
		deleted, err := r.txns.DeleteExpired(keys, r.pass.rest.ExpiredAt)
		r.reaped.Add(uint64(deleted))
		if !errors.Is(err, fault.ErrFull) || tries == maxTriesForRoom {
			return err
		}
		if kept := r.store.Space().Pressure().Kept; tries > 1 && kept > 0 {
			r.awaitViews(kept)
			tries = 0
		} else if err := r.makeRoom(); err != nil {
			return err
		}
	}
}

// awaitViews returns once views keep fewer than so many blocks. It expires a view that stands still, as a write does.
func (r *Reaper) awaitViews(kept int64) {
	for r.store.Space().Pressure().Kept >= kept && r.health.Admit() == nil {
		r.store.PressViews()
	}
}

// fail leaves the keys that an error has kept from being deleted to the next pass.
func (r *Reaper) fail(err error) {
	if err == nil {
		return
	}
	r.store.Expiries().Set(r.passFrom.Load())
	if !errors.Is(err, fault.ErrConflict) {
		r.pass.failure = cmp.Or(r.pass.failure, err)
	}
}

// scan finds the next keys of the pass. It goes on past index that is damaged or cannot be read.
func (r *Reaper) scan() error {
	p, start := &r.pass, meter.Now()
	pin, err := r.store.Space().Pin()
	if err != nil {
		p.scanned = true
		return err
	}
	defer r.store.Space().Unpin(pin)
	more, err := r.store.Index().Scan(p.rest, &p.page)
	p.found, p.scanned, p.rest = p.page.Items, !more, p.rest.After(&p.page)
	p.scanTime += meter.Now() - start
	r.store.Expiries().Set(p.page.NextExpiry)
	if errors.Is(err, index.ErrDamaged) {
		return nil // Reads and Verify report it, and trying again would not help.
	}
	return state.IndexError(err)
}

func (p *pass) takeBatch() (keys [][]byte) {
	keys = make([][]byte, 0, len(p.found))
	for size := 0; len(p.found) > 0 && size < maxBatchRecordBytes; p.found = p.found[1:] {
		keys = append(keys, p.found[0].Key)
		size += journal.RecordOverhead + len(p.found[0].Key)
	}
	return keys
}
