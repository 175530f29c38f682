package state

import (
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/history"
	"github.com/untorn-kv/untorn/internal/engine/space"
)

// A Frozen is the index as it was after one commit, with a hold that keeps its blocks from being reused.
type Frozen struct {
	Index *index.TieredSnapshot
	// Seq is the last journal block that Index holds.
	Seq  uint64
	Hold *space.Hold
}

// Freeze returns the present state, which later commits leave as it is. Its hold also keeps the
// values of some commits that have yet to be applied. The caller passes it to [State.Thaw] when it is done.
func (s *State) Freeze(unapplied []Commit) *Frozen {
	s.lock()
	defer s.unlock()
	return s.freeze(unapplied)
}

func (s *State) freeze(unapplied []Commit) *Frozen {
	ledger := s.books.ledger.Clone()
	for _, c := range unapplied {
		// The pipeline has made these records, so they parse. A claim fails only for a value that a
		// commit which failed halfway has claimed already.
		_ = s.books.parse(s.books.zone, c.Records)
		for i := range s.books.pointers {
			_ = ledger.Claim(&s.books.pointers[i])
		}
	}
	return &Frozen{Index: s.tree.Snapshot(), Seq: s.books.seq, Hold: s.space.Hold(ledger)}
}

// Thaw gives back what f has kept.
func (s *State) Thaw(f *Frozen) {
	f.Index.Release()
	s.space.Unhold(f.Hold)
}

// Accounts are all that the state believed at one moment.
type Accounts struct {
	// Superblock is the last checkpoint's.
	Superblock superblock.Superblock
	Totals     superblock.Totals
	Ledger     *datazone.Ledger
	History    *history.Snapshot
	// Lossy says that the ledger may count values whose keys were lost, and Unreliable that it means nothing.
	Lossy, Unreliable bool
	// Unaccounted counts the blocks that are neither free nor known to be in use.
	Unaccounted int64
}

// FreezeWithAccounts is Freeze at a moment when the ledger agrees with the index.
func (s *State) FreezeWithAccounts(unapplied []Commit) (*Frozen, Accounts, error) {
	err := s.lockSwept()
	defer s.unlock()
	if err != nil {
		return nil, Accounts{}, err
	}
	return s.freeze(unapplied), Accounts{
		Superblock: s.last.sb, Totals: s.books.totals, Ledger: s.books.ledger.Clone(), Unaccounted: s.space.Stats().Unaccounted,
		History: s.books.history.Snapshot(s.books.seq),
		Lossy:   s.last.sb.Recount || s.books.lossy(), Unreliable: s.books.unreliable || s.Failure() != nil,
	}, nil
}
