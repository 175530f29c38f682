package index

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
	leaf, _, _ := b.leafAt(first) // A buffer reads nothing.
	if len(items) < MinTogether || !b.putInto(leaf, items, &x.replaced) {
		return nil
	}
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
	leaf, extent, err := t.leafAt(first)
	if err != nil || countTogether(items[:min(len(items), MinTogether)], extent.hi) < MinTogether {
		return nil
	}
	items = items[:countTogether(items, min(extent.hi, x.throughUpTo(first)))]
	if len(items) < MinTogether || !t.putInto(leaf, items, &x.replaced) {
		return nil
	}
	return x.replaced.Items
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
	return buffered.firstKey(key, min(end, buffered.bounds().hi))
}
