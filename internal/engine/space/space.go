// Package space has the one answer to "may this block be used". Each block of the
// data zone is in exactly one of these states:
//
//	free       it can be promised to a write, unless it is part of the reserve
//	placed     a commit in flight is writing it
//	in use     the index or the last checkpoint reaches it
//	set aside  the checkpoint under way may write it
//	waiting    it was freed, and its commit is unconfirmed or a read may still use it
//	held       it was freed, and a frozen view still reaches it
//	lent       the journal has moved there, or it is being discarded
//
// Invariants:
//
//   - The states add up to the zone.
//   - What is promised to admitted writes is free, so placing a commit never fails.
//   - Writes that lack room are served in the order in which they came. Only the
//     mover and deletes pass them, since those make room. No delete passes another.
//   - A freed block goes through one queue, whoever reads it. A [Pin] stops that
//     queue for one read, and a [Hold] picks out the blocks of frozen views.
//
// The package imports datazone, whose Space it guards, and calls nothing above it.
// A write that lacks room waits here, and whoever can make room listens on
// [Manager.Wanted]. Manager.mu is its one lock.
package space

import (
	"sync"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/base/invariant"
	"github.com/untorn-kv/untorn/internal/base/wake"
)

// Books is what the applied commits add up to, as far as space goes.
type Books struct {
	// Confirmed is the last journal block that two later commits confirm.
	Confirmed uint64
	Usage     datazone.Usage
	Index     index.Bound
	// Tiered says that the index has changes above its tree, which Index counts generously.
	Tiered bool
	// LiveBytes is the bytes of all keys and values.
	LiveBytes int64
	// LogBlocks is the part of Usage.IndexBlocks that the log of deletes takes.
	LogBlocks int64
}

// A Manager is safe for concurrent use.
type Manager struct {
	health *health.Health
	pins   pins
	wanted wake.Signal

	mu     sync.Mutex
	blocks *datazone.Space
	zone   datazone.Zone
	books  Books
	// journal is the run that the journal has, and nextJournal the one that it is moving to.
	journal, nextJournal datazone.Run
	marks                marks
	// canGrow says that a write which lacks room will get it by growth.
	canGrow bool
	// discarding is the run that is being discarded. emptied is nil until someone listens.
	discarding datazone.Run
	emptied    wake.Signal
	// promised is the need of the writes that are admitted. Their blocks leave it
	// when they are placed, and their entries when they are applied.
	promised Need
	placed   int64
	// mapBlocks is what the saved space map takes, and setAside what the checkpoint under way has.
	mapBlocks, setAside int64
	// leftover and optional are as in [room].
	leftover, optional int64
	// checkpointed is the last journal block that a durable checkpoint covers.
	checkpointed uint64
	// stepwise says which kind of reserve is in force. buffersAll and packed are as the last checkpoint
	// has left them: see [Allowance] and [Checkpointed].
	stepwise, buffersAll, packed bool
	// lean says that the volume has lacked part of its reserve since Open: see [room.lacksReserve].
	lean bool
	// savepoint is the hold of the one in force, or nil.
	savepoint *Hold

	line    []*Demand
	refused uint64
	rest    rest
}

// New takes over the blocks that recovery has marked. The last checkpoint covers the
// journal up to checkpointed and has saved this map.
func New(h *health.Health, blocks *datazone.Space, zone datazone.Zone, journal datazone.Run, books Books,
	saved *datazone.SavedMap, checkpointed uint64,
) *Manager {
	m := &Manager{
		health: h, wanted: wake.New(), marks: marks{scant: wake.New(), slack: wake.New()},
		blocks: blocks, zone: zone, journal: journal, books: books,
		mapBlocks: datazone.CountBlocks(saved.Runs(zone)), checkpointed: checkpointed,
	}
	m.leftover = books.Index.LeftoverBlocks()
	m.stepwise = m.room().opensStepwise()
	m.lean = !m.stepwise && m.room().lacksReserve(books.Usage.DeadBytes/blockdev.BlockSize)
	return m
}

// Place gives a commit's values their blocks, out of what its writes were promised,
// and appends the requests that write them.
func (m *Manager) Place(stage *datazone.Stage, promised Need, reqs []blockdev.Request) []blockdev.Request {
	blocks := stage.Blocks()
	invariant.Check(blocks <= promised.Blocks, "a commit takes no more than was promised")
	m.mu.Lock()
	defer m.mu.Unlock()
	m.promised.Blocks -= promised.Blocks
	m.placed += blocks
	reqs = stage.Place(m.blocks, reqs)
	m.serveLine()
	return reqs
}

// An Applied is the result of one commit.
type Applied struct {
	Books
	// Seq is the commit's last journal block.
	Seq uint64
	// Promised and Placed are what the commit was given, and Freed what it gave up.
	Promised Need
	Placed   int64
	Freed    []datazone.Run
}

// Applied takes in a commit that the index now holds.
func (m *Manager) Applied(a *Applied) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.books = a.Books
	m.promised = m.promised.minus(a.Promised).Plus(Need{Blocks: a.Promised.Blocks}) // Place has taken the blocks.
	m.placed -= a.Placed
	m.blocks.RetireValues(a.Freed, a.Seq, m.pins.era.Load())
	m.reclaim()
	m.wakeMoverIfDue()
	invariant.Check(m.promised.Entries >= 0 && m.placed >= 0, "only what was admitted is applied")
}

// confirmed is the last journal block whose frees can no longer be undone. It takes
// two commits to confirm one, so that recovery ends the same with either of them lost.
func (m *Manager) confirmed() uint64 { return max(m.books.Confirmed, m.checkpointed) }

// reclaim frees what has waited long enough, and passes it on to the writes in line.
func (m *Manager) reclaim() {
	if m.blocks.Waiting() > 0 {
		m.blocks.Reclaim(m.confirmed(), m.pins.oldest())
	}
	m.serveLine()
	invariant.Check(m.promised.Blocks >= 0 && m.promised.Blocks <= m.blocks.Free(), "what is promised is free")
}

// Unconfirmed says whether freed blocks are waiting for later commits.
func (m *Manager) Unconfirmed() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.blocks.Unconfirmed(m.confirmed())
}

// unaccounted counts the blocks that are in none of the states.
func (m *Manager) unaccounted() int64 {
	return m.zone.Blocks - m.blocks.Free() - m.placed - m.books.Usage.Blocks - m.mapBlocks - m.setAside -
		m.blocks.Waiting() - m.blocks.Held() - m.journal.Blocks - m.nextJournal.Blocks - m.discarding.Blocks
}
