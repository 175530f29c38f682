package datazone

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

func TestAllocatorGivesEachBlockOnce(t *testing.T) {
	rng := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	b := newBench(t, 3*RegionBlocks+37)
	busy, a := make([]bool, b.zone.Blocks), &b.space.alloc
	var taken []Run
	for range testenv.Scale(3000) {
		n := min(a.free, rng.Int64N(90))
		var runs []Run
		if class := Class(rng.IntN(int(classCount))); class != ClassIndex {
			runs = a.take(class, n, nil)
		} else {
			var err error
			plot := b.space.SetAside(min(a.free, n+rng.Int64N(200)))
			runs, err = plot.take(n, rng.IntN(2) == 0, nil)
			b.must(err)
			b.space.PutBack(plot)
		}
		for _, run := range runs {
			if slices.Contains(busy[run.Start:run.End()], true) {
				t.Fatalf("%v was not free", run)
			}
			copy(busy[run.Start:], slices.Repeat([]bool{true}, int(run.Blocks)))
		}
		for taken = append(taken, runs...); len(taken) > 0 && (a.free == 0 || rng.IntN(3) == 0); {
			i := rng.IntN(len(taken))
			a.flip(taken[i], +1)
			clear(busy[taken[i].Start:taken[i].End()])
			taken = slices.Delete(taken, i, i+1)
		}
		if CountBlocks(runs) != n || a.free+CountBlocks(taken) != b.zone.Blocks {
			t.Fatalf("asked for %d and got %v; %d are free and %d taken", n, runs, a.free, CountBlocks(taken))
		}
	}
}

func TestClassesStayApartAndLieEndToEnd(t *testing.T) {
	a := &newBench(t, 20*RegionBlocks).space.alloc
	var small, large []Run
	for range 100 {
		small, large = a.take(ClassSmall, 3, small), a.take(ClassLarge, 17, large)
	}
	if len(small) != 1 || len(large) != 1 {
		t.Errorf("small values lie in %v, and large ones in %v", small, large)
	}
}

func TestPlotKeepsToWhatWasSetAside(t *testing.T) {
	b := newBench(t, 1000)
	b.writer.Plot = b.space.SetAside(100)
	near, err := b.writer.Write([]byte("root"))
	b.must(err)
	far, err := b.writer.WriteApart([]byte("root"))
	b.must(err)
	if b.parse(far).Address()-b.parse(near).Address() != 99*blockSize {
		t.Error("the spare copy is not at the plot's other end")
	}
	if _, err := b.writer.Write(make([]byte, 98*blockSize+1)); err == nil {
		t.Error("a blob passed the plot's end")
	}
}

func TestLargeCopyAtThePlotsFarEndIsOneRun(t *testing.T) {
	b := newBench(t, 1000)
	b.writer.Plot = b.space.SetAside(200)
	far, err := b.writer.WriteApart(make([]byte, 100*blockSize))
	b.must(err)
	if p := b.parse(far); p.scattered || p.Blocks() != 100 {
		t.Errorf("its pointer has %d bytes", len(far))
	}
}

func (b *bench) wantSpace(free, waiting, held int64) {
	b.Helper()
	if s := b.space; s.Free() != free || s.Waiting() != waiting || s.Held() != held {
		b.Fatalf("%d are free, %d waiting and %d held; want %d, %d and %d", s.Free(), s.Waiting(), s.Held(), free, waiting, held)
	}
}

// occupy is what replay does with a value.
func (b *bench) occupy(p *Pointer) {
	b.Helper()
	b.must(b.space.Occupy(b.ledger, p))
	b.must(b.ledger.Claim(p))
}

func TestFreedBlocksWaitForConfirmationAndForReads(t *testing.T) {
	b := newBench(t, 100)
	b.occupy(b.whole(Run{0, 7}))
	b.space.RetireValues([]Run{{0, 1}}, 10, 3)
	b.space.RetireValues([]Run{{1, 2}}, 11, 3)
	b.space.RetireIndex([]Run{{3, 4}}, 3)
	b.space.Reclaim(11, 3)
	b.wantSpace(93, 7, 0)
	b.space.Reclaim(9, 4)
	b.wantSpace(97, 3, 0)
	b.space.Reclaim(10, 4)
	b.wantSpace(98, 2, 0)
	if !b.space.Unconfirmed(10) || b.space.Unconfirmed(11) || !b.refused(b.space.Occupy(NewLedger(b.zone), b.whole(Run{2, 1}))) {
		t.Error("blocks 1 and 2 must be waiting for commit 11")
	}
	b.space.Reclaim(11, 4)
	b.wantSpace(100, 0, 0)
}

func TestHoldsKeepOnlyWhatTheyReach(t *testing.T) {
	b := newBench(t, 100)
	checkpoint := func(run Run) {
		b.occupy(b.whole(run))
		b.must(b.space.Checkpointed([]Pointer{*b.whole(run)}))
	}
	b.occupy(b.part(0, 0, 10))
	older := b.space.Hold(b.ledger.Clone())
	checkpoint(Run{1, 2}) // The first after a hold stores blobs that the hold shares.
	checkpoint(Run{3, 4})
	newer := b.space.Hold(b.ledger.Clone())
	b.occupy(b.whole(Run{7, 8}))
	b.space.RetireValues([]Run{{0, 15}}, 1, 0)
	b.space.Reclaim(1, 1)
	b.wantSpace(93, 0, 7)
	b.space.Unhold(newer)
	b.wantSpace(97, 0, 3)
	if held := b.space.HeldIn(Run{1, 50}); held != 2 {
		t.Errorf("%d blocks after the first are held, want 2", held)
	}
	b.space.Unhold(older)
	b.space.Unhold(older)
	b.wantSpace(100, 0, 0)
}

func TestOccupancy(t *testing.T) {
	b := newBench(t, 4*RegionBlocks)
	b.occupy(b.whole(Run{0, 5 * RegionBlocks / 2}))
	if got := b.space.Occupancy(4); !slices.Equal(got, []float64{1, 1, 0.5, 0}) {
		t.Errorf("got %v", got)
	}
}

func TestAHoldLetsGoOfWhatItsReaderHasRead(t *testing.T) {
	b := newBench(t, 100)
	values := []*Pointer{b.whole(Run{0, 3}), b.part(3, 0, 10), b.part(3, 10, 10)}
	for _, p := range values {
		b.occupy(p)
	}
	hold := b.space.Hold(b.ledger.Clone())
	b.space.RetireValues([]Run{{0, 4}}, 1, 0)
	b.space.Reclaim(1, 1)
	for i, held := range []int64{1, 1, 0} {
		b.space.LetGo(hold, values[i])
		b.wantSpace(100-held, 0, held)
	}
}

func TestAHoldTakenDuringACheckpointKeepsTheBlobsOfTwo(t *testing.T) {
	b := newBench(t, 100)
	b.space.SetAside(0)
	b.space.Hold(b.ledger.Clone())
	for block := range int64(3) {
		b.occupy(b.whole(Run{block, 1}))
		b.must(b.space.Checkpointed([]Pointer{*b.whole(Run{block, 1})}))
	}
	b.space.RetireIndex([]Run{{0, 3}}, 0)
	b.space.Reclaim(0, 1)
	b.wantSpace(98, 0, 2)
}
