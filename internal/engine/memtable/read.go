package memtable

import (
	"bytes"
	"slices"
	"sort"

	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
)

// A Lookup is what a Table says about one key. The zero value says nothing.
type Lookup struct {
	// Decided says that the key's entry does not depend on the index.
	Decided bool
	// runs are those from the oldest that matters.
	runs []*Run
}

// Find looks key up.
func (t Table) Find(key []byte) (l Lookup) {
	if len(t.runs) == 0 {
		return l
	}
	hash := hashKey(key)
	for i := len(t.runs) - 1; i >= 0 && !l.Decided; i-- {
		run := t.runs[i]
		if !run.mayChange(hash) {
			continue
		}
		changes, _ := cutKey(run.from(key), key)
		l.Decided = len(changes) > 0 && changes[0].decides() || run.deleted.Has(key)
		if l.Decided || len(changes) > 0 {
			l.runs = t.runs[i:]
		}
	}
	return l
}

// Over returns key's entry, given the one that the index has, which it overwrites. An empty entry stands for a missing key.
func (l Lookup) Over(key, entry []byte) []byte {
	for _, run := range l.runs {
		if run.Sort(); run.deleted.Has(key) {
			entry = entry[:0]
		}
		changes, _ := cutKey(run.from(key), key)
		entry = applyAll(entry, 0, changes)
	}
	return entry
}

// applyAll makes one key's changes to the entry at buf[start:].
func applyAll(buf []byte, start int, changes []change) []byte {
	for i := range changes {
		end := len(buf)
		buf = changes[i].over(buf, buf[start:])
		buf = append(buf[:start], buf[end:]...)
	}
	return buf
}

// Narrow returns the first part of a scan's range, in which no run changes much more than limit keys. hidden
// says that a range delete covers that part, so that the index need not be read.
func (t Table) Narrow(keys keyrange.Range, reverse bool, limit int) (part keyrange.Range, hidden bool) {
	for _, run := range t.runs {
		run.Sort()
		if deleted, found := run.deleted.Leading(keys, reverse); found {
			keys, hidden = keys.Within(deleted), true
		}
		switch changes := run.within(keys); {
		case len(changes) <= limit:
		case reverse:
			keys.Start = changes[len(changes)-limit].key()
		default:
			keys.End = keyrange.Next(changes[limit-1].key())
		}
	}
	return keys, hidden
}

// Touches says whether t changes any of some keys.
func (t Table) Touches(keys keyrange.Range) bool {
	return slices.ContainsFunc(t.runs, func(run *Run) bool { return run.touches(keys) })
}

func (r *Run) touches(keys keyrange.Range) bool {
	r.Sort()
	return len(r.within(keys)) > 0 || r.deleted.Overlaps(keys)
}

// A Merger lays Tables over pages of the index, and keeps its memory for the next.
type Merger struct {
	items   []index.Item
	entries []byte
}

// Over returns the items that a range has, given those that the index has there, in ascending order. It takes
// the slice over. The result is valid until the next call.
func (m *Merger) Over(t Table, keys keyrange.Range, items []index.Item) []index.Item {
	m.entries = m.entries[:0]
	for _, run := range t.runs {
		if !run.touches(keys) {
			continue
		}
		if run.hasRanges {
			items = slices.DeleteFunc(items, func(item index.Item) bool { return run.deleted.Has(item.Key) })
		}
		items, m.items = m.merge(m.items[:0], items, run.within(keys)), items
	}
	return items
}

func (m *Merger) merge(dst, items []index.Item, changes []change) []index.Item {
	for len(changes) > 0 {
		key, start := changes[0].key(), len(m.entries)
		n := sort.Search(len(items), func(i int) bool { return bytes.Compare(items[i].Key, key) >= 0 })
		dst, items = append(dst, items[:n]...), items[n:]
		if len(items) > 0 && bytes.Equal(items[0].Key, key) {
			m.entries, items = append(m.entries, items[0].Loc...), items[1:]
		}
		var toKey []change
		toKey, changes = cutKey(changes, key)
		if m.entries = applyAll(m.entries, start, toKey); len(m.entries) > start {
			// The caller may write to the key that it is given, and the run's own is shared.
			end := len(m.entries)
			m.entries = append(m.entries, key...)
			dst = append(dst, index.Item{Key: slices.Clip(m.entries[end:]), Loc: m.entries[start:end:end]})
		}
	}
	return append(dst, items...)
}
