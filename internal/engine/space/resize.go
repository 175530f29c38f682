package space

import (
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
)

// Resize takes up a zone of another length, in which the journal now has this run. What
// the journal had before becomes free. A shorter zone must come from [Manager.Cut].
func (m *Manager) Resize(zone datazone.Zone, journal datazone.Run) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.blocks.Resize(zone); err != nil {
		return err
	}
	m.blocks.TakeBack(m.journal)
	m.blocks.TakeBack(m.nextJournal)
	m.zone, m.journal, m.nextJournal = zone, journal, datazone.Run{}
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

// A Load is what the size of a volume goes by. All counts are in blocks.
type Load struct {
	// Live is the bytes of all keys and values.
	Live int64
	// Least is the shortest zone that holds the values, the index and the whole reserve. It
	// leaves out the journal, dead bytes, and what views keep.
	Least int64
	// UnderWay is the part of Least that is for the values of writes which have yet to be applied.
	UnderWay int64
	// LeastStepwise is Least under the stepwise reserve, which a volume takes once that is the smaller and room is short.
	LeastStepwise int64
	// Index is what the saved index takes, and Held what only views keep.
	Index, Held int64
}

// Load returns the figures of this moment.
func (m *Manager) Load() Load {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reclaim()
	usage := &m.books.Usage
	underWay := m.placed + m.promised.Blocks
	used, r := usage.Blocks-usage.DeadBytes/blockdev.BlockSize+m.mapBlocks+underWay, m.room()
	return Load{
		Live: m.live(), Least: r.leastZone(used), UnderWay: underWay, LeastStepwise: r.as(true).leastZone(used),
		Index: usage.IndexBlocks, Held: m.blocks.Held(),
	}
}

// leastZone is the shortest zone that holds so many blocks and the reserve. The reserve grows with the zone, by a small share of it.
func (r room) leastZone(used int64) int64 {
	r.zone.Blocks, r.free, r.setAside, r.optional, r.lean = used, 0, 0, 0, false
	for short := r.shortfall(Need{}, Ordinary); short > 0; short = r.shortfall(Need{}, Ordinary) {
		r.zone.Blocks, r.free = r.zone.Blocks+short, r.free+short
	}
	return r.zone.Blocks
}

func (m *Manager) live() int64 { return m.books.LiveBytes / blockdev.BlockSize }

// Avoid has writes and checkpoints use a run only when the rest of the zone is full. No write is
// refused or delayed for that. Each call replaces the last, and an empty run ends it.
func (m *Manager) Avoid(run datazone.Run) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.blocks.Avoid(run)
	m.noteEmptied()
}

// Vacancy says whether all of a run is free, and how many of its blocks only views keep.
func (m *Manager) Vacancy(run datazone.Run) (free bool, held int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reclaim()
	return m.blocks.FreeFrom(run) == run.Start, m.blocks.HeldIn(run)
}

// LendToJournal takes a run for the journal's next place, until [Manager.Resize] or the next call.
// It fails unless the run is free, and writes that replace others could have taken as much.
func (m *Manager) LendToJournal(run datazone.Run) (lent bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.blocks.TakeBack(m.nextJournal)
	m.nextJournal = datazone.Run{}
	m.reclaim()
	if run.End() > m.zone.Blocks || m.room().shortfall(Need{Blocks: run.Blocks}, Replacing) > 0 || m.blocks.Lend(run) != nil {
		return false
	}
	m.nextJournal = run
	return true
}

// Cut takes the free blocks at the zone's end out of it for good, and returns its new length. The zone
// keeps at least this many blocks, and the whole reserve. It stays as it is while a write waits for room.
func (m *Manager) Cut(blocks int64) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reclaim()
	if len(m.line) > 0 || blocks >= m.zone.Blocks {
		return m.zone.Blocks
	}
	r := m.room()
	for short := m.blocks.FreeFrom(datazone.Run{Start: blocks, Blocks: m.zone.Blocks - blocks}) - m.zone.Blocks; ; {
		r.zone.Blocks, r.free = r.zone.Blocks+short, r.free+short
		short = r.shortfall(Need{}, Ordinary)
		if short <= 0 {
			break
		}
	}
	if r.zone.Blocks < m.zone.Blocks && m.blocks.Resize(r.zone) == nil {
		m.zone = r.zone
	}
	return m.zone.Blocks
}
