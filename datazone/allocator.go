package datazone

import (
	"math/bits"

	"github.com/untorn-kv/untorn/internal/fault"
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
	// groupBlocks is the unit of the summary, and what a class takes at a time: 2 MiB.
	groupBlocks = 512
	groupWords  = groupBlocks / 64
	// lookAhead bounds the search for a better group once a usable one is known.
	lookAhead = 256
)

type group struct {
	free  uint16
	class Class
}

// An allocator is a bitmap of busy blocks, with a count of the free ones in each
// group. A class fills one group from its start to its end, then takes the next
// that is at least as free as the average. So consecutive commits lie end to end,
// and on an aged volume a class returns to a group only after the most has died there.
type allocator struct {
	busy   []uint64
	groups []group
	free   int64
	// next is the block where each class goes on, and end that of its group.
	next, end [classCount]int64
}

func newAllocator(l *Ledger) allocator {
	blocks := l.zone.Blocks
	a := allocator{groups: make([]group, (blocks+groupBlocks-1)/groupBlocks)}
	a.busy = make([]uint64, len(a.groups)*groupWords)
	for n, p := range l.pages {
		if p != nil {
			copy(a.busy[n*len(p.used):], p.used[:])
		}
	}
	for block := blocks; block < int64(len(a.busy))*64; block++ {
		a.busy[block/64] |= 1 << (block % 64)
	}
	for i, word := range a.busy {
		free := bits.OnesCount64(^word)
		a.groups[i/groupWords].free += uint16(free)
		a.free += int64(free)
	}
	for class := range int64(classCount) {
		start := int64(len(a.groups)) * class / int64(classCount) * groupBlocks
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
		if start == a.end[class] {
			a.enterGroup(class)
			continue
		}
		run := Run{start, a.seek(start, min(start+n, a.end[class]), true) - start}
		a.flip(run, -1)
		a.next[class], n, runs = run.end(), n-run.Blocks, appendRun(runs, run)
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
		if word >>= from % 64; word != 0 {
			return min(to, from+int64(bits.TrailingZeros64(word)))
		}
		from += 64 - from%64
	}
	return to
}

// enterGroup prefers a group that is empty or already the class's own.
func (a *allocator) enterGroup(class Class) {
	count := int64(len(a.groups))
	enough := uint16(max(1, a.free/count))
	best, patience := int64(-1), lookAhead
	for step := int64(0); step < count && patience > 0; step++ {
		n := (a.end[class]/groupBlocks + step) % count
		g := a.groups[n]
		if g.free >= enough && (g.free == groupBlocks || g.class == class) {
			best = n
			break
		}
		if best >= 0 {
			patience--
		} else if g.free >= enough {
			best = n
		}
	}
	a.groups[best].class = class
	a.next[class], a.end[class] = best*groupBlocks, (best+1)*groupBlocks
}

// flip frees a run of busy blocks (sign +1), or makes a run of free ones busy (-1).
func (a *allocator) flip(run Run, sign int64) {
	for block := run.Start; block < run.end(); {
		n := min(run.end()-block, 64-block%64)
		block += a.flipWord(block/64, (1<<n-1)<<(block%64), sign)
	}
}

// flipWord is flip for some blocks of one word of the bitmap, and returns their count.
func (a *allocator) flipWord(index int64, mask uint64, sign int64) int64 {
	n := int64(bits.OnesCount64(mask))
	a.busy[index] ^= mask
	a.groups[index/groupWords].free += uint16(sign * n)
	a.free += sign * n
	return n
}

// occupy takes exactly this run, which must be free.
func (a *allocator) occupy(run Run) error {
	if block := a.seek(run.Start, run.end(), true); block < run.end() {
		return fault.Corrupt("block %d of the data zone is taken twice", block)
	}
	a.flip(run, -1)
	return nil
}
