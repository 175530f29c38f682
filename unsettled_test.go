package untorn_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// The index of this many keys is several times the budget.
const blindKeys, blindValueBytes = 60_000, 200

var blindOptions = untorn.Options{IndexBytes: 512 << 10, CacheBytes: -1}

func overwriteAtRandom(t *testing.T, e *untorn.Engine, rng *rand.Rand, count int) {
	var b untorn.Batch
	for range count {
		b.Put(numbered(rng.IntN(blindKeys)), enginetest.Value(rng.Uint64(), blindValueBytes))
	}
	must(t, e.Apply(&b))
}

func TestOverwritesOfALargeIndexReadNothingAndSettleWhenIdle(t *testing.T) {
	disk, rng := enginetest.SimulatedVolume(t, 128<<20), rand.New(rand.NewPCG(testenv.Seed(t), 0))
	e := enginetest.Open(t, disk.Path(), blindOptions)
	enginetest.PutNumbered(t, e, blindKeys, blindValueBytes, 0)
	enginetest.Close(t, e)

	e = enginetest.Open(t, disk.Path(), blindOptions)
	release, before := enginetest.HoldCheckpoints(e), e.Stats()
	overwriteAtRandom(t, e, rng, 2000)
	after := e.Stats()
	release()
	if read := after.BytesRead - before.BytesRead; read > 64<<10 || after.Unsettled < 1000 || after.Keys > blindKeys+after.Unsettled {
		t.Errorf("the batch read %d bytes, and left %d keys with %d writes unsettled", read, after.Keys, after.Unsettled)
	}
	if n, err := e.Count(untorn.ScanOptions{}); n != blindKeys || err != nil {
		t.Errorf("Count = %d, %v", n, err)
	}
	enginetest.Verify(t, e)

	// The figures must be exact in the very first Stats that has no unsettled write, so this looks without a pause.
	s := e.Stats()
	for start := time.Now(); s.Unsettled > 0 && time.Since(start) < time.Minute; s = e.Stats() {
		runtime.Gosched()
	}
	if s.Unsettled > 0 || s.Keys != blindKeys || s.ValueBytes != before.ValueBytes || s.Space.Live != before.Space.Live {
		t.Errorf("%d keys have %d bytes, in %d; before, they had %d in %d", s.Keys, s.ValueBytes, s.Space.Live, before.ValueBytes, before.Space.Live)
	}
	enginetest.Verify(t, e)
}

// Verify counts every block afresh, so it finds one that is freed twice or never.
func TestUnsettledWritesAreCountedOnceThroughRangeDeletesAndKills(t *testing.T) {
	disk, rng := enginetest.SimulatedVolume(t, 128<<20), rand.New(rand.NewPCG(testenv.Seed(t), 0))
	e := enginetest.Open(t, disk.Path(), blindOptions)
	enginetest.PutNumbered(t, e, blindKeys, blindValueBytes, 0)
	var mostUnsettled int64
	for round := range testenv.Scale(6) {
		for range 12 {
			overwriteAtRandom(t, e, rng, 1+rng.IntN(800))
			must(t, e.Delete(numbered(rng.IntN(blindKeys))))
			if start := rng.IntN(blindKeys); rng.IntN(6) == 0 {
				must(t, e.DeleteRange(numbered(start), numbered(start+1<<rng.IntN(12))))
			}
		}
		mostUnsettled = max(mostUnsettled, e.Stats().Unsettled)
		enginetest.Verify(t, e)
		want := enginetest.Everything(t, e)
		disk = disk.Crash(uint64(round))
		enginetest.Close(t, e)
		e = enginetest.Open(t, disk.Path(), blindOptions)
		enginetest.WantEverything(t, e, want)
	}
	if mostUnsettled == 0 {
		t.Error("no write was blind")
	}
}

func TestAThousandSnapshotsCostAWriteNoMoreThanOne(t *testing.T) {
	const keys = 10_000
	memoryAfter := func(snapshots int) int64 {
		e := enginetest.Open(t, enginetest.SimulatedVolume(t, 64<<20).Path(), untorn.Options{})
		enginetest.PutNumbered(t, e, keys, 200, 0)
		open := make([]*untorn.Snapshot, snapshots)
		for n := range open {
			must(t, e.Put([]byte("n"), fmt.Append(nil, n)))
			s, err := e.Snapshot()
			must(t, err)
			open[n] = s
		}
		want, err := e.Get(numbered(7))
		must(t, err)
		enginetest.PutNumbered(t, e, keys, 200, 1)
		memory := e.Stats().IndexMemoryBytes
		for n, s := range open {
			wantValue(t, s, []byte("n"), fmt.Append(nil, n))
			wantValue(t, s, numbered(7), want)
			must(t, s.Close())
		}
		return memory
	}
	if one, many := memoryAfter(1), memoryAfter(1000); many > 2*one {
		t.Errorf("the index takes %d bytes under one snapshot, and %d under a thousand", one, many)
	}
}

// Settling one write would rewrite a whole partition of the index.
func TestOccasionalWritesToALargeIndexAreSettledAtOnce(t *testing.T) {
	disk, rng := enginetest.SimulatedVolume(t, 128<<20), rand.New(rand.NewPCG(testenv.Seed(t), 0))
	e := enginetest.Open(t, disk.Path(), blindOptions)
	enginetest.PutNumbered(t, e, blindKeys, blindValueBytes, 0)
	enginetest.Close(t, e)

	e = enginetest.Open(t, disk.Path(), blindOptions)
	for range 20 {
		overwriteAtRandom(t, e, rng, 10)
		if s := e.Stats(); s.Unsettled != 0 || s.Keys != blindKeys {
			t.Fatalf("%d keys, and %d writes are unsettled", s.Keys, s.Unsettled)
		}
	}
}
