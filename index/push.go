package index

import "bytes"

// Under a budget, a checkpoint writes the leaves that it has changed ahead of their
// pages once they take this part of it, so that they can be evicted.
const (
	spillShare    = 16
	minSpillBytes = 256 << 10
)

// eachWindow visits the changes that the frozen buffer and p's runs hold. A visit that fails is made again.
func (m *carrier) eachWindow(p *partition, why purpose, visit func(*window) error) error {
	only, w := m.only(p), windowPool.Get().(*window)
	defer windowPool.Put(w)
	for at := p.lo; at < p.hi; at = string(w.hi) {
		err := m.must(func() error {
			w.start(span{at, p.hi}, why)
			if err := only.fill(w); err != nil {
				return err
			}
			return visit(w)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// moveDown makes a window's changes in the tree.
func (m *carrier) moveDown(w *window) error {
	if w.damage != nil {
		if err := m.t.recordLoss(w); err != nil {
			return err
		}
	}
	return m.applySpilling(w.items)
}

// applySpilling is apply within the budget, though each change may touch a leaf of its own.
func (m *carrier) applySpilling(items []Item) error {
	for len(items) > 0 {
		// A second try starts from the same item, and the leaves before the fence have theirs.
		if string(items[0].Key) < m.t.spilled {
			items = items[1:]
			continue
		}
		if err := m.spillIfLarge(items[0].Key, 2); err != nil {
			return err
		}
		done, err := m.t.applySome(items)
		if err != nil {
			return err
		}
		items = items[done:]
	}
	return nil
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

// recordLoss makes the leaves under a damaged chunk lossy, and removes the keys of
// which the chunk may have held a later change.
func (t *Tree) recordLoss(w *window) error {
	t.losses.Add(1)
	for at := max(string(w.lo), t.spilled); at < string(w.hi); {
		l, err := t.lockForWriter(view(at))
		if err != nil {
			return err
		}
		c, e := &t.scratch.cursor, &t.scratch.encoder
		e.reset(l.lo)
		for c.seek(l.leaf, view(l.lo)); c.next(); {
			if bytes.Compare(c.key, w.lo) < 0 || bytes.Compare(c.key, w.hi) >= 0 || !w.doubtful(c.key) {
				e.add(c.key, c.loc)
			}
		}
		l.unlock()
		at = l.hi
		t.replace(l.leaf, t.newLeaf(l.span, e.out, true))
	}
	return nil
}

// spillIfLarge spills the leaves before key's, if the changed ones take this many times their share.
func (m *carrier) spillIfLarge(key []byte, times int64) error {
	t := m.t
	budget := t.cache.budgetBytes.Load()
	if budget == 0 || string(key) == beyond || t.dirtyBytes.Load()-m.unspilledBytes <= times*max(budget/spillShare, minSpillBytes) {
		return nil
	}
	r, _ := t.extent(key)
	m.pack(r.lo)
	s := t.Snapshot()
	defer s.Release()
	v := saving{Snapshot: s, scratch: m.scratch, w: m.w}
	if err := v.spill(s.top, span{t.spilled, r.lo}); err != nil {
		return err
	}
	if err := m.Drain(); err != nil {
		return err
	}
	s.Saved()
	t.spilled, m.unspilledBytes = max(t.spilled, r.lo), t.dirtyBytes.Load()
	return nil
}

// spill writes the changed leaves below n whose fences are in r.
func (v *saving) spill(n *node, r span) error {
	if n.page.Load() != nil {
		return nil
	}
	visit := func(c child) error {
		switch {
		case c.node != nil:
			return v.spill(c.node, r)
		case c.leaf != nil && c.leaf.lo >= r.lo && c.leaf.lo < r.hi:
			return v.write(c.leaf)
		}
		return nil
	}
	err := visit(n.exact.get())
	for i := 0; i < len(n.links) && err == nil; i++ {
		// The paths of a node's children are in order, and each starts all fences below it.
		c := n.links[i].get()
		if c.path() < r.hi && (i+1 == len(n.links) || n.links[i+1].get().path() > r.lo) {
			err = visit(c)
		}
	}
	return err
}
