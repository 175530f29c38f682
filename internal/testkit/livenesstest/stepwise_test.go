package livenesstest

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// fillAtRandom is fillWith for random keys of 16 bytes.
func fillAtRandom(tb testing.TB, e *untorn.Engine, rng *rand.Rand, value []byte) (keys [][]byte) {
	tb.Helper()
	return fillWith(tb, e, func() []byte {
		return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, rng.Uint64()), rng.Uint64())
	}, value)
}

// fillWith puts new keys of one length with one value until the volume refuses a single one, and returns them.
func fillWith(tb testing.TB, e *untorn.Engine, newKey func() []byte, value []byte) (keys [][]byte) {
	tb.Helper()
	for step := min(1024, 256<<10/len(newKey())); step > 0; {
		var b untorn.Batch
		some := make([][]byte, step)
		for i := range some {
			some[i] = newKey()
			b.Put(some[i], value)
		}
		if err := e.Apply(&b); err == nil {
			keys = append(keys, some...)
		} else {
			enginetest.WantError(tb, err, untorn.ErrFull)
			step /= 4
		}
	}
	return keys
}

func TestVolumeThatIsMostlyIndexTakesAnyDeletesWhenFull(t *testing.T) {
	seed, value := testenv.Seed(t), enginetest.Value(1, 100)
	rng, full := rand.New(rand.NewPCG(seed, 0)), enginetest.SimulatedVolume(t, 0)
	e := enginetest.Open(t, full.Path(), untorn.Options{})
	keys := fillAtRandom(t, e, rng, value)
	if share := enginetest.LiveShare(e); share < 0.6 {
		t.Errorf("keys and values fill %.2f of the smallest volume", share)
	}
	sorted := slices.SortedFunc(slices.Values(keys), bytes.Compare)
	perBatch := int(e.Stats().MaxBatchBytes) / (9 + 16)

	for name, write := range map[string]func(*untorn.Batch, int) (deleted int){
		"the largest batches of deletes": func(b *untorn.Batch, round int) int {
			some := keys[min(round*perBatch, len(keys)):min((round+1)*perBatch, len(keys))]
			for _, key := range some {
				b.Delete(key)
			}
			return len(some)
		},
		"the largest batches of ranges": func(b *untorn.Batch, round int) (deleted int) {
			for i := round; i+1 < len(sorted) && deleted < perBatch/2; i, deleted = i+5, deleted+1 {
				b.DeleteRange(sorted[i], sorted[i+1])
			}
			return deleted
		},
		"overwrites": func(b *untorn.Batch, _ int) int {
			for range 64 {
				b.Put(keys[rng.IntN(len(keys))], value)
			}
			return 0
		},
	} {
		t.Run(name, func(t *testing.T) {
			disk, left := full.Crash(seed), len(keys)
			for round := range 2 {
				e := enginetest.Open(t, disk.Path(), untorn.Options{})
				var b untorn.Batch
				left -= write(&b, round)
				must(t, e.Apply(&b))
				if got := enginetest.SettledStats(e).Keys; got != int64(left) {
					t.Fatalf("%d keys are left, want %d", got, left)
				}
				crashed := disk.Crash(seed)
				enginetest.Close(t, e)
				disk = crashed
			}
			e := enginetest.Open(t, disk.Path(), untorn.Options{})
			must(t, e.DeleteRange(nil, nil))
			must(t, e.Put([]byte("large"), make([]byte, 13<<20)))
		})
	}
}

func TestColdScanOfSmallValuesReadsOnlyLeaves(t *testing.T) {
	rng, disk := rand.New(rand.NewPCG(testenv.Seed(t), 0)), enginetest.SimulatedVolume(t, 64<<20)
	e := enginetest.Open(t, disk.Path(), untorn.Options{})
	for range 20 {
		var b untorn.Batch
		for range 1000 {
			b.Put(binary.BigEndian.AppendUint64(nil, rng.Uint64()), make([]byte, 100))
		}
		must(t, e.Apply(&b))
	}
	enginetest.Close(t, e)

	e = enginetest.Open(t, disk.Path(), untorn.Options{ReadOnly: true})
	var meter workMeter
	disk.Watch(meter.count)
	values := 0
	for item, err := range e.Scan(untorn.ScanOptions{Start: []byte{byte(rng.IntN(250))}, Limit: 50}) {
		if must(t, err); len(item.Value) == 100 {
			values++
		}
	}
	disk.Watch(nil)
	if values != 50 || meter.total.requests > 3 {
		t.Errorf("a scan of %d values has made %d reads", values, meter.total.requests)
	}
}
