package space

import "github.com/untorn-kv/untorn/datazone"

// HoldSavepoint keeps the blocks of a ledger, which it takes over, and those of a saved map. It replaces
// any earlier savepoint. Unlike the hold of a view, this one cannot be ended to make room.
func (m *Manager) HoldSavepoint(l *datazone.Ledger, saved *datazone.SavedMap) {
	m.mu.Lock()
	defer m.mu.Unlock()
	earlier := m.savepoint
	m.savepoint = m.blocks.HoldExactly(l, saved.Runs(m.zone))
	if earlier != nil {
		m.blocks.Unhold(earlier)
	}
}

// EndSavepoint frees what only the savepoint has kept.
func (m *Manager) EndSavepoint() {
	m.mu.Lock()
	hold := m.savepoint
	m.savepoint = nil
	m.mu.Unlock()
	m.Unhold(hold)
}

// InSavepoint says whether a savepoint is held.
func (m *Manager) InSavepoint() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.savepoint != nil
}

// savedBlocks is what the last checkpoint takes, and so what the next ones can give back. During a
// savepoint they may give back nothing. It needs mu.
func (m *Manager) savedBlocks() int64 {
	if m.savepoint != nil {
		return 0
	}
	return m.books.Usage.IndexBlocks - m.books.LogBlocks + m.mapBlocks
}
