package store

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/journal"
)

// replayWindowBytes of records have their index loaded together. One blob at a time,
// a large index would take minutes.
const replayWindowBytes = 256 << 10

// noteLag is how many commits later a commit's note comes, at the most.
const noteLag = 4

// A replayed is a commit, with what a later one has noted of it.
type replayed struct {
	*journal.Commit
	noted []byte
}

// A replayQueue is the commits that have been read and not yet handed over.
type replayQueue struct {
	commits []replayed
	bytes   int
	notes   []journal.Note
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
		}
	}
	q.commits, q.bytes = append(q.commits, replayed{Commit: c}), q.bytes+len(c.Records)
	return err
}

// take removes all commits but the last few.
func (q *replayQueue) take(leave int) []replayed {
	n := max(0, len(q.commits)-leave)
	window := q.commits[:n]
	q.commits, q.bytes = slices.Clone(q.commits[n:]), 0
	return window
}

// replay applies the journal after a checkpoint, a window of commits at a time.
// While one window is applied, the next is read and its index loaded. The notes count
// on the ledger that the live engine had, so useNotes is only for that very one.
func (s *Store) replay(blocks *datazone.Space, salvage *Salvage, useNotes bool) error {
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
	handOver := func(leave int) {
		window := queue.take(leave)
		loader.load(window)
		loaded <- window
	}
	r := journal.Replay{Ring: sb.Ring(), From: sb.JournalSeq, Epoch: sb.Epoch, Intact: s.valuesIntact}
	r.Apply = func(c *journal.Commit) error {
		commits++
		err := queue.add(c, useNotes)
		if queue.bytes >= replayWindowBytes {
			handOver(noteLag)
		}
		return err
	}
	if salvage != nil {
		r.Damage = salvage.BadCommit
	}
	end, err := r.Run(s.reader().Dev)
	handOver(0)
	close(loaded)
	if applyErr := <-applied; applyErr != nil {
		return applyErr
	}
	if err != nil {
		return err
	}
	if s.tree.Stats().Losses > 0 || s.state.missed && !sb.Recount {
		s.logLoss()
	}
	if end.Torn {
		s.log.Warn("the journal ends in a commit that did not reach the device whole; it is dropped", "block", end.Next)
	}
	if commits > 0 {
		s.log.Info("replayed the journal", "commits", commits)
	}
	return nil
}

// valuesIntact tells whether an unconfirmed commit's values arrived with it.
func (s *Store) valuesIntact(c *journal.Commit) (bool, error) {
	var scratch scratch // The state's own is busy with earlier commits.
	if err := scratch.parse(s.reader().Zone, c); err != nil {
		return false, err
	}
	// A torn value is what a crash leaves, so it is not counted as damage.
	reader := datazone.Reader{Dev: s.reader().Dev, Zone: s.reader().Zone, Mishaps: &datazone.Mishaps{}}
	err := reader.ReadEach(scratch.pointers, func(_ int, _ []byte, err error) error { return err })
	if errors.Is(err, fault.ErrCorrupt) {
		return false, nil
	}
	return err == nil, err
}

// replayWindow applies commits. Freed blocks come back by the rule of the live
// engine, no sooner: recovery must find the same values if it has to run again.
// And no later: churn may have been through every free block, the reserve's too.
func (s *Store) replayWindow(commits []replayed, blocks *datazone.Space) error {
	defer s.state.shrink()
	for _, c := range commits {
		err := s.state.parse(s.reader().Zone, c.Commit)
		if err == nil {
			err = s.state.apply(c.Commit, blocks, c.noted)
		}
		if err != nil {
			return fmt.Errorf("replay journal block %d: %w", c.Seq, err)
		}
		if !s.state.unreliable {
			blocks.RetireValues(s.state.freed, s.state.seq, 0)
			blocks.Reclaim(s.state.confirmed[1], math.MaxUint64)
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
