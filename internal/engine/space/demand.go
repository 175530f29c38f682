package space

import (
	"context"
	"fmt"
	"slices"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/fault"
)

// A Demand is a write that waits for room.
type Demand struct {
	need    Need
	rank    Rank
	verdict chan error
}

// TryReserve promises room to a write if there is some to spare. The promise ends
// with [Manager.Place] and [Manager.Applied], or with [Manager.Cancel].
func (m *Manager) TryReserve(need Need, rank Rank) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	passes := len(m.line) == 0 || rank == Moving || rank == Deleting && !m.deleteWaits()
	return passes && m.promise(need, rank)
}

// deleteWaits says that the first write in line only deletes. It needs mu.
func (m *Manager) deleteWaits() bool { return len(m.line) > 0 && m.line[0].rank == Deleting }

// Fits says whether there is room for a write now, and promises nothing.
func (m *Manager) Fits(need Need, rank Rank) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.room().shortfall(need, rank) <= 0
}

// Spare returns how many blocks the writes of a rank could take now. It is negative if they lack some.
func (m *Manager) Spare(rank Rank) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return -m.room().shortfall(Need{}, rank)
}

func (m *Manager) promise(need Need, rank Rank) bool {
	short := int64(0) // Deletes never raise the whole reserve.
	if rank != Deleting || m.stepwise {
		short = m.room().shortfall(need, rank)
		m.noteSpare(-short)
	}
	if short > 0 {
		return false
	}
	m.promised = m.promised.Plus(need)
	m.lean = m.lean && rank != Ordinary
	return true
}

// Reserve is TryReserve that waits in line, until there is room or [Manager.Refuse]
// says that none can be made. If later writes took what is freed for the first, it
// could neither get its room nor learn that the volume is full.
func (m *Manager) Reserve(ctx context.Context, need Need, rank Rank) error {
	d := &Demand{need: need, rank: rank, verdict: make(chan error, 1)}
	m.mu.Lock()
	place := len(m.line)
	if rank == Deleting {
		place = slices.IndexFunc(append(m.line, &Demand{}), func(d *Demand) bool { return d.rank != Deleting })
	}
	m.line = slices.Insert(m.line, place, d)
	m.reclaim()
	if len(m.line) > 0 {
		m.wakeMover()
	}
	m.mu.Unlock()

	select {
	case err := <-d.verdict:
		return err
	case <-m.health.Refusing():
		m.answer(d, m.health.Admit())
	case <-ctx.Done():
		m.answer(d, ctx.Err())
	}
	return <-d.verdict
}

// Cancel takes back a promise to a write that has not joined a commit.
func (m *Manager) Cancel(need Need) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.promised = m.promised.minus(need)
	m.serveLine()
}

func (m *Manager) serveLine() {
	for len(m.line) > 0 && m.promise(m.line[0].need, m.line[0].rank) {
		m.line[0].verdict <- nil
		m.line[0], m.line = nil, m.line[1:]
	}
	m.noteEmptied()
	m.noteSlack()
}

// answer ends a demand with an error, unless it has had its verdict.
func (m *Manager) answer(d *Demand, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dismiss(d, err)
}

func (m *Manager) dismiss(d *Demand, err error) {
	if i := slices.Index(m.line, d); i >= 0 {
		m.line = slices.Delete(m.line, i, i+1)
		d.verdict <- err
		m.serveLine()
	}
}

// Refuse gives ErrFull to a demand, unless it has been served meanwhile. why says
// what keeps the volume from growing, and the way out.
func (m *Manager) Refuse(d *Demand, why error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reclaim()
	if len(m.line) == 0 || m.line[0] != d {
		return
	}
	m.refused++
	m.dismiss(d, fmt.Errorf("%w: the write needs %d bytes more than are free; %w",
		fault.ErrFull, m.room().shortfall(d.need, d.rank)*blockdev.BlockSize, why))
}

// Pressure is what the mover goes by. All counts are in blocks.
type Pressure struct {
	// First is the first write in line, or nil. It is Short of this much.
	First *Demand
	Short int64
	// Spare is what ordinary writes could take now.
	Spare int64
	// Unsettled says that some admitted write has yet to be applied, or that freed
	// blocks are waiting for a commit, a read, a discard or the journal's move. Deletes
	// count only while a delete waits. They pass any other write, so they might never pause.
	Unsettled bool
	// Shrunk says that checkpoints may make room, and Tiered that the index has changes above its tree.
	Shrunk, Tiered bool
	// Kept is what views keep from being free, and Usage what is in use.
	Kept  int64
	Usage datazone.Usage
	// Gainable is the dead space in shared blocks, less what the mover has found to be out of its reach.
	Gainable int64
	// OldestHold and NewestHold are the serial numbers of holds in force, or zero if there is none.
	OldestHold, NewestHold uint64
	// MoveDue says that enough dead bytes have gathered to move values unasked. Scarce says
	// that the reason is a lack of free blocks, so that dense blocks are worth emptying too.
	MoveDue, Scarce bool
	// CanGrow says that the volume grows by itself. Roomy says that it need not grow ahead
	// of need, since the mover will turn its dead space into ample free space.
	CanGrow, Roomy bool
}

// Pressure returns the figures of this moment.
func (m *Manager) Pressure() Pressure {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reclaim()
	r := m.room()
	spare := -r.shortfall(Need{}, Ordinary)
	underWay := m.promised
	if !m.deleteWaits() {
		underWay.ChangeBytes = 0
	}
	p := Pressure{
		Spare: spare, Unsettled: underWay != Need{} || m.discarding.Blocks+m.nextJournal.Blocks > 0 || m.blocks.Waiting() > 0,
		Shrunk: m.checkpointHelps(r), Tiered: m.books.Tiered,
		Kept: m.blocks.Held(), Usage: m.books.Usage, Gainable: m.gainable(),
		MoveDue: m.moveDue(), Scarce: m.scarce(spare), CanGrow: m.canGrow, Roomy: m.roomy(spare),
	}
	p.OldestHold, p.NewestHold = m.blocks.Holds()
	if len(m.line) > 0 {
		d := m.line[0]
		p.First, p.Short = d, r.shortfall(d.need, d.rank)
	}
	return p
}
