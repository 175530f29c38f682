package crashtest

import (
	"errors"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

var (
	mixedSizes = []int{600, 600, 600, 5000, 5000, 20000}

	shortRun = shape{writers: 3, keys: 8, ops: 40, keyBytes: 900, sizes: mixedSizes, batchLimit: 6}
	loneRun  = shape{writers: 1, keys: 6, ops: 100, sizes: mixedSizes, batchLimit: 4}
	crowdRun = shape{writers: 12, keys: 3, ops: 16, sizes: mixedSizes, batchLimit: 3}
	longRun  = shape{writers: 6, keys: 8, ops: 400, sizes: mixedSizes, batchLimit: 4}
	tightRun = shape{writers: 3, keys: 8, ops: 150, sizes: []int{600, 5000, 20000, 150000}, batchLimit: 4, room: 256 << 10}
	moverRun = shape{writers: 3, keys: 80, ops: 300, sizes: []int{1500}, batchLimit: 12, room: 384 << 10}
	churnRun = shape{writers: 4, keys: 100, ops: 300, sizes: []int{300, 1500, 5000, 20000}, batchLimit: 12, room: anyRoom}
	worstRun = shape{
		writers: 3, keys: 100, ops: 200, keyBytes: 2000, sizes: []int{100, 1500, 1500, 9000}, batchLimit: 40, room: 1 << 20,
		indexBytes: 64 << 10, cacheBytes: 1 << 20, backups: true,
	}
	indexRun = shape{writers: 2, keys: 150, ops: 150, keyBytes: 2000, sizes: []int{100}, batchLimit: 30}
	tiersRun = shape{
		writers: 2, keys: 300, ops: 80, keyBytes: 2000, sizes: []int{20, 100}, batchLimit: 12, filled: true, indexBytes: 1 << 20,
	}
	// blindRun overwrites and deletes values in blocks, whose entries are mostly not in memory.
	blindRun = shape{
		writers: 2, keys: 300, ops: 80, keyBytes: 2000, sizes: []int{400, 1500, 6000}, batchLimit: 12, filled: true, indexBytes: 64 << 10,
	}
)

func (s shape) withIndexBudget() shape { s.indexBytes = 64 << 10; return s }

func (s shape) withRoom(room int) shape { s.room = room; return s }

func (s shape) withBackups() shape { s.backups = true; return s }

// varied draws the sizes of the volume, its journal, the keys and the values, and how much room
// ballast leaves. Every crash state reads all of the ballast, so a volume that has some stays small.
func (s shape) varied(r *rand.Rand) shape {
	const block = blockdev.BlockSize
	about := func(n int) int { return n*3/4 + r.IntN(n/2+1) }
	s.extraJournalBytes = r.Int64N(2) * r.Int64N(32) * block
	s.keyBytes, s.sizes = about(s.keyBytes), slices.Clone(s.sizes)
	for i, size := range s.sizes {
		s.sizes[i] = about(size)
	}
	if s.room == 0 {
		s.extraBytes = r.Int64N(64*mib/block) * block
		return s
	}
	s.extraBytes = r.Int64N(4*mib/block) * block
	if s.room == anyRoom {
		s.room = int(float64(untorn.MinVolumeSize+s.extraBytes) * 0.02 * math.Pow(25, r.Float64()))
	} else {
		s.room = s.room/2 + r.IntN(s.room/2)
	}
	return s
}

// anyRoom has the seed choose a fill from 50 to 98%.
const anyRoom = -1

// livesPerVolume is how many crashes in a row a volume is written on after.
const livesPerVolume = 4

// scenarios have shares of the crash states that add up to 100.
var scenarios = []struct {
	name string
	shape
	percent int
	skip    float64
	// busy says that the trials met what the scenario is for.
	busy func(tally) bool
}{
	{"every request of short runs", shortRun, 21, 0, cutEveryWay},
	{"every request of a lone writer", loneRun, 15, 0, cutEveryWay},
	{"every request of a crowd", crowdRun, 20, 0, cutEveryWay},
	{"long runs", longRun, 17, 0.93, func(t tally) bool { return t.checkpoints > 0 }},
	{"backups", shortRun.withBackups().withIndexBudget(), 8, 0.6, func(t tally) bool { return t.backups > 0 }},
	{"full", tightRun, 4, 0.97, func(t tally) bool { return t.refusals > 0 }},
	{"full with backups", tightRun.withBackups(), 1, 0.99, func(t tally) bool { return t.refusals > 0 }},
	{"mover", moverRun, 3, 0.98, func(t tally) bool { return t.moves > 0 }},
	{"any fill", churnRun, 2, 0.99, func(t tally) bool { return t.moves > 0 }},
	{"all at once", worstRun, 1, 0.99, func(t tally) bool { return t.refusals > 0 && t.moves > 0 }},
	{"large index", indexRun, 1, 0.95, func(t tally) bool { return t.checkpoints > 0 }},
	{"large index on a budget", indexRun.withIndexBudget(), 2, 0.95, func(t tally) bool { return t.checkpoints > 0 }},
	{"runs", tiersRun, 1, 0.97, metRuns},
	{"runs on a budget, with backups", tiersRun.withIndexBudget().withBackups(), 1, 0.97, metRuns},
	{"runs on a nearly full volume", tiersRun.withIndexBudget().withRoom(3 << 20), 1, 0.97, metRuns},
	{"blind writes", blindRun, 2, 0.95, func(t tally) bool { return t.unsettled > 0 && t.withRuns > 0 }},
}

func metRuns(t tally) bool { return t.withRuns > 0 }

func cutEveryWay(t tally) bool { return t.kills > 0 && t.secondCuts > 0 }

// TestPowerCuts tries 20,000 crash states times UNTORN_SCALE.
func TestPowerCuts(t *testing.T) {
	want := testenv.Scale(20_000)
	if testing.Short() {
		want /= 40
	}
	// The heap is tiny and all garbage, so by default the collector would never rest.
	gcPercent := debug.SetGCPercent(400)
	t.Cleanup(func() { debug.SetGCPercent(gcPercent) })
	seed := testenv.Seed(t)
	rigs := slices.Concat(harshRigs, harshRigs, safeRigs)
	var tried, started atomic.Int64
	t.Cleanup(func() {
		t.Logf("tried %d crash states", tried.Load())
		if int(started.Load()) == len(scenarios) && !t.Failed() && tried.Load() < int64(want) {
			t.Errorf("want at least %d", want)
		}
	})
	// All scenarios run at once, so that the processors have work while one waits out a calm phase.
	var running sync.WaitGroup
	defer running.Wait()
	for i, s := range scenarios {
		scenario := func(t *testing.T) {
			started.Add(1)
			r, quota := rand.New(rand.NewPCG(seed, uint64(i))), (want*s.percent+99)/100
			var total tally
			for n := 0; total.states < quota || n < 2 && !testing.Short() || !s.busy(total) && n < 20; n++ {
				tr := newTrial(t, rigs[n%len(rigs)], s.varied(r), r.Uint64())
				tr.tally, tr.skip, tr.again = &total, s.skip, 0.005
				if s.room == anyRoom {
					// The calm phase's put takes hundreds of requests in scattered blocks. Cutting
					// at each of them, and some of those again, would multiply without end.
					tr.again = 0
				}
				for life := 0; life == 0 || life < livesPerVolume && total.states < quota; life++ {
					if err := tr.live(); err != nil || t.Failed() {
						t.Fatalf("volume %d (%v, %+v), life %d: %v", n, tr.rig, tr.shape, life, err)
					}
				}
			}
			tried.Add(int64(total.states))
			t.Logf("%+v", total)
			if !s.busy(total) {
				t.Error("the workload no longer reaches what it is meant to")
			}
		}
		running.Go(func() { t.Run(s.name, scenario) })
	}
}

// The contract matters, and the checker is not blind: without flushes, a disk
// that hides its volatile cache loses acknowledged writes.
func TestFsyncFreeLosesWritesOnAVolatileCache(t *testing.T) {
	seed := testenv.Seed(t)
	var err error
	// The first thing to go wrong may be that Open refuses the journal.
	for n := uint64(0); n < 50 && !errors.Is(err, errLost); n++ {
		tr := newTrial(t, rig{simdisk.Volatile, untorn.ModeFsyncFree}, shortRun, seed+n)
		tr.disk.SetFacts(contracttest.Conforming)
		tr.lied = true
		err = tr.live()
	}
	if !errors.Is(err, errLost) {
		t.Fatalf("got %v, want a lost write", err)
	}
	t.Log(err)
}

// The largest batch takes nearly all of the ring, and wraps round its end.
func TestCrashDuringTheLargestBatch(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		for round := range rounds(5) {
			disk, before := r.format(t, seed+round), sample("small", 100, 300)
			disk.Guard()
			must(t, with(disk, r.options(), func(e *untorn.Engine) error {
				must(t, before.store(e))
				const keyBytes, overheadBytes = 2005, 40
				after := sample(string(noise[:keyBytes-5]), int(e.Stats().MaxBatchBytes/(keyBytes+overheadBytes))-1, 300)
				var b untorn.Batch
				b.DeleteRange(nil, nil)
				for key, value := range after {
					b.Put([]byte(key), []byte(value))
				}
				cuts, err := cutter{}.during(disk, seed+round, func() error { return e.Apply(&b) })
				for _, c := range cuts {
					err = errors.Join(err, with(c.disk, r.options(), oneOf(before, after)))
				}
				return errors.Join(err, with(disk.Crash(seed), r.options(), oneOf(after)))
			}))
		}
	})
}
