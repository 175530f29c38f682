package index

// MinTogether puts that go to one leaf cost less together, in one rebuild of the leaf, than one by one in its delta.
const MinTogether = 24

// MaxTogetherBytes bounds the keys and locations that one rebuild takes.
const MaxTogetherBytes = 2 * minPieceBytes

// PutOrdered is Put for as many of the first items as go to one leaf of the tree or the buffer, and returns how many
// those were. The keys must ascend. It puts none unless they are at least [MinTogether] and their leaf can be
// read. The caller then uses Put, which deals with all else.
//
// It returns the location that each put has replaced, or an empty one, as an item's Loc. They are valid until the next call.
func (x *Tiered) PutOrdered(items []Item) (replaced []Item) {
	if replaced = x.putOrderedThrough(items); len(replaced) == 0 {
		replaced = x.putOrderedAbove(items)
	}
	if len(replaced) > 0 {
		x.noteFilled(items[0].Key, items[len(replaced)-1].Key)
	}
	return replaced
}

// putOrderedAbove is PutOrdered for new keys that have to be buffered. One look at the tiers shows that they replace nothing.
func (x *Tiered) putOrderedAbove(items []Item) (replaced []Item) {
	first, s := items[0].Key, x.now.Load()
	p, gap := s.shelf.around(first, holding)
	if p != nil || s.fresh == nil || x.writesThrough(s, first) {
		return nil
	}
	l, w := x.layersOf(s), windowPool.Get().(*window)
	defer windowPool.Put(w)
	w.start(span{string(first), gap.hi}, reading)
	if w.limit = 1; l.fill(w) != nil || w.damage != nil {
		return nil
	}
	end := w.hi
	if len(w.items) > 0 {
		end = w.items[0].Key
	}
	b := s.fresh
	items = items[:countTogether(items, string(end))]
	leaf := l.inFresh.lockBuffer(first, holding)
	if len(items) < MinTogether || leaf.size > b.splitBytes+splitSlackBytes {
		leaf.unlock()
		return nil
	}
	x.replaced.reset()
	_ = b.rebuildWith(leaf, items, &x.replaced) // A buffer reads nothing.
	b.countPuts(items)
	return x.replaced.Items
}

// countPuts counts settled puts of keys that the buffer lacked.
func (b *buffer) countPuts(items []Item) {
	puts, bytes := int64(len(items)), int64(0)
	for _, item := range items {
		if bytes += int64(len(item.Key) + len(item.Loc)); b.keys != nil {
			b.keys.add(hashKey(item.Key))
		}
	}
	b.entries.Add(puts)
	b.puts.Add(puts)
	b.putBytes.Add(bytes)
	b.changeBytes.Add(bytes + puts*ChangeBytes(0))
}

// putOrderedThrough is PutOrdered for items that go straight to the tree.
func (x *Tiered) putOrderedThrough(items []Item) (replaced []Item) {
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
	// The puts are made even if the leaf cannot be split just now. The next put to it tries again.
	_ = t.rebuildWith(l, items, &x.replaced)
	return x.replaced.Items
}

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
