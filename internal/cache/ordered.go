package cache

import "github.com/untorn-kv/untorn/datazone"

// Values lie on the device, and so in the cache's blocks, in the order in which they were written. A scan
// in key order therefore waits for main memory for each of them. So while memory is plentiful, the cache keeps a second copy
// of what scans read: the small values of neighbouring keys, end to end in key order.
//
// About one value in anchorEvery, chosen by its hash, is an anchor, and has its place in that copy in the table.
// The places of its neighbours follow from their sizes. Those are guesses, which the hashes confirm, so a key
// that has been added or changed since costs only the lookups that a scan would have made anyway.
const (
	anchorEvery = 8
	// Fewer values than this are not worth an ordered copy, or a look for one.
	minOrdered = 4
	// After this many wrong guesses in a row, the copy is taken to have ended.
	maxWrongGuesses = 2
	// maxWarmedOrdered bytes of a copy are fetched at once. The processor's own prefetching takes over from there.
	maxWarmedOrdered = 2 << 10
)

func isAnchor(p *datazone.Pointer) bool { return p.Shared() && p.Hash%anchorEvery == 0 }

func anchorKey(p *datazone.Pointer) uint64 { return nameOf(p).valueKey(-1) }

// orderedSize is what a value takes in an ordered copy.
func orderedSize(l *Lookup) int {
	if l.Pointer.Shared() {
		return len(l.Value)
	}
	return 0
}

// A Scan is the lookups of neighbouring keys.
type Scan struct {
	Lookups []Lookup
	// Reverse says that the keys descend.
	Reverse bool
	// unordered counts the values that no ordered copy had.
	unordered int
}

// at returns the lookups in ascending order of their keys.
func (s *Scan) at(i int) *Lookup {
	if s.Reverse {
		i = len(s.Lookups) - 1 - i
	}
	return &s.Lookups[i]
}

// GetScan is [Cache.GetAll] for neighbouring keys.
func (c *Cache) GetScan(s *Scan) (misses int) {
	left := 0
	for i := range s.Lookups {
		if !s.Lookups[i].Done {
			left++
		}
	}
	hits := 0
	for i := 0; i < len(s.Lookups) && left >= minOrdered && hits < left && c.hasOrdered.Load(); i++ {
		if l := s.at(i); !l.Done && isAnchor(&l.Pointer) {
			hits += c.readAround(s, i)
		}
	}
	if s.unordered = left - hits; hits > 0 {
		c.counts.Mine().hits.Add(uint64(hits))
	}
	if s.unordered == 0 {
		return 0
	}
	return c.GetAll(s.Lookups, ForScan)
}

// readAround fills in the lookups that lie beside an anchor in an ordered copy, and returns how many.
func (c *Cache) readAround(s *Scan, anchor int) (hits int) {
	segment, anchorAt := c.log.findInSegment(anchorKey(&s.at(anchor).Pointer))
	if segment == nil {
		return 0
	}
	first, from := anchor, anchorAt
	for ; first > 0 && (!s.at(first-1).Done || orderedSize(s.at(first-1)) == 0) && from >= orderedSize(s.at(first-1)); first-- {
		from -= orderedSize(s.at(first - 1))
	}
	ahead := (len(s.Lookups) - first) * len(s.at(anchor).Value)
	warmOrdered(segment[from:min(from+min(ahead, maxWarmedOrdered), len(segment))])

	for i, wrong := first, 0; i < len(s.Lookups) && (wrong < maxWrongGuesses || i <= anchor); i++ {
		l := s.at(i)
		size := orderedSize(l)
		if from+size > len(segment) {
			break
		}
		if size > 0 && !l.Done {
			copyRacily(l.Value, segment[from:from+size])
			if wrong++; datazone.Hash(l.Value) == l.Pointer.Hash {
				l.Done, hits, wrong = true, hits+1, 0
			}
		}
		from += size
	}
	return hits
}

//go:noinline
func warmOrdered(b []byte) byte { return warmBytes(b) }

// AdmitScan makes an ordered copy of a scan's values, all of which must be done, if that would have saved it much.
func (c *Cache) AdmitScan(s *Scan) {
	if s.unordered < max(minOrdered, len(s.Lookups)/4) || !c.log.plentiful.Load() {
		return
	}
	for from := 0; from < len(s.Lookups); {
		to, size, anchors, apart, end := from, 0, 0, 0, int64(0)
		for ; to < len(s.Lookups) && (to == from || size+orderedSize(s.at(to)) <= c.pieceBytes); to++ {
			p := &s.at(to).Pointer
			if isAnchor(p) {
				anchors++
			}
			if p.Shared() && p.Address() != end {
				apart++
			}
			size, end = size+orderedSize(s.at(to)), p.Address()+p.Size
		}
		// Values that were written in key order already lie so in their blocks.
		if anchors > 0 && apart > max(1, (to-from)/4) && size <= c.pieceBytes {
			c.addOrdered(s, from, to, size)
		}
		from = to
	}
}

func (c *Cache) addOrdered(s *Scan, from, to, size int) {
	var few [16]place
	anchors, at := few[:0], 0
	for i := from; i < to; i++ {
		if p := &s.at(i).Pointer; isAnchor(p) {
			anchors = append(anchors, place{anchorKey(p), at})
		}
		at += orderedSize(s.at(i))
	}
	segment, room := c.log.reserve(anchors, size)
	if segment == nil {
		return
	}
	for i := from; i < to; i++ {
		l := s.at(i)
		room = room[copyRacily(room, l.Value[:orderedSize(l)]):]
	}
	c.log.leave(segment)
	if !c.hasOrdered.Load() {
		c.hasOrdered.Store(true)
	}
}
