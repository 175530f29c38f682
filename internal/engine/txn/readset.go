package txn

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/view"
	"github.com/untorn-kv/untorn/journal"
)

// A readSet is the keys that an attempt has looked up, found or not, and the ranges that its cursors have passed over.
type readSet struct {
	// The first few keys lie in arena, which saves most transactions the map.
	few    [][]byte
	arena  []byte
	many   map[string]struct{}
	ranges keyrange.Set
}

func (s *readSet) empty() bool { return len(s.few) == 0 && s.ranges.Empty() }

func (s *readSet) reset() { *s = readSet{few: s.few[:0], arena: s.arena[:0]} }

func (s *readSet) hasKey(key []byte) bool {
	_, found := s.many[string(key)]
	return found || slices.ContainsFunc(s.few, func(k []byte) bool { return bytes.Equal(k, key) })
}

func (s *readSet) add(key []byte) {
	switch {
	case s.hasKey(key):
	case len(s.few) < fewKeys:
		s.arena = append(s.arena, key...)
		s.few = append(s.few, s.arena[len(s.arena)-len(key):])
	case s.many == nil:
		s.many = map[string]struct{}{string(key): {}}
	default:
		s.many[string(key)] = struct{}{}
	}
}

// all yields the set as ranges, whose bounds the caller may keep.
func (s *readSet) all(yield func(keyrange.Range) bool) {
	for _, key := range s.few {
		if !yield(keyrange.Copy(key)) {
			return
		}
	}
	for key := range s.many {
		if !yield(keyrange.Copy([]byte(key))) {
			return
		}
	}
	s.ranges.All(yield)
}

// changedBy says whether w changes the set. A range delete is only added to deleted, for [readSet.overlaps].
// That way the time for many writes grows with the sum of the two sizes, and not with their product.
func (s *readSet) changedBy(w *commit.Write, deleted *keyrange.Set) bool {
	if w.Kind == journal.DeleteRange {
		deleted.Add(w.Keys())
		return false
	}
	return s.hasKey(w.Key) || s.ranges.Has(w.Key)
}

func (s *readSet) overlaps(deleted *keyrange.Set) bool {
	if deleted.Empty() {
		return false
	}
	for keys := range s.all {
		if deleted.Overlaps(keys) {
			return true
		}
	}
	return false
}

// check looks for a conflict among the writes that the attempt has not been checked against. lost says that
// the history no longer has them all. Once check has returned a conflict, it must not be called again.
func (t *Txn) check() (conflict, lost bool) {
	if t.reads.empty() || t.protected() {
		return false, false
	}
	var w commit.Write
	var deleted keyrange.Set
	for t.at.next(&w) {
		if t.reads.changedBy(&w, &deleted) {
			return true, false
		}
	}
	return t.reads.overlaps(&deleted), t.at.lost()
}

// validate returns [fault.ErrConflict] if the read set has changed. It does most of that work before the
// pipeline's lock is taken, and it needs the attempt's view.
//
// If so much has been written that the history no longer reaches back to the snapshot, validate compares
// the versions of the read set in the snapshot and in a new view. So a long transaction needs no memory for that.
func (t *Txn) validate() error {
	conflict, lost := t.check()
	if lost && !conflict {
		now, err := t.m.snapshot(nil)
		if err != nil {
			return err
		}
		defer now.view.End(fault.ErrEnded)
		now.view.SetNow(t.view.Now())
		t.at.unpin()
		t.at = now.at
		var deleted keyrange.Set
		for _, c := range now.pending {
			conflict = conflict || slices.ContainsFunc(c.writes, func(w commit.Write) bool { return t.reads.changedBy(&w, &deleted) })
		}
		conflict = conflict || t.reads.overlaps(&deleted) || !t.sameIn(now.view)
	}
	if conflict {
		return fault.ErrConflict
	}
	return nil
}

// sameIn says whether a view has the same keys and versions in the read set as the attempt's snapshot.
// What cannot be read counts as changed.
func (t *Txn) sameIn(now *view.View) bool {
	pending := cmp.Or(t.m.pendingIn(&t.snapshot, keyrange.Range{}).overlay, new(overlay))
	was, is := t.view.Cursor(view.CursorOptions{}), now.Cursor(view.CursorOptions{})
	defer was.Close()
	defer is.Close()
	seen := &merged{Iterator: was, overlay: pending}
	same := func() bool {
		if seen.Key() == nil || !bytes.Equal(seen.Key(), is.Key()) {
			return false
		}
		if seen.above.key == nil {
			return stamp.Of(was.Pointer()) == stamp.Of(is.Pointer())
		}
		value, err := is.Value() // A write that was pending had no version yet.
		return err == nil && bytes.Equal(value, seen.above.value) && stamp.Of(is.Pointer()).Expires == seen.above.expires
	}
	for keys := range t.reads.all {
		a, b := seen.Seek(keys, false), is.Seek(keys, false)
		for a && b && same() {
			a, b = seen.Step(), is.Step()
		}
		if a || b || seen.Err() != nil || is.Err() != nil {
			return false
		}
	}
	return true
}
