package view

import (
	"bytes"

	"github.com/untorn-kv/untorn/datazone"
)

// An Entry is a key and the pointer to its value.
type Entry struct{ Key, Pointer []byte }

// ReadCurrent reads the values of entries whose keys still point where they say. It
// skips the others. A value is valid during its visit, which runs under a pin.
func (s *Source) ReadCurrent(entries []Entry, visit func(e *Entry, hash uint64, value []byte, err error)) error {
	pin, err := s.space.Pin()
	if err != nil {
		return err
	}
	defer s.space.Unpin(pin)
	var current []*Entry
	var pointers []datazone.Pointer
	var scratch entryBuffer
	table := s.unapplied(s.latest.Load())
	for i := range entries {
		if now, err := s.find(table, nil, entries[i].Key, scratch[:0]); err != nil || !bytes.Equal(now, entries[i].Pointer) {
			continue
		}
		if p, err := s.state.Reader().Zone.Parse(entries[i].Pointer); err == nil {
			current, pointers = append(current, &entries[i]), append(pointers, p)
		}
	}
	return s.state.Reader().ReadEach(pointers, func(i int, value []byte, err error) error {
		visit(current[i], pointers[i].Hash, value, err)
		return nil
	})
}
