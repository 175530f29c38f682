package tree

import "github.com/untorn-kv/untorn/index/core"

// find returns the leaf with the last fence that key passes, loading pages on
// the way. If one fails to load, it returns that page's node with the error.
func (t *Tree) find(top *node, key []byte, s core.Side) (*Leaf, *node, error) {
	var left *link // the nearest subtree that is wholly before key
	for n, depth := top, 0; ; {
		if n.stub != nil {
			if !s.Passes(key, n.stub.Lo) {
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
		if n.exact.get().leaf != nil && (s == core.Holding || len(key) > depth) {
			left = &n.exact
		}
		i := -1
		if len(key) > depth {
			i = n.floorEdge(key[depth])
		}
		if i < 0 {
			return t.last(left.get())
		}
		k := &n.links[i]
		c := k.get()
		if k.edge != key[depth] {
			return t.last(c)
		}
		if i > 0 {
			left = &n.links[i-1]
		}
		depth++
		if c.leaf != nil {
			if h := uint32(core.Head(key[depth:])); h < k.next || h == k.next && !s.Passes(key, c.leaf.Lo) {
				c = left.get()
			}
			return t.last(c)
		}
		n = c.node
	}
}

// last returns the last leaf at or below c, with find's results.
func (t *Tree) last(c child) (*Leaf, *node, error) {
	for c.leaf == nil {
		n, err := t.expand(c.node)
		if err != nil {
			return nil, c.node, err
		}
		if len(n.links) == 0 {
			return n.exact.get().leaf, nil, nil
		}
		c = n.links[len(n.links)-1].get()
	}
	c.leaf.warm()
	return c.leaf, nil, nil
}

// LeafAt returns key's leaf in the live tree, and that leaf's span. It reads pages and no leaf. If a page
// cannot be read, it returns the page's span with the error.
func (t *Tree) LeafAt(key []byte) (*Leaf, core.Span, error) {
	l, page, err := t.find(t.top.Load(), key, core.Holding)
	if err != nil {
		return nil, page.stub.Span, err
	}
	return l, l.Span, nil
}
