package tree

import (
	"bytes"

	"github.com/untorn-kv/untorn/index/core"
)

// MinTogether puts that go to one leaf cost less together, in one rebuild of the leaf, than one by one in its delta.
const MinTogether = 24

// MaxTogetherBytes bounds the keys and locations that one rebuild takes.
const MaxTogetherBytes = 2 * minPieceBytes

// CountTogether counts the first items that are puts before end, and that one rebuild can take. More
// bytes could call for a second split.
func CountTogether(items []Item, end string) (count int) {
	for size := 0; count < len(items); count++ {
		item := &items[count]
		size += EntryOverheadBytes + len(item.Key) + len(item.Loc)
		if len(item.Key) == 0 || len(item.Key) > core.MaxKeyBytes || len(item.Loc) == 0 || core.IsUnsettled(item.Loc) || size > MaxTogetherBytes || string(item.Key) >= end {
			break
		}
	}
	return count
}

// ApplySome applies the first of some items in key order, and as many more as can go with it.
func (t *Tree) ApplySome(items []Item) (done int, err error) {
	extent, _ := t.Extent(items[0].Key)
	if done = CountTogether(items, extent.Hi); done < MinTogether {
		done = max(done, 1)
		return done, t.Apply(items[:done])
	}
	return done, t.putTogether(items[:done])
}

// putTogether rebuilds a leaf once for many puts, which all belong in it.
func (t *Tree) putTogether(items []Item) error {
	l, err := t.lockForWriter(items[0].Key)
	if err != nil {
		return err
	}
	if string(items[len(items)-1].Key) >= l.Hi { // A page that was taken for damaged has been read after all.
		l.Unlock()
		return t.Apply(items)
	}
	return t.rebuildWith(l, items, nil)
}

// PutInto rebuilds l once with some puts that all belong in it, as CountTogether has counted them. It fills
// replaced with the location that each replaces. It does nothing and returns false if l is due to be split or cannot be read.
func (t *Tree) PutInto(l *Leaf, items []Item, replaced *Page) bool {
	if l.size > t.splitBytes+splitSlackBytes {
		return false
	}
	h, err := t.lock(l, true)
	if err != nil {
		return false
	}
	replaced.Reset()
	// The puts are made even if the leaf cannot be split just now. The next put to it tries again.
	_ = t.rebuildWith(h, items, replaced)
	return true
}

// rebuildWith unlocks l, and replaces it with a leaf that has the items too. If replaced is set, it gets
// the location that each item replaces. An error means only that the new leaf could not be split.
func (t *Tree) rebuildWith(l LockedLeaf, items []Item, replaced *Page) (err error) {
	c, e, last := &t.scratch.cursor, &t.scratch.encoder, items[len(items)-1].Key
	add := func(old []byte) {
		e.Add(items[0].Key, items[0].Loc)
		if items = items[1:]; replaced != nil {
			replaced.Add(nil, old)
		}
	}
	e.Reset(l.Lo)
	if c.seek(l.Leaf, items[0].Key); !c.next() { // All of them come after the leaf's keys.
		t.scratch.encode(l.Leaf)
	} else {
		for c.seek(l.Leaf, core.View(l.Lo)); c.next(); {
			order := 1
			for len(items) > 0 && order > 0 {
				if order = bytes.Compare(c.key, items[0].Key); order > 0 {
					add(nil)
				}
			}
			if order == 0 {
				add(c.loc)
			} else {
				e.Add(c.key, c.loc)
			}
		}
	}
	l.Unlock()
	for len(items) > 0 {
		add(nil)
	}
	next := t.newLeaf(l.Span, e.Out, l.lossy)
	t.replace(l.Leaf, next)
	if next.size > t.splitBytes {
		_, err = t.makeRoom(next, last)
	}
	return err
}

// Apply puts each item, or deletes it if its location is empty.
func (t *Tree) Apply(items []Item) (err error) {
	var old [64]byte
	for i := 0; i < len(items) && err == nil; i++ {
		if item := &items[i]; len(item.Loc) > 0 {
			_, _, err = t.Put(item.Key, item.Loc, old[:0])
		} else {
			_, _, err = t.Delete(item.Key, old[:0])
		}
	}
	return err
}

// Discard is DeleteRange that does not read the leaves which lie wholly in the range.
func (t *Tree) Discard(r core.Span) error {
	for at := r.Lo; at < r.Hi; {
		l, _, err := t.find(t.top.Load(), core.View(at), core.Holding)
		if err != nil || !l.Within(core.View(r.Lo), core.View(r.Hi)) {
			extent, _ := t.Extent(core.View(at))
			if err := t.DeleteRange(core.View(max(extent.Lo, r.Lo)), core.View(min(extent.Hi, r.Hi)), nil); err != nil {
				return err
			}
			at = extent.Hi
			continue
		}
		at = l.Hi
		if l.size > 0 || l.lossy {
			empty := t.newLeaf(l.Span, nil, false)
			t.replace(l, empty)
			t.mergeIfSmall(empty)
		}
	}
	return nil
}

// RecordLoss makes the leaves in the span of a damaged chunk lossy, and removes the doubtful keys, of
// which the chunk may have held a later change.
func (t *Tree) RecordLoss(r core.Span, doubtful func(key []byte) bool) error {
	t.losses.Add(1)
	for at := max(r.Lo, t.spilled); at < r.Hi; {
		l, err := t.lockForWriter(core.View(at))
		if err != nil {
			return err
		}
		c, e := &t.scratch.cursor, &t.scratch.encoder
		e.Reset(l.Lo)
		for c.seek(l.Leaf, core.View(l.Lo)); c.next(); {
			if string(c.key) < r.Lo || string(c.key) >= r.Hi || !doubtful(c.key) {
				e.Add(c.key, c.loc)
			}
		}
		l.Unlock()
		at = l.Hi
		t.replace(l.Leaf, t.newLeaf(l.Span, e.Out, true))
	}
	return nil
}
