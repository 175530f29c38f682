package space

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/health"
)

// A rig stands in for the store above a manager. Its tests run in a bubble of package synctest.
type rig struct {
	*Manager
	t      *testing.T
	ledger *datazone.Ledger
	// seq is the last commit.
	seq uint64
}

func inBubble(t *testing.T, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		zone := datazone.Zone{Blocks: 1024}
		r := &rig{t: t, ledger: datazone.NewLedger(zone)}
		blocks, err := datazone.NewSpace(r.ledger, &datazone.SavedMap{})
		r.must(err)
		r.Manager = New(health.New(health.Serving, slog.New(slog.DiscardHandler)), blocks, zone, datazone.Run{}, Books{}, &datazone.SavedMap{}, 0)
		test(r)
		if lost := r.Stats().Unaccounted; lost != 0 {
			t.Errorf("%d blocks are in no state", lost)
		}
	})
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// apply ends a commit, which confirms the one before it.
func (r *rig) apply(a Applied) {
	r.seq++
	a.Seq, a.Books = r.seq, Books{Confirmed: max(r.seq, 2) - 2, Usage: r.ledger.Usage()}
	r.Applied(&a)
	synctest.Wait()
}

func (r *rig) put(blocks int64) *datazone.Pointer {
	need := Need{Blocks: blocks}
	if !r.TryReserve(need, Ordinary) {
		r.t.Fatalf("there is no room for %d blocks", blocks)
	}
	var stage datazone.Stage
	defer stage.Reset()
	slot := stage.Add(make([]byte, blocks*blockdev.BlockSize), 1, datazone.ClassLarge)
	r.Place(&stage, need, nil)
	p, err := r.zone.Parse(stage.AppendPointer(nil, slot))
	r.must(err)
	r.must(r.ledger.Claim(&p))
	r.apply(Applied{Promised: need, Placed: blocks})
	return &p
}

func (r *rig) fill() { r.put(r.Pressure().Spare) }

// free deletes a value, and makes the two commits that confirm that.
func (r *rig) free(p *datazone.Pointer) {
	freed, err := r.ledger.Release(p, nil)
	r.must(err)
	r.apply(Applied{Freed: freed})
	if !r.Unconfirmed() {
		r.t.Error("what a commit frees does not wait for later ones")
	}
	r.apply(Applied{})
	r.apply(Applied{})
}

func (r *rig) wantSpare(when string, want int64) {
	r.t.Helper()
	if got := r.Pressure().Spare; got != want {
		r.t.Errorf("%s, %d blocks are spare, want %d", when, got, want)
	}
}

// queue starts a write that asks for room.
func (r *rig) queue(ctx context.Context, blocks int64) <-chan error {
	verdict := make(chan error, 1)
	go func() { verdict <- r.Reserve(ctx, Need{Blocks: blocks}, Ordinary) }()
	synctest.Wait()
	return verdict
}

var errWaiting, errNoRoom = errors.New("still waiting"), errors.New("no room can be made")

func (r *rig) wantVerdict(what string, verdict <-chan error, want error) {
	r.t.Helper()
	synctest.Wait()
	got := errWaiting
	if len(verdict) > 0 {
		got = <-verdict
	}
	if !errors.Is(got, want) {
		r.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestWritesGetRoomInTheOrderInWhichTheyCame(t *testing.T) {
	inBubble(t, func(r *rig) {
		small, large := r.put(4), r.put(7)
		r.fill()
		first, second := r.queue(context.Background(), 10), r.queue(context.Background(), 1)
		if len(r.Wanted()) == 0 {
			t.Error("nobody is asked to make room")
		}
		r.free(small)
		r.wantVerdict("the first write", first, errWaiting)
		r.wantVerdict("the second write, which would fit", second, errWaiting)
		if p := r.Pressure(); p.Short != 6 || r.TryReserve(Need{Blocks: 1}, Ordinary) {
			t.Errorf("%d blocks are short, or a new write has passed the line", p.Short)
		}
		if !r.TryReserve(Need{Blocks: 20}, Moving) {
			t.Error("the mover cannot pass the line")
		}
		r.Cancel(Need{Blocks: 20})
		r.free(large)
		r.wantVerdict("the first write", first, nil)
		r.wantVerdict("the second write", second, nil)
		r.wantSpare("with both promised", 0)
	})
}

func TestAWriteThatLeavesTheLineLetsTheNextOneOn(t *testing.T) {
	for want, leave := range map[error]func(r *rig, cancel func()){
		fault.ErrFull:    func(r *rig, _ func()) { r.Refuse(r.Pressure().First, errNoRoom) },
		context.Canceled: func(_ *rig, cancel func()) { cancel() },
	} {
		inBubble(t, func(r *rig) {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			first, second := r.queue(ctx, 5000), r.queue(context.Background(), 1)
			leave(r, cancel)
			r.wantVerdict("the first write", first, want)
			r.wantVerdict("the second write", second, nil)
		})
	}
}

func TestARefusalThatComesTooLateHitsNobody(t *testing.T) {
	inBubble(t, func(r *rig) {
		p := r.put(4)
		r.fill()
		first, second := r.queue(context.Background(), 4), r.queue(context.Background(), 4)
		served := r.Pressure().First
		r.free(p)
		r.Refuse(served, errNoRoom)
		r.wantVerdict("the first write", first, nil)
		r.wantVerdict("the second write", second, errWaiting)
		r.health.Drain()
		r.wantVerdict("the second write, at Close", second, fault.ErrClosed)
	})
}

func TestAPinKeepsOnlyWhatIsFreedAfterItBegan(t *testing.T) {
	inBubble(t, func(r *rig) {
		p := r.put(4)
		r.fill()
		earlier, err := r.Pin()
		r.must(err)
		r.free(p)
		r.wantSpare("under the earlier read", 0)
		later, err := r.Pin()
		r.must(err)
		r.wantSpare("under both", 0)
		r.Unpin(earlier)
		r.wantSpare("under the later read alone", 4)
		r.Unpin(later)
	})
}

func TestAwaitPinsAndCloseWaitForTheReadsThatAreRunning(t *testing.T) {
	inBubble(t, func(r *rig) {
		p := r.put(4)
		pin, err := r.Pin()
		r.must(err)
		r.free(p)
		returned := make(chan struct{}, 2)
		for _, call := range []func(){r.AwaitPins, r.Close} {
			go func() {
				call()
				returned <- struct{}{}
			}()
		}
		time.Sleep(10 * time.Millisecond)
		if _, err := r.Pin(); len(returned) > 0 || !errors.Is(err, fault.ErrClosed) {
			t.Errorf("%d calls have returned, and a new read gets %v", len(returned), err)
		}
		r.Unpin(pin)
		<-returned
		<-returned
	})
}

func TestAHoldKeepsItsOwnBlocksUntilItLetsGo(t *testing.T) {
	inBubble(t, func(r *rig) {
		first, second := r.put(4), r.put(7)
		hold := r.Hold(r.ledger.Clone())
		later := r.put(20)
		r.fill()
		for _, p := range []*datazone.Pointer{first, second, later} {
			r.free(p)
		}
		r.wantSpare("under the hold", 20)
		r.LetGo(hold, []datazone.Pointer{*first})
		r.wantSpare("with one value let go", 24)
		waiting := r.queue(context.Background(), 31)
		r.Unhold(hold)
		r.wantVerdict("a write that needs all three values' blocks", waiting, nil)
	})
}

func TestTiersKeepTheirRoomWhileTheVolumeCanGrow(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.SetCanGrow(true)
		r.books.Tiered = true
		r.put(r.Pressure().Spare)
		r.books.Tiered = true
		waiting := r.queue(context.Background(), 1)
		plot, allowance := r.SetAside(false)
		if room := allowance.TierBlocks; room < minTierBlocks {
			t.Errorf("beside a write that waits, the tiers get %d blocks", room)
		}
		r.must(r.Checkpointed(&Checkpointed{Books: r.books, Plot: plot}))
		r.wantVerdict("while the volume can grow", waiting, errWaiting)
		r.SetCanGrow(false)
		r.wantVerdict("once it cannot", waiting, nil)
		r.Cancel(Need{Blocks: 1})
	})
}

func TestLogOfDeletesGivesWayOnlyToAWriteThatItWouldLetIn(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.put(r.Spare(Ordinary))
		r.books.Usage.IndexBlocks, r.books.LogBlocks = 10, 10
		helps := func(over int64, rank Rank) bool {
			ctx, cancel := context.WithCancel(r.t.Context())
			defer synctest.Wait()
			defer cancel()
			go r.Reserve(ctx, Need{Blocks: r.Spare(rank) + over}, rank) //nolint:errcheck // It is cancelled.
			synctest.Wait()
			return r.Pressure().Shrunk
		}
		if helps(1, Replacing) {
			t.Error("a checkpoint is called for while the reserve is whole")
		}
		r.TryReserve(Need{Blocks: 4}, Replacing)
		defer r.Cancel(Need{Blocks: 4})
		if got := [...]bool{helps(4, Replacing), helps(5, Replacing), helps(5, Ordinary)}; got != [...]bool{true, false, false} {
			t.Errorf("with 4 blocks of the log in the reserve, a checkpoint helps: %v", got)
		}
	})
}
