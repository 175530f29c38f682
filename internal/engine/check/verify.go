package check

import (
	"context"
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/progress"
	"github.com/untorn-kv/untorn/internal/engine/state"
	"github.com/untorn-kv/untorn/internal/engine/store"
)

type verifier struct {
	ctx     context.Context
	store   *store.Store
	audit   *store.Audit
	device  probe
	recount *state.Recount
	report  Report
	// incomplete says that part of the index is lost, so the recount must come out short.
	incomplete bool
	lost       map[[2]string]bool
}

// Verify reads all of a store from the device. What it finds wrong is in the report,
// and an error means that it could not finish looking.
func Verify(ctx context.Context, s *store.Store, headers Headers, onProgress func(done, total int64)) (Report, error) {
	audit, err := s.Audit()
	if err != nil {
		return Report{}, err
	}
	defer audit.End(fault.ErrClosed)
	v := verifier{
		ctx: ctx, store: s, audit: audit, device: newProbe(audit.Reader.Dev), recount: state.NewRecount(audit.Reader.Zone),
		incomplete: audit.Lossy || audit.Unreliable, lost: map[[2]string]bool{},
	}
	for _, step := range []func() error{
		func() error { return v.checkHeader(headers) }, v.checkMap, v.checkTwins, v.checkDeletes, v.checkJournal, v.checkBlobs,
	} {
		// A read that was refused looks like damage, so a step counts only if none was.
		before := len(v.report.Damage)
		err := step()
		cause := v.interrupted()
		if cause == nil && len(v.report.Damage) > before {
			cause = v.device.failure()
		}
		if cause != nil {
			v.report.Damage, err = v.report.Damage[:before], cause
		}
		if err != nil {
			return v.report, err
		}
	}
	if err := v.checkValues(onProgress); err != nil {
		return v.report, err
	}
	if err := v.countSuperseded(); err != nil {
		return v.report, err
	}
	v.checkSpace()
	return v.report, nil
}

func (v *verifier) interrupted() error { return interrupted(v.ctx, v.audit.View) }

func (v *verifier) checkTwins() error {
	for _, pair := range state.Twins(v.audit.Reader, &v.audit.Superblock) {
		for i, pointer := range pair {
			if _, err := v.audit.Reader.ReadEncoded(pointer, nil); err != nil {
				v.report.found(Header, "copy %d of the index's root: %v; opening for writing mends it from the other", i, err)
			}
		}
	}
	return nil
}

func (v *verifier) checkDeletes() error {
	if err := v.audit.History.Verify(v.audit.Reader); err != nil {
		v.report.found(Header, "the log of deletes: %v; no key is lost, but a watcher or an incremental backup "+
			"from an older position must start again; a scrub empties the log", err)
	}
	return nil
}

// checkBlobs reads the saved index, also the blobs that are in memory.
func (v *verifier) checkBlobs() error {
	err := v.recount.AddCheckpoint(v.audit.Reader, &v.audit.Superblock, v.audit.History.Blobs(), index.Visitor{
		Blob: func([]byte) error { return v.interrupted() },
		Damage: func(damage *index.DamageError) error {
			if !damage.Recorded { // The view knows whether that loss still stands.
				v.foundLoss(indexDamage(damage))
			}
			return v.interrupted()
		},
		BadFilter: func(err error) error {
			v.report.found(Header, "a filter of the index: %v; no key is lost, and it is replaced once a lookup has met it", err)
			return nil
		},
	})
	err = state.IndexError(err)
	if errors.Is(err, fault.ErrCorrupt) {
		v.foundLoss(&Damage{Kind: Index, Detail: fmt.Sprintf("the saved index: %v", err)})
		return nil
	}
	return err
}

// foundLoss lists a range of the index once, though both the saved and the live one show it.
func (v *verifier) foundLoss(d *Damage) {
	v.incomplete = true
	if bounds := [2]string{string(d.Start), string(d.End)}; !v.lost[bounds] {
		v.lost[bounds] = true
		v.report.Damage = append(v.report.Damage, *d)
	}
}

func (v *verifier) checkValues(onProgress func(done, total int64)) error {
	meter := progress.Meter{Report: onProgress, Total: v.audit.Totals.ValueBytes}
	return eachStored(v.ctx, v.audit.View, func(value *item, damage *Damage) error {
		if value.Key == nil {
			v.foundLoss(damage)
			return nil
		}
		if value.Err != nil && !errors.Is(value.Err, fault.ErrCorrupt) {
			if err := v.device.failure(); err != nil {
				return err
			}
			damage.Detail += "; a failed read does not show that the value is lost, so check the device and verify again"
		}
		// A damaged value still owns its blocks, so it need not blunt the check of the map.
		if err := v.recount.AddEntry(value.Key, value.Pointer); err != nil {
			v.report.found(SpaceMap, "key %s: %v", fault.QuoteKey(value.Key), err)
		}
		v.report.add(value, damage)
		meter.Add(value.Size)
		return nil
	})
}

// countSuperseded adds the values that the ledger still counts although blind writes have replaced them.
func (v *verifier) countSuperseded() error {
	return state.IndexError(v.audit.Superseded(func(key, entry []byte) error {
		if err := v.recount.AddEntry(key, entry); err != nil {
			v.report.found(SpaceMap, "an old value of key %s: %v", fault.QuoteKey(key), err)
		}
		return v.interrupted()
	}))
}

// checkSpace compares the ledger with the recount.
func (v *verifier) checkSpace() {
	a, found := v.audit, v.report.found
	if a.Unreliable {
		return // The map's damage has been reported, and there is none to compare.
	}
	var first datazone.Difference
	differences := 0
	for d := range a.Ledger.Diff(v.recount.Ledger) {
		if d.Ours >= d.Theirs && v.incomplete {
			continue
		}
		if differences == 0 {
			first = d
		}
		differences++
	}
	if differences > 0 {
		found(SpaceMap, "the space map and the index disagree on %d blocks: in block %d the map counts %d bytes, and the index %d",
			differences, first.Block, first.Ours, first.Theirs)
	}
	if !v.incomplete && a.Totals != v.recount.Totals {
		found(SpaceMap, "the totals are %+v, but the index holds %+v", a.Totals, v.recount.Totals)
	}
	if counted, booked := v.recount.Ledger.Usage().IndexBlocks, a.Ledger.Usage().IndexBlocks; !v.incomplete && counted != booked {
		found(SpaceMap, "the index takes %d blocks, not %d", counted, booked)
	}
	if a.Unaccounted != 0 {
		found(SpaceMap, "%d blocks are neither free nor in use; reopening frees them", a.Unaccounted)
	}
}
