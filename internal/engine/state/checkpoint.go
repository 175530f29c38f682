package state

import (
	"math"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/history"
	"github.com/untorn-kv/untorn/internal/engine/space"
)

// lastCheckpoint is the one that both superblock copies name.
type lastCheckpoint struct {
	sb       superblock.Superblock
	savedMap *datazone.SavedMap
}

// A Checkpoint is the state at one journal position, on its way to the device.
type Checkpoint struct {
	// Superblock is the next one, but for its pointers, which are still the last one's.
	Superblock superblock.Superblock
	Tree       *index.Checkpoint
	Ledger     *datazone.Ledger
	// Plot is the blocks that it may write, and Allowance says how it may use them.
	Plot      *datazone.Plot
	Allowance space.Allowance
	urgent    bool
	// Map is the last checkpoint's, until the saver replaces it.
	Map *datazone.SavedMap
	// History is the log of deletes, whose blobs count as the index's.
	History *history.Checkpoint
	// Savepoint says that its blocks are to be held, and that the superblocks are to go on naming it.
	Savepoint bool

	// The saver notes here the index blobs that it wrote and dropped, and the map's dropped blocks.
	Written, Dropped []datazone.Pointer
	DroppedMap       []datazone.Run

	settled settled
}

// Superblock returns the last checkpoint's.
func (s *State) Superblock() superblock.Superblock {
	s.lock()
	defer s.unlock()
	return s.last.sb
}

// MapRuns returns the blocks of the last checkpoint's space map, which the ledger does not mark.
func (s *State) MapRuns() []datazone.Run {
	s.lock()
	defer s.unlock()
	return s.last.savedMap.Runs(s.Zone())
}

// BeginCheckpoint freezes the state between two commits. Only one checkpoint may be under way, and its
// caller releases its Tree. It returns nil if frozen views hold a part of the room that the checkpoint needs.
//
// An urgent checkpoint is for a write that lacks room. It pushes all changes into the tree and packs the leaves, as far as its room goes.
func (s *State) BeginCheckpoint(urgent bool) (*Checkpoint, error) {
	s.space.AwaitPins() // Reads may still keep the blocks that the last checkpoint gave up.
	_ = s.lockSwept()   // Failure returns its error.
	defer s.unlock()
	if err := s.health.Commit(); err != nil {
		return nil, err
	}
	if err := s.Failure(); err != nil {
		return nil, err
	}
	plot, allowance := s.space.SetAside(urgent)
	if plot == nil {
		return nil, nil
	}
	s.tree.SetWriteThrough(!allowance.BufferAll)
	if urgent && allowance.Pack {
		s.tree.BorrowNext()
	}
	if allowance.Cramped {
		s.tree.SetRewriteBytes(math.MaxInt64)
	} else {
		s.tree.SetRewriteBytes(rewriteBytes(&s.last.sb))
	}
	c := &Checkpoint{
		Superblock: s.last.sb, Tree: s.tree.Checkpoint(), Ledger: s.books.ledger.Clone(), Map: s.last.savedMap,
		Plot: plot, Allowance: allowance, urgent: urgent,
	}
	s.beginLogCheckpoint(c)
	s.beginDropping()
	c.Superblock.Epoch++
	c.Superblock.Followed = s.books.followed
	s.beginSavepoint(c)
	c.Superblock.JournalSeq, c.Superblock.Totals = s.books.seq+1, s.books.totals
	c.Superblock.Recount = c.Superblock.Recount || s.books.lossy()
	return c, nil
}

// SaveIndex saves c's index, and returns its root. It needs no lock.
func (s *State) SaveIndex(c *Checkpoint, w index.Saver, drain func() error, hurry func() bool) (root []byte, err error) {
	losses := s.tree.Stats().Losses
	a := &c.Allowance
	root, err = c.Tree.Save(w, index.SaveOptions{
		RoomBlocks: a.TierBlocks, LimitBlocks: a.LimitBlocks, Pack: a.Pack, Tidy: a.Pack && c.urgent,
		Drain: drain, Hurry: hurry, Insist: s.loader.insist,
		Superseded: func(key, entry []byte) error { return c.supersede(s.Zone(), key, entry) },
	})
	if s.tree.Stats().Losses > losses {
		c.Superblock.Recount = true
		s.LogLoss()
	}
	return root, err
}

// EndCheckpoint frees the blobs of the checkpoint before c, now that both superblock
// copies name c. It returns [State.Dirty].
func (s *State) EndCheckpoint(c *Checkpoint) (dirty int64, err error) {
	c.Tree.Saved()
	mapBlocks := datazone.CountBlocks(c.Map.Runs(s.Reader().Zone))
	// A sweep that began meanwhile reads blobs which are about to be freed.
	_ = s.lockSwept() // The next checkpoint will meet its failure.
	defer s.unlock()
	defer s.endDropping()
	defer s.publishTotals() // Whoever then sees no unsettled write finds the space exact too.
	for _, item := range c.Tree.Finish() {
		if _, err := c.settled.add(s.Zone(), item.Key, item.Loc); err != nil {
			return 0, err
		}
	}
	s.books.history.Checkpointed(c.History)
	s.last = lastCheckpoint{sb: c.Superblock, savedMap: c.Map}
	s.version.Store(int64(c.Superblock.Version()))
	if err := s.releaseSettled(&c.settled); err != nil {
		return 0, err
	}
	freed, err := s.books.ledger.Reindex(c.Written, c.Dropped)
	if err != nil {
		return 0, err
	}
	return s.Dirty(), s.space.Checkpointed(&space.Checkpointed{
		Books: s.books.forSpace(), Seq: c.Superblock.JournalSeq - 1,
		Plot: c.Plot, Written: c.Written, MapBlocks: mapBlocks, Freed: append(freed, c.DroppedMap...), Packed: c.Tree.Packed(),
		// A later commit may have freed the other values of a shared block, so the blocks wait for that commit's confirmation.
		Settled: s.books.freed, SettledSeq: s.books.written,
	})
}
