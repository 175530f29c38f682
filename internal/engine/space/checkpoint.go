package space

import (
	"github.com/untorn-kv/untorn/datazone"
)

// minTierBlocks is enough for the tiers of a small index.
const minTierBlocks = 256

// An Allowance is what one checkpoint may do with its blocks, and what writes may do until the next one begins.
type Allowance struct {
	// TierBlocks, LimitBlocks and Pack are as in [index.SaveOptions], where the first is RoomBlocks.
	TierBlocks, LimitBlocks int64
	Pack                    bool
	// BufferAll says that no write may change the index's leaves. Cramped says that all writes should, since
	// there is too little room for the tiers, and a change to a leaf counts only for what it adds.
	BufferAll, Cramped bool
}

// SetAside gives a checkpoint its part of the reserve. It waits for no commit, since
// commits may be waiting for it. It returns nil while a hold has some of that part.
//
// The index's tiers get room out of what is spare. They get none if the checkpoint is urgent, which means that its
// caller wants the index flat. A volume that can grow has kept some room for them.
func (m *Manager) SetAside(urgent bool) (*datazone.Plot, Allowance) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.room()
	prefersSteps := r.prefersSteps()
	r.stepwise = r.staysStepwise()
	var a Allowance
	var need, blocks, optional int64
	if r.stepwise {
		a, blocks = r.limited(urgent)
		need = r.leastCheckpoint(Need{}, 0)
		optional = blocks - need
		// Views keep the leaves that earlier pushes have replaced. Without those blocks this checkpoint might push nothing.
		if all := r.stepwiseReserve(Need{}, Deleting); urgent && m.savepoint == nil && r.free+m.blocks.Held() >= all {
			need = all
		}
	} else {
		need, a.Cramped = r.checkpointBound(Need{}), !m.canGrow && r.tight() && !prefersSteps
		if !urgent && !a.Cramped {
			a.TierBlocks = r.forTiers(m.books.Tiered && len(m.line) == 0)
		}
		blocks = need + a.TierBlocks
	}
	if r.free < need && m.blocks.Held() > 0 {
		return nil, Allowance{}
	}
	m.stepwise, m.buffersAll = r.stepwise, r.stepwise || prefersSteps
	m.setAside, m.optional, a.BufferAll = min(blocks, r.free), optional, m.buffersAll
	return m.blocks.SetAside(m.setAside), a
}

// forTiers is the room for the tiers under the whole reserve, which takes it twice over.
func (r room) forTiers(fromSpare bool) (blocks int64) {
	if fromSpare {
		blocks = max(0, min(-r.shortfall(Need{}, Ordinary)/3, r.checkpointBound(Need{})/2+minTierBlocks))
	}
	if kept := r.keptForTiers(); kept > 0 {
		r.growsTiered = false
		blocks = max(blocks, min(kept, -r.shortfall(Need{}, Replacing)/2))
	}
	return blocks
}

// checkpointHelps says that checkpoints may make room: the index has tiers, or deletes have made it smaller than its saved copy,
// or its leaves can be packed, or the other kind of reserve is the smaller, or the log of deletes is in the way. It needs mu.
func (m *Manager) checkpointHelps(r *room) bool {
	if m.logIsInTheWay(r) {
		return true
	}
	if m.stepwise {
		return m.books.Tiered || m.setAside > 0 || !m.packed || !r.staysStepwise()
	}
	return m.books.Tiered || max(r.saved, r.setAside) > r.checkpointBound(Need{}) || r.prefersSteps()
}

// A Checkpointed is the result of one durable checkpoint.
type Checkpointed struct {
	Books
	// Seq is the last journal block that it covers.
	Seq uint64
	// Plot is what is left of its blocks, Written its index blobs, and MapBlocks what its map takes.
	Plot      *datazone.Plot
	Written   []datazone.Pointer
	MapBlocks int64
	// Freed is what only the checkpoint before it reached.
	Freed []datazone.Run
	// Packed says that packing the index's leaves would gain nothing.
	Packed bool
	// Settled is the blocks of the values that blind writes had replaced. They wait for the confirmation of journal block SettledSeq.
	Settled    []datazone.Run
	SettledSeq uint64
}

// Checkpointed takes in a checkpoint that both superblock copies now name. The manager must not get the books that follow
// from that checkpoint any earlier. It would count the changes as pushed and their blocks as still free, and admit writes into the reserve.
func (m *Manager) Checkpointed(c *Checkpointed) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.blocks.Checkpointed(c.Written); err != nil {
		return err
	}
	m.books, m.checkpointed, m.mapBlocks, m.setAside = c.Books, c.Seq, c.MapBlocks, 0
	m.leftover, m.optional = c.Index.LeftoverBlocks(), 0
	m.blocks.PutBack(c.Plot)
	m.blocks.RetireValues(c.Settled, c.SettledSeq, m.pins.era.Load())
	m.blocks.RetireIndex(c.Freed, m.pins.era.Load())
	// The tree has no unsaved change now, if writes have been buffered since this checkpoint began. The old blobs count as
	// free, since a crash frees them, and the next checkpoint waits for the reads and views that keep them.
	r := m.room()
	r.free += datazone.CountBlocks(c.Freed)
	m.stepwise, m.packed = r.staysStepwise() || !m.stepwise && m.buffersAll && r.holds(true) && r.prefersSteps(), c.Packed
	m.reclaim()
	m.wakeMoverIfDue()
	return nil
}
