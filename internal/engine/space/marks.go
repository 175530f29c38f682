package space

import "github.com/untorn-kv/untorn/internal/base/wake"

// marks tells whoever sizes the volume when it may have become too small or too large. So that
// part needs no timer while the size is right. Each mark brings one signal at most.
type marks struct {
	scant, slack wake.Signal
	// scant is raised once fewer than spareBelow blocks are spare, with at least liveFrom blocks live.
	spareBelow, liveFrom int64
	// slack is raised once fewer than liveBelow blocks are live, or fewer than heldBelow are held.
	liveBelow, heldBelow int64
}

// Scant returns a channel that receives once ordinary writes could take fewer than spare blocks, and the
// [Load.Live] has reached live, unless the volume is [Pressure.Roomy]. Each call replaces the last.
func (m *Manager) Scant(spare, live int64) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.marks.spareBelow, m.marks.liveFrom = spare, live
	m.noteSpare(-m.room().shortfall(Need{}, Ordinary))
	return m.marks.scant
}

// noteSpare needs mu.
func (m *Manager) noteSpare(spare int64) {
	if k := &m.marks; max(spare, 0) < k.spareBelow && m.live() >= k.liveFrom && !m.roomy(spare) {
		k.spareBelow = 0
		k.scant.Raise()
	}
}

// Slack returns a channel that receives once the [Load.Live] is less than live, or the [Load.Held]
// is less than held. Each call replaces the last.
func (m *Manager) Slack(live, held int64) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.marks.liveBelow, m.marks.heldBelow = live, held
	m.noteSlack()
	return m.marks.slack
}

// noteSlack needs mu.
func (m *Manager) noteSlack() {
	if k := &m.marks; m.live() < k.liveBelow || m.blocks.Held() < k.heldBelow {
		k.liveBelow, k.heldBelow = 0, 0
		k.slack.Raise()
	}
}
