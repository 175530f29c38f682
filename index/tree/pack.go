package tree

import (
	"slices"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

// A leaf wastes the rest of its last block, which comes to about a sixth of a tree that grew by splits. On a volume
// that is short of room, checkpoints pack the leaves: they cut a window of neighbours again, so that each fills its blocks.
const (
	packWindowBlocks = 96
	PackWindowBytes  = packWindowBlocks * core.BlockBytes
	// MinPackGain is the fewest blocks for which a window is rewritten.
	MinPackGain = 2
	// packedLeafBlocks is the size of a packed leaf, unless one entry is longer. It leaves room for puts before a split.
	packedLeafBlocks = 3
)

// Pack packs the leaves of a span. Unless all is set, it skips windows without a changed leaf.
func (t *Tree) Pack(r core.Span, all bool) {
	var leaves []*Leaf
	for at := max(r.Lo, t.spilled); at < r.Hi; {
		l, page, err := t.find(t.top.Load(), core.View(at), core.Holding)
		if err != nil {
			at = page.stub.Hi
		} else if at = l.Hi; !l.lossy { // The span of a lossy leaf records a loss.
			leaves = append(leaves, l)
			continue
		}
		t.packWindows(leaves, all)
		leaves = leaves[:0]
	}
	t.packWindows(leaves, all)
}

// packWindows cuts some neighbouring leaves into windows. The last window takes the remainder, so that none is short.
func (t *Tree) packWindows(leaves []*Leaf, all bool) {
	left := int64(0)
	for _, l := range leaves {
		left += leafBlocks(int(l.size))
	}
	for len(leaves) > 0 {
		n, blocks := 0, int64(0)
		for ; n < len(leaves) && (blocks < packWindowBlocks || left < 2*packWindowBlocks); n++ {
			blocks += leafBlocks(int(leaves[n].size))
		}
		if window := leaves[:n]; worthPacking(window, all) && t.PreloadLeaves(slices.Clone(window)) == nil {
			t.repack(window)
		}
		leaves, left = leaves[n:], left-blocks
	}
}

// worthPacking goes by the leaves' sizes, and reads none of them.
func worthPacking(window []*Leaf, all bool) bool {
	var bytes, blocks int64
	changed := all
	for _, l := range window {
		bytes, blocks = bytes+int64(l.size), blocks+leafBlocks(int(l.size))
		changed = changed || !l.saved
	}
	return changed && blocks-core.BlocksFor(bytes) >= MinPackGain
}

// leafBlocks is what a leaf with so many bytes of entries takes. An empty leaf has no blob.
func leafBlocks(size int) int64 {
	if size == 0 {
		return 0
	}
	return core.BlocksFor(int64(size) + 1)
}

// A packer cuts entries, which come in order, into leaves that fill their blocks.
type packer struct {
	encoder *core.Encoder
	// Each leaf has its entries in runs, and its span in two neighbouring fences.
	fences []string
	runs   [][]byte
}

func (p *packer) add(key, loc []byte) {
	e := p.encoder
	shared := wire.CommonPrefix(e.Last.Bytes(), key)
	size := core.UvarintBytes(shared) + core.UvarintBytes(len(key)-shared) + core.UvarintBytes(len(loc)) + len(key) - shared + len(loc)
	if len(e.Out) > 0 && leafBlocks(len(e.Out)+size) > max(packedLeafBlocks, leafBlocks(len(e.Out))) {
		p.endLeaf()
		p.fences = append(p.fences, string(key[:shared+1]))
		e.Reset(p.fences[len(p.runs)])
	}
	e.Add(key, loc)
}

func (p *packer) endLeaf() { p.runs = append(p.runs, append([]byte(nil), p.encoder.Out...)) }

// repack replaces some neighbouring leaves with packed ones, if that gains blocks even
// with their fences counted in the top page. It changes nothing if a blob cannot be read.
func (t *Tree) repack(old []*Leaf) {
	p, c := packer{encoder: &t.scratch.encoder, fences: []string{old[0].Lo}}, &t.scratch.cursor
	p.encoder.Reset(old[0].Lo)
	var gain, fenceGain int64
	for _, l := range old {
		h, err := t.lock(l, true)
		if err != nil {
			return
		}
		for c.seek(l, core.View(l.Lo)); c.next(); {
			p.add(c.key, c.loc)
		}
		h.Unlock()
		gain, fenceGain = gain+leafBlocks(int(l.size)), fenceGain+int64(len(l.Lo)+LeafOverheadBytes)
	}
	p.endLeaf()
	for i, fence := range p.fences {
		gain, fenceGain = gain-leafBlocks(len(p.runs[i])), fenceGain-int64(len(fence)+LeafOverheadBytes)
		for page := t.stubOnPath(fence); page != nil; page = t.stubOnPath(fence) {
			if _, err := t.expand(page); err != nil {
				return
			}
		}
	}
	if gain+TopCopies*min(fenceGain, 0)/core.BlockBytes < MinPackGain {
		return
	}

	top, change := child{node: t.top.Load()}, Totals{}
	for i, l := range old {
		if change = change.minus(l.totals()); i > 0 {
			top = t.graft(top, l.Lo, nil)
		}
	}
	p.fences = append(p.fences, old[len(old)-1].Hi)
	for i, run := range p.runs {
		l := t.newLeaf(core.Span{Lo: p.fences[i], Hi: p.fences[i+1]}, run, false)
		top, change = t.graft(top, l.Lo, l), change.Plus(l.totals())
	}
	t.top.Store(top.node)
	t.adjust(change)
	for _, l := range old {
		t.retire(l)
	}
	t.trim()
}
