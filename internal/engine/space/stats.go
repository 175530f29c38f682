package space

import "github.com/untorn-kv/untorn/blockdev"

// Stats divides the zone's bytes. The first five add up to all that the journal leaves.
type Stats struct {
	Live, Index, Reclaimable, Reserve, Free int64
	// Total is the volume's size, and Journal what the first five leave of it.
	Total, Journal int64
	// Held is the part of Reclaimable that only frozen views keep.
	Held int64
	// DeleteLog is the part of Index that the log of deletes takes.
	DeleteLog int64
	// Unaccounted counts the blocks that are in no state. There should be none.
	Unaccounted int64
	// Refused counts the writes that got ErrFull.
	Refused uint64
}

// Stats returns the figures of this moment.
func (m *Manager) Stats() Stats {
	const block = blockdev.BlockSize
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reclaim()
	r, usage := m.room(), &m.books.Usage
	// A write that needs it gets what the tiers add to the reserve, and the smaller kind of reserve.
	r.index, r.growsTiered, r.setAside, r.optional = r.index.Flattened(), false, 0, 0
	dead, free := usage.DeadBytes, max(0, -min(r.as(false).shortfall(Need{}, Ordinary), r.as(true).shortfall(Need{}, Ordinary)))
	outside := m.zone.Start + 1 // The volume's last block is a copy of the superblock.
	return Stats{
		Total:       (outside + m.zone.Blocks) * block,
		Journal:     (outside + m.journal.Blocks) * block,
		Live:        (usage.Blocks-usage.IndexBlocks)*block - dead,
		Index:       (usage.IndexBlocks + m.mapBlocks) * block,
		Reclaimable: dead + (m.blocks.Waiting()+m.blocks.Held()+m.placed+m.promised.Blocks+m.discarding.Blocks+m.nextJournal.Blocks)*block,
		Reserve:     (r.free - free) * block,
		Free:        free * block,
		Held:        m.blocks.Held() * block,
		DeleteLog:   m.books.LogBlocks * block,
		Unaccounted: m.unaccounted(),
		Refused:     m.refused,
	}
}

// Occupancy returns the share of each of n equal slices of the zone that is not free.
func (m *Manager) Occupancy(n int) []float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.blocks.Occupancy(n)
}
