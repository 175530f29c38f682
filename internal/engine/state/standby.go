package state

import (
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/history"
	"github.com/untorn-kv/untorn/journal"
)

// Followed returns the position of the primary whose keys the applied commits add up to. It is zero unless the
// volume is a standby: no put or delete may have come after the last [journal.Followed] record.
func (s *State) Followed() history.Position {
	s.lock()
	defer s.unlock()
	position, _ := history.DecodePosition(s.books.followed[:]) // What is no position counts as none.
	return position
}

// IsStandby says that the volume is a standby, or may be becoming one. The engine must then delete
// nothing of its own accord, since any delete ends a standby. The primary deletes the keys that expire.
func (s *State) IsStandby() bool {
	s.lock()
	defer s.unlock()
	return s.books.followed != superblock.Followed{} || s.space.InSavepoint() || s.last.sb.State == superblock.Restoring
}

// noteFollowed takes in the commit being applied. Only its last record that is no move matters.
func (s *books) noteFollowed() error {
	for i := len(s.records) - 1; i >= 0; i-- {
		r := &s.records[i]
		if r.Kind == journal.Move {
			continue
		}
		clear(s.followed[:])
		if r.Kind != journal.Followed {
			return nil
		}
		if len(r.Key) != len(s.followed) {
			return fault.Corrupt("a standby's position in the journal has %d bytes", len(r.Key))
		}
		copy(s.followed[:], r.Key)
		return nil
	}
	return nil
}

// HoldNextCheckpoint makes a savepoint of the next checkpoint to begin.
func (s *State) HoldNextCheckpoint() {
	s.lock()
	defer s.unlock()
	s.savepointWanted = true
}

// beginSavepoint holds the values of c from its first moment, since the mover could free some
// before c has been written. The checkpointer then replaces that hold. It needs the lock.
func (s *State) beginSavepoint(c *Checkpoint) {
	c.Savepoint, s.savepointWanted = s.savepointWanted, false
	if c.Savepoint {
		s.space.HoldSavepoint(c.Ledger.Clone(), &datazone.SavedMap{})
	}
}
