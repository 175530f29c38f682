package tree

import (
	"strings"

	"github.com/untorn-kv/untorn/index/core"
)

// The most that a child takes in a page, besides its fence and its reference.
const (
	LeafChildBytes = 32
	pageChildBytes = 64
)

// TopCopies is how often a byte of the top page or the directory counts. Each is saved twice, and
// the next checkpoint needs room for two more copies.
const TopCopies = 4

// MaxRefBytes bounds the reference to a blob of so many blocks.
func MaxRefBytes(blocks int64) int64 { return 24 + 8*blocks }

// UnsavedBlocks bounds what Save would write now, if all the pages above the leaves of a span had changed too. It
// counts the top page [TopCopies] times. It is the writer's, and no Save may be under way.
func (t *Tree) UnsavedBlocks(touched core.Span) int64 {
	g := gauge{touched: touched}
	top := g.children(t.top.Load())
	return g.blocks + TopCopies*core.BlocksFor(top.bytes+1)
}

// A gauge goes through the tree as Save does, and only counts blocks.
type gauge struct {
	touched core.Span
	blocks  int64
}

// A stretch is some entries that follow each other in a page.
type stretch struct {
	entries int
	// bytes leaves out the first entry's fence, whose length is firstFence.
	bytes, firstFence int64
}

func (g *gauge) children(n *node) (all stretch) {
	add := func(c child) {
		if c == (child{}) {
			return
		}
		s := g.child(c)
		if all.entries == 0 {
			all.firstFence = s.firstFence
		} else {
			all.bytes += s.firstFence - int64(len(n.path)) // It shares the node's path with the fence before it.
		}
		all.entries, all.bytes = all.entries+s.entries, all.bytes+s.bytes
	}
	add(n.exact.get())
	for i := range n.links {
		add(n.links[i].get())
	}
	return all
}

func (g *gauge) child(c child) stretch {
	if l := c.leaf; l != nil {
		ref := int64(len(l.ref))
		if !l.saved && l.size > 0 {
			blocks := core.BlocksFor(int64(l.size) + 1)
			g.blocks, ref = g.blocks+blocks, MaxRefBytes(blocks)
		}
		return stretch{1, LeafChildBytes + ref, int64(len(l.Lo))}
	}
	n := c.node
	if page := n.page.Load(); page != nil && (n.loaded() == nil || !g.touches(n.path)) {
		return stretch{1, pageChildBytes + int64(len(page.ref)), int64(len(n.firstFence()))}
	}
	s := g.children(n.loaded())
	if s.entries < MinPageEntries {
		return s
	}
	blocks := core.BlocksFor(1 + s.firstFence + s.bytes)
	g.blocks += blocks
	return stretch{1, pageChildBytes + MaxRefBytes(blocks), s.firstFence}
}

// touches says whether a key that starts with path may lie in the touched span.
func (g *gauge) touches(path string) bool {
	r := g.touched
	return path < r.Hi && (path >= r.Lo || strings.HasPrefix(r.Lo, path))
}

// UnsavedBlocksAfter bounds what Save would write after some puts to a span, whose keys and locations
// total putBytes, even if all of the span's leaves are rewritten and packed.
func (t *Tree) UnsavedBlocksAfter(r core.Span, puts, putBytes int64) int64 {
	// A leaf at either end may be merged with its neighbour.
	var sum Totals
	at := r.Lo
	for i := 0; i < 2 && at > ""; i++ {
		extent, _ := t.totalsAt(core.View(at), core.Before)
		at = extent.Lo
	}
	wider := core.Span{Lo: at, Hi: at}
	for past := 0; past < 2 && wider.Hi < core.Beyond; {
		if wider.Hi >= r.Hi {
			past++
		}
		extent, part := t.totalsAt(core.View(wider.Hi), core.Holding)
		wider.Hi, sum = extent.Hi, sum.Plus(part)
	}
	return t.UnsavedBlocks(wider) + sum.MaxBlocks(puts, putBytes)
}
