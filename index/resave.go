package index

import (
	"cmp"
	"strings"
)

// A selection picks saved blobs by their references.
type selection struct {
	since   *Snapshot
	selects func(ref []byte) bool
}

// selection returns the selection of the blobs that selects accepts. It leaves out the leaves that are newer than the snapshot.
func (s *Snapshot) selection(selects func(ref []byte) bool) selection { return selection{s, selects} }

// hasLeaf says whether l's own blob is selected.
func (s selection) hasLeaf(l *leaf) bool {
	return l.ref != "" && l.born <= s.since.generation && s.selects(view(l.ref))
}

// hasPageAbove says whether a page on the way to l, a leaf of the live tree, is selected.
func (s selection) hasPageAbove(l *leaf) bool {
	for n := s.since.tree.top.Load(); n != nil; {
		if page := n.page.Load(); page != nil && s.selects(view(page.ref)) {
			return true
		}
		n = n.loaded()
		k := &n.exact
		if len(l.lo) > len(n.path) {
			k = &n.links[n.floorEdge(l.lo[len(n.path)])]
		}
		n = k.get().node
	}
	return false
}

// resave marks the selected leaves and pages of a span as changed, so that they are saved again. With refence, it also
// replaces the fences that show a deleted key. It leaves a blob that it cannot read where it is. It returns what the
// marked leaves take, and the error of the first such blob.
func (t *Tree) resave(reach span, selected selection, refence bool) (bytes int64, skipped error) {
	for at := reach.lo; at < reach.hi; {
		l, extent, err := t.leafAt(view(at))
		if at = extent.hi; err != nil {
			skipped = cmp.Or(skipped, err)
			continue
		}
		if refence {
			l, err = t.refence(l)
			skipped = cmp.Or(skipped, err)
		}
		if selected.hasLeaf(l) {
			h, err := t.lock(l, true)
			if err == nil {
				bytes += wholeBlocks(int(t.own(h).size))
				continue
			}
			skipped = cmp.Or(skipped, err)
		}
		if selected.hasPageAbove(l) {
			t.swap(l) // That copies the nodes above the leaf, and a copy has no page.
		}
	}
	return bytes, skipped
}

// refence sees to it that l's fence shows nothing of a deleted key, and returns the leaf that has
// l's keys afterwards. A fence is the start of the key at which a leaf was once split. The new fence is
// the start of the leaf's first key, and never longer. A lossy leaf keeps its span, which records the loss.
func (t *Tree) refence(l *leaf) (*leaf, error) {
	if l.lo == "" || l.lossy {
		return l, nil
	}
	h, err := t.lock(l, true)
	if err != nil {
		return l, err
	}
	c, first := &t.scratch.cursor, ""
	if c.seek(l, view(l.lo)); c.next() {
		first = string(c.key)
	}
	h.unlock()
	if strings.HasPrefix(first, l.lo) {
		return l, nil
	}
	left, _, err := t.find(t.top.Load(), view(l.lo), before)
	if err != nil || left.lossy {
		return l, err
	}
	// An empty leaf has no key to take a fence from, so its left neighbour takes its whole span.
	fence := l.hi
	if first != "" {
		fence = first[:commonPrefix(view(first), view(l.lo))+1]
		if err := t.loadPath(fence); err != nil {
			return l, err
		}
	}
	return t.moveFence(left, l, fence)
}

// moveFence raises the fence between two leaves, no further than the right leaf's first key. It
// returns the new leaf that ends where the right one did.
func (t *Tree) moveFence(left, right *leaf, fence string) (*leaf, error) {
	var runs [2][]byte
	spans := [...]span{{left.lo, fence}, {fence, right.hi}}
	for i, old := range [...]*leaf{left, right} {
		h, err := t.lock(old, true)
		if err != nil {
			return right, err
		}
		if spans[i].lo < spans[i].hi {
			t.scratch.encoder.reset(spans[i].lo)
			t.scratch.encode(old)
			runs[i] = append(runs[i], t.scratch.encoder.out...)
		}
		h.unlock()
	}
	top, change := t.graft(child{node: t.top.Load()}, right.lo, nil), totals{}.minus(left.totals()).minus(right.totals())
	var last *leaf
	for i, r := range spans {
		if r.lo < r.hi {
			last = t.newLeaf(r, runs[i], false)
			top, change = t.graft(top, r.lo, last), change.plus(last.totals())
		}
	}
	t.top.Store(top.node)
	t.adjust(change)
	t.retire(left)
	t.retire(right)
	return last, nil
}
