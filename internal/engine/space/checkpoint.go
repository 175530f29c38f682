package space

import (
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
)

// minTierBlocks is enough for the tiers of a small index.
const minTierBlocks = 256

// SetAside gives a checkpoint its part of the reserve. It waits for no commit, since
// commits may be waiting for it. It returns nil while a hold has some of that part.
//
// The index's tiers get room out of what is spare, which it takes twice over, and none of
// that while a write waits. A volume that can grow has kept some for them in any case.
func (m *Manager) SetAside() (plot *datazone.Plot, forTiers int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.room()
	need := r.checkpointBound(Need{})
	if r.free < need && m.blocks.Held() > 0 {
		return nil, 0
	}
	m.cramped = !m.canGrow && r.cramped(m.cramped)
	if m.books.Tiered && len(m.line) == 0 && !m.cramped {
		forTiers = max(0, min(-r.shortfall(Need{}, Ordinary)/3, need/2+minTierBlocks))
	}
	if kept := r.keptForTiers(); kept > 0 {
		r.growsTiered = false
		forTiers = max(forTiers, min(kept, -r.shortfall(Need{}, Replacing)/2))
	}
	m.setAside = min(need+forTiers, r.free)
	return m.blocks.SetAside(m.setAside), forTiers
}

// Cramped says that, when the last checkpoint began, too little was spare for the index to
// buffer changes in its tiers. The reserve counts each buffered change as a new key that
// may split a leaf, so a few hundred of them would use up what is spare and force a
// checkpoint. Changes that go straight to their leaves count only for what they add.
func (m *Manager) Cramped() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.cramped
}

// cramped says whether the room is too little for tiers with a 64th of the index's bytes,
// spread over all leaves. A volume that was cramped needs three times as much to stop
// being so, since its free space rises and falls with the mover's passes.
func (r room) cramped(was bool) bool {
	r.index = r.index.Flattened()
	r.setAside = 0
	blocks := r.checkpointBound(Need{})
	tiers := Need{Entries: blocks, EntryBytes: blocks * blockdev.BlockSize / 64}
	spare, wanted := -r.shortfall(Need{}, Ordinary), r.shortfall(tiers, Ordinary)-r.shortfall(Need{}, Ordinary)
	return spare < wanted || was && spare < 3*wanted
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
}

// Checkpointed takes in a checkpoint that both superblock copies now name.
func (m *Manager) Checkpointed(c *Checkpointed) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.blocks.Checkpointed(c.Written); err != nil {
		return err
	}
	m.books, m.checkpointed, m.mapBlocks, m.setAside = c.Books, c.Seq, c.MapBlocks, 0
	m.blocks.PutBack(c.Plot)
	m.blocks.RetireIndex(c.Freed, m.pins.era.Load())
	m.reclaim()
	m.wakeMoverIfDue()
	return nil
}
