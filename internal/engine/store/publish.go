package store

import (
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/internal/engine/state"
	"github.com/untorn-kv/untorn/journal"
)

const (
	// A commit with more records than this is sorted before it is published, so that no reader waits long for that.
	maxUnsortedRecords = 16 << 10
	// maxNoteBytes bounds the notes that wait for a commit to carry them. Notes only shorten recovery, so any may be dropped.
	maxNoteBytes = 1 << 20
)

// A Commit is one that the device has made durable.
type Commit struct {
	journal.Commit
	// ID counts the commits since Open, from 1.
	ID uint64
	// Keys has the key of each record, and Ranges counts the records that are range deletes.
	Keys   [][]byte
	Ranges int
	// Promised is the room that its writes were promised.
	Promised space.Need
	// Stage still holds its values, and Slots has a place there for each record.
	Stage datazone.Stage
	Slots []datazone.Slot

	// Notes is set by Publish, to encoded notes about earlier commits, for a later commit to carry.
	Notes []byte
	// cached is set by Publish if the cache wants the values.
	cached bool
	// watched is set by Publish, to what the store's [Watcher] returns.
	watched uint64
}

// A Watcher is told of commits once they are visible.
type Watcher interface {
	// Published is called for each commit, in order. It returns zero if it does not want the commit.
	Published() (number uint64)
	// Follow is called for each commit that it wants, after the commit's writers have been told. These calls may overlap.
	Follow(c *Commit, number uint64)
}

// Publish makes a commit visible to readers, and returns [Store.Dirty]. Commits must come in order, and
// each is passed to [Store.Follow] once its writers have been told. Publish waits only if the
// applier has fallen far behind.
func (s *Store) Publish(c *Commit) (dirty int64) {
	dirty = s.makeVisible(c)
	if s.Watcher != nil {
		c.watched = s.Watcher.Published()
	}
	return dirty
}

func (s *Store) makeVisible(c *Commit) (dirty int64) {
	run, table := s.memtable.Add(&c.Commit, c.Keys, c.Ranges > 0, s.Seq())
	if len(c.Keys) > maxUnsortedRecords {
		run.Sort()
	}
	c.cached = s.WantsWritten(c.Stage.Blocks())

	s.mu.Lock()
	defer s.mu.Unlock()
	for s.queue.waiting().exceeds(s.backlogLimit(), 2) && s.Failure() == nil {
		s.wakeApplier()
		s.progress.Wait()
	}
	// The commit becomes visible and is queued in one step. So whoever has seen it can have it applied, and
	// no view with an earlier moment can open once the applier knows of it.
	s.Advance(c.ID, c.Last(), table)
	s.queue.push(queued{
		Commit: state.Commit{
			Records: run.Records, First: c.Seq, Last: c.Last(), Confirmed: c.Confirmed, Promised: c.Promised, Placed: c.Stage.Blocks(),
		},
		work: int64(1 + len(c.Keys) + rangeWork*c.Ranges),
	})
	c.Notes, s.notes = s.notes, c.Notes[:0]
	return s.dirty.Load()
}

// SlowToFollow says that [Store.Follow] would take longer than handing c to another goroutine.
func (c *Commit) SlowToFollow() bool {
	const fewBlocks = 8
	return (c.cached || c.watched != 0) && c.Stage.Blocks() > fewBlocks
}

// Follow does for a published commit what none of its writers has to wait for. It hands the commit to the
// watcher, offers the values to the cache, and has the commit applied.
func (s *Store) Follow(c *Commit) {
	if c.watched != 0 {
		s.Watcher.Follow(c, c.watched)
	}
	if c.cached {
		s.CacheWritten(journal.WithoutNotes(c.Records), &c.Stage, c.Slots)
	}
	if !s.applyIfQuick() {
		s.wakeApplier()
	}
}
