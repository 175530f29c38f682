package commit

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

var errDevice = errors.New("the device failed")

func wantResult(t *testing.T, what string, result <-chan error, want error) {
	t.Helper()
	select {
	case err := <-result:
		if !errors.Is(err, want) {
			t.Errorf("%s returns %v, want %v", what, err, want)
		}
	default:
		t.Errorf("%s is still waiting", what)
	}
}

func wantWaiting(t *testing.T, what string, result <-chan error) {
	t.Helper()
	if len(result) > 0 {
		t.Errorf("%s has returned too early", what)
	}
}

func (r *rig) await(id uint64) <-chan error { return start(func() error { return r.Wait(id) }) }

func TestCommitsAreAppliedInOrderHoweverTheDeviceEndsThem(t *testing.T) {
	inBubble(t, true, func(t *testing.T, r *rig) {
		r.write("a")
		second := r.await(r.write("b"))
		r.write("c")
		r.write("d")
		r.want(2, "[]")

		r.complete(2, nil)
		r.want(2, "[]")
		wantWaiting(t, "the second write", second)
		r.complete(1, nil)
		r.want(3, "[[a] [b]]")
		wantResult(t, "the second write", second, nil)
		r.complete(3, nil)
		r.want(3, "[[a] [b] [c d]]")

		// The second commit must not confirm the first, which was not durable when it was sent.
		for i, want := range []struct{ seq, mostConfirmed uint64 }{{1, 0}, {2, 0}, {3, 2}} {
			if c := r.applied[i]; c.Seq != want.seq || c.Confirmed > want.mostConfirmed {
				t.Errorf("commit %d is at block %d and confirms %d, want %+v", c.id, c.Seq, c.Confirmed, want)
			}
		}
	})
}

func TestPastHalfOfTheJournalCommitsYieldToASweep(t *testing.T) {
	inBubble(t, false, func(t *testing.T, r *rig) {
		r.sweeping = true
		for n := 1; n <= ringBlocks/2+3; n++ {
			start := time.Now()
			id, err := r.tryWrite(true, "a")
			if took := time.Since(start); err != nil || r.acks.last.Load() != id || took > 0 != (n > ringBlocks/2) {
				t.Fatalf("commit %d took %v, and returns %v", n, took, err)
			}
		}
	})
}

func TestTheBrakeStretchesAJournalOverALongSweep(t *testing.T) {
	const ring = 16384
	var total, last time.Duration
	for used := int64(1); used <= ring*3/4; used++ {
		wait := brake(1, used, ring)
		if wait < last || wait > 20*time.Millisecond {
			t.Fatalf("at block %d a commit waits %v, and the one before %v", used, wait, last)
		}
		total, last = total+wait, wait
	}
	if total < 5*time.Second || brake(1, ring, ring) != last {
		t.Errorf("three quarters of the journal last %v, and its last block waits %v", total, brake(1, ring, ring))
	}
}

func TestAfterAFailedCommitNoLaterOneIsAcknowledged(t *testing.T) {
	inBubble(t, true, func(t *testing.T, r *rig) {
		before := r.write("before")
		r.complete(1, nil)
		failed, durable, open := r.await(r.write("a")), r.await(r.write("b")), r.await(r.write("c"))
		r.complete(3, nil)
		r.complete(2, errDevice)

		r.want(3, "[[before]]")
		wantResult(t, "the failed write", failed, errDevice)
		wantResult(t, "the durable write after it", durable, fault.ErrFailed)
		wantResult(t, "the write that was never sent", open, fault.ErrFailed)
		wantResult(t, "the write before the failure", r.await(before), nil)
		if _, err := r.tryWrite(true, "d"); !errors.Is(err, fault.ErrFailed) {
			t.Errorf("a new write gets %v", err)
		}
	})
}

// fillJournal writes until a commit has to wait, and returns that one's ID.
func (r *rig) fillJournal() uint64 {
	for range ringBlocks {
		r.write("a")
	}
	return r.write("waits")
}

func TestAFullJournalWaitsForACheckpoint(t *testing.T) {
	inBubble(t, false, func(t *testing.T, r *rig) {
		blocked := r.await(r.fillJournal())
		wantWaiting(t, "a write past the journal's end", blocked)
		if b := r.Backlog(); !b.Blocked || !b.Unsaved || b.Used != ringBlocks || !r.checkpointIsWanted() {
			t.Errorf("no checkpoint is wanted, or the backlog is wrong: %+v", b)
		}
		r.Checkpointed(2, 1, 0)
		synctest.Wait()
		wantResult(t, "that write", blocked, nil)
		if last := r.applied[ringBlocks]; last.Epoch != 2 || last.Seq != ringBlocks+1 {
			t.Errorf("it is at block %d, after checkpoint %d", last.Seq, last.Epoch)
		}
	})
}

func TestTooMuchChangedIndexWaitsForACheckpoint(t *testing.T) {
	inBubble(t, false, func(t *testing.T, r *rig) {
		r.dirty = 101
		r.write("a")
		blocked := r.await(r.write("b"))
		wantWaiting(t, "the second write", blocked)
		if !r.checkpointIsWanted() {
			t.Error("no checkpoint is wanted")
		}
		// What a checkpoint cannot clean must not stop writers for ever.
		r.Checkpointed(2, 1, 1001)
		synctest.Wait()
		wantResult(t, "the second write", blocked, nil)
	})
}

func TestAFailureElsewhereWakesEveryoneWhoWaits(t *testing.T) {
	inBubble(t, false, func(t *testing.T, r *rig) {
		blocked := r.await(r.fillJournal())
		large := strings.Fields(strings.Repeat(strings.Repeat("k", 4000)+" ", 10))
		r.write(large...) // It takes the open commit's share for large writes.
		inLine := start(func() error {
			_, err := r.tryWrite(true, large...)
			return err
		})
		calls := map[string]<-chan error{"Wait": blocked, "a writer in line": inLine, "Flush": start(r.Flush), "Confirm": start(r.Confirm)}
		for name, result := range calls {
			wantWaiting(t, name, result)
		}
		r.health.Stop(errDevice)
		synctest.Wait()
		for name, result := range calls {
			wantResult(t, name, result, errDevice)
		}
	})
}

func TestAnIdlePipelineConfirmsItsLastWriteTwiceAndThenRests(t *testing.T) {
	inBubble(t, false, func(t *testing.T, r *rig) {
		r.write("a")
		time.Sleep(2 * idleSpell)
		r.want(0, "[[a] [] []]")
		time.Sleep(time.Hour)
		r.want(0, "[[a] [] []]")
		if first, second := r.applied[1].Confirmed, r.applied[2].Confirmed; first < 1 || second < 1 {
			t.Errorf("the empty commits confirm blocks %d and %d", first, second)
		}
	})
}

func TestACheckpointConfirmsWithNoEmptyCommit(t *testing.T) {
	inBubble(t, false, func(_ *testing.T, r *rig) {
		r.write("a")
		r.Checkpointed(2, 1, 0)
		time.Sleep(time.Hour)
		r.want(0, "[[a]]")
	})
}

func TestCloseFinishesTheWritesThatWereAdmitted(t *testing.T) {
	inBubble(t, true, func(t *testing.T, r *rig) {
		r.write("a")
		r.write("b")
		last := r.write("c")
		closing := start(func() error {
			r.shutDown()
			return nil
		})
		if _, err := r.tryWrite(true, "late"); !errors.Is(err, fault.ErrClosed) {
			t.Errorf("a write during Close gets %v", err)
		}
		for n := range 3 {
			wantWaiting(t, "Close", closing)
			r.complete(n+1, nil)
		}
		wantResult(t, "Close", closing, nil)
		wantResult(t, "the last write", r.await(last), nil)
		r.want(3, "[[a] [b] [c]]")
	})
}

// The mover may still be on its way to a Flush when the pipeline has closed.
func TestFlushReturnsAfterClose(t *testing.T) {
	inBubble(t, false, func(t *testing.T, r *rig) {
		r.write("a")
		r.shutDown()
		wantResult(t, "Flush", start(r.Flush), nil)
	})
	inBubble(t, false, func(t *testing.T, r *rig) {
		r.fillJournal()
		r.health.Stop(errDevice)
		r.shutDown()
		wantResult(t, "Flush with a write that was never sent", start(r.Flush), errDevice)
	})
}

func TestManyWritersAreEachAppliedOnceAndInTheirOrder(t *testing.T) {
	const writers, writes = 16, 200
	inBubble(t, false, func(t *testing.T, r *rig) {
		done := make(chan struct{})
		defer close(done)
		go r.checkpointUntil(done)
		var running sync.WaitGroup
		for writer := range writers {
			running.Go(func() {
				for n := range writes {
					waits := (n+writer)%3 != 0
					id, err := r.tryWrite(waits, fmt.Sprint(writer, n))
					if waits && err == nil {
						err = r.Wait(id)
					}
					if err != nil {
						t.Error(err)
					}
				}
			})
		}
		running.Wait()
		r.shutDown()

		var next [writers]int
		seq := uint64(1)
		for _, c := range r.applied {
			if c.Seq != seq || c.Confirmed >= c.Seq {
				t.Fatalf("commit %d is at block %d and confirms %d, want it at %d", c.id, c.Seq, c.Confirmed, seq)
			}
			seq = c.Last() + 1
			for _, key := range c.keys {
				var writer, n int
				if _, err := fmt.Sscan(key, &writer, &n); err != nil || n != next[writer] {
					t.Fatalf("write %q is out of order", key)
				}
				next[writer]++
			}
		}
		if got := r.Stats().Deletes; got != writers*writes {
			t.Errorf("%d writes are acknowledged", got)
		}
	})
}

// checkpointUntil frees the journal up to the last applied commit, whenever that is wanted.
func (r *rig) checkpointUntil(done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		case <-r.CheckpointWanted():
		}
		r.fakes.Lock()
		seq := r.applied[len(r.applied)-1].Last()
		r.fakes.Unlock()
		r.Checkpointed(1, seq, 0)
	}
}

func TestWorthSending(t *testing.T) {
	for _, c := range []struct {
		name                   string
		open, inFlight, coming int64
		async, want            bool
	}{
		{"a lone writer", 1, 0, 0, false, true},
		{"the first writer back of many", 1, 0, 99, false, false},
		{"half of the writers", 50, 0, 50, false, true},
		{"as many as are in flight and coming", 50, 30, 20, false, true},
		{"fewer than that", 49, 30, 20, false, false},
		{"a quarter of those in flight, and nobody coming", 20, 80, 0, false, true},
		{"a straggler", 19, 80, 0, false, false},
		{"an asynchronous straggler", 1, 80, 0, true, true},
		{"an asynchronous write with writers coming", 1, 80, 1, true, false},
	} {
		if got := worthSending(c.open, c.inFlight, c.coming, c.async); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
