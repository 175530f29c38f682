package memtable

import (
	"bytes"
	"slices"
	"sort"
	"sync"

	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/journal"
)

// A Run is one commit, or several in a row that have been merged.
type Run struct {
	// Records are the encoded records of a run that is one commit, without its notes. They never change.
	Records []byte

	// oldest and newest are the last journal blocks of the run's first and last commit, and count is its records.
	oldest, newest          uint64
	count                   int
	tiny, merged, hasRanges bool
	// filter has the keys of the changes. A merged run gets it when it is sorted.
	filter filter

	sorted sync.Once
	// parts are what a merged run is made from, until it is sorted.
	parts []*Run
	// changes are in key order. Those of one key are at most one put or delete, and then the moves that followed it.
	changes []change
	// deleted is what the run's range deletes remove from all that is older. The changes came after them.
	deleted keyrange.Set
}

// A change is a put, a delete or a move.
type change struct {
	// record starts with the change's encoded record.
	record  []byte
	version uint64
}

func (c *change) key() []byte { return journal.KeyOf(c.record) }

// decides says that the change's result does not depend on what the key held before.
func (c *change) decides() bool { return journal.Kind(c.record[0]) != journal.Move }

// over appends to dst the entry that the key has after the change. That is nothing if the key is then missing.
func (c *change) over(dst, before []byte) []byte {
	r, _ := journal.CutRecord(c.record)
	if r.Kind == journal.Delete {
		return dst
	}
	if r.Kind == journal.Move && !r.Moves(before) {
		return append(dst, before...)
	}
	return r.AppendEntry(dst, c.version, before)
}

// Sort puts the run in key order, unless that has been done. Readers call it when they need to. It is
// worth calling ahead of them only for a run so long that a reader should not wait for its sort.
func (r *Run) Sort() { r.sorted.Do(r.sort) }

func (r *Run) sort() {
	if r.merged {
		r.mergeParts()
		return
	}
	r.changes = make([]change, 0, r.count)
	for rest := r.Records; len(rest) > 0; _, rest = journal.CutRecord(rest) {
		if journal.Kind(rest[0]) != journal.Followed {
			r.changes = append(r.changes, change{rest, r.newest})
		}
	}
	if r.hasRanges {
		r.takeOutRanges()
	}
	slices.SortFunc(r.changes, func(a, b change) int {
		if order := bytes.Compare(a.key(), b.key()); order != 0 {
			return order
		}
		return len(b.record) - len(a.record) // More records follow the earlier one.
	})
	r.changes = dropOverwritten(r.changes)
}

// takeOutRanges moves the range deletes to r.deleted, and drops the changes that a later one of them covers.
func (r *Run) takeOutRanges() {
	first := len(r.changes)
	for _, c := range slices.Backward(r.changes) {
		if record, _ := journal.CutRecord(c.record); record.Kind == journal.DeleteRange {
			r.deleted.Add(keyrange.Range{Start: record.Key, End: keyrange.End(record.Arg)})
		} else if !r.deleted.Has(record.Key) {
			first--
			r.changes[first] = c
		}
	}
	r.changes = r.changes[first:]
}

func dropOverwritten(changes []change) []change {
	kept := changes[:0]
	for _, c := range changes {
		for c.decides() && len(kept) > 0 && bytes.Equal(kept[len(kept)-1].key(), c.key()) {
			kept = kept[:len(kept)-1]
		}
		kept = append(kept, c)
	}
	return kept
}

func (r *Run) mergeParts() {
	// The newer parts are the shorter ones, so starting with them copies the least.
	for _, older := range slices.Backward(r.parts) {
		older.Sort()
		newer := r.changes
		r.changes = make([]change, 0, len(older.changes)+len(newer))
		for _, c := range older.changes {
			for len(newer) > 0 && bytes.Compare(newer[0].key(), c.key()) < 0 {
				r.changes, newer = append(r.changes, newer[0]), newer[1:]
			}
			if !r.deleted.Has(c.key()) {
				r.changes = append(r.changes, c)
			}
		}
		r.changes = append(r.changes, newer...)
		r.deleted.AddAll(&older.deleted)
	}
	r.changes, r.parts = dropOverwritten(r.changes), nil
	r.filter, r.hasRanges = make(filter, filterWords(len(r.changes))), !r.deleted.Empty()
	for i := range r.changes {
		r.filter.add(hashKey(r.changes[i].key()))
	}
}

// mayChange says whether the run may have anything to say about a key with this hash. If so, the run is sorted.
func (r *Run) mayChange(hash uint64) bool {
	if r.merged {
		r.Sort()
	}
	if !r.hasRanges && !r.filter.mayHold(hash) {
		return false
	}
	r.Sort()
	return true
}

// from returns the changes of a sorted run to key and to the keys after it.
func (r *Run) from(key []byte) []change {
	return r.changes[sort.Search(len(r.changes), func(i int) bool { return bytes.Compare(r.changes[i].key(), key) >= 0 }):]
}

// within returns the changes of a sorted run to some keys.
func (r *Run) within(keys keyrange.Range) []change {
	changes := r.from(keys.Start)
	if keys.End == nil {
		return changes
	}
	return changes[:max(0, len(changes)-len(r.from(keys.End)))]
}

// cutKey splits changes after those to key, with which they start if there are any.
func cutKey(changes []change, key []byte) (toKey, rest []change) {
	n := 0
	for n < len(changes) && bytes.Equal(changes[n].key(), key) {
		n++
	}
	return changes[:n], changes[n:]
}
