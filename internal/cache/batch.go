package cache

import "github.com/untorn-kv/untorn/datazone"

// A Lookup is one value that [Cache.GetAll] looks for.
type Lookup struct {
	Pointer datazone.Pointer
	// Value has the value's size, and its bytes once Done is set.
	Value []byte
	Done  bool
}

const (
	// lanes lookups take each step together.
	lanes         = 32
	cacheLine     = 64
	maxWarmedSize = 1024
)

// GetAll is Get for each lookup that is not done, and returns how many missed. A lookup waits for
// main memory twice, for its slot and for its bytes. GetAll takes each of those steps for many
// lookups at once, so that the waits overlap.
func (c *Cache) GetAll(lookups []Lookup, use Use) (misses int) {
	hits := 0
	for len(lookups) > 0 {
		some := lookups[:min(lanes, len(lookups))]
		lookups = lookups[len(some):]
		var found [lanes][]byte
		c.locate(some, &found)
		for i := range some {
			l := &some[i]
			switch {
			case l.Done:
				continue
			case len(found[i]) == len(l.Value) && copyRacily(l.Value, found[i]) > 0 && datazone.Hash(l.Value) == l.Pointer.Hash,
				c.read(&l.Pointer, l.Value, use):
				l.Done = true
				hits++
			default:
				misses++
			}
		}
	}
	count := c.counts.Mine()
	count.hits.Add(uint64(hits))
	if misses > 0 {
		count.misses.Add(uint64(misses))
	}
	return misses
}

// locate finds the first entry of each lookup, and has the processor fetch it. It leaves out an entry that is due to be renewed.
func (c *Cache) locate(lookups []Lookup, found *[lanes][]byte) {
	var keys [lanes]uint64
	for i := range lookups {
		switch l := &lookups[i]; {
		case l.Done:
		case l.Pointer.Shared():
			keys[i] = blockKey(l.Pointer.Address() / blockBytes)
		default:
			keys[i] = NameOf(&l.Pointer).valueKey(0)
		}
	}
	c.log.table.Load().warm(keys[:len(lookups)])
	aging := c.renewBefore()
	for i := range lookups {
		l := &lookups[i]
		if l.Done {
			continue
		}
		entry, position := c.log.find(keys[i])
		if l.Pointer.Shared() && len(entry) >= blockBytes {
			entry = entry[l.Pointer.Address()%blockBytes : blockBytes]
		} else if l.Pointer.Shared() {
			entry, position = c.log.find(NameOf(&l.Pointer).valueKey(0))
		}
		if position >= aging {
			found[i] = entry[:min(len(entry), len(l.Value), c.pieceBytes)]
		}
	}
	warm(found[:len(lookups)])
}

// warm reads the slots of some keys, and does nothing with them.
//
//go:noinline
func (t *table) warm(keys []uint64) (x uint64) {
	for _, key := range keys {
		x += t.slots[t.home(key)].key.Load()
	}
	return x
}

// warm reads the first cache lines of some entries, and does nothing with them.
//
//go:noinline
//go:norace
func warm(entries [][]byte) (x byte) {
	for _, entry := range entries {
		if n := min(len(entry), maxWarmedSize); n > 0 {
			x += entry[n-1]
			for i := 0; i < n; i += cacheLine {
				x += entry[i]
			}
		}
	}
	return x
}
