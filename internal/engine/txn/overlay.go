package txn

import (
	"bytes"

	"github.com/tidwall/btree"

	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/journal"
)

// An overlay is what some writes come to, in key order. The zero value has none.
type overlay struct {
	// puts has the keys whose last write is a put. It is nil until there is one.
	puts *btree.BTreeG[put]
	// hidden has keys that what lies under the overlay must not show: those that were deleted, and the gaps
	// that cursors have found between such keys. With the gaps, no cursor passes the same deleted keys twice.
	hidden keyrange.Set
	// applied counts the writes.
	applied int
	// A put that has expired at the time now counts as a delete. earliest is the earliest expiry of the other puts.
	now, earliest int64
}

type put struct {
	key, value []byte
	expires    int64
}

func byKey(a, b put) bool { return bytes.Compare(a.key, b.key) < 0 }

// apply adds a write, whose bytes must not change.
func (o *overlay) apply(w *commit.Write) {
	o.applied++
	if w.Kind == journal.Put && !w.ExpiredAt(o.now) {
		o.earliest = stamp.Earlier(o.earliest, w.Expires)
		if o.puts == nil {
			o.puts = btree.NewBTreeGOptions(byKey, btree.Options{NoLocks: true, Degree: 8})
		}
		o.puts.Set(put{w.Key, w.Value, w.Expires})
		return
	}
	keys := w.Keys()
	o.hidden.Add(keys)
	for p, found := o.first(keys, false); found; p, found = o.first(keys, false) {
		o.puts.Delete(p)
	}
}

// holdsAt says that the overlay shows and hides the same keys at another time.
func (o *overlay) holdsAt(now int64) bool {
	return o.now <= now && (o.earliest == 0 || now < o.earliest)
}

// catchUp applies those of a growing list of writes that are new.
func (o *overlay) catchUp(writes []commit.Write) {
	for o.applied < len(writes) {
		o.apply(&writes[o.applied])
	}
}

// clone returns an overlay that later writes to o leave as it is. The two share their memory until then.
func (o *overlay) clone() *overlay {
	c := &overlay{hidden: o.hidden.Clone(), applied: o.applied, now: o.now, earliest: o.earliest}
	if o.puts != nil {
		c.puts = o.puts.Copy()
	}
	return c
}

// first returns the first put that a scan of some keys would come to.
func (o *overlay) first(keys keyrange.Range, reverse bool) (first put, found bool) {
	take := func(p put) (goOn bool) {
		first, found = p, keys.Has(p.key)
		return reverse && bytes.Equal(p.key, keys.End)
	}
	switch {
	case o.puts == nil:
	case !reverse:
		o.puts.Ascend(put{key: keys.Start}, take)
	case keys.End == nil:
		o.puts.Reverse(take)
	default:
		o.puts.Descend(put{key: keys.End}, take)
	}
	return first, found
}
