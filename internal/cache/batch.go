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
		var found [lanes]parts
		c.locate(some, &found)
		for i := range some {
			l := &some[i]
			switch {
			case l.Done:
				continue
			case found[i].copyTo(l.Value) && datazone.Hash(l.Value) == l.Pointer.Hash, c.read(&l.Pointer, l.Value, use):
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

// parts are where the cache has the start of a value, and what goes on in the next block.
type parts [2][]byte

// copyTo says whether the parts are enough to fill dst.
//
//go:norace
func (p *parts) copyTo(dst []byte) bool {
	if len(p[0])+len(p[1]) != len(dst) {
		return false
	}
	if n := copy(dst, p[0]); n < len(dst) {
		copy(dst[n:], p[1])
	}
	return true
}

// locate finds the first entries of each lookup, and has the processor fetch them. It leaves out
// one that is due to be renewed. Its guess at a value's second block is wrong if the value is scattered.
func (c *Cache) locate(lookups []Lookup, found *[lanes]parts) {
	var keys [2 * lanes]uint64
	count := 0
	for i := range lookups {
		switch p := &lookups[i].Pointer; {
		case lookups[i].Done:
		case !p.Shared():
			keys[count], count = nameOf(p).valueKey(0), count+1
		default:
			keys[count], count = blockKey(p.Address()/blockBytes), count+1
			if p.Address()%blockBytes+p.Size > blockBytes {
				keys[count], count = keys[count-1]+1, count+1
			}
		}
	}
	c.log.table.Load().warm(keys[:count])
	young := c.renewBefore()
	find := func(key uint64, skip, size int) []byte {
		if entry, position := c.log.find(key); position >= young && len(entry) >= skip+size {
			return entry[skip:][:size]
		}
		return nil
	}
	for i := range lookups {
		l := &lookups[i]
		if l.Done {
			continue
		}
		if address := uint64(l.Pointer.Address()); l.Pointer.Shared() {
			key, skip := blockKey(int64(address/blockBytes)), int(address%blockBytes)
			found[i][0] = find(key, skip, min(len(l.Value), blockBytes-skip))
			if rest := len(l.Value) - (blockBytes - skip); rest > 0 && found[i][0] != nil {
				found[i][1] = find(key+1, 0, min(rest, blockBytes))
			}
		}
		if found[i][0] == nil {
			found[i][0] = find(nameOf(&l.Pointer).valueKey(0), 0, min(len(l.Value), c.pieceBytes))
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
func warm(found []parts) (x byte) {
	for i := range found {
		for _, entry := range &found[i] {
			x += warmBytes(entry[:min(len(entry), maxWarmedSize)])
		}
	}
	return x
}

//go:norace
func warmBytes(b []byte) (x byte) {
	for i := 0; i < len(b); i += cacheLine {
		x += b[i]
	}
	if len(b) > 0 {
		x += b[len(b)-1]
	}
	return x
}
