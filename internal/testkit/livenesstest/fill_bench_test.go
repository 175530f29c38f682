package livenesstest

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// BenchmarkFill reports how much of a volume is live keys and values at the first ErrFull.
func BenchmarkFill(b *testing.B) {
	source := enginetest.Value(1, 256<<10)
	for _, c := range []struct {
		name   string
		volume int64
		size   func(*rand.Rand) int
		// lone waits for each put, and deletes nothing. Otherwise a delete follows one put in three.
		lone bool
	}{
		{"4KiB", 256 << 20, func(*rand.Rand) int { return 4096 }, false},
		{"mixed", 256 << 20, enginetest.MixedSize, false},
		{"300B-one-at-a-time", 32 << 20, func(*rand.Rand) int { return 300 }, true},
	} {
		b.Run(c.name, func(b *testing.B) {
			for seed := uint64(0); b.Loop(); seed++ {
				e, rng := enginetest.OpenFast(b, c.volume), rand.New(rand.NewPCG(seed, 0))
				var live []int
				var err error
				for n := 0; err == nil; n++ {
					err, live = e.Put(enginetest.Numbered(n), source[:c.size(rng)]), append(live, n)
					if victim := rng.IntN(len(live)); err == nil && !c.lone && rng.IntN(3) == 0 {
						must(b, e.Delete(enginetest.Numbered(live[victim])))
						live[victim], live = live[len(live)-1], live[:len(live)-1]
					}
				}
				enginetest.WantError(b, err, untorn.ErrFull)
				b.ReportMetric(100*enginetest.LiveShare(e), "%live")
				enginetest.Close(b, e)
			}
		})
	}
}

// BenchmarkFillWithSmallValues is BenchmarkFill for 100-byte values, which go in batches because they are millions.
func BenchmarkFillWithSmallValues(b *testing.B) {
	value := enginetest.Value(1, 100)
	for name, fill := range map[string]func(*untorn.Engine, *rand.Rand){
		"random-keys": func(e *untorn.Engine, rng *rand.Rand) { fillAtRandom(b, e, rng, value) },
		"numbered-keys-with-deletes": func(e *untorn.Engine, rng *rand.Rand) {
			var live []int
			var err error
			for n := 0; err == nil; {
				var batch untorn.Batch
				for range 1000 {
					batch.Put(enginetest.Numbered(n), value)
					live, n = append(live, n), n+1
					if victim := rng.IntN(len(live)); rng.IntN(3) == 0 {
						batch.Delete(enginetest.Numbered(live[victim]))
						live[victim], live = live[len(live)-1], live[:len(live)-1]
					}
				}
				err = e.Apply(&batch)
			}
			enginetest.WantError(b, err, untorn.ErrFull)
		},
	} {
		b.Run(name, func(b *testing.B) {
			for seed := uint64(0); b.Loop(); seed++ {
				e := enginetest.OpenFast(b, 256<<20)
				fill(e, rand.New(rand.NewPCG(seed, 0)))
				b.ReportMetric(100*enginetest.LiveShare(e), "%live")
				b.ReportMetric(float64(e.Stats().BytesWritten)/(256<<20), "volumes-written")
				enginetest.Close(b, e)
			}
		})
	}
}

// BenchmarkLaps overwrites ten times a volume's capacity at 75% full, and compares
// the last lap's speed with the second's.
func BenchmarkLaps(b *testing.B) {
	const size = 1 << 30
	for seed := uint64(0); b.Loop(); seed += 100 {
		e := enginetest.OpenFast(b, size)
		sizes := enginetest.FillMixed(b, e, seed, 0.75)
		var rates []float64
		for lap := range uint64(10) {
			start := time.Now()
			enginetest.Churn(b, e, sizes, seed+lap, size)
			must(b, enginetest.Checkpoint(e)) // Left to the engine, some laps would have one and some none.
			rates = append(rates, (size>>20)/time.Since(start).Seconds())
		}
		b.Logf("MiB/s by lap: %.0f", rates)
		b.ReportMetric(rates[1], "MiB/s-lap2")
		b.ReportMetric(rates[9], "MiB/s-lap10")
		b.ReportMetric(rates[9]/rates[1], "lap10/lap2")
		b.ReportMetric(float64(e.Stats().RefusedFull), "ErrFull")
		enginetest.Close(b, e)
	}
}

// BenchmarkOverwriteByFill overwrites the 300-byte values of a 64 MiB file from 16
// goroutines. It warms up with enough puts to use the free space twice over.
func BenchmarkOverwriteByFill(b *testing.B) {
	for _, percent := range []int{50, 85, 95} {
		b.Run(fmt.Sprintf("%d%%", percent), func(b *testing.B) {
			c := crowding{volumeBytes: 64 << 20, fill: float64(percent) / 100, minValue: 300, maxValue: 300, keyBytes: 16, writers: 16}
			v := c.load(b, enginetest.OpenFast(b, c.volumeBytes), 1)
			must(b, v.overwrite(c.putsToUseFreeSpace(2), func(time.Duration) {}))
			var mu sync.Mutex
			var slowest time.Duration
			before := v.e.Stats()
			b.ResetTimer()
			must(b, v.overwrite(b.N, func(took time.Duration) {
				mu.Lock()
				defer mu.Unlock()
				slowest = max(slowest, took)
			}))
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "puts/s")
			b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
			b.ReportMetric(float64(v.e.Stats().BytesWritten-before.BytesWritten)/float64(b.N), "written-B/put")
		})
	}
}
