package index

// MinTogether puts that go to one leaf cost less together, in one rebuild of the leaf, than one by one in its delta.
const MinTogether = 24

// PutOrdered is Put for as many of the first items as go straight to one leaf of the tree, and returns how many
// those were. The keys must ascend. It puts none unless they are at least [MinTogether] and their leaf can be
// read. The caller then uses Put, which deals with all else.
//
// It returns the location that each put has replaced, or an empty one, as an item's Loc. They are valid until the next call.
func (x *Tiered) PutOrdered(items []Item) (replaced []Item) {
	t, first := x.base, items[0].Key
	found, _, err := t.find(t.top.Load(), first, holding)
	if err != nil || countTogether(items[:min(len(items), MinTogether)], found.hi) < MinTogether {
		return nil
	}
	items = items[:countTogether(items, min(found.hi, x.throughUpTo(first)))]
	if len(items) < MinTogether || found.size > t.splitBytes+splitSlackBytes {
		return nil
	}
	l, err := t.lock(found, true)
	if err != nil {
		return nil
	}
	x.replaced.reset()
	x.noteFilled(first, items[len(items)-1].Key)
	// The puts are made even if the leaf cannot be split just now. The next put to it tries again.
	_ = t.rebuildWith(l, items, &x.replaced)
	return x.replaced.Items
}

// countTogether counts the first items that are puts before end, and that one rebuild can take. More
// bytes could call for a second split.
func countTogether(items []Item, end string) (count int) {
	const mostBytes = 2 * minPieceBytes
	for size := 0; count < len(items); count++ {
		item := &items[count]
		size += entryOverheadBytes + len(item.Key) + len(item.Loc)
		if len(item.Key) == 0 || len(item.Key) > maxKeyBytes || len(item.Loc) == 0 || isUnsettled(item.Loc) || size > mostBytes || string(item.Key) >= end {
			break
		}
	}
	return count
}

// throughUpTo returns the end of the keys, from this one on, that no tier has anything to say about. It returns
// nothing unless a change to key goes straight to the tree.
func (x *Tiered) throughUpTo(key []byte) (end string) {
	l := x.layersOf(x.now.Load())
	p, gap := l.shelf.around(key, holding)
	if p != nil || !x.writesThrough(l.stack, key) {
		return ""
	}
	_, kept := l.erased.around(key, holding)
	end = min(gap.hi, kept.hi)
	if l.fresh == nil {
		return end
	}
	buffered := l.inFresh.lockBuffer(key, holding)
	defer buffered.unlock()
	c := &x.base.scratch.cursor
	if c.seek(buffered.leaf, key); c.next() {
		return min(end, string(c.key))
	}
	return min(end, buffered.hi)
}
