package resize

import (
	"math/bits"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// All figures here are in blocks, except those of [keptFree].
const (
	mib = 1 << 20 / blockdev.BlockSize

	// Writers get nothing of a step until all of it is written, so steps stay short.
	minStep, maxStep = mib, 64 * mib
	maxHeadroom      = 1024 * mib
)

// A Policy says how a file volume grows by itself. The zero value is not at all.
type Policy struct {
	// Limit is the size that it does not pass.
	Limit int64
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

// longestJournal is the length of journal that a volume has or can get by itself: that of a
// volume formatted at the limit. A journal can only move to added blocks, so a volume that is
// already too near the limit keeps the one that it has.
func (p Policy) longestJournal(sb *superblock.Superblock) int64 {
	full := superblock.DefaultJournalBlocks(p.Limit)
	if p.OnDemand || sb.Blocks+full >= p.Limit {
		return sb.JournalBlocks
	}
	return max(full, sb.JournalBlocks)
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
