package index

import "bytes"

// MinTogether puts that go to one leaf cost less together, in one rebuild of the leaf, than one by one in its delta.
const MinTogether = 24

// MaxTogetherBytes bounds the keys and locations that one rebuild takes.
const MaxTogetherBytes = 2 * minPieceBytes

// countTogether counts the first items that are puts before end, and that one rebuild can take. More
// bytes could call for a second split.
func countTogether(items []Item, end string) (count int) {
	for size := 0; count < len(items); count++ {
		item := &items[count]
		size += entryOverheadBytes + len(item.Key) + len(item.Loc)
		if len(item.Key) == 0 || len(item.Key) > maxKeyBytes || len(item.Loc) == 0 || isUnsettled(item.Loc) || size > MaxTogetherBytes || string(item.Key) >= end {
			break
		}
	}
	return count
}

// applySome applies the first of some items in key order, and as many more as can go with it.
func (t *Tree) applySome(items []Item) (done int, err error) {
	extent, _ := t.extent(items[0].Key)
	if done = countTogether(items, extent.hi); done < MinTogether {
		done = max(done, 1)
		return done, t.apply(items[:done])
	}
	return done, t.putTogether(items[:done])
}

// putTogether rebuilds a leaf once for many puts, which all belong in it.
func (t *Tree) putTogether(items []Item) error {
	l, err := t.lockForWriter(items[0].Key)
	if err != nil {
		return err
	}
	if string(items[len(items)-1].Key) >= l.hi { // A page that was taken for damaged has been read after all.
		l.unlock()
		return t.apply(items)
	}
	return t.rebuildWith(l, items, nil)
}

// putInto rebuilds l once with some puts that all belong in it, as countTogether has counted them. It fills
// replaced with the location that each replaces. It does nothing and returns false if l is due to be split or cannot be read.
func (t *Tree) putInto(l *leaf, items []Item, replaced *Page) bool {
	if l.size > t.splitBytes+splitSlackBytes {
		return false
	}
	h, err := t.lock(l, true)
	if err != nil {
		return false
	}
	replaced.reset()
	// The puts are made even if the leaf cannot be split just now. The next put to it tries again.
	_ = t.rebuildWith(h, items, replaced)
	return true
}

// rebuildWith unlocks l, and replaces it with a leaf that has the items too. If replaced is set, it gets
// the location that each item replaces. An error means only that the new leaf could not be split.
func (t *Tree) rebuildWith(l held, items []Item, replaced *Page) (err error) {
	c, e, last := &t.scratch.cursor, &t.scratch.encoder, items[len(items)-1].Key
	add := func(old []byte) {
		e.add(items[0].Key, items[0].Loc)
		if items = items[1:]; replaced != nil {
			replaced.add(nil, old)
		}
	}
	e.reset(l.lo)
	if c.seek(l.leaf, items[0].Key); !c.next() { // All of them come after the leaf's keys.
		t.scratch.encode(l.leaf)
	} else {
		for c.seek(l.leaf, view(l.lo)); c.next(); {
			order := 1
			for len(items) > 0 && order > 0 {
				if order = bytes.Compare(c.key, items[0].Key); order > 0 {
					add(nil)
				}
			}
			if order == 0 {
				add(c.loc)
			} else {
				e.add(c.key, c.loc)
			}
		}
	}
	l.unlock()
	for len(items) > 0 {
		add(nil)
	}
	next := t.newLeaf(l.span, e.out, l.lossy)
	t.replace(l.leaf, next)
	if next.size > t.splitBytes {
		_, err = t.makeRoom(next, last)
	}
	return err
}

// apply puts each item, or deletes it if its location is empty.
func (t *Tree) apply(items []Item) (err error) {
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

// discard is DeleteRange that does not read the leaves which lie wholly in the range.
func (t *Tree) discard(r span) error {
	for at := r.lo; at < r.hi; {
		l, _, err := t.find(t.top.Load(), view(at), holding)
		if err != nil || !l.within(view(r.lo), view(r.hi)) {
			extent, _ := t.extent(view(at))
			if err := t.DeleteRange(view(max(extent.lo, r.lo)), view(min(extent.hi, r.hi)), nil); err != nil {
				return err
			}
			at = extent.hi
			continue
		}
		at = l.hi
		if l.size > 0 || l.lossy {
			empty := t.newLeaf(l.span, nil, false)
			t.replace(l, empty)
			t.mergeIfSmall(empty)
		}
	}
	return nil
}

// recordLoss makes the leaves in the span of a damaged chunk lossy, and removes the doubtful keys, of
// which the chunk may have held a later change.
func (t *Tree) recordLoss(r span, doubtful func(key []byte) bool) error {
	t.losses.Add(1)
	for at := max(r.lo, t.spilled); at < r.hi; {
		l, err := t.lockForWriter(view(at))
		if err != nil {
			return err
		}
		c, e := &t.scratch.cursor, &t.scratch.encoder
		e.reset(l.lo)
		for c.seek(l.leaf, view(l.lo)); c.next(); {
			if string(c.key) < r.lo || string(c.key) >= r.hi || !doubtful(c.key) {
				e.add(c.key, c.loc)
			}
		}
		l.unlock()
		at = l.hi
		t.replace(l.leaf, t.newLeaf(l.span, e.out, true))
	}
	return nil
}
