package index

import "errors"

// A leaf under this size looks for a neighbour to merge with.
const smallLeafBytes = calmBytes / 2

// newLeaf returns a leaf, not yet in the tree, with a copy of run.
func (t *Tree) newLeaf(r span, run []byte, lossy bool) *leaf {
	b, count := t.scratch.builder.build(&t.mem, run, r)
	l := &leaf{
		span: r, base: b, size: int32(len(run)), count: int32(count), lossy: lossy,
		born: t.generation, resident: true, summary: summarize(run, lossy),
	}
	t.floor.lower(l.summary.Expires)
	t.recount(l)
	return l
}

// replace puts l in place of old, which has the same span. A new leaf is
// always in the tree before the old one dies, so readers never spin.
func (t *Tree) replace(old, l *leaf) {
	if old.born <= t.rewriteAfter {
		t.rewriteBytes += int64(old.size)
	}
	t.swap(l)
	t.adjust(l.totals().minus(old.totals()))
	t.retire(old)
	t.trim()
}

// rebuild makes run the whole content of l, which the writer owns.
func (t *Tree) rebuild(l *leaf, run []byte) {
	b, _ := t.scratch.builder.build(&t.mem, run, l.span)
	sum := l.summary
	if sum.Expires != 0 { // Its newest version is rarely out of date, and not worth a pass over the entries.
		sum = summarize(run, l.lossy)
	}
	l.mu.Lock()
	oldBase, oldDelta := l.base.block, l.delta.block
	l.base, l.delta, l.sharedBase, l.summary = b, delta{}, false, sum
	t.recount(l)
	l.mu.Unlock()
	t.mem.free(oldBase)
	t.mem.free(oldDelta)
	t.resize(l, len(run))
	t.trim()
}

// makeRoom rebuilds l, splits it if it is large, and returns key's leaf.
func (t *Tree) makeRoom(l *leaf, key []byte) (*leaf, error) {
	run := t.scratch.flatten(l)
	cut := chooseCut(run, int(t.splitBytes))
	if cut == 0 {
		t.rebuild(l, run)
		return l, nil
	}
	k, e := &t.scratch.encoder.last, entry{}
	for k.set(view(l.lo)); e.end <= cut; k.follow(run, e) {
		e = entryAt(run, e.end)
	}
	fence := string(k.b[:e.shared+1])
	t.scratch.blob = append(appendEntry(t.scratch.blob[:0], len(fence), run[e.key+1:e.value], run[e.value:e.end]), run[e.end:]...)
	if err := t.loadPath(fence); err != nil {
		return nil, err
	}

	left := t.newLeaf(span{l.lo, fence}, run[:cut], l.lossy)
	right := t.newLeaf(span{fence, l.hi}, t.scratch.blob, l.lossy)
	t.top.Store(t.graft(t.graft(child{node: t.top.Load()}, l.lo, left), fence, right).node)
	t.adjust(left.totals().plus(right.totals()).minus(l.totals()))
	t.retire(l)
	t.trim()
	if string(key) < fence {
		return left, nil
	}
	return right, nil
}

// chooseCut returns the offset of the entry to split run before, or 0 if it
// should stay whole. It aims to fill whole blocks with the left half, and near
// there takes the edge that is highest in the tree, for the shortest fence.
func chooseCut(run []byte, longest int) int {
	if len(run) <= longest {
		return 0
	}
	const window = 768
	target := (len(run)/2+blockBytes/2)/blockBytes*blockBytes - 1
	cut, best := 0, 0
	for off := 0; off <= len(run)-minPieceBytes; {
		e := entryAt(run, off)
		cost := e.shared
		if off <= target-window || off > target {
			cost = maxKeyBytes + max(off-target, target-off)
		}
		if off >= minPieceBytes && (cut == 0 || cost <= best) {
			cut, best = off, cost
		}
		off = e.end
	}
	return cut
}

// loadPath loads the pages that a new fence belongs in. They are not always
// the ones above the leaf that it splits.
func (t *Tree) loadPath(fence string) error {
	for page := t.stubOnPath(fence); page != nil; page = t.stubOnPath(fence) {
		if _, err := t.expand(page); errors.Is(err, ErrDamaged) {
			t.abandonPage(page, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// abandonPage replaces a damaged page with an empty lossy leaf, unless a
// reader has managed to load it meanwhile.
func (t *Tree) abandonPage(n *node, cause error) {
	n.stub.mu.Lock()
	if n.loaded() != nil {
		n.stub.mu.Unlock()
		return
	}
	n.stub.lost = cause
	n.stub.mu.Unlock()

	l := t.newLeaf(n.stub.span, nil, true)
	t.top.Store(t.graft(child{node: t.top.Load()}, l.lo, l).node)
	lost := n.page.Load().totals
	t.adjust(l.totals().minus(lost))
	t.absentLeaves.Add(-lost.leaves)
	t.pagedOutLeaves.Add(-lost.leaves)
	t.losses.Add(1)
}

// mergeIfSmall merges l with its neighbours while it is small. A neighbour
// that cannot be read is left alone: merging is only tidying.
func (t *Tree) mergeIfSmall(l *leaf) {
	for l != nil && l.size < smallLeafBytes {
		var merged *leaf
		if l.lo > t.spilled {
			if left, _, err := t.find(t.top.Load(), view(l.lo), before); err == nil {
				merged = t.merge(left, l)
			}
		}
		if merged == nil && l.hi != beyond {
			if right, _, err := t.find(t.top.Load(), view(l.hi), holding); err == nil {
				merged = t.merge(l, right)
			}
		}
		l = merged
	}
}

// merge joins two neighbours, or returns nil. The result has no more excess
// than they had, so MaxBlocks cannot rise.
func (t *Tree) merge(left, right *leaf) *leaf {
	// The right leaf's first key may have to spell out its fence.
	if left.lossy || right.lossy || right.size > 0 && int(left.size+right.size)+len(right.lo)+1 > calmBytes {
		return nil
	}
	t.scratch.encoder.reset(left.lo)
	for _, l := range [...]*leaf{left, right} {
		h, err := t.lock(l, true)
		if err != nil {
			return nil
		}
		t.scratch.encode(l)
		h.unlock()
	}
	l := t.newLeaf(span{left.lo, right.hi}, t.scratch.encoder.out, false)
	t.top.Store(t.graft(t.graft(child{node: t.top.Load()}, right.lo, nil), l.lo, l).node)
	t.adjust(l.totals().minus(left.totals()).minus(right.totals()))
	t.retire(left)
	t.retire(right)
	return l
}
