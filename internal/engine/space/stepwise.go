package space

import (
	"cmp"

	"github.com/untorn-kv/untorn/blockdev"
)

// The reserve for checkpoints is of one of two kinds. It changes only when a checkpoint begins or ends.
//
// The whole reserve covers a rewrite of the whole index. Writes may then change the index's leaves at once, and deletes
// need no room. It suits an index that is small beside the journal or beside the free space.
//
// The stepwise reserve covers a checkpoint that saves the index's buffer as it is, and one push of some changes into
// the leaves. Every write is then buffered, and every checkpoint has a limit. Its invariants are:
//
//   - There is room to save the buffer with all promised changes, and to save it again before the first copy is
//     free. A crash changes nothing in that, since replay builds the same buffer. So no checkpoint runs out of room.
//   - Every write also leaves the room for a push, and for what the index grows when all changes are pushed. So a
//     series of checkpoints makes the index flat.
//   - All writes but deletes leave as much as if the buffer held a journal's worth of changes. So once the
//     index is flat, there is room for the largest batch of deletes.

const (
	// A volume that can grow does not grow for a whole reserve of more than maxGrownWholeBlocks.
	maxGrownWholeBlocks = 32 << 20 / blockdev.BlockSize
	// A checkpoint that writers wait for takes no more than its reserve and maxUrgentBlocks, so that the wait is short.
	maxUrgentBlocks = 64 << 20 / blockdev.BlockSize
	// Checkpoints pack the leaves when less than this many times the room for a push is spare.
	packWithin = 3
)

// Stepwise says that the stepwise reserve is in force.
func (m *Manager) Stepwise() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stepwise
}

// journalBytes is the journal's length. One that has never moved lies before the zone.
func (m *Manager) journalBytes() int64 {
	return cmp.Or(m.journal.Blocks, m.zone.Start) * blockdev.BlockSize
}

// as returns the same figures under either kind of reserve.
func (r room) as(stepwise bool) *room {
	r.stepwise = stepwise
	return &r
}

// leastCheckpoint is what a checkpoint with a limit needs after writes of this need, counting the buffer as at least leastBytes.
func (r *room) leastCheckpoint(after Need, leastBytes int64) int64 {
	return r.index.LeastBlocks(after.ChangeBytes, leastBytes) + r.besidesIndex()
}

// forNextBuffer is the room to save a buffer again in the next checkpoint but one. The last checkpoint's copy is free by then.
func (r *room) forNextBuffer(least int64) int64 { return max(0, least-r.leftover) }

// stepwiseReserve is the room for checkpoints that writes of a rank must leave, once writes of this need are added.
func (r *room) stepwiseReserve(need Need, rank Rank) int64 {
	all, leastBytes, extra := r.promised.Plus(need), r.journalBytes, int64(0)
	switch rank {
	case Deleting:
		leastBytes = 0
	case Ordinary, Replacing:
		extra = r.keptForTiers()
	}
	least := r.leastCheckpoint(all, leastBytes)
	underWay := max(r.setAside, r.leastCheckpoint(all, 0)+r.optional)
	return max(least+extra+r.index.PushBlocks(all.Entries, all.EntryBytes), underWay) + r.forNextBuffer(least)
}

// spareBeyondBuffer is what a checkpoint could take besides the buffer, and leave the first invariant intact.
func (r *room) spareBeyondBuffer() int64 {
	least := r.leastCheckpoint(r.promised, 0)
	return r.free - least - r.forNextBuffer(least)
}

// tight says that less is spare under the whole reserve than one more rewrite of the index would take. That reserve
// counts each change in the index's tiers as a new key that may split a leaf, so the tiers would soon use up what is spare.
func (r *room) tight() bool {
	return -r.as(false).shortfall(r.waiting, Ordinary) < r.checkpointBound(Need{})
}

// prefersSteps says that the stepwise reserve is the smaller, and that the difference matters.
func (r *room) prefersSteps() bool {
	matters := r.tight() || r.canGrow && r.checkpointBound(Need{}) > maxGrownWholeBlocks
	return matters && r.as(true).shortfall(r.waiting, Ordinary) < r.as(false).shortfall(r.waiting, Ordinary)
}

// staysStepwise says that the stepwise reserve is in force, and that the whole one would be no better.
func (r *room) staysStepwise() bool { return r.stepwise && (r.prefersSteps() || !r.holds(false)) }

// holds says that one kind of reserve has all that checkpoints and deletes need.
func (r *room) holds(stepwise bool) bool { return r.as(stepwise).shortfall(Need{}, Moving) <= 0 }

// opensStepwise chooses the reserve after replay, which has buffered all changes. The engine that wrote the journal
// kept one of the two reserves, so at least one of them covers the first checkpoint. The whole reserve counts
// replayed overwrites as new keys, where that engine knew better, so it may cover that checkpoint although it does not hold.
func (r room) opensStepwise() bool {
	switch stepwise := r.as(true).shortfall(Need{}, Deleting) <= 0; {
	case r.holds(false):
		return stepwise && r.holds(true) && r.prefersSteps()
	case stepwise:
		return true
	}
	safe := r.spareBeyondBuffer() >= 0
	r.index = r.index.Flattened()
	return safe && r.free < r.checkpointBound(Need{})
}

// limited returns the allowance of a checkpoint under the stepwise reserve, and its blocks in all.
func (r *room) limited(urgent bool) (a Allowance, blocks int64) {
	spare, push := max(0, -r.shortfall(Need{}, Ordinary)), r.index.PushBlocks(r.promised.Entries, r.promised.EntryBytes)
	least := r.leastCheckpoint(Need{}, 0)
	// The room for a journal's worth of changes is idle in so far as the buffer does not need it.
	optional := push + r.leastCheckpoint(r.promised, r.journalBytes) - r.leastCheckpoint(r.promised, 0)
	if urgent {
		optional += min(spare/2, maxUrgentBlocks)
	} else {
		a.TierBlocks = min(spare/3, r.checkpointBound(Need{})/2+minTierBlocks) + r.keptForTiers()
		optional += a.TierBlocks
	}
	blocks = least + max(0, min(optional, r.spareBeyondBuffer()))
	a.LimitBlocks, a.Pack = blocks-r.besidesIndex(), urgent || !r.canGrow && spare < packWithin*push
	return a, blocks
}
