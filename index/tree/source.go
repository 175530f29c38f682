package tree

import "github.com/untorn-kv/untorn/index/core"

// Get is Tree.Get on the snapshot.
func (s *Snapshot) Get(key, buf []byte) (loc []byte, found bool, err error) {
	l, err := s.Source().Lock(key, core.Holding)
	if err != nil {
		return buf[:0], false, err
	}
	return l.Read(key, buf)
}

// A Source is a tree as one reader sees it.
type Source struct {
	*Tree
	frozen *node // a snapshot's top; nil for the live tree
}

// Live returns the source of the live tree.
func (t *Tree) Live() Source { return Source{Tree: t} }

// Source returns the source of the snapshot. It is valid until Release.
func (s *Snapshot) Source() Source { return Source{Tree: s.tree, frozen: s.top} }

// Exists is false for the zero source, which stands for no tree.
func (s Source) Exists() bool { return s.Tree != nil }

// Scan is [Tree.Scan] on the source.
func (s Source) Scan(q Query, p *Page) (more bool, err error) { return s.scan(s.frozen, q, p) }

// Lock returns with key's leaf locked and in memory, or with an error and no lock.
func (s Source) Lock(key []byte, at core.Side) (LockedLeaf, error) {
	if s.frozen == nil {
		return s.lockLive(key, at)
	}
	l, _, err := s.find(s.frozen, key, at)
	if err != nil {
		return LockedLeaf{}, err
	}
	return s.lock(l, false)
}

// LockResident is lock for a buffer, which has nothing to load.
func (s Source) LockResident(key []byte, at core.Side) LockedLeaf {
	l, _ := s.Lock(key, at)
	return l
}
