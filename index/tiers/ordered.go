package tiers

import (
	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
)

// PutOrdered is Put for as many of the first items as go to one leaf of the tree or the buffer, and returns how many
// those were. The keys must ascend. It puts none unless they are at least [tree.MinTogether] and their leaf can be
// read. The caller then uses Put, which deals with all else.
//
// It returns the location that each put has replaced, or an empty one, as an item's Loc. They are valid until the next call.
func (x *Tiered) PutOrdered(items []tree.Item) (replaced []tree.Item) {
	if replaced = x.putOrderedThrough(items); len(replaced) == 0 {
		replaced = x.putOrderedAbove(items)
	}
	if len(replaced) > 0 {
		x.noteFilled(items[0].Key, items[len(replaced)-1].Key)
	}
	return replaced
}

// putOrderedAbove is PutOrdered for new keys that have to be buffered. One look at the tiers shows that they replace nothing.
func (x *Tiered) putOrderedAbove(items []tree.Item) (replaced []tree.Item) {
	first, s := items[0].Key, x.now.Load()
	p, gap := s.runSet.around(first, core.Holding)
	if p != nil || s.fresh == nil || x.writesThrough(s, first) {
		return nil
	}
	l, w := x.layersOf(s), windowPool.Get().(*window)
	defer windowPool.Put(w)
	w.start(core.Span{Lo: string(first), Hi: gap.Hi}, reading)
	if w.limit = 1; l.fill(w) != nil || w.damage != nil {
		return nil
	}
	end := w.hi
	if len(w.items) > 0 {
		end = w.items[0].Key
	}
	b := s.fresh
	items = items[:tree.CountTogether(items, string(end))]
	leaf, _, _ := b.LeafAt(first) // A buffer reads nothing.
	if len(items) < tree.MinTogether || !b.PutInto(leaf, items, &x.replaced) {
		return nil
	}
	b.countPuts(items)
	return x.replaced.Items
}

// countPuts counts settled puts of keys that the buffer lacked.
func (b *buffer) countPuts(items []tree.Item) {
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
func (x *Tiered) putOrderedThrough(items []tree.Item) (replaced []tree.Item) {
	t, first := x.base, items[0].Key
	leaf, extent, err := t.LeafAt(first)
	if err != nil || tree.CountTogether(items[:min(len(items), tree.MinTogether)], extent.Hi) < tree.MinTogether {
		return nil
	}
	items = items[:tree.CountTogether(items, min(extent.Hi, x.throughUpTo(first)))]
	if len(items) < tree.MinTogether || !t.PutInto(leaf, items, &x.replaced) {
		return nil
	}
	return x.replaced.Items
}

// throughUpTo returns the end of the keys, from this one on, that no tier has anything to say about. It returns
// nothing unless a change to key goes straight to the tree.
func (x *Tiered) throughUpTo(key []byte) (end string) {
	l := x.layersOf(x.now.Load())
	p, gap := l.runSet.around(key, core.Holding)
	if p != nil || !x.writesThrough(l.stack, key) {
		return ""
	}
	_, kept := l.erased.Around(key, core.Holding)
	end = min(gap.Hi, kept.Hi)
	if l.fresh == nil {
		return end
	}
	buffered := l.inFresh.LockResident(key, core.Holding)
	defer buffered.Unlock()
	return buffered.FirstKey(key, min(end, buffered.Bounds().Hi))
}
