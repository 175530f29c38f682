package index

// Get is Tree.Get on the snapshot.
func (s *Snapshot) Get(key, buf []byte) (loc []byte, found bool, err error) {
	l, err := source{Tree: s.tree, frozen: s.top}.lock(key, holding)
	if err != nil {
		return buf[:0], false, err
	}
	return l.read(key, buf)
}
