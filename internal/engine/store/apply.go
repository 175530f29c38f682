package store

import (
	"fmt"
	"math"
	"time"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/engine/state"
)

const (
	// quickWork is applied by the goroutine that published it, since waking another would take longer.
	quickWork = 6
	// statsPatience is how long Stats waits for the applier. That runs out only if a read of the index hangs.
	statsPatience = 2 * time.Second
)

// Start runs the applier, until Close. Without it, commits are applied only by the calls that need them to be.
func (s *Store) Start() {
	s.running.Go(s.logLosses)
	s.running.Go(func() {
		for {
			select {
			case <-s.wake:
				s.ApplyDue()
			case <-s.stop:
				return
			}
		}
	})
}

// logLosses has a goroutine of its own, because the host's logger may block, or make a call that waits for the applier.
func (s *Store) logLosses() {
	for {
		select {
		case <-s.lost:
			s.LogLoss()
		case <-s.stop:
			return
		}
	}
}

func (s *Store) stopApplier() {
	select {
	case <-s.stop:
	default:
		close(s.stop)
	}
	s.running.Wait()
	select {
	case <-s.lost:
		s.LogLoss()
	default:
	}
}

func (s *Store) wakeApplier() {
	s.wake.Raise()
}

// ApplyDue applies commits until none is left, or until a view holds the next one back.
func (s *Store) ApplyDue() {
	for more := true; more; {
		s.applying <- struct{}{}
		more = s.applyNextAndUnlock(0)
	}
}

// applyIfQuick applies the first commits in the queue, while they are short and nobody else is applying. It says
// whether the applier can be left asleep. That is also so if a view holds a commit back, since the view's end wakes the applier.
func (s *Store) applyIfQuick() (done bool) {
	for left := int64(quickWork); !done; {
		s.mu.Lock()
		all := s.queue.all()
		if len(all) > 0 {
			left -= all[0].work
		}
		s.mu.Unlock()
		if len(all) == 0 || left < 0 {
			return len(all) == 0
		}
		select {
		case s.applying <- struct{}{}:
			done = !s.applyNextAndUnlock(0) || len(all) == 1
		default:
			return false
		}
	}
	return true
}

// CatchUp returns once all the commits that are visible now have been applied, or applying one has failed.
func (s *Store) CatchUp() {
	for seq := s.LatestSeq(); s.Seq() < seq && s.Failure() == nil; {
		s.applying <- struct{}{}
		s.applyNextAndUnlock(seq)
	}
}

// AwaitSweeps returns once the totals and the free space show the range deletes that are visible now.
func (s *Store) AwaitSweeps() {
	s.CatchUp()
	s.State.AwaitSweeps()
}

// awaitApplier is CatchUp for a caller that must neither read the device nor wait for it long.
func (s *Store) awaitApplier() {
	s.mu.Lock()
	defer s.mu.Unlock()
	seq, impatient := s.LatestSeq(), false
	behind := func() bool {
		all := s.queue.all()
		return len(all) > 0 && all[0].Last <= seq && !impatient && s.Failure() == nil && s.health.Read() == nil
	}
	if !behind() {
		return
	}
	defer time.AfterFunc(statsPatience, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		impatient = true
		s.progress.Broadcast()
	}).Stop()
	s.urgent = max(s.urgent, seq)
	for s.wakeApplier(); behind(); {
		s.progress.Wait()
	}
}

// applyNextAndUnlock is applyNext, and then lets go of s.applying.
func (s *Store) applyNextAndUnlock(urgent uint64) (applied bool) {
	applied, lost, err := s.applyNext(urgent)
	s.unlockAndReport(lost, err)
	return applied
}

// unlockAndReport lets go of s.applying, and then reports damage or a failure. A failure is logged at once, and the host's logger may call the engine.
func (s *Store) unlockAndReport(lost bool, failure error) {
	<-s.applying
	if failure != nil {
		s.health.Stop(failure)
	} else if lost {
		s.lost.Raise()
	}
}

// applyNext applies the oldest commit in the queue, and says whether it did. If views hold that commit back, it freezes them,
// but only if the commit ends at or before the journal block urgent, or the backlog is too large. It needs s.applying.
func (s *Store) applyNext(urgent uint64) (applied, lost bool, err error) {
	s.mu.Lock()
	all := s.queue.all()
	if len(all) == 0 {
		s.mu.Unlock()
		return false, false, nil
	}
	c := all[0].Commit
	if urgent = max(urgent, s.urgent); s.queue.total.exceeds(s.backlogLimit(), 1) {
		urgent = all[len(all)-1].Last
	}
	s.mu.Unlock()

	if s.HoldsBack(c.Last) {
		if c.Last > urgent {
			return false, false, nil
		}
		s.freezeBefore(urgent)
	}
	s.spareNote, lost, err = s.Apply(&c, s.spareNote[:0])
	s.Dirty()

	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.progress.Broadcast()
	if err != nil {
		return false, false, err
	}
	s.queue.pop()
	if len(s.notes)+len(s.spareNote) <= maxNoteBytes {
		s.notes = append(s.notes, s.spareNote...)
	}
	if cap(s.spareNote) > maxNoteBytes {
		s.spareNote = nil
	}
	return true, lost, nil
}

// freezeBefore freezes the views whose moments lie before a journal block. It needs s.applying.
func (s *Store) freezeBefore(seq uint64) {
	// The pin keeps Close from freeing the index meanwhile. After Close no commit can be applied either.
	if pin, err := s.Space().Pin(); err == nil {
		defer s.Space().Unpin(pin)
		s.FreezeBefore(seq, func(upTo uint64) *state.Frozen {
			// The applier may be waiting for one of these views to end, and the end of a frozen view wakes nobody.
			s.wakeApplier()
			return s.Freeze(s.unappliedUpTo(upTo))
		})
	}
}

func (s *Store) unappliedUpTo(seq uint64) []state.Commit {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queue.upTo(seq)
}

// FreezeViews makes every view hold its own blocks, and keep no commit from being applied.
func (s *Store) FreezeViews() {
	s.CatchUp()
	s.applying <- struct{}{}
	defer func() { <-s.applying }()
	s.freezeBefore(math.MaxUint64)
}

// PressViews is for whoever lacks the blocks that views keep. It takes the mildest step that may free
// some: it applies the commits that views hold back, or else it calls [view.Source.Press]. If only a
// savepoint keeps the blocks, it stops all writing, since nothing can end that to make room.
func (s *Store) PressViews() {
	switch {
	case s.HoldsBack(s.LatestSeq()):
		s.FreezeViews()
	case s.Space().InSavepoint() && s.Source.Stats().Open == 0:
		s.health.Stop(fmt.Errorf("%w: it has no room for the changes beside its earlier state", fault.ErrFull))
	default:
		s.Press()
	}
}
