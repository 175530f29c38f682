package state

import (
	"fmt"

	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/journal"
)

// A Commit is one that the device has made durable.
type Commit struct {
	// Records are its encoded records, without its notes.
	Records []byte
	// First and Last number its journal blocks, and Confirmed is as in [journal.Commit].
	First, Last, Confirmed uint64
	// Promised is the room that its writes were promised, and Placed is the blocks that its values took.
	Promised space.Need
	Placed   int64
}

// Apply makes a commit's changes. If replay would gain by it, it appends an encoded [journal.Note] for
// a later commit to carry. Commits must come in order. After an error, the index may hold a part of the commit.
// lost says that the commit met damaged index.
func (s *State) Apply(c *Commit, notes []byte) (_ []byte, lost bool, err error) {
	s.lock()
	defer s.unlock()
	if err := s.Failure(); err != nil {
		return notes, false, err
	}
	losses := s.tree.Stats().Losses
	defer s.books.shrink()
	defer s.startSweeps()
	if err := s.applyPinned(c); err != nil {
		err = fmt.Errorf("apply a durable commit: %w", IndexError(err))
		s.fail(err)
		return notes, false, err
	}

	// A reader that still finds the commit unapplied has its pin from before the freed blocks begin to wait.
	s.applied.Store(c.Last)
	s.noteExpiries(s.books.records)
	s.publishTotals()
	s.space.Applied(&space.Applied{Books: s.books.forSpace(), Seq: c.Last, Promised: c.Promised, Placed: c.Placed, Freed: s.books.freed})
	s.merges.noteWrites(len(s.books.records))
	if len(s.books.records) > 0 {
		s.signalUnsettled()
	}
	// The changes to a flat index lie in few leaves, and one that has met damage may have missed what it replaced.
	if len(s.books.records) > 0 && !s.tree.Flat() && !s.books.lossy() {
		note := journal.Note{Seq: c.First, Replaced: s.books.note}
		notes = note.Append(notes)
	}
	return notes, s.tree.Stats().Losses > losses, nil
}

func (s *State) applyPinned(c *Commit) error {
	// The index may read a blob, which a checkpoint could otherwise free meanwhile.
	pin, err := s.space.Pin()
	if err != nil {
		return err
	}
	defer s.space.Unpin(pin)
	if err := s.books.parse(s.books.zone, c.Records); err != nil {
		return err
	}
	s.chooseBlind()
	return s.books.apply(c, nil, nil)
}

// Dirty says how much of the index's memory for unsaved changes is in use, in percent.
func (s *State) Dirty() int64 { return s.tree.Dirty() }

// LogLoss tells the operator that a write has met damaged index.
func (s *State) LogLoss() {
	s.log.Error("a write met index that is damaged or cannot be read, and the keys under it are lost; " +
		"`untorn verify` names them")
}

// Prefetch loads the index that changes to some keys will read. Left to Apply, each
// load would hold up all writers. It also refuses, with the device's error, a write that
// would have to give up keys which cannot be read just now. The caller holds a pin.
func (s *State) Prefetch(keys [][]byte) error { return s.tree.Prefetch(keys) }

// PrefetchRange is Prefetch for a range delete's record.
func (s *State) PrefetchRange(key, arg []byte) error {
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
