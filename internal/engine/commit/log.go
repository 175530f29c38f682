package commit

import (
	"bytes"
	"slices"

	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/journal"
)

// Keys returns the keys that w changes.
func (w *Write) Keys() keyrange.Range {
	if w.Kind == journal.DeleteRange {
		return keyrange.Range{Start: w.Key, End: keyrange.End(w.Arg)}
	}
	return keyrange.Only(w.Key)
}

// Touches says whether w changes a key of r.
func (w *Write) Touches(r keyrange.Range) bool {
	if w.Kind == journal.DeleteRange {
		return !r.Within(keyrange.Range{Start: w.Key, End: keyrange.End(w.Arg)}).Empty()
	}
	return r.Has(w.Key)
}

// Changes says whether w changes key.
func (w *Write) Changes(key []byte) bool {
	if w.Kind == journal.DeleteRange {
		return keyrange.Range{Start: w.Key, End: keyrange.End(w.Arg)}.Has(key)
	}
	return bytes.Equal(w.Key, key)
}

// An Admitted is a write that has its place in the order. Nothing changes it afterwards.
type Admitted struct {
	Write
	// Commit is the ID of its commit.
	Commit uint64
	// previous is one more than the place of the last write to the same key, or zero.
	previous uint64
}

// logEntryBytes is about what an entry of the log takes besides its own bytes.
const logEntryBytes = 192

func (a *Admitted) size() int64 { return int64(logEntryBytes + len(a.Key) + len(a.Arg) + len(a.Value)) }

// copyWrites copies what the log keeps of writes. A move changes no value, and is left out.
func copyWrites(writes []Write) []Admitted {
	if writes[0].Kind == journal.Move {
		return nil
	}
	size := 0
	for i := range writes {
		size += len(writes[i].Key) + len(writes[i].Arg) + len(writes[i].Value)
	}
	copies, arena := make([]Admitted, len(writes)), make(Arena, 0, size)
	for i := range writes {
		copies[i].Write = arena.Keep(writes[i])
	}
	return copies
}

// A log is the latest writes in their order, with an index by key. A write's place is
// its number among all that the log has ever had. Entries are only ever added at the
// end, so a slice of them stays good without the lock.
type log struct {
	entries []*Admitted
	first   uint64
	bytes   int64
	// latest has one more than the place of each key's last write, and ranges the places of range deletes.
	latest map[string]uint64
	ranges []uint64
}

func (l *log) end() uint64 { return l.first + uint64(len(l.entries)) }

func (l *log) at(place uint64) *Admitted { return l.entries[place-l.first] }

func (l *log) add(a *Admitted) {
	if a.Kind == journal.DeleteRange {
		l.ranges = append(l.ranges, l.end())
	} else {
		if l.latest == nil {
			l.latest = map[string]uint64{}
		}
		a.previous = l.latest[string(a.Key)]
		l.latest[string(a.Key)] = l.end() + 1
	}
	l.entries = append(l.entries, a)
	l.bytes += a.size()
}

func (l *log) dropFirst() {
	a := l.entries[0]
	if a.Kind == journal.DeleteRange {
		l.ranges = l.ranges[1:]
	} else if l.latest[string(a.Key)] == l.first+1 {
		delete(l.latest, string(a.Key))
	}
	l.entries, l.first = l.entries[1:], l.first+1
	l.bytes -= a.size()
}

// compact lets the collector have the entries that were dropped, which the old array still points to.
func (l *log) compact() { l.entries = slices.Clone(l.entries) }

func (l *log) clear() { *l = log{first: l.end()} }

// last returns the last write that changes key before a place, and its own place. It
// returns nil if the log has none.
func (l *log) last(key []byte, before uint64) (found *Admitted, place uint64) {
	after := l.latest[string(key)]
	for after > max(before, l.first) {
		after = l.at(after - 1).previous
	}
	for _, r := range slices.Backward(l.ranges) {
		if r < after {
			break
		}
		if r < before && l.at(r).Changes(key) {
			return l.at(r), r
		}
	}
	if after <= l.first {
		return nil, 0
	}
	return l.at(after - 1), after - 1
}
