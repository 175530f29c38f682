package tree

import (
	"fmt"
	"slices"
)

// Audit recounts a tree that is saved and has no snapshots, with the chunks that it loads, and returns an error
// if its counters differ. It is for tests, and no other call may run beside it.
func (t *Tree) Audit(chunks ...*Leaf) error {
	var sum Totals
	var absent, pagedOut, used int64
	var visit func(c child)
	visit = func(c child) {
		switch l, n := c.leaf, c.node; {
		case l != nil:
			if !slices.Contains(chunks, l) {
				sum = sum.Plus(l.totals())
			}
			if !l.resident {
				absent++
			}
			used += t.mem.SizeOf(l.base.Block) + t.mem.SizeOf(l.delta.Block)
		case n == nil:
		case n.loaded() == nil:
			sum, pagedOut = sum.Plus(n.page.Load().totals), pagedOut+n.page.Load().totals.Leaves
		default:
			visit(n.loaded().exact.get())
			for _, k := range n.loaded().links {
				visit(k.get())
			}
		}
	}
	visit(child{node: t.top.Load()})
	for _, c := range chunks {
		visit(child{leaf: c})
	}
	got := []int64{
		t.leaves.Load(), t.bytes.Load(), t.excess.Load(), t.absentLeaves.Load(), t.pagedOutLeaves.Load(),
		t.mem.usedBytes.Load(), t.dirtyBytes.Load(), int64(len(t.history.retired)),
	}
	if want := []int64{sum.Leaves, sum.Bytes, sum.excess, absent + pagedOut, pagedOut, used, 0, 0}; !slices.Equal(got, want) {
		return fmt.Errorf("leaves, bytes, excess, absent, paged out, used, dirty, retired:\n got %v\nwant %v", got, want)
	}
	return nil
}
