package tiers

import (
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
)

// Most keys that a write looks up are new, and lie in no tier. The types here say
// so with few waits for main memory. Nothing of them is stored.

// A filterSet has all the filters of a partition side by side, so that a lookup follows
// no pointer to reach them: those of the runs, newest first, and then the leaves'.
type filterSet struct {
	count   int
	filters [maxRuns + 1]filterBits
	// cleared has some hashes that pass no filter, or zeros. The filters never change, so neither does that.
	cleared [64]atomic.Uint64
}

// filterSet returns nil until all of p's filters are in memory.
func (p *partition) filterSet() *filterSet {
	if s := p.gathered.Load(); s != nil {
		return s
	}
	return p.gather()
}

func (p *partition) gather() *filterSet {
	if p.filter == nil || p.filter.loaded.Load() == nil {
		return nil
	}
	for _, r := range p.runs {
		if r.filter.loaded.Load() == nil {
			return nil
		}
	}
	s := &filterSet{count: len(p.runs) + 1}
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
func (s *filterSet) sift(hash uint64) (passed suspects) {
	if s == nil {
		return ^suspects(0)
	}
	if s.hasCleared(hash) {
		return 0
	}
	s.warm(hash)
	for i := range s.count {
		if s.filters[i].mayHold(hash) {
			passed |= 1 << i
		}
	}
	return passed
}

func (s *filterSet) slot(hash uint64) *atomic.Uint64 { return &s.cleared[hash%uint64(len(s.cleared))] }

func (s *filterSet) hasCleared(hash uint64) bool { return hash != 0 && s.slot(hash).Load() == hash }

// siftAndRemember is sift. If no filter passes the key, it remembers that for the write that is to come.
func (s *filterSet) siftAndRemember(hash uint64) (passed suspects) {
	if passed = s.sift(hash); passed == 0 {
		s.slot(hash).Store(hash)
	}
	return passed
}

// warm reads a key's line of each filter, so that the waits for memory overlap.
//
//go:noinline
func (s *filterSet) warm(hash uint64) (x byte) {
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

// A sifting is up to lanes keys on their way through the filters, in step.
type sifting struct {
	hashes     [tree.Lanes]uint64
	partitions [tree.Lanes]*partition
	// filterSets has nil for a key that has none, or that is cleared already.
	filterSets [tree.Lanes]*filterSet
}

// begin reads ahead what the keys' filterSets will look at.
func (g *sifting) begin(s *runSet, keys [][]byte) {
	*g = sifting{}
	for i, key := range keys {
		if p := s.find(key); p != nil {
			g.hashes[i], g.partitions[i], g.filterSets[i] = hashKey(key), p, p.filterSet()
		}
	}
	for i, set := range g.filterSets {
		if set != nil && set.hasCleared(g.hashes[i]) {
			g.filterSets[i] = nil
		}
	}
	for i, set := range g.filterSets {
		if set != nil {
			set.warm(g.hashes[i])
		}
	}
}

// warmOlder is [Tiered.Warm] for what lies below the fresh buffer: the filters and, if base is set, the leaves and chunks that those point to.
func (s *stack) warmOlder(keys [][]byte, base *tree.Tree) {
	var g sifting
	for some := range slices.Chunk(keys, tree.Lanes) {
		g.begin(s.runSet, some)
		for _, b := range [...]*buffer{s.fresh, s.frozen()} {
			if b != nil && b.keys != nil {
				b.keys.warm(g.hashes[:len(some)])
			}
		}
		if base != nil {
			g.warmLeaves(some, base)
		}
	}
}

// warmLeaves reads ahead in the first chunk or leaf that may hold each key.
func (g *sifting) warmLeaves(keys [][]byte, base *tree.Tree) {
	var sought [tree.Lanes][]byte
	var chunks [tree.Lanes]*tree.Leaf
	count := 0
	for i, key := range keys {
		if p := g.partitions[i]; p != nil {
			if g.filterSets[i] == nil {
				continue
			}
			passed := g.filterSets[i].siftAndRemember(g.hashes[i])
			if passed == 0 {
				continue
			}
			if newest := bits.TrailingZeros32(uint32(passed)); newest < len(p.runs) {
				chunks[count] = p.runs[newest].chunk(key, core.Holding)
			}
		}
		sought[count], count = key, count+1
	}
	if count > 1 {
		base.WarmToRead(sought[:count], &chunks)
	}
}

//go:noinline
func (f *filterBits) warm(hashes []uint64) (x byte) {
	for _, hash := range hashes {
		x += f.line(hash)[0]
	}
	return x
}
