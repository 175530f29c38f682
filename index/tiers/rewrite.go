package tiers

import (
	"cmp"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
)

// One checkpoint rewrites about this many bytes for a [Rewrite], and one partition more.
const (
	minRewriteStepBytes = 64 << 10
	maxRewriteStepBytes = 4 << 20
)

// stepKinds is how many ways a checkpoint with a limit has to take a step: from its cursor, and the two of catchUp.
const stepKinds = 3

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
	// idleSteps counts the checkpoints with a limit that have begun a step since next last moved.
	idleSteps int
	err       error
}

// Selects says whether a blob is to be rewritten.
func (r *Rewrite) Selects(ref []byte) bool { return r.Select == nil || r.Select(ref) }

// Done says that the last step has been saved.
func (r *Rewrite) Done() bool { return r.next == core.Beyond }

// Stalled says that several checkpoints in a row have had too low a limit for the next step.
func (r *Rewrite) Stalled() bool { return r.idleSteps > 0 && r.idleSteps%stepKinds == 0 }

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
func (m *compaction) planRewrite(steps []*step) core.Span {
	r := m.rewrite
	if r == nil {
		return core.Span{}
	}
	var leaves []*tree.Leaf
	selected := m.layers.loan.base.Selection(r.Selects)
	at, left := r.next, min(max(m.x.mayRewrite(), minRewriteStepBytes), maxRewriteStepBytes)
	for at < core.Beyond && left > 0 {
		l, extent, err := m.t.LeafAt(core.View(at))
		switch at = extent.Hi; {
		case err != nil: // The second walk reports it.
		case selected.HasLeaf(l):
			left, leaves = left-core.WholeBlocks(l.Size()), append(leaves, l)
		case selected.HasPageAbove(l):
			left -= core.BlockBytes / tree.MinPageEntries
		}
		for ; len(steps) > 0 && steps[0].Lo < at; steps = steps[1:] {
			// A partition that ends where this step begins may have an old fence for its bound.
			if s := steps[0]; s.Hi >= r.next && m.forcePush(s) && s.Hi > r.next {
				at, left = max(at, s.Hi), left-s.leafBytes-s.pendingBytes()
			}
		}
	}
	_ = m.t.PreloadLeaves(leaves) // It only saves time.
	return core.Span{Lo: r.next, Hi: at}
}

// forcePush has a step move all of its changes into the tree, if the rewrite selects its
// partition. It says whether that has changed the plan.
func (m *compaction) forcePush(s *step) bool {
	r := m.rewrite
	dissolving := r.Select == nil || r.Flatten
	selected := dissolving
	s.eachBlob(func(ref string, _ int) { selected = selected || r.Select(core.View(ref)) })
	if !selected || s.action == dissolve && !s.optional {
		return false
	}
	// A push gives up the keys of a blob that it cannot read, and no rewrite is worth that.
	blobs := chunksOf(s.runs)
	for at := s.Lo; at < s.Hi; {
		l, extent, err := m.t.LeafAt(core.View(at))
		if err != nil {
			r.skip(err)
			return false
		}
		blobs, at = append(blobs, l), extent.Hi
	}
	if err := m.t.PreloadLeaves(blobs); err != nil {
		r.skip(s.Blame(err))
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
func (m *compaction) rewriteTree(reach core.Span) {
	r := m.rewrite
	if r == nil {
		return
	}
	bytes, err := m.t.Resave(reach, m.layers.loan.base.Selection(r.Selects), r.Select == nil)
	r.Bytes += bytes
	r.skip(err)
	r.next, r.idleSteps, m.changed = reach.Hi, 0, true
}
