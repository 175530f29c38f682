package state

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/space"
)

// sweepStepKeys is how many keys a sweep accounts for each time that it has the lock.
const sweepStepKeys = 1024

// A sweep takes the keys of a large range delete out of the ledger and the totals.
// The delete has taken effect already, and commits go on between the sweep's steps.
type sweep struct {
	// before is the index as it was just before the delete.
	before *index.TieredSnapshot
	// rest is the keys that are still counted. It needs the lock.
	rest keyrange.Range
	done chan struct{}
}

// read lists the first keys of r. It needs no lock.
func (w *sweep) read(r keyrange.Range, page *index.Page) (more bool, err error) {
	return w.before.Scan(index.Query{Start: r.Start, End: r.End, Limit: sweepStepKeys}, page)
}

// sweepStep accounts for what read returned. If that failed, it reads again, and insists.
func (s *books) sweepStep(w *sweep, page *index.Page, more bool, err error) error {
	if err != nil {
		err = s.loader.insist(err, func() (err error) {
			more, err = w.read(w.rest, page)
			return err
		})
	}
	var damage *index.DamageError
	if err != nil && !errors.As(err, &damage) {
		return err
	}
	for _, item := range page.Items {
		if err := s.forget(item.Key, item.Loc); err != nil {
			return err
		}
	}
	s.missed = s.missed || damage != nil && !damage.Recorded
	switch {
	case !more:
		w.rest = keyrange.Nothing
	case damage != nil:
		w.rest.Start = damage.End
	default:
		w.rest.Start = keyrange.Next(page.Items[len(page.Items)-1].Key)
	}
	return nil
}

// sweepAll finishes a sweep at once.
func (s *books) sweepAll(w *sweep) error {
	var page index.Page
	for !w.rest.Empty() {
		more, err := w.read(w.rest, &page)
		if err := s.sweepStep(w, &page, more, err); err != nil {
			return err
		}
	}
	return nil
}

// beginSweep is for a range delete that has left its keys in before.
func (s *books) beginSweep(before *index.TieredSnapshot, start, end []byte) error {
	w := &sweep{before: before, rest: keyrange.Range{Start: bytes.Clone(start), End: bytes.Clone(end)}, done: make(chan struct{})}
	if !s.replaying {
		s.begun = append(s.begun, w)
		return nil
	}
	defer before.Release()
	err := s.sweepAll(w)
	// The sweep has insisted already. The record must not be tried again: it would find no keys left to count.
	var unreadable *unreadableError
	if errors.As(err, &unreadable) {
		return fmt.Errorf("the index of a deleted range cannot be read: %w", unreadable.err)
	}
	return err
}

// startSweeps gives each sweep that the last commit began a goroutine. It needs the lock.
func (s *State) startSweeps() {
	for _, w := range s.books.begun {
		s.sweeps = append(s.sweeps, w)
		s.sweeping.Add(1)
		s.sweptSinceCheckpoint = true
		go s.runSweep(w)
	}
	s.books.begun = nil
}

func (s *State) runSweep(w *sweep) {
	defer close(w.done)
	defer w.before.Release()
	var page index.Page
	for more := true; more; {
		var err error
		more, err = s.stepSweep(w, &page)
		if err != nil {
			s.health.Stop(err)
		}
	}
}

// stepSweep reads without the lock, so that no commit waits for the device.
func (s *State) stepSweep(w *sweep, page *index.Page) (more bool, err error) {
	pin, err := s.space.Pin()
	if err != nil {
		return false, nil // The store has closed, and what it holds no longer matters.
	}
	defer s.space.Unpin(pin)
	s.lock()
	rest := w.rest
	s.unlock()
	if !rest.Empty() {
		more, err = w.read(rest, page)
	}

	s.lock()
	defer s.unlock()
	if w.rest.Empty() { // Someone who could not wait has finished it.
		return false, nil
	}
	s.books.freed = s.books.freed[:0]
	err = s.swept(s.books.sweepStep(w, page, more, err))
	return !w.rest.Empty(), err
}

// swept publishes what sweeps have accounted for. After an error the ledger is not
// to be saved, and all sweeps end. It needs the lock.
func (s *State) swept(err error) error {
	if err != nil {
		err = fmt.Errorf("free the space of a deleted range: %w", IndexError(err))
		s.fail(err)
		for _, w := range s.sweeps {
			w.rest = keyrange.Nothing
		}
	}
	s.publishTotals()
	s.space.Applied(&space.Applied{Books: s.books.forSpace(), Seq: s.books.written, Freed: s.books.freed})
	s.sweeps = slices.DeleteFunc(s.sweeps, func(w *sweep) bool { return w.rest.Empty() })
	s.sweeping.Store(int64(len(s.sweeps)))
	return err
}

// AwaitSweeps returns once the totals and the free space show the range deletes that
// have been applied so far.
func (s *State) AwaitSweeps() {
	for _, w := range s.sweepsNow() {
		<-w.done
	}
}

// YieldToSweeps waits, for no longer than limit, until the space of the range deletes so far has been
// freed, and until the checkpoint that drops their keys from the index has ended, if that is under way.
func (s *State) YieldToSweeps(limit time.Duration) {
	var pending []chan struct{}
	for _, w := range s.sweepsNow() {
		pending = append(pending, w.done)
	}
	if dropping := s.dropping.Load(); dropping != nil {
		pending = append(pending, *dropping)
	}
	if len(pending) == 0 {
		return
	}
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for _, done := range pending {
		select {
		case <-done:
		case <-timer.C:
			return
		}
	}
}

// Dropping says that the checkpoint under way drops the keys of a large range delete from the index. That
// takes far longer than the journal that it covers would suggest, and the sweep has delayed its start.
func (s *State) Dropping() bool { return s.dropping.Load() != nil }

// beginDropping and endDropping come when a checkpoint begins and ends. They need the lock.
func (s *State) beginDropping() {
	if s.sweptSinceCheckpoint {
		s.dropping.Store(new(make(chan struct{})))
	}
	s.sweptSinceCheckpoint = false
}

func (s *State) endDropping() {
	if dropping := s.dropping.Swap(nil); dropping != nil {
		close(*dropping)
	}
}

func (s *State) sweepsNow() []*sweep {
	if s.sweeping.Load() == 0 {
		return nil
	}
	s.lock()
	defer s.unlock()
	return slices.Clone(s.sweeps)
}

// lockSwept takes the lock at a moment when the ledger agrees with the index. It
// finishes any sweep that begins while it waits for the others. The caller has the
// lock even if there is an error.
func (s *State) lockSwept() (err error) {
	s.AwaitSweeps()
	s.lock()
	if len(s.sweeps) == 0 {
		return nil
	}
	s.books.freed = s.books.freed[:0]
	for i := 0; i < len(s.sweeps) && err == nil; i++ {
		err = s.books.sweepAll(s.sweeps[i])
	}
	return s.swept(err)
}
