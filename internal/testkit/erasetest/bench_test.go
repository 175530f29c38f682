package erasetest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// BenchmarkWritersBesideScrub times the puts of 16 writers, first alone and then while a scrub erases half
// of a volume of 512 MiB. It reports the 99th percentile of each, and their ratio, as medians over the rounds.
func BenchmarkWritersBesideScrub(b *testing.B) {
	for name, opts := range map[string]untorn.Options{"sync": {Mode: untorn.ModeSync}, "fsync-free": {Assume: enginetest.AssumeAll}} {
		b.Run(name, func(b *testing.B) {
			opts.Size = 512 << 20
			e := enginetest.Open(b, enginetest.Path(b), opts)
			figures := map[string][]float64{}
			for b.Loop() {
				must(b, e.DeleteRange(nil, nil))
				keys := len(enginetest.FillMixed(b, e, 1, 0.6))
				var doomed untorn.Batch
				for n := range keys {
					if n%6 > 0 {
						doomed.Delete(enginetest.Numbered(n))
					}
				}
				must(b, e.Apply(&doomed))
				enginetest.AwaitRest(b, e)

				quiet := p99During(b, e, func() { time.Sleep(2 * time.Second) })
				start := time.Now()
				busy := p99During(b, e, func() { must(b, e.Scrub(b.Context(), untorn.ScrubOptions{})) })
				for unit, figure := range map[string]float64{
					"quiet-p99-µs": quiet, "scrub-p99-µs": busy, "p99-ratio": busy / quiet, "scrub-s": time.Since(start).Seconds(),
				} {
					figures[unit] = append(figures[unit], figure)
				}
			}
			for unit, samples := range figures {
				b.ReportMetric(enginetest.Median(samples), unit)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// p99During overwrites values of 100 bytes while work runs, and returns the 99th percentile of the puts' microseconds.
// The values are small, so that the writers do not overwrite the free blocks for the scrub.
func p99During(b *testing.B, e *untorn.Engine, work func()) float64 {
	var stop atomic.Bool
	var writers sync.WaitGroup
	micros, value := make([][]float64, 16), enginetest.Value(1, 100)
	for w := range micros {
		writers.Go(func() {
			for !stop.Load() {
				key, start := fmt.Append(nil, "hot/", rand.IntN(10_000)), time.Now()
				if err := e.Put(key, value); err != nil {
					b.Error(err)
					return
				}
				micros[w] = append(micros[w], time.Since(start).Seconds()*1e6)
			}
		})
	}
	work()
	stop.Store(true)
	writers.Wait()
	return enginetest.Quantile(slices.Concat(micros...), 0.99)
}
