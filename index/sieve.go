package index

// Most keys that a write looks up are new, and lie in no tier. The types here say
// so with few waits for main memory. Nothing of them is stored.

// A sieve has all the filters of a partition side by side, so that a lookup follows
// no pointer to reach them: those of the runs, newest first, and then the leaves'.
type sieve struct {
	count   int
	filters [maxRuns + 1]filterBits
}

// sieve returns nil until all of p's filters are in memory.
func (p *partition) sieve() *sieve {
	if s := p.gathered.Load(); s != nil {
		return s
	}
	return p.gather()
}

func (p *partition) gather() *sieve {
	if p.filter == nil || p.filter.loaded.Load() == nil {
		return nil
	}
	for _, r := range p.runs {
		if r.filter.loaded.Load() == nil {
			return nil
		}
	}
	s := &sieve{count: len(p.runs) + 1}
	for i, r := range p.runs {
		s.filters[i] = *r.filter.loaded.Load()
	}
	s.filters[len(p.runs)] = *p.filter.loaded.Load()
	p.gathered.Store(s)
	return s
}

// suspects has a bit for each filter of a partition that may pass a key.
type suspects uint32

func (s suspects) has(filter int) bool { return s>>filter&1 != 0 }

// sift suspects all filters if s is nil.
func (s *sieve) sift(hash uint64) (passed suspects) {
	if s == nil {
		return ^suspects(0)
	}
	s.warm(hash)
	for i := range s.count {
		if s.filters[i].mayHold(hash) {
			passed |= 1 << i
		}
	}
	return passed
}

// warm reads a key's line of each filter, so that the waits for memory overlap.
//
//go:noinline
func (s *sieve) warm(hash uint64) (x byte) {
	for i := range s.count {
		x += s.filters[i].line(hash)[0]
	}
	return x
}

// newBufferFilter returns an empty filter for a buffer that is saved at this size.
// That gives it about ten bits for a short entry. More entries only make it pass more keys.
func newBufferFilter(bufferBytes int64) *filterBits {
	const share, probes = 32, 4
	return &filterBits{lines: make([]byte, (bufferBytes/share/lineBytes+1)*lineBytes), probes: probes}
}

// warmFilters is [Tiered.Warm] for the filters.
func (s *stack) warmFilters(keys [][]byte) {
	for ; len(keys) > 0; keys = keys[min(lanes, len(keys)):] {
		var hashes [lanes]uint64
		var sieves [lanes]*sieve
		some := keys[:min(lanes, len(keys))]
		for i, key := range some {
			if p := s.shelf.find(key); p != nil {
				hashes[i], sieves[i] = hashKey(key), p.sieve()
			}
		}
		for i, sieve := range sieves[:len(some)] {
			if sieve != nil {
				sieve.warm(hashes[i])
			}
		}
		for _, b := range [...]*buffer{s.fresh, s.frozen()} {
			if b != nil && b.keys != nil {
				b.keys.warm(hashes[:len(some)])
			}
		}
	}
}

//go:noinline
func (f *filterBits) warm(hashes []uint64) (x byte) {
	for _, hash := range hashes {
		x += f.line(hash)[0]
	}
	return x
}
