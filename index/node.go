package index

import "sync/atomic"

// child is a leaf, a node, or with neither set nothing.
type child struct {
	leaf *leaf
	node *node
}

// link holds a child. Its kind is fixed; the writer only swaps it for a copy
// that covers the same keys.
type link struct {
	leaf atomic.Pointer[leaf]
	node atomic.Pointer[node]
}

func (k *link) get() child { return child{k.leaf.Load(), k.node.Load()} }

func (k *link) set(c child) {
	if c.leaf != nil {
		k.leaf.Store(c.leaf)
	} else if c.node != nil {
		k.node.Store(c.node)
	}
}

// node is where fences part. It has two children or more, except that the top,
// whose path is empty, may hold just the first leaf.
type node struct {
	path  string     // what all fences below start with
	edges []byte     // in order
	links []link     // one for each edge
	floor *[256]byte // in the two large sizes, the last edge at or before each byte
	stub  *stub      // if set, the node only stands for a page, and has no edges
	exact link       // the leaf whose fence is path

	born uint64
	page *pageRef // set if it is saved as the top of a page
}

// The four sizes keep a node and its arrays in one allocation.
type (
	node4 struct {
		node
		edgeArray [4]byte
		linkArray [4]link
	}
	node16 struct {
		node
		edgeArray [16]byte
		linkArray [16]link
	}
	node48 struct {
		node
		floorArray [256]byte
		edgeArray  [48]byte
		linkArray  [48]link
	}
	node256 struct {
		node
		floorArray [256]byte
		edgeArray  [256]byte
		linkArray  [256]link
	}
)

func allocNode(edges int) *node {
	switch {
	case edges <= 4:
		n := new(node4)
		n.edges, n.links = n.edgeArray[:edges], n.linkArray[:edges]
		return &n.node
	case edges <= 16:
		n := new(node16)
		n.edges, n.links = n.edgeArray[:edges], n.linkArray[:edges]
		return &n.node
	case edges <= 48:
		n := new(node48)
		n.edges, n.links, n.floor = n.edgeArray[:edges], n.linkArray[:edges], &n.floorArray
		return &n.node
	}
	n := new(node256)
	n.edges, n.links, n.floor = n.edgeArray[:edges], n.linkArray[:edges], &n.floorArray
	return &n.node
}

// branch is an edge and what it leads to.
type branch struct {
	edge byte
	child
}

func newNode(path string, exact child, branches []branch, born uint64) *node {
	n := allocNode(len(branches))
	n.path, n.born = path, born
	n.exact.set(exact)
	for i, b := range branches {
		n.edges[i] = b.edge
		n.links[i].set(b.child)
	}
	if n.floor != nil {
		i := 0
		for b := range n.floor {
			if i+1 < len(n.edges) && int(n.edges[i+1]) == b {
				i++
			}
			n.floor[b] = byte(i)
		}
	}
	return n
}

func (n *node) appendBranches(dst []branch) []branch {
	for i, edge := range n.edges {
		dst = append(dst, branch{edge, n.links[i].get()})
	}
	return dst
}

// floorEdge returns the index of the last edge at or before b, or -1.
func (n *node) floorEdge(b byte) int {
	if n.floor != nil && b >= n.edges[0] {
		return int(n.floor[b])
	}
	i := 0
	for i < len(n.edges) && n.edges[i] <= b {
		i++
	}
	return i - 1
}

// path returns what all fences at or below c start with.
func (c child) path() string {
	if c.leaf != nil {
		return c.leaf.lo
	}
	return c.node.path
}

// side says which leaf to find when a key equals a fence.
type side bool

const (
	holding side = false // the leaf that starts there
	before  side = true  // the leaf that ends there
)

// passes reports whether a search for key goes at least as far right as fence.
func (s side) passes(key []byte, fence string) bool {
	if s == before {
		return fence < string(key)
	}
	return fence <= string(key)
}

// find returns the leaf with the last fence that key passes, loading pages on
// the way. If one fails to load, it returns that page's node with the error.
func (t *Tree) find(top *node, key []byte, s side) (*leaf, *node, error) {
	var left *link // the nearest subtree that is wholly before key
	for n, depth := top, 0; ; {
		if n.stub != nil {
			if !s.passes(key, n.stub.lo) {
				return t.last(left.get())
			}
			loaded, err := t.expand(n)
			if err != nil {
				return nil, n, err
			}
			n = loaded
		}
		if end := len(n.path); end > depth {
			if part := key[depth:min(end, len(key))]; string(part) > n.path[depth:] {
				return t.last(child{node: n})
			} else if string(part) != n.path[depth:] {
				return t.last(left.get())
			}
			depth = end
		}
		if n.exact.leaf.Load() != nil && (s == holding || len(key) > depth) {
			left = &n.exact
		}
		i := -1
		if len(key) > depth {
			i = n.floorEdge(key[depth])
		}
		if i < 0 {
			return t.last(left.get())
		}
		c := n.links[i].get()
		if n.edges[i] != key[depth] {
			return t.last(c)
		}
		if i > 0 {
			left = &n.links[i-1]
		}
		depth++
		if c.leaf != nil {
			if s == holding && len(c.leaf.lo) == depth || s.passes(key, c.leaf.lo) {
				return c.leaf, nil, nil
			}
			return t.last(left.get())
		}
		n = c.node
	}
}

// last returns the last leaf at or below c, with find's results.
func (t *Tree) last(c child) (*leaf, *node, error) {
	for c.leaf == nil {
		n, err := t.expand(c.node)
		if err != nil {
			return nil, c.node, err
		}
		if len(n.links) == 0 {
			return n.exact.leaf.Load(), nil, nil
		}
		c = n.links[len(n.links)-1].get()
	}
	return c.leaf, nil, nil
}
