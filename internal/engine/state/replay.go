package state

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/journal"
)

// replayWindowBytes of records have their index loaded together. One blob at a time,
// a large index would take minutes.
const replayWindowBytes = 256 << 10

// Commits wait for their notes until this many bytes of records have followed them.
const noteLagBytes = 4 << 20

// A replayed is a commit, with what a later one has noted of it.
type replayed struct {
	*journal.Commit
	noted []byte
}

// A replayQueue is the commits that have been read and not yet handed over.
type replayQueue struct {
	commits []replayed
	// due counts the first commits, whose notes can no longer come, and dueBytes their records. bytes is that of all records.
	due, dueBytes, bytes int
	notes                []journal.Note
}

// add takes in a commit, and with useNotes gives its notes to the commits that they are about.
func (q *replayQueue) add(c *journal.Commit, useNotes bool) (err error) {
	if useNotes {
		q.notes, err = journal.ParseNotes(q.notes[:0], c.Records)
	}
	for _, note := range q.notes {
		i, found := slices.BinarySearchFunc(q.commits, note.Seq, func(c replayed, seq uint64) int { return cmp.Compare(c.Seq, seq) })
		if found {
			q.commits[i].noted = note.Replaced
			for q.due <= i {
				q.markDue()
			}
		}
	}
	q.commits, q.bytes = append(q.commits, replayed{Commit: c}), q.bytes+len(c.Records)
	for q.bytes-q.dueBytes > noteLagBytes {
		q.markDue()
	}
	return err
}

func (q *replayQueue) markDue() {
	q.dueBytes += len(q.commits[q.due].Records)
	q.due++
}

// takeDue removes the commits that are due.
func (q *replayQueue) takeDue() []replayed {
	window := q.commits[:q.due]
	q.commits, q.bytes = slices.Clone(q.commits[q.due:]), q.bytes-q.dueBytes
	q.due, q.dueBytes = 0, 0
	return window
}

// replay applies the journal after a checkpoint, a window of commits at a time.
// While one window is applied, the next is read and its index loaded. The notes count
// on the ledger that the live engine had, so useNotes is only for that very one.
func (s *State) replay(blocks *datazone.Space, salvage *Salvage, useNotes bool) error {
	sb := &s.last.sb
	loaded, applied := make(chan []replayed), make(chan error)
	go func() {
		var err error
		for window := range loaded {
			if err == nil {
				err = s.replayWindow(window, blocks)
			}
		}
		applied <- err
	}()

	var queue replayQueue
	commits, loader := 0, windowLoader{tree: s.tree}
	handOver := func(window []replayed) {
		loader.load(window)
		loaded <- window
	}
	r := journal.Replay{Ring: sb.Ring(), From: sb.JournalSeq, Epoch: sb.Epoch, Intact: s.valuesIntact}
	r.Apply = func(c *journal.Commit) error {
		commits++
		err := queue.add(c, useNotes)
		if queue.dueBytes >= replayWindowBytes {
			handOver(queue.takeDue())
		}
		return err
	}
	if salvage != nil {
		r.Damage = salvage.BadCommit
	}
	end, err := r.Run(s.Reader().Dev)
	handOver(queue.takeDue())
	close(loaded)
	if applyErr := <-applied; applyErr != nil {
		return applyErr
	}
	if err == nil {
		err = s.replayTail(queue.commits, blocks, useNotes)
	}
	if err != nil {
		return err
	}
	if s.tree.Stats().Losses > 0 || s.books.missed && !sb.Recount {
		s.LogLoss()
	}
	if end.Torn {
		s.log.Warn("the journal ends in a commit that did not reach the device whole; it is dropped", "block", end.Next)
	}
	if commits > 0 {
		s.log.Info("replayed the journal", "commits", commits)
	}
	return nil
}

// replayTail applies the last commits, whose notes the crash has cut off. They may be blind if none of
// them has reused a block that another one freed, and if the next checkpoint can do without those blocks.
func (s *State) replayTail(commits []replayed, blocks *datazone.Space, useNotes bool) error {
	b := &s.books
	b.blind = useNotes && !b.unstamped && !b.lossy() && s.tree.OverBudget() && s.takesOnlyFreeBlocks(commits, blocks)
	defer func() { b.blind = false }()
	(&windowLoader{tree: s.tree}).load(commits)
	return s.replayWindow(commits, blocks)
}

// takesOnlyFreeBlocks says whether some commits take no block that is in use before them, and leave ample room.
func (s *State) takesOnlyFreeBlocks(commits []replayed, blocks *datazone.Space) bool {
	b := &s.books
	spare := blocks.Free() - s.Zone().Blocks/16 - 2*s.tree.Bound().MaxBlocks(0, 0)
	for _, c := range commits {
		if b.parse(b.zone, c.Records) != nil {
			return false
		}
		for i := range b.pointers {
			for run := range b.pointers[i].Runs() {
				for range b.ledger.InUse(run) {
					return false
				}
				spare -= run.Blocks
			}
		}
		spare -= int64(len(c.Records)) / blockdev.BlockSize * 4 // The index grows too.
	}
	return spare > 0
}

// valuesIntact tells whether an unconfirmed commit's values arrived with it.
func (s *State) valuesIntact(c *journal.Commit) (bool, error) {
	var scratch scratch // The state's own is busy with earlier commits.
	if err := scratch.parse(s.Reader().Zone, c.Records); err != nil {
		return false, err
	}
	// A torn value is what a crash leaves, so it is not counted as damage.
	reader := datazone.Reader{Dev: s.Reader().Dev, Zone: s.Reader().Zone, Mishaps: &datazone.Mishaps{}}
	err := reader.ReadEach(scratch.pointers, func(_ int, _ []byte, err error) error { return err })
	if errors.Is(err, fault.ErrCorrupt) {
		return false, nil
	}
	return err == nil, err
}

// replayWindow applies commits. Freed blocks come back by the rule of the live
// engine, no sooner: recovery must find the same values if it has to run again.
// And no later: churn may have been through every free block, the reserve's too.
func (s *State) replayWindow(commits []replayed, blocks *datazone.Space) error {
	defer s.books.shrink()
	for _, c := range commits {
		s.books.prefetches = c.noted == nil && s.tree.OverBudget()
		err := s.books.parse(s.Reader().Zone, c.Records)
		if err == nil {
			err = s.books.apply(&Commit{First: c.Seq, Last: c.Last(), Confirmed: c.Confirmed}, blocks, c.noted)
		}
		if err != nil {
			return fmt.Errorf("replay journal block %d: %w", c.Seq, err)
		}
		if !s.books.unreliable {
			blocks.RetireValues(s.books.freed, s.books.seq, 0)
			blocks.Reclaim(s.books.confirmed.Twice, math.MaxUint64)
		}
	}
	return nil
}

// A windowLoader loads the index that a window of commits will change.
type windowLoader struct {
	tree    *index.Tiered
	records []journal.Record
}

// load only saves time, so it leaves errors for apply to meet.
func (l *windowLoader) load(commits []replayed) {
	if l.tree.OverBudget() {
		return // Most of the leaves would be evicted before their use. Apply loads a few at a time.
	}
	var absent [][]byte
	for _, c := range commits {
		l.records, _ = journal.ParseRecords(l.records[:0], c.Records, MaxKeyBytes)
		for i := range l.records {
			if r := &l.records[i]; r.Kind == journal.DeleteRange {
				_ = l.tree.PrefetchRange(r.Key, keyrange.End(r.Arg))
			} else if c.noted == nil && !l.tree.AtHand(r.Key) {
				absent = append(absent, r.Key)
			}
		}
	}
	_ = l.tree.Prefetch(absent)
}
