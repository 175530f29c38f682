package txn

import (
	"slices"

	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/journal"
)

const (
	// fewKeys are quicker to search than to index.
	fewKeys = 8
	// A transaction keeps no more memory than this for the next.
	maxIdleWrites = 256
	maxIdleBytes  = 1 << 20
)

// A writeSet is what an attempt has written so far, in order.
type writeSet struct {
	writes      []commit.Write
	arena       commit.Arena
	recordBytes int64
	// admitted says that other transactions may now be reading the bytes in arena.
	admitted bool

	// The first indexed writes are in latest, by key, or in ranges, whose keys are deleted.
	indexed int
	latest  map[string]int
	ranges  []int
	deleted keyrange.Set
}

func (o *writeSet) add(w commit.Write) {
	o.writes = append(o.writes, o.arena.Keep(w))
	o.recordBytes += w.RecordBytes()
}

func (o *writeSet) reset() {
	if cap(o.writes) > maxIdleWrites || cap(o.arena) > maxIdleBytes {
		*o = writeSet{}
		return
	}
	free := o.arena[:0]
	if o.admitted {
		free = o.arena[len(o.arena):]
	}
	clear(o.writes)
	*o = writeSet{writes: o.writes[:0], arena: free}
}

// last returns the last write that changes key, or nil. One range delete may stand in for another.
func (o *writeSet) last(key []byte) *commit.Write {
	if len(o.writes)-o.indexed > fewKeys {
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

func (o *writeSet) index() {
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
