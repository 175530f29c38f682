package state

import (
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/engine/history"
	"github.com/untorn-kv/untorn/journal"
)

// openHistory reads the directory of the log of deletes. If that is lost, nothing can name the
// log's blocks, so the ledger has to be recounted to free them. A salvage has no use for the log.
func (s *State) openHistory(salvaging bool) error {
	if salvaging {
		s.last.sb.History.LogRoot = nil
	}
	log, err := history.Open(s.Reader(), &s.last.sb)
	// A failed read is no proof of damage. Dropping the log for it would free blobs that the checkpoint still reaches.
	if err != nil && !errors.Is(err, fault.ErrCorrupt) && s.loader.diagnose(s.last.sb.History.LogRoot) != badSector {
		if log, err = history.Open(s.Reader(), &s.last.sb); err != nil && !errors.Is(err, fault.ErrCorrupt) {
			return fmt.Errorf("read the log of deletes: %w", err)
		}
	}
	s.books.history = log
	if err != nil {
		s.last.sb.Recount = true
		s.log.Warn("dropped the log of deletes; no key is lost, but watchers and incremental backups must start again", "cause", err)
	}
	return nil
}

// StartBranch is for a writable Open, whose next checkpoint saves the branch. It comes before any commit.
func (s *State) StartBranch() {
	s.lock()
	defer s.unlock()
	s.books.history.StartBranch(&s.last.sb, s.books.seq)
}

// PositionAt names the state after a journal block that has been visible since Open.
func (s *State) PositionAt(seq uint64) history.Position {
	return s.books.history.Position(seq)
}

// ForgetDeletes empties the log of the deletes that have been applied. The next checkpoint to begin frees its blobs.
func (s *State) ForgetDeletes() {
	s.lock()
	defer s.unlock()
	s.books.history.Forget()
}

// logDeletes adds the deletes of the commit being applied to the log. It does not ask whether their
// keys existed, since the index may not know yet.
func (s *books) logDeletes(version uint64) {
	for i := range s.records {
		switch r := &s.records[i]; r.Kind {
		case journal.Delete:
			s.history.Delete(version, r.Key)
		case journal.DeleteRange:
			s.history.DeleteRange(version, r.Key, r.Arg)
		default:
		}
	}
}

// beginLogCheckpoint gives c as much of the log of deletes as there is room for. It needs the lock.
func (s *State) beginLogCheckpoint(c *Checkpoint) {
	var rewrite func(pointer []byte) bool
	if r := c.Tree.Rewrite(); r != nil {
		rewrite = r.Selects
	}
	c.History = s.books.history.Checkpoint(history.MaxBlocks(s.books.zone, s.books.totals), rewrite)
	s.space.SetAsideForLog(c.Plot, func(maxKept, maxWritten int64) int64 {
		c.History.Fit(maxKept, maxWritten)
		_, written := c.History.Blocks()
		return written
	})
}
