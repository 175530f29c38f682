package space

import (
	"github.com/untorn-kv/untorn/datazone"
)

// A Hold keeps the blocks of one frozen view, and no others.
type Hold = datazone.Hold

// Hold keeps what the ledger reaches, none of which may be free. It takes the ledger over.
func (m *Manager) Hold(l *datazone.Ledger) *Hold {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.blocks.Hold(l)
}

// LetGo takes values out of a hold, whose reader will not ask for them again.
func (m *Manager) LetGo(h *Hold, pointers []datazone.Pointer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range pointers {
		m.blocks.LetGo(h, &pointers[i])
	}
	m.serveLine()
}

// Unhold ends a hold.
func (m *Manager) Unhold(h *Hold) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.blocks.Unhold(h)
	m.serveLine()
	if m.rest.untilHold != 0 && !m.holdsUpTo(m.rest.untilHold) {
		m.rest = rest{}
	}
	m.wakeMover() // It may have paused a pass for this hold.
}

// holdsUpTo says whether a hold with this serial number or a lower one is in force. It needs mu.
func (m *Manager) holdsUpTo(serial uint64) bool {
	oldest, _ := m.blocks.Holds()
	return oldest != 0 && oldest <= serial
}

// Reached says whether a hold would keep a block if it were freed.
func (m *Manager) Reached(block int64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.blocks.Reached(block)
}
