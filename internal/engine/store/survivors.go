package store

import (
	"bytes"

	"github.com/untorn-kv/untorn/datazone"
)

// Ledger returns a copy of the ledger as it is now.
func (s *Store) Ledger() *datazone.Ledger {
	s.takeTurn()
	defer s.endTurn()
	return s.state.ledger.Clone()
}

// An Entry is a key and the pointer to its value.
type Entry struct{ Key, Pointer []byte }

// ReadCurrent reads the values of entries whose keys still point where they say. It
// skips the others. A value is valid during its visit, which runs under a pin.
func (s *Store) ReadCurrent(entries []Entry, visit func(e *Entry, hash uint64, value []byte, err error)) error {
	pin, err := s.space.Pin()
	if err != nil {
		return err
	}
	defer s.space.Unpin(pin)
	var current []*Entry
	var pointers []datazone.Pointer
	var now []byte
	for i := range entries {
		var found bool
		now, found, err = s.tree.Get(entries[i].Key, now)
		if err != nil || !found || !bytes.Equal(now, entries[i].Pointer) {
			continue
		}
		if p, err := s.reader().Zone.Parse(entries[i].Pointer); err == nil {
			current, pointers = append(current, &entries[i]), append(pointers, p)
		}
	}
	return s.reader().ReadEach(pointers, func(i int, value []byte, err error) error {
		visit(current[i], pointers[i].Hash, value, err)
		return nil
	})
}
