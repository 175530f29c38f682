package tree

import (
	"slices"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

// The functions here are the writer's edits to the nodes. Every page on the
// way to their fence is already loaded.

// graft returns a copy of the subtree c in which fence leads to l, or with a
// nil l to nothing. It changes no node, so readers see the old shape or the
// new. A stub whose page starts at fence is replaced if it is lost.
func (t *Tree) graft(c child, fence string, l *Leaf) child {
	if c == (child{}) || c.leaf != nil && c.leaf.Lo == fence {
		return child{leaf: l}
	}
	path := c.path()
	if same := wire.CommonPrefix(core.View(path), core.View(fence)); c.leaf != nil || same < len(path) {
		return child{node: t.fork(c, l, same)}
	}
	t.history.retireNode(c.node, t.generation)
	n := c.node.loaded()
	if n == nil {
		return child{leaf: l}
	}

	exact, i, below := n.exact.get(), 0, child{}
	present := false
	if len(fence) == len(path) {
		exact = child{leaf: l}
	} else {
		i = n.floorEdge(fence[len(path)])
		if present = i >= 0 && n.edges[i] == fence[len(path)]; present {
			below = n.links[i].get()
		}
		below = t.graft(below, fence, l)
	}
	links := append(t.links[:0], n.links...)
	defer clear(t.links[:len(links)+1])
	switch {
	case present && below == child{}:
		links = slices.Delete(links, i, i+1)
	case present:
		links[i] = linkTo(below, len(path))
	case below != child{}:
		links = slices.Insert(links, i+1, linkTo(below, len(path)))
	}
	switch {
	case len(links) == 0 && path != "":
		return exact
	case len(links) == 1 && exact.leaf == nil:
		return links[0].get()
	}
	return child{node: newNode(path, exact, links, t.generation)}
}

// fork returns a node over c and l, whose paths part after depth bytes.
func (t *Tree) fork(c child, l *Leaf, depth int) *node {
	a, b := c, child{leaf: l}
	if b.path() < a.path() {
		a, b = b, a
	}
	path, second := a.path()[:depth], linkTo(b, depth)
	if len(a.path()) == depth {
		return newNode(path, a, []link{second}, t.generation)
	}
	return newNode(path, child{}, []link{linkTo(a, depth), second}, t.generation)
}

// swap puts l in place of the leaf with the same span. Only nodes that a
// snapshot may hold are copied, each once in a generation.
func (t *Tree) swap(l *Leaf) {
	n := t.ownNode(t.top.Load())
	t.top.Store(n)
	for {
		k := &n.exact
		if len(l.Lo) > len(n.path) {
			k = &n.links[n.floorEdge(l.Lo[len(n.path)])]
		}
		below := k.get().node
		if below == nil {
			k.swap(child{leaf: l})
			return
		}
		if n = t.ownNode(below); n != below {
			k.swap(child{node: n})
		}
	}
}

func (t *Tree) ownNode(n *node) *node {
	if n.born == t.generation {
		return n
	}
	t.history.retireNode(n, t.generation)
	n = n.loaded()
	return newNode(n.path, n.exact.get(), n.links, t.generation)
}

// stubOnPath returns the page, not yet loaded, that a new fence belongs in.
func (t *Tree) stubOnPath(fence string) *node {
	for n := t.top.Load(); n != nil && len(fence) >= len(n.path) && fence[:len(n.path)] == n.path; {
		loaded := n.loaded()
		if loaded == nil {
			return n
		}
		if len(fence) == len(n.path) {
			break
		}
		i := loaded.floorEdge(fence[len(n.path)])
		if i < 0 {
			break
		}
		n = loaded.links[i].get().node
	}
	return nil
}
