package txn

import (
	"slices"

	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/journal"
)

const (
	// fewWrites are quicker to search than to index.
	fewWrites = 8
	// A run keeps no more memory than this for the next.
	maxIdleWrites = 256
	maxIdleBytes  = 1 << 20
)

// ownWrites is what a run has written so far, in order.
type ownWrites struct {
	writes      []commit.Write
	arena       commit.Arena
	recordBytes int64

	// The first indexed writes are in latest, by key, or in ranges, whose keys are deleted.
	indexed int
	latest  map[string]int
	ranges  []int
	deleted keyrange.Set
}

func (o *ownWrites) add(w commit.Write) {
	o.writes = append(o.writes, o.arena.Keep(w))
	o.recordBytes += w.RecordBytes()
}

func (o *ownWrites) reset() {
	if cap(o.writes) > maxIdleWrites || cap(o.arena) > maxIdleBytes {
		*o = ownWrites{}
		return
	}
	clear(o.writes)
	*o = ownWrites{writes: o.writes[:0], arena: o.arena[:0]}
}

// last returns the last write that changes key, or nil. One range delete may stand in for another.
func (o *ownWrites) last(key []byte) *commit.Write {
	if len(o.writes)-o.indexed > fewWrites {
		o.index()
	}
	for i := len(o.writes) - 1; i >= o.indexed; i-- {
		if o.writes[i].Changes(key) {
			return &o.writes[i]
		}
	}
	at, found := o.latest[string(key)]
	switch deleted := o.deleted.Has(key); {
	case deleted && !found:
		return &o.writes[o.ranges[0]]
	case !found:
		return nil
	case deleted:
		later, _ := slices.BinarySearch(o.ranges, at)
		if i := slices.IndexFunc(o.ranges[later:], func(i int) bool { return o.writes[i].Changes(key) }); i >= 0 {
			at = o.ranges[later+i]
		}
	}
	return &o.writes[at]
}

func (o *ownWrites) index() {
	if o.latest == nil {
		o.latest = map[string]int{}
	}
	for ; o.indexed < len(o.writes); o.indexed++ {
		if w := &o.writes[o.indexed]; w.Kind == journal.DeleteRange {
			o.ranges = append(o.ranges, o.indexed)
			o.deleted.Add(w.Keys())
		} else {
			o.latest[string(w.Key)] = o.indexed
		}
	}
}
