package cache

import (
	"math/bits"
	"sync/atomic"
	"unsafe"
)

// A table maps keys to positions in the log, by linear probing. It has one writer at a time, and its
// readers take no lock. Beside the writer, a reader may miss a key or get another key's position.
type table struct {
	slots []slot
	shift int
	// used counts the slots that have a key, also those whose entry has left the log.
	used   int
	memory []byte
}

// A slot is empty while its key is zero.
type slot struct{ key, position atomic.Uint64 }

const slotBytes = int64(unsafe.Sizeof(slot{}))

// newTable takes zeros for a number of slots that is a power of two.
func newTable(memory []byte) *table {
	slots := unsafe.Slice((*slot)(unsafe.Pointer(&memory[0])), int64(len(memory))/slotBytes)
	return &table{slots: slots, shift: bits.LeadingZeros64(uint64(len(slots) - 1)), memory: memory}
}

// home returns where the search for key starts. Multiplying by the golden ratio spreads
// consecutive keys, as the numbers of blocks are, with almost no collisions.
func (t *table) home(key uint64) int { return int(key * golden >> (t.shift & 63)) }

func (t *table) wrap(i int) int { return i & (len(t.slots) - 1) }

// seek returns key's slot, or the empty slot where key would go.
func (t *table) seek(key uint64) (s *slot, found bool) {
	for i := t.home(key); ; i = t.wrap(i + 1) {
		s = &t.slots[i]
		if k := s.key.Load(); k == key || k == 0 {
			return s, k != 0
		}
	}
}

func (t *table) set(key, position uint64) {
	s, found := t.seek(key)
	s.position.Store(position)
	if !found {
		s.key.Store(key)
		t.used++
	}
}

// crowded says that searches are getting long.
func (t *table) crowded() bool { return t.used >= len(t.slots)/8*5 }

// sweep empties the slots of the entries before a position.
func (t *table) sweep(before uint64) {
	for i := range t.slots {
		for s := &t.slots[i]; s.key.Load() != 0 && s.position.Load() < before; {
			t.erase(i)
		}
	}
}

// erase empties a slot, and closes the gap with later ones that a search would no longer reach.
func (t *table) erase(gap int) {
	for i := t.wrap(gap + 1); t.slots[i].key.Load() != 0; i = t.wrap(i + 1) {
		if key := t.slots[i].key.Load(); t.wrap(i-t.home(key)) >= t.wrap(i-gap) {
			t.slots[gap].position.Store(t.slots[i].position.Load())
			t.slots[gap].key.Store(key)
			gap = i
		}
	}
	t.slots[gap].key.Store(0)
	t.used--
}

// copyTo puts all of t's entries in another table.
func (t *table) copyTo(other *table) {
	for i := range t.slots {
		if key := t.slots[i].key.Load(); key != 0 {
			other.set(key, t.slots[i].position.Load())
		}
	}
}
