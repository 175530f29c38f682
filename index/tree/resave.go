package tree

import (
	"cmp"
	"strings"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

// A Selection picks saved blobs by their references.
type Selection struct {
	since   *Snapshot
	selects func(ref []byte) bool
}

// Selection returns the selection of the blobs that selects accepts. It leaves out the leaves that are newer than the snapshot.
func (s *Snapshot) Selection(selects func(ref []byte) bool) Selection { return Selection{s, selects} }

// HasLeaf says whether l's own blob is selected.
func (s Selection) HasLeaf(l *Leaf) bool {
	return l.ref != "" && l.born <= s.since.generation && s.selects(core.View(l.ref))
}

// HasPageAbove says whether a page on the way to l, a leaf of the live tree, is selected.
func (s Selection) HasPageAbove(l *Leaf) bool {
	for n := s.since.tree.top.Load(); n != nil; {
		if page := n.page.Load(); page != nil && s.selects(core.View(page.ref)) {
			return true
		}
		n = n.loaded()
		k := &n.exact
		if len(l.Lo) > len(n.path) {
			k = &n.links[n.floorEdge(l.Lo[len(n.path)])]
		}
		n = k.get().node
	}
	return false
}

// Resave marks the selected leaves and pages of a span as changed, so that they are saved again. With refence, it also
// replaces the fences that show a deleted key. It leaves a blob that it cannot read where it is. It returns what the
// marked leaves take, and the error of the first such blob.
func (t *Tree) Resave(reach core.Span, selected Selection, refence bool) (bytes int64, skipped error) {
	for at := reach.Lo; at < reach.Hi; {
		l, extent, err := t.LeafAt(core.View(at))
		if at = extent.Hi; err != nil {
			skipped = cmp.Or(skipped, err)
			continue
		}
		if refence {
			l, err = t.refence(l)
			skipped = cmp.Or(skipped, err)
		}
		if selected.HasLeaf(l) {
			h, err := t.lock(l, true)
			if err == nil {
				bytes += core.WholeBlocks(int(t.own(h).size))
				continue
			}
			skipped = cmp.Or(skipped, err)
		}
		if selected.HasPageAbove(l) {
			t.swap(l) // That copies the nodes above the leaf, and a copy has no page.
		}
	}
	return bytes, skipped
}

// refence sees to it that l's fence shows nothing of a deleted key, and returns the leaf that has
// l's keys afterwards. A fence is the start of the key at which a leaf was once split. The new fence is
// the start of the leaf's first key, and never longer. A lossy leaf keeps its span, which records the loss.
func (t *Tree) refence(l *Leaf) (*Leaf, error) {
	if l.Lo == "" || l.lossy {
		return l, nil
	}
	h, err := t.lock(l, true)
	if err != nil {
		return l, err
	}
	c, first := &t.scratch.cursor, ""
	if c.seek(l, core.View(l.Lo)); c.next() {
		first = string(c.key)
	}
	h.Unlock()
	if strings.HasPrefix(first, l.Lo) {
		return l, nil
	}
	left, _, err := t.find(t.top.Load(), core.View(l.Lo), core.Before)
	if err != nil || left.lossy {
		return l, err
	}
	// An empty leaf has no key to take a fence from, so its left neighbour takes its whole span.
	fence := l.Hi
	if first != "" {
		fence = first[:wire.CommonPrefix(core.View(first), core.View(l.Lo))+1]
		if err := t.loadPath(fence); err != nil {
			return l, err
		}
	}
	return t.moveFence(left, l, fence)
}

// moveFence raises the fence between two leaves, no further than the right leaf's first key. It
// returns the new leaf that ends where the right one did.
func (t *Tree) moveFence(left, right *Leaf, fence string) (*Leaf, error) {
	var runs [2][]byte
	spans := [...]core.Span{{Lo: left.Lo, Hi: fence}, {Lo: fence, Hi: right.Hi}}
	for i, old := range [...]*Leaf{left, right} {
		h, err := t.lock(old, true)
		if err != nil {
			return right, err
		}
		if spans[i].Lo < spans[i].Hi {
			t.scratch.encoder.Reset(spans[i].Lo)
			t.scratch.encode(old)
			runs[i] = append(runs[i], t.scratch.encoder.Out...)
		}
		h.Unlock()
	}
	top, change := t.graft(child{node: t.top.Load()}, right.Lo, nil), Totals{}.minus(left.totals()).minus(right.totals())
	var last *Leaf
	for i, r := range spans {
		if r.Lo < r.Hi {
			last = t.newLeaf(r, runs[i], false)
			top, change = t.graft(top, r.Lo, last), change.Plus(last.totals())
		}
	}
	t.top.Store(top.node)
	t.adjust(change)
	t.retire(left)
	t.retire(right)
	return last, nil
}
