package tree

import (
	"sync/atomic"
	"unsafe"

	"github.com/untorn-kv/untorn/index/core"
)

// child is a leaf, a node, or with neither set nothing.
type child struct {
	leaf *Leaf
	node *node
}

// link holds a child. The writer only ever swaps that for a copy with the same
// kind and span. One untyped pointer keeps four links to a cache line.
type link struct {
	target unsafe.Pointer
	next   uint32 // of a leaf, the head of its fence after the edge, which saves a visit
	edge   byte
	isLeaf bool
}

func (k *link) get() child {
	p := atomic.LoadPointer(&k.target)
	if k.isLeaf {
		return child{leaf: (*Leaf)(p)}
	}
	return child{node: (*node)(p)}
}

func (k *link) swap(c child) { atomic.StorePointer(&k.target, c.pointer()) }

func (c child) pointer() unsafe.Pointer {
	if c.leaf != nil {
		return unsafe.Pointer(c.leaf)
	}
	return unsafe.Pointer(c.node)
}

// node is where fences part. It has two children or more, except that the top,
// whose path is empty, may hold just the first leaf.
type node struct {
	path   string     // what all fences below start with
	edges  []byte     // in order
	links  []link     // one for each edge
	floor  *[256]byte // in the two large sizes, the last edge at or before each byte
	lowest byte       // with floor, the first edge
	stub   *stub      // if set, the node only stands for a page, and has no edges
	exact  link       // the leaf whose fence is path

	born uint64
	page atomic.Pointer[pageRef] // set if it is saved as the top of a page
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

// linkTo returns the link to c from a node whose path is depth bytes long.
func linkTo(c child, depth int) link {
	path := c.path()
	return link{c.pointer(), uint32(core.Head(core.View(path[depth+1:]))), path[depth], c.leaf != nil}
}

func newNode(path string, exact child, links []link, born uint64) *node {
	n := allocNode(len(links))
	n.path, n.born = path, born
	n.exact = link{target: exact.pointer(), isLeaf: true}
	copy(n.links, links)
	for i := range links {
		n.edges[i] = links[i].edge
	}
	if n.floor != nil {
		n.lowest = n.edges[0]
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

// floorEdge returns the index of the last edge at or before b, or -1.
func (n *node) floorEdge(b byte) int {
	if n.floor != nil && b >= n.lowest {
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
		return c.leaf.Lo
	}
	return c.node.path
}
