package txn

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/journal"
)

// Deleting a key that has expired changes nothing that a later reader sees, and an earlier reader has its own
// view. So such deletes stay out of the history and the pending writes: they make no transaction conflict, and
// they wait for no claim. The exception is a transaction with a claim, which may move to a newer view and
// keep its time. [Manager.Horizon] spares the keys that it can still see.

// Horizon returns the latest time, up to now, whose expired keys may be deleted.
func (m *Manager) Horizon(now int64) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.claims.granted {
		now = min(now, c.began)
	}
	return now
}

// DeleteExpired deletes those of some keys that have expired at a time which [Manager.Horizon] has returned.
// It never deletes a key that has been written again meanwhile. The keys must ascend, and their records must fit
// in one commit. It returns how many it has deleted, once that is durable.
//
// It returns [fault.ErrConflict] if so much was written meanwhile that it cannot tell which keys were. It does
// not wait for room, and returns [fault.ErrFull] if the deletes need a checkpoint first.
func (m *Manager) DeleteExpired(keys [][]byte, at int64) (deleted int, err error) {
	s, err := m.snapshot(nil)
	if err != nil {
		return 0, err
	}
	defer s.at.unpin()
	deletes, err := s.deletesOfExpired(keys, at)
	s.view.End(fault.ErrEnded)
	if err != nil {
		return 0, err
	}
	intake := m.intake
	intake.DeletesNeverWait = true
	r := reaping{at: &s.at, deletes: deletes, spared: make([]bool, len(deletes))}
	for {
		if r.check(); r.lost {
			return 0, fault.ErrConflict
		}
		r.dropSpared()
		id, err := intake.SubmitIf(context.Background(), r.deletes, true, r.admit)
		if errors.Is(err, fault.ErrConflict) {
			continue
		} else if err == nil {
			err = m.intake.Wait(id)
		}
		if err != nil {
			return 0, err
		}
		return len(r.deletes), nil
	}
}

func (s *snapshot) deletesOfExpired(keys [][]byte, at int64) ([]commit.Write, error) {
	s.view.SetNow(0) // Nothing has expired by then, so the view shows every key with its expiry.
	deletes := make([]commit.Write, 0, len(keys))
	for _, key := range keys {
		if slices.ContainsFunc(s.pending, func(c commitWrites) bool { return c.last(key) != nil }) {
			continue
		}
		switch info, err := s.view.Stat(key); {
		case errors.Is(err, fault.ErrNotFound), errors.Is(err, fault.ErrCorrupt):
		case err != nil:
			return nil, err
		case info.Expires != 0 && info.Expires <= at:
			deletes = append(deletes, commit.Delete(key))
		}
	}
	return deletes, nil
}

// A reaping is some deletes in key order, of which those are spared whose keys others write meanwhile.
type reaping struct {
	at      *position
	deletes []commit.Write
	spared  []bool
	// changed says that one is spared, and lost that the history no longer reaches back to at.
	changed, lost bool
}

// check goes through the writes that have been admitted since the last check.
func (r *reaping) check() {
	var w commit.Write
	for r.at.next(&w) {
		i, found := slices.BinarySearchFunc(r.deletes, w.Key, func(d commit.Write, key []byte) int { return bytes.Compare(d.Key, key) })
		// A put that follows a range delete is in the history too, so the range delete itself does not matter.
		if found && w.Kind != journal.DeleteRange {
			r.spared[i], r.changed = true, true
		}
	}
	r.lost = r.at.lost()
}

func (r *reaping) dropSpared() {
	kept := r.deletes[:0]
	for i, d := range r.deletes {
		if !r.spared[i] {
			kept = append(kept, d)
		}
	}
	clear(r.spared)
	r.deletes, r.changed = kept, false
}

// admit is the reaping's [commit.Condition].
func (r *reaping) admit(uint64) error {
	if r.check(); r.changed || r.lost {
		return fault.ErrConflict
	}
	return nil
}
