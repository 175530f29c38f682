package tree

import (
	"errors"

	"github.com/untorn-kv/untorn/index/core"
)

// A leaf under this size looks for a neighbour to merge with.
const smallLeafBytes = CalmBytes / 2

// newLeaf returns a leaf, not yet in the tree, with a copy of run.
func (t *Tree) newLeaf(r core.Span, run []byte, lossy bool) *Leaf {
	b, count := t.scratch.builder.build(&t.mem, run, r)
	l := &Leaf{
		Span: r, base: b, size: int32(len(run)), count: int32(count), lossy: lossy,
		born: t.generation, resident: true, summary: core.Summarize(run, lossy),
	}
	t.floor.lower(l.summary.Expires)
	t.recount(l)
	return l
}

// replace puts l in place of old, which has the same span. A new leaf is
// always in the tree before the old one dies, so readers never spin.
func (t *Tree) replace(old, l *Leaf) {
	if old.born <= t.rewriteAfter {
		t.rewriteBytes += int64(old.size)
	}
	t.swap(l)
	t.adjust(l.totals().minus(old.totals()))
	t.retire(old)
	t.trim()
}

// rebuild makes run the whole content of l, which the writer owns.
func (t *Tree) rebuild(l *Leaf, run []byte) {
	b, _ := t.scratch.builder.build(&t.mem, run, l.Span)
	sum := l.summary
	if sum.Expires != 0 { // Its newest version is rarely out of date, and not worth a pass over the entries.
		sum = core.Summarize(run, l.lossy)
	}
	l.mu.Lock()
	oldBase, oldDelta := l.base.Block, l.delta.Block
	l.base, l.delta, l.sharedBase, l.summary = b, delta{}, false, sum
	t.recount(l)
	l.mu.Unlock()
	t.mem.Free(oldBase)
	t.mem.Free(oldDelta)
	t.resize(l, len(run))
	t.trim()
}

// makeRoom rebuilds l, splits it if it is large, and returns key's leaf.
func (t *Tree) makeRoom(l *Leaf, key []byte) (*Leaf, error) {
	run := t.scratch.flatten(l)
	cut := chooseCut(run, int(t.splitBytes))
	if cut == 0 {
		t.rebuild(l, run)
		return l, nil
	}
	k, e := &t.scratch.encoder.Last, core.Entry{}
	for k.Set(core.View(l.Lo)); e.End <= cut; k.Follow(run, e) {
		e = core.EntryAt(run, e.End)
	}
	fence := string(k.B[:e.Shared+1])
	t.scratch.blob = append(core.AppendEntry(t.scratch.blob[:0], len(fence), run[e.Key+1:e.Value], run[e.Value:e.End]), run[e.End:]...)
	if err := t.loadPath(fence); err != nil {
		return nil, err
	}

	left := t.newLeaf(core.Span{Lo: l.Lo, Hi: fence}, run[:cut], l.lossy)
	right := t.newLeaf(core.Span{Lo: fence, Hi: l.Hi}, t.scratch.blob, l.lossy)
	t.top.Store(t.graft(t.graft(child{node: t.top.Load()}, l.Lo, left), fence, right).node)
	t.adjust(left.totals().Plus(right.totals()).minus(l.totals()))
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
	target := (len(run)/2+core.BlockBytes/2)/core.BlockBytes*core.BlockBytes - 1
	cut, best := 0, 0
	for off := 0; off <= len(run)-minPieceBytes; {
		e := core.EntryAt(run, off)
		cost := e.Shared
		if off <= target-window || off > target {
			cost = core.MaxKeyBytes + max(off-target, target-off)
		}
		if off >= minPieceBytes && (cut == 0 || cost <= best) {
			cut, best = off, cost
		}
		off = e.End
	}
	return cut
}

// loadPath loads the pages that a new fence belongs in. They are not always
// the ones above the leaf that it splits.
func (t *Tree) loadPath(fence string) error {
	for page := t.stubOnPath(fence); page != nil; page = t.stubOnPath(fence) {
		if _, err := t.expand(page); errors.Is(err, core.ErrDamaged) {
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

	l := t.newLeaf(n.stub.Span, nil, true)
	t.top.Store(t.graft(child{node: t.top.Load()}, l.Lo, l).node)
	lost := n.page.Load().totals
	t.adjust(l.totals().minus(lost))
	t.absentLeaves.Add(-lost.Leaves)
	t.pagedOutLeaves.Add(-lost.Leaves)
	t.losses.Add(1)
}

// mergeIfSmall merges l with its neighbours while it is small. A neighbour
// that cannot be read is left alone: merging is only tidying.
func (t *Tree) mergeIfSmall(l *Leaf) {
	for l != nil && l.size < smallLeafBytes {
		var merged *Leaf
		if l.Lo > t.spilled {
			if left, _, err := t.find(t.top.Load(), core.View(l.Lo), core.Before); err == nil {
				merged = t.merge(left, l)
			}
		}
		if merged == nil && l.Hi != core.Beyond {
			if right, _, err := t.find(t.top.Load(), core.View(l.Hi), core.Holding); err == nil {
				merged = t.merge(l, right)
			}
		}
		l = merged
	}
}

// merge joins two neighbours, or returns nil. The result has no more excess
// than they had, so MaxBlocks cannot rise.
func (t *Tree) merge(left, right *Leaf) *Leaf {
	// The right leaf's first key may have to spell out its fence.
	if left.lossy || right.lossy || right.size > 0 && int(left.size+right.size)+len(right.Lo)+1 > CalmBytes {
		return nil
	}
	t.scratch.encoder.Reset(left.Lo)
	for _, l := range [...]*Leaf{left, right} {
		h, err := t.lock(l, true)
		if err != nil {
			return nil
		}
		t.scratch.encode(l)
		h.Unlock()
	}
	l := t.newLeaf(core.Span{Lo: left.Lo, Hi: right.Hi}, t.scratch.encoder.Out, false)
	t.top.Store(t.graft(t.graft(child{node: t.top.Load()}, right.Lo, nil), l.Lo, l).node)
	t.adjust(l.totals().minus(left.totals()).minus(right.totals()))
	t.retire(left)
	t.retire(right)
	return l
}
