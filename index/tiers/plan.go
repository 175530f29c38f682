package tiers

import (
	"cmp"
	"slices"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

const (
	// Checkpoints rewrite this many bytes of leaves for each byte of changes. Under
	// random writes, a partition is therefore pushed when its runs come to a third of its leaves.
	pushFactor = 4
	// No partition is pushed by choice before its runs come to a quarter of its leaves.
	ripeShare = 4

	// Runs are merged once the newer ones come to this many times the oldest.
	mergeFactor = 4
	// crowdedRuns is how many a partition may have before a merge cannot wait.
	crowdedRuns = 12

	// A partition has about a 32nd of the tree's leaves or of the budget, within these bounds.
	partitionsInATree = 32
	minPartitionBytes = 64 << 10
	maxPartitionBytes = 4 << 20
)

// An action is what a checkpoint does with a partition.
type action uint8

const (
	// addRun saves the new changes as a run, perhaps merged with others.
	addRun action = iota
	// refilter is addRun, and also makes the filter of the leaves.
	refilter
	// push moves all changes into the tree, and makes the filter of the leaves.
	push
	// dissolve moves all changes into the tree, and ends the partition. Writes to its
	// keys can then go straight to the tree.
	dissolve
)

// A step is the plan for one partition, which may be a new one.
type step struct {
	*partition
	// changes is the frozen buffer's part of it.
	changes weight
	action  action
	// optional says that the action can wait, and addRun would do.
	optional bool
}

// pendingBytes is all that a push would move.
func (s *step) pendingBytes() int64 { return s.weight().bytes + s.changes.bytes }

// plan returns the steps in key order.
func (m *compaction) plan() (steps []*step) {
	end := ""
	for _, p := range m.layers.runSet.partitions {
		steps = m.planGap(steps, core.Span{Lo: end, Hi: p.Lo})
		steps = append(steps, &step{partition: p, changes: m.weigh(p.Span, nil)})
		end = p.Hi
	}
	steps = m.planGap(steps, core.Span{Lo: end, Hi: core.Beyond})

	// An index that writes may rewrite whole has no use for runs.
	small := m.LimitBlocks == 0 && m.layers.loan.bound.totals.Bytes <= m.x.mayRewrite()
	for _, s := range steps {
		if small || m.layers.loan.erased.Overlap(s.Span) {
			s.action = dissolve
		} else if s.action == addRun {
			s.action, s.optional = firstChoice(s)
		}
		if m.settling && s.action < push && s.weight().unsettled+s.changes.unsettled > 0 {
			s.action, s.optional = push, true
		}
		if m.flattening && s.action != dissolve {
			s.action, s.optional = dissolve, s.action == addRun
		}
	}
	m.x.credit = spend(steps, m.x.credit)
	return steps
}

// firstChoice picks an action by the partition alone.
func firstChoice(s *step) (a action, optional bool) {
	switch {
	case s.changes.bytes*(pushFactor-1) >= s.leafBytes:
		return dissolve, false // One checkpoint's changes pay for rewriting it.
	case s.pendingBytes() >= s.leafBytes:
		return push, false
	case s.urged.Load() || s.hasDamagedFilter():
		return dissolve, true
	}
	return addRun, false
}

func (p *partition) hasDamagedFilter() bool {
	return p.filter != nil && p.filter.damaged.Load() || slices.ContainsFunc(p.runs, func(r *run) bool { return r.filter.damaged.Load() })
}

// spend adds this checkpoint's share to credit, gives it out to the steps that need
// it most, and returns what is left. Without such a limit, random writes would make
// all partitions ripe at once, and one checkpoint would rewrite the whole tree.
func spend(steps []*step, credit int64) int64 {
	var undecided []*step
	earned := int64(0)
	for _, s := range steps {
		if s.action == addRun {
			undecided = append(undecided, s)
			earned += pushFactor * s.changes.bytes
		}
	}
	credit = min(credit, 0) + earned
	for _, s := range undecided {
		if credit > 0 && s.filter == nil && !s.unfiltered {
			s.action, s.optional = refilter, true
			credit -= s.leafBytes / pushFactor // It only reads.
		}
	}
	ripeness := func(s *step) float64 { return float64(s.pendingBytes()) / float64(s.leafBytes) }
	slices.SortFunc(undecided, func(a, b *step) int { return cmp.Compare(ripeness(b), ripeness(a)) })
	for _, s := range undecided {
		if credit > 0 && s.pendingBytes()*ripeShare >= s.leafBytes {
			s.action, s.optional = push, true
			credit -= s.leafBytes + s.pendingBytes()
		}
	}
	return credit
}

// runsToMerge returns how many of the newest runs to merge with new changes.
func runsToMerge(runs []*run, newBytes int64) (count int) {
	newer := newBytes
	for i, r := range runs {
		if r.weight.bytes*mergeFactor <= newer+newer/8 {
			count = i + 1
		}
		newer += r.weight.bytes
	}
	if len(runs)-count >= crowdedRuns {
		return len(runs)
	}
	return count
}

// planGap plans for keys that have no partition. Changes that lie close together go
// into the tree. Scattered ones get partitions.
func (m *compaction) planGap(steps []*step, gap core.Span) []*step {
	if gap.Lo == gap.Hi {
		return steps
	}
	pieces := []*partition{{Span: gap}}
	if _, dense := m.weighGap(gap); !dense && m.RoomBlocks > 0 {
		pieces = m.cut(gap)
	}
	for _, p := range pieces {
		changes, dense := m.weighGap(p.Span)
		switch {
		case changes.entries == 0:
		case dense || m.RoomBlocks == 0:
			steps = append(steps, &step{partition: p, changes: changes, action: dissolve})
		default:
			steps = append(steps, &step{partition: p, changes: changes})
		}
	}
	return steps
}

// weighGap also says whether the changes pay for rewriting the leaves that they touch.
func (m *compaction) weighGap(r core.Span) (changes weight, dense bool) {
	var last core.Span
	touchedBytes := int64(0)
	changes = m.weigh(r, func(key []byte) {
		if string(key) >= last.Hi {
			var size int64
			last, size = m.t.Extent(key)
			touchedBytes += size
		}
	})
	return changes, touchedBytes <= pushFactor*changes.bytes+tree.SplitBytes
}

// weigh measures the frozen buffer's changes in a span, and passes their keys to visit, if that is set.
func (m *compaction) weigh(r core.Span, visit func(key []byte)) (sum weight) {
	const lengthBytes = 3
	only := m.only(nil)
	_ = only.each(core.View(r.Lo), core.View(r.Hi), merging, func(w *window) (more bool) { // A buffer reads nothing.
		last := w.lo
		for _, item := range w.items {
			sum.add(item)
			sum.bytes += int64(lengthBytes + len(item.Key) - wire.CommonPrefix(last, item.Key) + len(item.Loc))
			last = item.Key
			if visit != nil {
				visit(item.Key)
			}
		}
		return true
	})
	return sum
}

// add counts an entry, but for what it takes when it is stored.
func (a *weight) add(item tree.Item) {
	a.entries++
	if core.IsUnsettled(item.Loc) {
		a.unsettled++
	}
	if loc := core.Unmarked(item.Loc); len(loc) > 0 {
		a.puts++
		a.putBytes += int64(len(item.Key) + len(loc))
	}
}

// cut parts a span into partitions at fences of the tree. It reads pages, and no leaf.
func (m *compaction) cut(whole core.Span) (pieces []*partition) {
	target := m.t.Bytes()
	if budget := m.t.Budget(); budget > 0 {
		target = min(target, budget)
	}
	if m.LimitBlocks > 0 {
		target = min(target, 2*m.LimitBlocks*core.BlockBytes) // The reserve must cover the push of the largest partition.
	}
	target = min(max(target/partitionsInATree, minPartitionBytes), maxPartitionBytes)

	p := &partition{Span: core.Span{Lo: whole.Lo, Hi: whole.Lo}}
	for p.Hi < whole.Hi {
		if p.leafBytes >= target {
			pieces, p = append(pieces, p), &partition{Span: core.Span{Lo: p.Hi, Hi: p.Hi}}
		}
		r, size := m.t.Extent(core.View(p.Hi))
		p.Hi, p.leafBytes = min(r.Hi, whole.Hi), p.leafBytes+size
	}
	if n := len(pieces); n > 0 && p.leafBytes < target*3/4 {
		pieces[n-1].Hi = p.Hi
		pieces[n-1].leafBytes += p.leafBytes
		return pieces
	}
	return append(pieces, p)
}
