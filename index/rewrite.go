package index

import (
	"cmp"
	"strings"
)

// One checkpoint rewrites about this many bytes for a [Rewrite], and one partition more.
const (
	minRewriteStepBytes = 64 << 10
	maxRewriteStepBytes = 4 << 20
)

// A Rewrite has checkpoints store blobs again although their keys have not changed. It goes
// through the keys in order, a bounded part with each checkpoint that is given it by
// [Tiered.RewriteNext]. Once it is done, the root reaches no selected blob that was saved
// before its first checkpoint.
//
// A selected leaf or page is saved again. A partition with a selected chunk or filter is pushed
// into the tree. The root, the top page and the directory are saved again by every step.
type Rewrite struct {
	// Select says whether a blob is to be rewritten. If it is nil, every blob is, and nothing
	// stays of the keys that were deleted before the first checkpoint. All partitions are then
	// dissolved, and a fence that does not begin the first key of its leaf is replaced.
	Select func(ref []byte) bool
	// Flatten also dissolves the partitions that have no selected blob.
	Flatten bool
	// Bytes is what the leaves of the steps so far have taken.
	Bytes int64

	// next is the key with which the next step begins.
	next string
	err  error
}

// Selects says whether a blob is to be rewritten.
func (r *Rewrite) Selects(ref []byte) bool { return r.Select == nil || r.Select(ref) }

// Done says that the last step has been saved.
func (r *Rewrite) Done() bool { return r.next == beyond }

// Err returns the error of the first blob that could not be read. Such a blob is left where it is.
func (r *Rewrite) Err() error { return r.err }

func (r *Rewrite) skip(err error) { r.err = cmp.Or(r.err, err) }

// RewriteNext has the next checkpoint take one step of r. Until that checkpoint has
// ended, r belongs to it.
func (x *Tiered) RewriteNext(r *Rewrite) { x.rewrite.Store(r) }

// Rewrite returns the rewrite of which c takes a step, or nil.
func (c *Checkpoint) Rewrite() *Rewrite { return c.rewrite }

// planRewrite chooses the keys that this checkpoint's step covers, and sees to it that the
// selected partitions among them are pushed.
func (m *carrier) planRewrite(steps []*step) span {
	r := m.rewrite
	if r == nil {
		return span{}
	}
	var leaves []*leaf
	at, left := r.next, min(max(m.x.mayRewrite(), minRewriteStepBytes), maxRewriteStepBytes)
	for at < beyond && left > 0 {
		l, page, err := m.t.find(m.t.top.Load(), view(at), holding)
		switch {
		case err != nil:
			at = page.stub.hi // The second walk reports it.
		case m.selectsLeaf(l):
			at, left, leaves = l.hi, left-wholeBlocks(int(l.size)), append(leaves, l)
		case m.selectsPageAbove(l):
			at, left = l.hi, left-blockBytes/minPageEntries
		default:
			at = l.hi
		}
		for ; len(steps) > 0 && steps[0].lo < at; steps = steps[1:] {
			// A partition that ends where this step begins may have an old fence for its bound.
			if s := steps[0]; s.hi >= r.next && m.forcePush(s) && s.hi > r.next {
				at, left = max(at, s.hi), left-s.leafBytes-s.pendingBytes()
			}
		}
	}
	_ = m.preloadLeaves(leaves) // It only saves time.
	return span{r.next, at}
}

// forcePush has a step move all of its changes into the tree, if the rewrite selects its
// partition. It says whether that has changed the plan.
func (m *carrier) forcePush(s *step) bool {
	r := m.rewrite
	dissolving := r.Select == nil || r.Flatten
	selected := dissolving
	s.eachBlob(func(ref string, _ int) { selected = selected || r.Select(view(ref)) })
	if !selected || s.action == dissolve && !s.optional {
		return false
	}
	// A push gives up the keys of a blob that it cannot read, and no rewrite is worth that.
	blobs := chunksOf(s.runs)
	for at := s.lo; at < s.hi; {
		l, _, err := m.t.find(m.t.top.Load(), view(at), holding)
		if err != nil {
			r.skip(err)
			return false
		}
		blobs, at = append(blobs, l), l.hi
	}
	if err := m.preloadLeaves(blobs); err != nil {
		r.skip(s.blame(err))
		return false
	}
	s.action, s.optional = max(s.action, push), false
	if dissolving {
		s.action = dissolve
	}
	return true
}

// rewriteTree marks the selected leaves and pages of a span as changed, so that they are saved
// again. It comes after the checkpoint's changes have been moved into the tree.
func (m *carrier) rewriteTree(reach span) {
	r, t := m.rewrite, m.t
	if r == nil {
		return
	}
	for at := reach.lo; at < reach.hi; {
		l, page, err := t.find(t.top.Load(), view(at), holding)
		if err != nil {
			r.skip(err)
			at = page.stub.hi
			continue
		}
		at = l.hi
		if r.Select == nil {
			l, err = t.refence(l)
			r.skip(err)
		}
		if m.selectsLeaf(l) {
			h, err := t.lock(l, true)
			if err == nil {
				r.Bytes += wholeBlocks(int(t.own(h).size))
				continue
			}
			r.skip(err)
		}
		if m.selectsPageAbove(l) {
			t.swap(l) // That copies the nodes above the leaf, and a copy has no page.
		}
	}
	r.next, m.changed = reach.hi, true
}

// selectsLeaf leaves out a leaf that this checkpoint has already written.
func (m *carrier) selectsLeaf(l *leaf) bool {
	return l.ref != "" && l.born <= m.layers.loan.base.generation && m.rewrite.Selects(view(l.ref))
}

func (m *carrier) selectsPageAbove(l *leaf) bool {
	for n := m.t.top.Load(); n != nil; {
		if page := n.page.Load(); page != nil && m.rewrite.Selects(view(page.ref)) {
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
