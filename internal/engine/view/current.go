package view

import (
	"bytes"

	"github.com/untorn-kv/untorn/datazone"
)

// An Entry is a key and the pointer to its value.
type Entry struct{ Key, Pointer []byte }

// ReadCurrent reads the values of entries whose keys still point where they say, and skips the others. It shows
// those pointers to howMany, and reads only as many of them as that returns. done is the count of entries that it
// has read or skipped. A value is valid during its visit, which runs under a pin.
func (s *Source) ReadCurrent(entries []Entry, howMany func([]datazone.Pointer) int, visit func(i int, hash uint64, value []byte, err error)) (done int, err error) {
	pin, err := s.space.Pin()
	if err != nil {
		return 0, err
	}
	defer s.space.Unpin(pin)
	places, pointers := make([]int, 0, len(entries)+1), make([]datazone.Pointer, 0, len(entries))
	var scratch entryBuffer
	table := s.unapplied(s.latest.Load())
	for i := range entries {
		if now, err := s.find(table, nil, entries[i].Key, scratch[:0]); err != nil || !bytes.Equal(now, entries[i].Pointer) {
			continue
		}
		if p, err := s.state.Reader().Zone.Parse(entries[i].Pointer); err == nil {
			places, pointers = append(places, i), append(pointers, p)
		}
	}
	n := howMany(pointers)
	return append(places, len(entries))[n], s.state.Reader().ReadEach(pointers[:n], func(i int, value []byte, err error) error {
		visit(places[i], pointers[i].Hash, value, err)
		return nil
	})
}
