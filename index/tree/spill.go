package tree

import "github.com/untorn-kv/untorn/index/core"

// Spill writes the changed leaves before a fence ahead of Save, so that they can be evicted. drain makes what
// was written loadable. Those leaves may not change until the next SnapshotToSave.
func (t *Tree) Spill(fence string, w Saver, drain func() error) error {
	s := t.Snapshot()
	defer s.Release()
	v := saving{Snapshot: s, scratch: scratchPool.Get().(*scratch), w: w}
	defer scratchPool.Put(v.scratch)
	if err := v.spill(s.top, core.Span{Lo: t.spilled, Hi: fence}); err != nil {
		return err
	}
	if err := drain(); err != nil {
		return err
	}
	s.Saved()
	t.spilled = max(t.spilled, fence)
	return nil
}

// IsSpilled says that key's leaf has been written ahead of Save.
func (t *Tree) IsSpilled(key []byte) bool { return string(key) < t.spilled }

// spill writes the changed leaves below n whose fences are in r.
func (v *saving) spill(n *node, r core.Span) error {
	if n.page.Load() != nil {
		return nil
	}
	visit := func(c child) error {
		switch {
		case c.node != nil:
			return v.spill(c.node, r)
		case c.leaf != nil && c.leaf.Lo >= r.Lo && c.leaf.Lo < r.Hi:
			return v.write(c.leaf)
		}
		return nil
	}
	err := visit(n.exact.get())
	for i := 0; i < len(n.links) && err == nil; i++ {
		// The paths of a node's children are in order, and each starts all fences below it.
		c := n.links[i].get()
		if c.path() < r.Hi && (i+1 == len(n.links) || n.links[i+1].get().path() > r.Lo) {
			err = visit(c)
		}
	}
	return err
}
