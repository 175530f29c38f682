package resize

import (
	"math/bits"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/space"
)

// All figures here are in blocks, except those of [keptFree].
const (
	mib = 1 << 20 / blockdev.BlockSize

	// Writers get nothing of a step until all of it is written, so steps stay short.
	minStep, maxStep = mib, 64 * mib
	maxHeadroom      = 1024 * mib
)

// A Policy says how a file volume grows and shrinks by itself. The zero value is not at all.
type Policy struct {
	// Limit is the size that it does not pass.
	Limit int64
	// Floor is the size below which it does not shrink by itself.
	Floor int64
	// Share is the part of the size, 4 for a quarter, to keep free and to add at a time.
	Share int64
	// OnDemand has it grow only for a write that waits. Small writes are promised a block
	// each while they are on their way, which growth ahead of need takes for need.
	OnDemand bool
}

// headroom is how much a volume of this size keeps free. With less, it grows.
func (p Policy) headroom(size int64) int64 {
	if size >= p.Limit {
		return 0
	}
	return min(size/p.Share, maxHeadroom)
}

// next returns the size after one step, which is large enough for the write that is
// short of so much, and for a journal that suits the new size.
func (p Policy) next(size, short int64) int64 {
	step := max(min(size/p.Share, maxStep), short, 2*superblock.DefaultJournalBlocks(size)) + mib - 1
	return min(size+step/mib*mib, p.Limit)
}

// nextWithin is next for a volume that is not to pass a ceiling. It returns false if that leaves a step
// which is too short for the write, or not worth its superblock.
func (p Policy) nextWithin(size, short, ceiling int64) (next int64, worthIt bool) {
	next = p.next(size, short)
	if next <= ceiling {
		return next, true
	}
	step := (ceiling - size) / mib * mib
	return size + step, step >= max(minStep, short, min(size/64, next-size))
}

// ceiling is the size up to which a volume grows although it could reclaim dead space, and the size to
// which it shrinks by itself: half as much again as its live data, and from 8 to 30 MiB.
// Small keys and values take much more than their bytes. They get an eighth more than they need, and room for the index's tiers.
// The writes that are under way do not count, since they may be overwrites, and would then take each new block too.
func (p Policy) ceiling(sb *superblock.Superblock, load space.Load) int64 {
	if p.OnDemand {
		return p.Limit
	}
	least := p.least(sb, load.Least-load.UnderWay)
	return max(load.Live*3/2+min(8*mib+load.Live/8, 30*mib), least+least/8+load.Index/2)
}

// least is the smallest size that leaves the data so many blocks of the zone, beside the journal.
func (p Policy) least(sb *superblock.Superblock, blocks int64) int64 {
	size := max(sb.LeastBlocks(), sb.DataStart()+blocks+1)
	for sb.RingStart() >= sb.DataStart() {
		// The journal's length depends on the size, and a journal is at most a quarter of a volume.
		journal := p.journalAt(sb, size)
		enough := max(sb.DataStart()+blocks+journal+1, 4*journal)
		if size >= enough {
			break
		}
		size = enough
	}
	return size
}

// journalAt is the length of a moved journal once its volume has shrunk to this size. That is the
// length for a new volume, unless the journal has about that already. A journal that could not
// become long again below the limit stays as it is, so that the limit on a batch does not fall.
func (p Policy) journalAt(sb *superblock.Superblock, size int64) int64 {
	usual := superblock.DefaultJournalBlocks(size)
	if 4*sb.JournalBlocks <= 5*usual || p.Limit > 0 && !p.journalCanGrow(size+sb.JournalBlocks) {
		return sb.JournalBlocks
	}
	return usual
}

// journalCanGrow says that a volume of this size has room below the limit for the longest journal.
func (p Policy) journalCanGrow(size int64) bool {
	return !p.OnDemand && size+superblock.DefaultJournalBlocks(p.Limit) < p.Limit
}

// stage returns the size and the length of journal for the next round of a shrink to this size. The journal
// moves before the volume is cut, and a crash or a snapshot may end the shrink between the two. So a volume
// that could not get a long journal back first goes as far as it can with the journal's present length.
func (p Policy) stage(sb *superblock.Superblock, size int64) (blocks, journal int64) {
	if sb.RingStart() < sb.DataStart() {
		return size, sb.JournalBlocks
	}
	journal = p.journalAt(sb, size)
	between := max(size+sb.JournalBlocks-journal, 4*sb.JournalBlocks)
	if journal < sb.JournalBlocks && !p.journalCanGrow(sb.Blocks) && (between+sb.JournalBlocks < sb.Blocks || p.journalCanGrow(between)) {
		return between, sb.JournalBlocks
	}
	return size, journal
}

// longestJournal is the length of journal that a volume has or can get by itself: that of a
// volume formatted at the limit. A journal can only move to added blocks, so a volume that is
// already too near the limit keeps the one that it has.
func (p Policy) longestJournal(sb *superblock.Superblock) int64 {
	if !p.journalCanGrow(sb.Blocks) {
		return sb.JournalBlocks
	}
	return max(superblock.DefaultJournalBlocks(p.Limit), sb.JournalBlocks)
}

// dueJournal returns the longest journal if a growth to this size is the last chance to get
// it, and otherwise zero.
func (p Policy) dueJournal(sb *superblock.Superblock, size int64) int64 {
	if longest := p.longestJournal(sb); longest > sb.JournalBlocks && size+longest >= p.Limit {
		return longest
	}
	return 0
}

// plan returns what sb becomes in a growth to at least this size, and at least this length of
// journal. The size may not be more than the limit, nor the journal more than the longest.
func (p Policy) plan(sb *superblock.Superblock, size, journal int64) superblock.Superblock {
	// The volume's last block follows the journal, and a journal is at most a quarter of a volume.
	sizeWith := func(journal int64) int64 {
		if journal == 0 {
			return size
		}
		return max(size, min((max(sb.Blocks+journal+1, 4*journal)+mib-1)/mib*mib, p.Limit))
	}
	journal = max(journal, p.dueJournal(sb, sizeWith(journal)))
	next := sb.Grown(sizeWith(journal))
	if journal > next.JournalBlocks {
		next.MoveJournal(sb.Blocks, journal)
	}
	return next
}

// keptFree is how many bytes of its file system a volume leaves free when it grows by itself to
// this many bytes: a twentieth, or 1 GiB if that is less. A file that is copied on write
// leaves its own size too, because a write that found no room there would stop all writing.
func keptFree(room blockdev.Room, sizeBytes int64) int64 {
	kept := min(room.Total/20, 1<<30)
	if room.CopyOnWrite {
		kept += sizeBytes
	}
	return kept
}

// worthLogging says that a step reaches the limit, or 64 MiB, 256 MiB, 1 GiB and so on.
func (p Policy) worthLogging(from, to int64) bool {
	powerOfFour := func(size int64) int { return (bits.Len64(uint64(size)) - 1) / 2 }
	return to >= p.Limit || powerOfFour(to) > powerOfFour(from)
}

// smaller returns the size to try when the file system has no room for next, or false
// if no step is left that would be worth its superblock.
func smaller(size, next int64) (int64, bool) {
	step := (next - size) / 2 / mib * mib
	return size + step, step >= minStep
}

// late says that writers will soon run out of room, so that growth must not rest.
func late(spare, headroom int64) bool { return spare < headroom/2 }

// safe is the smallest size to which a volume shrinks, in whole MiB. Besides what the data need, it has room
// for the padding that moves leave, and for the region in which the volume ends, which writes avoid during the shrink.
func (p Policy) safe(sb *superblock.Superblock, load space.Load) int64 {
	return (p.least(sb, load.Least+load.Least/64+2*datazone.RegionBlocks) + mib - 1) / mib * mib
}
