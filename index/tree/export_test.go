package tree

import (
	"fmt"

	"github.com/untorn-kv/untorn/index/core"
)

// SeedBlobCount is how many blobs a seed has.
const SeedBlobCount = 4

// SeedBlobs returns a small sound tree whose leaves have n keys.
func SeedBlobs(n int) (blobs [SeedBlobCount][]byte) {
	w := new(core.Encoder)
	leaf := func(fence string, ref byte) pageEntry {
		w.Reset(fence)
		for i := range n {
			w.Add(fmt.Appendf(nil, "%s/%03d", fence, i*7), []byte("loc"))
		}
		blobs[ref] = append([]byte{core.TagLeaf}, w.Out...)
		return pageEntry{Span: core.Span{Lo: fence}, size: len(w.Out), totals: leafTotals(fence, len(w.Out)), ref: string(rune(ref))}
	}
	page := func(ref byte, entries ...pageEntry) {
		w.Reset("")
		for _, e := range entries {
			w.Add([]byte(e.Lo), e.appendValue(nil))
		}
		blobs[ref] = append([]byte{core.TagPage}, w.Out...)
	}
	inner := []pageEntry{leaf("b1", 2), {Span: core.Span{Lo: "b5"}, kind: kindLossy, totals: leafTotals("b5", 0)}}
	page(1, inner...)
	page(0, leaf("", 3), pageEntry{Span: core.Span{Lo: "b1"}, kind: kindPage, depth: 1, pathBlocks: 1, totals: sumTotals(inner), ref: "\x01"})
	return blobs
}

// What the tests of package tree_test see of the tree's insides.
const (
	MaxTopBytes = maxTopBytes
	TopBlobs    = topBlobs
)

var ErrReplaced = errReplaced

// LockLive locks l as a reader of the live tree does.
func (t *Tree) LockLive(l *Leaf) (LockedLeaf, error) { return t.lock(l, true) }

// UnloadedPageOn returns the reference of the page, not yet loaded, that a new fence belongs in.
func (t *Tree) UnloadedPageOn(fence string) string { return t.stubOnPath(fence).page.Load().ref }

// TopCapacity returns how many edges the top node has room for.
func (t *Tree) TopCapacity() int { return cap(t.top.Load().links) }

var ErrReverseSelection = errReverseSelection
