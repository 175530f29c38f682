package tree

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"unsafe"
)

// The sizes in an arena.
const (
	regionBytes    = 4 << 20
	MaxAllocBytes  = regionBytes / 2 // the most that a user of an arena may ask for at once
	grainBytes     = 128
	regionGrains   = regionBytes / grainBytes
	chunkHeadBytes = int(unsafe.Sizeof(chunk{}))
	sizeBins       = 256
	binCount       = 2 * sizeBins // the second half is for the regions that are to empty
	exactBins      = 192
)

// address is a region's number times regionGrains, plus a grain in it. There
// is no region 0, so the zero address is none.
type address uint64

// chunk heads each run of grains in a region.
type chunk struct {
	grains, grainsBefore uint32
	users                uint32 // 0 if free
	bin                  uint32 // while it is listed
	next, prev           address
}

// Block is memory from an arena. The zero block is empty.
type Block struct {
	b    []byte
	addr address
}

type region struct {
	mem    []byte
	mapped bool
}

// Arena is a best-fit allocator that joins free neighbours. Size classes would
// strand memory here, since leaves tend to outgrow a class all together.
//
// Its last resort is the regions beyond those that its use would fill. So when that
// falls, they empty as their blocks are replaced, and go back to the system.
type Arena struct {
	usedBytes atomic.Int64

	mu      sync.Mutex
	regions []region
	bins    [binCount]address
	filled  [binCount / 64]uint64 // which bins hold a chunk
	spare   address               // a wholly free region, kept against thrashing
}

func (a *Arena) chunk(p address) *chunk {
	return (*chunk)(unsafe.Pointer(&a.regions[p/regionGrains-1].mem[p%regionGrains*grainBytes]))
}

// binOf gives each usual size a list of its own, and larger ones a shared one.
func binOf(grains uint32) uint32 {
	if grains < exactBins {
		return grains
	}
	return min(exactBins+(grains-exactBins)/16, sizeBins-1)
}

// alloc returns n bytes, not zeroed, with one user.
func (a *Arena) alloc(n int) Block {
	grains := uint32((n + chunkHeadBytes + grainBytes - 1) / grainBytes)
	a.mu.Lock()
	defer a.mu.Unlock()
	p := a.take(grains)
	c := a.chunk(p)
	c.users = 1
	if rest := c.grains - grains; rest > 0 {
		c.grains = grains
		a.chunk(p + address(grains)).grainsBefore = grains
		a.list(p+address(grains), rest)
	}
	a.usedBytes.Add(int64(grains) * grainBytes)
	start := int(p%regionGrains)*grainBytes + chunkHeadBytes
	return Block{a.regions[p/regionGrains-1].mem[start : start+n : start+n], p}
}

// AllocAligned returns a block with one user, and n of its bytes that start on a cache line.
func (a *Arena) AllocAligned(n int) (Block, []byte) {
	const padding = CacheLineBytes - chunkHeadBytes
	b := a.alloc(padding + n)
	return b, b.b[padding:]
}

// Used returns what all blocks take together.
func (a *Arena) Used() int64 { return a.usedBytes.Load() }

// SizeOf returns what b adds to the bytes in use. No other call may run beside it.
func (a *Arena) SizeOf(b Block) int64 {
	if b.addr == 0 {
		return 0
	}
	return int64(a.chunk(b.addr).grains) * grainBytes
}

// take finds a free chunk of at least the given size.
func (a *Arena) take(grains uint32) address {
	for first := uint32(0); first < binCount; first += sizeBins {
		if p := a.bestFit(grains, first+binOf(grains), first+sizeBins); p != 0 {
			a.unlist(p)
			return p
		}
	}
	if p := a.spare; p != 0 {
		a.spare = 0
		return p
	}
	return a.grow()
}

// bestFit searches the bins from one up to end.
func (a *Arena) bestFit(grains, bin, end uint32) address {
	for ; bin < end; bin++ {
		word := a.filled[bin/64] >> (bin % 64)
		if word == 0 {
			bin |= 63
			continue
		}
		bin += uint32(bits.TrailingZeros64(word))
		for p := a.bins[bin]; p != 0; p = a.chunk(p).next {
			if a.chunk(p).grains >= grains {
				return p
			}
		}
	}
	return 0
}

func (a *Arena) grow() address {
	i := 0
	for i < len(a.regions) && a.regions[i].mem != nil {
		i++
	}
	if i == len(a.regions) {
		a.regions = append(a.regions, region{})
	}
	// A small tree should not pay for a huge page.
	mem := mapRegion(i > 0)
	a.regions[i] = region{mem, mem != nil}
	if mem == nil {
		a.regions[i].mem = make([]byte, regionBytes)
	}
	p := address(i+1) * regionGrains
	*a.chunk(p) = chunk{grains: regionGrains}
	return p
}

// list makes the grains at p one free chunk.
func (a *Arena) list(p address, grains uint32) {
	bin := binOf(grains)
	if used := a.usedBytes.Load(); int64(p/regionGrains-1)*regionBytes > used+used/8 {
		bin += sizeBins
	}
	c := a.chunk(p)
	c.grains, c.users, c.bin, c.prev, c.next = grains, 0, bin, 0, a.bins[bin]
	if c.next != 0 {
		a.chunk(c.next).prev = p
	}
	a.bins[bin] = p
	a.filled[bin/64] |= 1 << (bin % 64)
	if after := p + address(grains); after%regionGrains != 0 {
		a.chunk(after).grainsBefore = grains
	}
}

func (a *Arena) unlist(p address) {
	c := a.chunk(p)
	if c.next != 0 {
		a.chunk(c.next).prev = c.prev
	}
	if c.prev != 0 {
		a.chunk(c.prev).next = c.next
		return
	}
	bin := c.bin
	if a.bins[bin] = c.next; c.next == 0 {
		a.filled[bin/64] &^= 1 << (bin % 64)
	}
}

// share adds a user to b.
func (a *Arena) share(b Block) {
	if b.addr == 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.chunk(b.addr).users++
}

func (a *Arena) isShared(b Block) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return b.addr != 0 && a.chunk(b.addr).users > 1
}

// Free takes a user from b.
func (a *Arena) Free(b Block) {
	p := b.addr
	if p == 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.chunk(p)
	if c.users--; c.users > 0 {
		return
	}
	grains := c.grains
	a.usedBytes.Add(-int64(grains) * grainBytes)
	if after := p + address(grains); after%regionGrains != 0 && a.chunk(after).users == 0 {
		a.unlist(after)
		grains += a.chunk(after).grains
	}
	if before := p - address(c.grainsBefore); before != p && a.chunk(before).users == 0 {
		a.unlist(before)
		p, grains = before, grains+c.grainsBefore
	}
	switch {
	case grains < regionGrains:
		a.list(p, grains)
	case a.spare == 0:
		a.chunk(p).grains, a.spare = grains, p
	default:
		a.regions[p/regionGrains-1].release()
	}
}

func (r *region) release() {
	if r.mapped {
		unmapRegion(r.mem)
	}
	*r = region{}
}

// Close returns all memory to the system.
func (a *Arena) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i := range a.regions {
		a.regions[i].release()
	}
	a.usedBytes.Store(0)
}
