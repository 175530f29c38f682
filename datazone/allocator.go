package datazone

import (
	"math/bits"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

// A Class is a kind of content that is kept apart from the others, so that what
// dies together lies together and large values find long runs.
type Class uint8

// The classes.
const (
	// ClassSmall is values padded to fewer than 16 blocks.
	ClassSmall Class = iota
	// ClassLarge is the other padded values.
	ClassLarge
	// ClassShared is values laid end to end.
	ClassShared
	// ClassCold is values that have outlived their neighbours and were moved.
	ClassCold
	// ClassIndex is index blobs and the space map.
	ClassIndex
	classCount
)

const (
	// RegionBlocks is the size of a region, 2 MiB. A class fills one region at a time.
	RegionBlocks = 512
	regionWords  = RegionBlocks / 64
	// lookAhead bounds the search for a better region once a usable one is known.
	lookAhead = 256
)

type region struct {
	free  uint16
	class Class
	// emptied says that the region is in Space.emptied.
	emptied bool
	// avoided says that the region is used only when all others are full: see [Space.Avoid].
	avoided bool
}

// An allocator is a bitmap of busy blocks, with a count of the free ones in each
// region. A class fills one region from its start to its end, then takes the next
// that is at least as free as the average. So consecutive commits lie end to end,
// and on an aged volume a class returns to a region only after the most has died there.
type allocator struct {
	busy    []uint64
	regions []region
	free    int64
	// next is the block where each class goes on, and end that of its region.
	next, end [classCount]int64
	// avoided is the regions that are avoided, by their numbers, and avoidedFree counts their free blocks.
	avoided     Run
	avoidedFree int64
}

func newAllocator(l *Ledger) allocator {
	blocks := l.zone.Blocks
	a := allocator{regions: make([]region, (blocks+RegionBlocks-1)/RegionBlocks)}
	a.busy = make([]uint64, len(a.regions)*regionWords)
	for n, p := range l.sheets {
		if p != nil {
			copy(a.busy[n*len(p.used):], p.used[:])
		}
	}
	for block := blocks; block < int64(len(a.busy))*64; block++ {
		a.busy[block/64] |= 1 << (block % 64)
	}
	for i, word := range a.busy {
		free := bits.OnesCount64(^word)
		a.regions[i/regionWords].free += uint16(free)
		a.free += int64(free)
	}
	for class := range int64(classCount) {
		start := int64(len(a.regions)) * class / int64(classCount) * RegionBlocks
		a.next[class], a.end[class] = start, start
	}
	return a
}

// take appends n free blocks to runs. There must be that many.
func (a *allocator) take(class Class, n int64, runs []Run) []Run {
	if n > a.free {
		panic("datazone: more blocks taken than were admitted")
	}
	for n > 0 {
		start := a.seek(a.next[class], a.end[class], false)
		if start == a.end[class] || a.mustLeave(class) {
			a.enterRegion(class)
			continue
		}
		run := Run{start, a.seek(start, min(start+n, a.end[class]), true) - start}
		a.flip(run, -1)
		a.next[class], n, runs = run.End(), n-run.Blocks, appendRun(runs, run)
	}
	return runs
}

// seek returns the first block in [from, to) that is busy or not as asked, or to.
func (a *allocator) seek(from, to int64, busy bool) int64 {
	for from < to {
		word := a.busy[from/64]
		if !busy {
			word = ^word
		}
		word >>= from % 64
		if word != 0 {
			return min(to, from+int64(bits.TrailingZeros64(word)))
		}
		from += 64 - from%64
	}
	return to
}

// mustLeave says that a class is in an avoided region, although another region has room.
func (a *allocator) mustLeave(class Class) bool {
	return a.regions[(a.end[class]-1)/RegionBlocks].avoided && a.free > a.avoidedFree
}

// enterRegion has a class go on in another region. Some region must have a free block.
func (a *allocator) enterRegion(class Class) {
	n := a.avoided.Start
	if a.free > a.avoidedFree {
		n = a.bestRegion(class)
	}
	for a.regions[n].free == 0 {
		n++ // Only avoided regions have room. The lowest of them is the least in the way of a shrink.
	}
	a.regions[n].class = class
	a.next[class], a.end[class] = n*RegionBlocks, (n+1)*RegionBlocks
}

// bestRegion prefers a region that is empty or already the class's own. It leaves out the avoided ones.
func (a *allocator) bestRegion(class Class) int64 {
	count := int64(len(a.regions))
	enough := uint16(max(1, (a.free-a.avoidedFree)/(count-a.avoided.Blocks)))
	best, patience := int64(-1), lookAhead
	for step := int64(0); step < count && patience > 0; step++ {
		n := (a.end[class]/RegionBlocks + step) % count
		g := a.regions[n]
		if g.avoided {
			continue
		}
		if g.free >= enough && (g.free == RegionBlocks || g.class == class) {
			return n
		}
		if best >= 0 {
			patience--
		} else if g.free >= enough {
			best = n
		}
	}
	return best
}

// flip frees a run of busy blocks (sign +1), or makes a run of free ones busy (-1).
func (a *allocator) flip(run Run, sign int64) {
	for block := run.Start; block < run.End(); {
		n := min(run.End()-block, 64-block%64)
		block += a.flipWord(block/64, (1<<n-1)<<(block%64), sign)
	}
}

// flipWord is flip for some blocks of one word of the bitmap, and returns their count.
func (a *allocator) flipWord(index int64, mask uint64, sign int64) int64 {
	n := int64(bits.OnesCount64(mask))
	a.busy[index] ^= mask
	g := &a.regions[index/regionWords]
	g.free += uint16(sign * n)
	a.free += sign * n
	if g.avoided {
		a.avoidedFree += sign * n
	}
	return n
}

// occupy takes exactly this run, which must be free.
func (a *allocator) occupy(run Run) error {
	if block := a.seek(run.Start, run.End(), true); block < run.End() {
		return fault.Corrupt("block %d of the data zone is taken twice", block)
	}
	a.flip(run, -1)
	return nil
}
