package space

import "github.com/untorn-kv/untorn/datazone"

// Grow takes up a zone that has become longer, in which the journal now has this run.
// What the journal had before becomes free.
func (m *Manager) Grow(zone datazone.Zone, journal datazone.Run) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.blocks.Grow(zone)
	m.blocks.TakeBack(m.journal)
	m.zone, m.journal = zone, journal
	if err := m.blocks.Lend(journal); err != nil {
		return err
	}
	m.serveLine()
	return nil
}

// Blocks is what the values of the waiting write take.
func (d *Demand) Blocks() int64 { return d.need.Blocks }

// SetCanGrow says whether the volume grows for a write that lacks room. Once it does
// not, writes may take what was kept for the index's tiers.
func (m *Manager) SetCanGrow(can bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.canGrow = can
	m.serveLine()
}

// Below returns a channel that receives once ordinary writes could take fewer than this
// many blocks, unless the volume is [Pressure.Roomy]. Each call replaces the last, and brings one signal at most.
func (m *Manager) Below(spare int64) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lowMark = spare
	m.noteSpare(-m.room().shortfall(Need{}, Ordinary))
	return m.low
}

// noteSpare needs mu.
func (m *Manager) noteSpare(spare int64) {
	if max(spare, 0) >= m.lowMark || m.roomy(spare) {
		return
	}
	m.lowMark = 0
	select {
	case m.low <- struct{}{}:
	default:
	}
}
