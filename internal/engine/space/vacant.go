package space

import "slices"

// Vacant returns those of some blocks that hold no value and no blob which a reader or a recovery may
// need: the blocks that are free, the journal's, and those outside the zone. The numbers count from the
// start of the volume. It reuses the slice.
func (m *Manager) Vacant(blocks []int64) []int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(blocks, func(block int64) bool {
		block -= m.zone.Start
		return block >= 0 && block < m.zone.Blocks && !m.journal.Has(block) && !m.blocks.IsFree(block)
	})
}
