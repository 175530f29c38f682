package space

import "github.com/untorn-kv/untorn/blockdev"

// minGainBlocks is the least for which the mover starts a pass unasked. A pass sweeps the
// whole index however little it gains.
const minGainBlocks = 32

// rest is the dead space that the mover's last pass found to be out of its reach.
type rest struct {
	// deadBytes is all of it, and sparseBytes the part in sparse blocks.
	deadBytes, sparseBytes int64
	// untilHold, if set, ends the rest once no hold up to this serial number is in force.
	untilHold uint64
}

// Wanted receives when a write waits for room, when a move is due, and when a hold has ended.
func (m *Manager) Wanted() <-chan struct{} { return m.wanted }

func (m *Manager) wakeMover() { m.wanted.Raise() }

func (m *Manager) wakeMoverIfDue() {
	if m.moveDue() {
		m.wakeMover()
	}
}

// Rest says that so many dead bytes, of which sparseBytes lie in sparse blocks, cannot be
// gained. Only more than those make a move due. If untilHold is set, that lasts until the
// holds up to that serial number have ended.
func (m *Manager) Rest(deadBytes, sparseBytes int64, untilHold uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rest = rest{}
	if untilHold == 0 || m.holdsUpTo(untilHold) {
		m.rest = rest{max(0, deadBytes), max(0, sparseBytes), untilHold}
	}
}

// gainable returns the dead space that is not known to be out of reach, in blocks. It needs mu.
func (m *Manager) gainable() int64 {
	m.rest.deadBytes = min(m.rest.deadBytes, m.books.Usage.DeadBytes)
	return (m.books.Usage.DeadBytes - m.rest.deadBytes) / blockdev.BlockSize
}

// moveDue says whether free blocks are scarce, or else sparse blocks would give a sixteenth
// of the zone. Emptying those writes no more than it gains. It needs mu.
func (m *Manager) moveDue() bool {
	m.rest.sparseBytes = min(m.rest.sparseBytes, m.books.Usage.SparseDeadBytes)
	sparse := (m.books.Usage.SparseDeadBytes - m.rest.sparseBytes) / blockdev.BlockSize
	return sparse >= max(minGainBlocks, m.zone.Blocks/16) ||
		m.gainable() >= minGainBlocks && m.scarce(-m.room().shortfall(Need{}, Ordinary))
}

// scarce leaves out the blocks that a shrink avoids, so that the mover keeps room in the others. It needs mu.
func (m *Manager) scarce(spare int64) bool {
	avoided, avoidedFree := m.blocks.Avoided()
	return scarce(m.gainable(), spare-avoidedFree, m.zone.Blocks-avoided, m.canGrow)
}

// scarce says whether two thirds of the room for writes are dead space, and only the rest
// is free. Until then the mover lets dead space gather, since each move then gains more. A
// volume that can grow does so rather than rewrite much for little. All figures are in blocks.
func scarce(dead, spare, zone int64, canGrow bool) bool {
	least := zone / 128
	if canGrow {
		least = zone / 16
	}
	return dead >= max(minGainBlocks, least, 2*spare)
}

// roomy says whether much space is dead, and that and the free space come to a quarter of the zone. It needs mu.
func (m *Manager) roomy(spare int64) bool {
	dead := m.gainable()
	return dead >= m.zone.Blocks/32 && spare+dead >= m.zone.Blocks/4
}
