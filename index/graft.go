package index

import "slices"

// The functions here are the writer's edits to the nodes. Every page on the
// way to their fence is already loaded.

// graft returns a copy of the subtree c in which fence leads to l, or with a
// nil l to nothing. It changes no node, so readers see the old shape or the
// new. A stub whose page starts at fence is replaced if it is lost.
func (t *Tree) graft(c child, fence string, l *leaf) child {
	if c == (child{}) || c.leaf != nil && c.leaf.lo == fence {
		return child{leaf: l}
	}
	path := c.path()
	if same := commonPrefix(view(path), view(fence)); c.leaf != nil || same < len(path) {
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
	branches := n.appendBranches(t.branches[:0])
	defer clear(t.branches[:len(branches)+1])
	switch {
	case present && below == child{}:
		branches = slices.Delete(branches, i, i+1)
	case present:
		branches[i].child = below
	case below != child{}:
		branches = slices.Insert(branches, i+1, branch{fence[len(path)], below})
	}
	switch {
	case len(branches) == 0 && path != "":
		return exact
	case len(branches) == 1 && exact.leaf == nil:
		return branches[0].child
	}
	return child{node: newNode(path, exact, branches, t.generation)}
}

// fork returns a node over c and l, whose paths part after depth bytes.
func (t *Tree) fork(c child, l *leaf, depth int) *node {
	a, b := c, child{leaf: l}
	if b.path() < a.path() {
		a, b = b, a
	}
	path, second := a.path()[:depth], branch{b.path()[depth], b}
	if len(a.path()) == depth {
		return newNode(path, a, []branch{second}, t.generation)
	}
	return newNode(path, child{}, []branch{{a.path()[depth], a}, second}, t.generation)
}

// swap puts l in place of the leaf with the same span. Only nodes that a
// snapshot may hold are copied, each once in a generation.
func (t *Tree) swap(l *leaf) {
	n := t.ownNode(t.top.Load())
	t.top.Store(n)
	for {
		k := &n.exact
		if len(l.lo) > len(n.path) {
			k = &n.links[n.floorEdge(l.lo[len(n.path)])]
		}
		below := k.node.Load()
		if below == nil {
			k.leaf.Store(l)
			return
		}
		if n = t.ownNode(below); n != below {
			k.node.Store(n)
		}
	}
}

func (t *Tree) ownNode(n *node) *node {
	if n.born == t.generation {
		return n
	}
	t.history.retireNode(n, t.generation)
	n = n.loaded()
	branches := n.appendBranches(t.branches[:0])
	defer clear(branches)
	return newNode(n.path, n.exact.get(), branches, t.generation)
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
		n = loaded.links[i].node.Load()
	}
	return nil
}
