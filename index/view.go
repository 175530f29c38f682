package index

// Get is Tree.Get on the snapshot.
func (s *Snapshot) Get(key, buf []byte) (loc []byte, found bool, err error) {
	l, err := s.source().lock(key, holding)
	if err != nil {
		return buf[:0], false, err
	}
	return l.read(key, buf)
}

// A source is a tree as one reader sees it.
type source struct {
	*Tree
	frozen *node // a snapshot's top; nil for the live tree
}

// live returns the source of the live tree.
func (t *Tree) live() source { return source{Tree: t} }

// source returns the source of the snapshot. It is valid until Release.
func (s *Snapshot) source() source { return source{Tree: s.tree, frozen: s.top} }

// exists is false for the zero source, which stands for no tree.
func (s source) exists() bool { return s.Tree != nil }

// Scan is [Tree.Scan] on the source.
func (s source) Scan(q Query, p *Page) (more bool, err error) { return s.scan(s.frozen, q, p) }

// lock returns with key's leaf locked and in memory, or with an error and no lock.
func (s source) lock(key []byte, at side) (held, error) {
	if s.frozen == nil {
		return s.lockLive(key, at)
	}
	l, _, err := s.find(s.frozen, key, at)
	if err != nil {
		return held{}, err
	}
	return s.Tree.lock(l, false)
}

// lockBuffer is lock for a buffer, which has nothing to load.
func (s source) lockBuffer(key []byte, at side) held {
	l, _ := s.lock(key, at)
	return l
}
