package space

import (
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/wake"
)

// maxDiscardBlocks bounds one discard, since a commit may have to wait behind it.
const maxDiscardBlocks = 32 << 20 / blockdev.BlockSize

// Emptied receives when [Manager.BeginDiscard] may have a run.
func (m *Manager) Emptied() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.emptied == nil {
		m.emptied = wake.New()
	}
	m.noteEmptied()
	return m.emptied
}

// noteEmptied needs mu.
func (m *Manager) noteEmptied() {
	if m.emptied != nil && m.blocks.HasEmptied(m.discardable()) {
		m.emptied.Raise()
	}
}

// discardable leaves writers half of what they could take, and all of it if one waits. Nothing is discarded
// while a run is avoided, because a discard would keep the very blocks that a shrink has just emptied.
func (m *Manager) discardable() int64 {
	if avoided, _ := m.blocks.Avoided(); len(m.line) > 0 || avoided > 0 {
		return 0
	}
	return min(-m.room().shortfall(Need{}, Ordinary)/2, maxDiscardBlocks)
}

// BeginDiscard lends a long run that has become free, or returns an empty one. A commit
// could have overwritten those blocks, so no crash and no reader needs what they hold.
// None will be given to a write until [Manager.EndDiscard].
func (m *Manager) BeginDiscard() datazone.Run {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.discarding = m.blocks.LendEmptied(m.discardable())
	return m.discarding
}

// AwaitDiscard returns at a moment when no run is being discarded.
func (m *Manager) AwaitDiscard() {
	underWay := func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.discarding.Blocks > 0
	}
	for underWay() {
		time.Sleep(time.Millisecond)
	}
}

// EndDiscard makes that run free again.
func (m *Manager) EndDiscard() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.blocks.TakeBack(m.discarding)
	m.discarding = datazone.Run{}
	m.serveLine()
}
