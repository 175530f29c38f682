package space

import (
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
)

const (
	// spareRootBlocks covers the second copy of the index's root.
	spareRootBlocks = 8

	// A 256th of the zone, within these bounds, is kept from all puts so that the mover can always work.
	minMoveBlocks = 96 << 10 / blockdev.BlockSize
	maxMoveBlocks = 8 << 20 / blockdev.BlockSize

	// A 64th of the zone, and at least this much, is kept for writes that replace others.
	// On a full volume that is all the dead space there can be, so it has no upper bound:
	// the more thinly dead bytes are spread, the more the mover writes to gather them.
	minReplaceBlocks = 256 << 10 / blockdev.BlockSize
	// strandedBlocks more make up for the dead bytes that no move can gather.
	strandedBlocks = 24

	// MoveEntries is how many changes to the index the mover's part covers. So many of the
	// shortest values that lie in blocks fill one block. Each change may split a leaf, and
	// so needs far more room in a checkpoint than a small value needs for itself.
	MoveEntries = 128
	// replaceEntries is the same for writes that replace others.
	replaceEntries = 64
)

// A Need bounds what some writes take, however scattered their blocks turn out to be.
type Need struct {
	Blocks int64
	// Entries and EntryBytes are what they may add to the index.
	Entries, EntryBytes int64
	// ChangeBytes sums the [index.ChangeBytes] of all of the writes, deletes included.
	ChangeBytes int64
}

// Plus returns the need of both.
func (n Need) Plus(other Need) Need {
	return Need{n.Blocks + other.Blocks, n.Entries + other.Entries, n.EntryBytes + other.EntryBytes, n.ChangeBytes + other.ChangeBytes}
}

func (n Need) minus(other Need) Need {
	return n.Plus(Need{-other.Blocks, -other.Entries, -other.EntryBytes, -other.ChangeBytes})
}

// A Rank says how far into the reserve a write may go.
type Rank uint8

// The ranks.
const (
	// Ordinary writes leave all of the reserve.
	Ordinary Rank = iota
	// Replacing writes free as much as they take, though only afterwards.
	Replacing
	// Moving is the mover's rank.
	Moving
	// Deleting is for writes that only delete. They wait for nothing but checkpoints, and only under the stepwise reserve.
	Deleting
)

// room has the figures that decide whether a write fits, in blocks.
type room struct {
	zone datazone.Zone
	// free is what no write has been promised, with what the checkpoint under way has set aside.
	free, setAside int64
	// saved is what the last checkpoint takes, but for the log of deletes, which takes log.
	saved, log int64
	index      index.Bound
	promised   Need
	// waiting is the need of the first write in line.
	waiting      Need
	journalBytes int64
	// leftover is the part of saved that holds the index's buffer, and optional is the part of
	// setAside that a checkpoint with a limit has beyond the least that it needs.
	leftover, optional int64
	// stepwise says which kind of reserve is in force: see stepwise.go.
	stepwise bool
	// canGrow says that the volume can grow, and growsTiered that its index has tiers too.
	canGrow, growsTiered bool
	// lean says that the volume lacks part of its reserve: see [room.lacksReserve].
	lean bool
	// keepsForReshaping says that ordinary writes leave [room.forReshaping].
	keepsForReshaping bool
}

// room is short enough to be inlined, so that its result stays off the heap.
func (m *Manager) room() *room { return new(m.figures()) }

func (m *Manager) figures() room {
	var waiting Need
	if len(m.line) > 0 {
		waiting = m.line[0].need
	}
	return room{
		zone: m.zone, free: m.blocks.Free() - m.promised.Blocks + m.setAside, setAside: m.setAside,
		saved: m.savedBlocks(), log: m.books.LogBlocks, index: m.books.Index, promised: m.promised, waiting: waiting,
		journalBytes: m.journalBytes(), stepwise: m.stepwise, optional: m.optional, leftover: min(m.leftover, m.savedBlocks()),
		canGrow: m.canGrow, growsTiered: m.canGrow && m.books.Tiered, lean: m.lean, keepsForReshaping: !m.canGrow,
	}
}

// checkpointBound is the most that a checkpoint without a limit takes after writes of this need.
func (r *room) checkpointBound(after Need) int64 {
	return r.index.MaxBlocks(after.Entries, after.EntryBytes) + r.besidesIndex()
}

// besidesIndex bounds what a checkpoint writes apart from the index.
func (r *room) besidesIndex() int64 { return spareRootBlocks + datazone.MaxMapBlocks(r.zone) }

// keptForTiers is what writes leave for the index's tiers. With no room for them a
// checkpoint rewrites most of the index, so a write had better wait for the volume to grow.
func (r room) keptForTiers() int64 {
	if !r.growsTiered {
		return 0
	}
	return r.checkpointBound(Need{})/8 + minTierBlocks
}

// shortfall is how many blocks are missing for a write, or minus what it would leave.
//
// A checkpoint is written before the last one is freed. So there must be room for one
// now and, should that come out larger than the last, again once it has replaced it.
func (r *room) shortfall(own Need, rank Rank) int64 {
	need := own.Plus(r.keptFrom(rank))
	if r.stepwise {
		return need.Blocks + r.stepwiseReserve(need, rank) - r.free
	}
	checkpoint := r.checkpointBound(r.promised.Plus(need))
	if rank < Moving {
		checkpoint += r.keptForTiers()
	}
	reserve := r.forTwoCheckpoints(checkpoint)
	switch {
	case rank == Moving && r.lean:
		// Nothing was kept for the leaves that these moves may split, and batches of a few values gain
		// nothing. Few moves split a leaf, so the splits need room only in the first of the two checkpoints.
		reserve = max(checkpoint, r.forTwoCheckpoints(r.checkpointBound(r.promised)))
	case rank == Ordinary && r.keepsForReshaping:
		reserve = max(reserve, r.forReshaping(r.promised.Plus(own)))
	}
	return need.Blocks + reserve - r.free
}

// forReshaping is the room for checkpoints after writes of this need, once new keys in the place of others have loosened
// the index's leaves. That may cost the writes that replace others their share of the zone, but not minReplaceBlocks.
// The log of deletes may lie in that room, since it gives way when the checkpoints' reserve grows.
func (r *room) forReshaping(after Need) int64 {
	bound := r.index.LoosenedBlocks(after.Entries, after.EntryBytes) + r.besidesIndex()
	return r.forTwoCheckpoints(bound) - (r.replaceBlocks() - minReplaceBlocks) - r.log
}

// forTwoCheckpoints is the room for a checkpoint of this bound, and for the one after it.
func (r *room) forTwoCheckpoints(bound int64) int64 {
	bound = max(bound, r.setAside)
	return bound + max(0, bound-r.saved)
}

// lacksReserve says that writes have taken some of the mover's part of the reserve, or that
// the reserve would be incomplete even with all dead blocks reclaimed. Earlier releases kept
// less, and so left full volumes in that state. Such a volume is lean until it has room for
// an ordinary write. Meanwhile, writes that replace others leave only the least that the mover needs.
func (r room) lacksReserve(deadBlocks int64) bool {
	r.index, r.keepsForReshaping = r.index.Flattened(), false
	return r.shortfall(Need{}, Replacing) > 0 || r.shortfall(Need{}, Ordinary) > deadBlocks
}

// keptFrom is the part of the reserve, besides the checkpoint's, that a rank may not take.
func (r *room) keptFrom(rank Rank) (kept Need) {
	if r.lean && !r.stepwise && rank == Replacing {
		return Need{Blocks: minMoveBlocks}
	}
	if rank < Moving {
		kept = Need{Blocks: min(max(r.zone.Blocks/256, minMoveBlocks), maxMoveBlocks), Entries: MoveEntries}
	}
	if rank < Replacing {
		kept = kept.Plus(Need{Blocks: r.replaceBlocks() + strandedBlocks, Entries: replaceEntries})
	}
	return kept
}

func (r *room) replaceBlocks() int64 { return max(r.zone.Blocks/64, minReplaceBlocks) }
