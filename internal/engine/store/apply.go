package store

import (
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/journal"
)

// A Commit is one that the device has made durable.
type Commit struct {
	journal.Commit
	// ID counts the commits since Open, from 1.
	ID uint64
	// Atomic says that it holds changes which must become visible together.
	Atomic bool
	// Promised is the room that its writes were promised.
	Promised space.Need
	// Stage still holds its values, and Slots has a place there for each record.
	Stage datazone.Stage
	Slots []datazone.Slot
	// Note is set by Apply, if replay would gain by it, to an encoded [journal.Note] for a later commit to carry.
	Note []byte
	// written is set by Apply for [Store.CacheWritten], if the cache wants the values.
	written *written
}

// Apply makes a commit's changes, and returns [Store.Dirty]. Commits must come in
// order. A failure stops the engine's writing.
func (s *Store) Apply(c *Commit) (dirty int64, err error) {
	losses := s.tree.Stats().Losses
	broken, err := s.applyInTurn(c)
	stats := s.tree.Stats()
	switch {
	case broken:
		s.health.Break(err)
		s.tree.End() // Readers of the half batch have waited until now, when they are refused.
	case err != nil:
		s.health.Stop(err)
	case stats.Losses > losses:
		s.logLoss()
	}
	return s.Dirty(), err
}

// Dirty says how much of the index's memory for unsaved changes is in use, in percent.
func (s *Store) Dirty() int64 { return s.tree.Dirty() }

func (s *Store) logLoss() {
	s.log.Error("a write met index that is damaged or cannot be read, and the keys under it are lost; " +
		"`untorn verify` names them")
}

// applyInTurn says whether a failure has left half of a batch in the index. The
// index's group is then still open.
func (s *Store) applyInTurn(c *Commit) (broken bool, err error) {
	s.takeTurn()
	defer s.endTurn()
	// The index may read a blob, which a checkpoint could otherwise free meanwhile.
	pin, err := s.space.Pin()
	if err != nil {
		return false, err
	}
	defer s.state.shrink()
	if err := s.state.parse(s.state.zone, &c.Commit); err != nil {
		s.space.Unpin(pin)
		return false, err
	}
	// A view that freezes works its ledger out from the superseded entries, so they may not be swept later.
	s.state.sweepsLater = !s.views.beginApply(c.ID, c.Last()) || !s.keepSuperseded(c.ID)
	defer s.startSweeps()
	if c.Atomic && takesLong(s.state.records) {
		s.tree.BeginLong()
	} else if c.Atomic {
		s.tree.Begin()
	}
	err = s.state.apply(&c.Commit, nil, nil)
	s.space.Unpin(pin)
	if err != nil {
		err = fmt.Errorf("apply a durable commit: %w", IndexError(err))
		s.views.failApply(err, c.Atomic)
		return c.Atomic, err
	}
	if c.Atomic {
		s.tree.End()
	}
	floor := s.views.endApply(s.state.totals, datazone.CountBlocks(s.state.freed))
	s.space.Applied(&space.Applied{
		Books: s.state.books(), Seq: s.state.seq, Floor: floor,
		Promised: c.Promised, Placed: c.Stage.Blocks(), Freed: s.state.freed,
	})
	// The changes to a flat index lie in few leaves, and one that has met damage may have missed what it replaced.
	if len(s.state.records) > 0 && !s.tree.Flat() && !s.state.lossy() {
		note := journal.Note{Seq: c.Seq, Replaced: s.state.note}
		c.Note = note.Append(c.Note[:0])
	}
	s.noteWritten(c)
	s.merges.noteWrites(len(s.state.records))
	return false, nil
}

// takesLong says that applying some records may keep a get waiting for ten milliseconds or so.
func takesLong(records []journal.Record) bool {
	const longWork, rangeWork = 8192, 512
	work := len(records)
	for i := 0; i < len(records) && work < longWork; i++ {
		if records[i].Kind == journal.DeleteRange {
			work += rangeWork
		}
	}
	return work >= longWork
}

// AtHand says that a change to key would read nothing from the device. The caller holds a pin.
func (s *Store) AtHand(key []byte) bool { return s.tree.AtHand(key) }

// Prefetch loads the index that changes to some keys will read. Left to Apply, each
// load would hold up all writers. It also refuses, with the device's error, a write that
// would have to give up keys which cannot be read just now. The caller holds a pin.
func (s *Store) Prefetch(keys [][]byte) error { return s.tree.Prefetch(keys) }

// PrefetchRange is Prefetch for a range delete's record.
func (s *Store) PrefetchRange(key, arg []byte) error {
	err := s.tree.PrefetchRange(key, keyrange.End(arg))
	if err != nil && !s.loader.onBadSector(err) {
		return err
	}
	// Only at its two ends does a range share a blob with keys that are to stay.
	for _, edge := range [...][]byte{key, arg} {
		if len(edge) > 0 {
			if err := s.tree.PrefetchRange(edge, keyrange.Next(edge)); err != nil {
				return err
			}
		}
	}
	return nil
}

// A Load is what some keys and their values take.
type Load struct {
	Keys, KeyBytes, Blocks int64
	// InlineBytes are those of the values that lie in the index.
	InlineBytes int64
}

// Add counts one key, and its value in whole blocks.
func (l *Load) Add(key []byte, size int64, inline bool) {
	l.Keys++
	l.KeyBytes += int64(len(key))
	l.Blocks += datazone.BlocksFor(size)
	if inline {
		l.InlineBytes += size
	}
}

// entryBytes is about what a key takes in the index besides itself: its pointer and their lengths.
const entryBytes = 16

// Covers says that l is no less than other, wherever the values lie. So two short keys
// cover one that is somewhat longer than both.
func (l Load) Covers(other Load) bool {
	fewer := l.Keys - other.Keys
	return fewer >= 0 && l.KeyBytes+fewer*entryBytes >= other.KeyBytes && l.Blocks >= other.Blocks
}

var errEnough = errors.New("enough")

// Weigh adds what a range holds now to load, until that covers enough. It leaves out
// what it cannot read, and the keys in counted, to which it adds the others.
func (s *Store) Weigh(r keyrange.Range, load *Load, enough Load, counted map[string]bool) {
	_ = s.Walk(index.Query{Start: r.Start, End: r.End}, func(items []index.Item, _ *index.DamageError) error {
		for _, item := range items {
			if p, err := s.reader().Zone.Parse(item.Loc); err == nil && !counted[string(item.Key)] {
				counted[string(item.Key)] = true
				load.Add(item.Key, p.Size, p.Blocks() == 0)
			}
		}
		if load.Covers(enough) {
			return errEnough
		}
		return nil
	})
}
