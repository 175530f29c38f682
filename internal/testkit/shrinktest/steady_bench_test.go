package shrinktest

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// BenchmarkSteadyOverwrites has 64 writers overwrite 200 MB at random, in sync mode, on a file that sizes itself and on one
// of 1 GiB. Each iteration is one turn on each file, after enough writes to age it. The figures are medians.
func BenchmarkSteadyOverwrites(b *testing.B) {
	const dataBytes, writers, turn = 200_000_000, 64, time.Second
	for _, size := range []int{300, 1000, 4096, 6000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			keys, value := dataBytes/size, enginetest.Value(1, size)
			overwrite := func(e *untorn.Engine) (perSecond float64) {
				var puts atomic.Int64
				var running sync.WaitGroup
				start := time.Now()
				for range writers {
					running.Go(func() {
						for ; time.Since(start) < turn; puts.Add(1) {
							if err := e.Put(keyOf(rand.IntN(keys)), value); err != nil {
								b.Error(err)
								return
							}
						}
					})
				}
				running.Wait()
				return float64(puts.Load()) / time.Since(start).Seconds()
			}
			aged := func(leastSize int64) *untorn.Engine {
				e := enginetest.Open(b, enginetest.Path(b), untorn.Options{Size: leastSize, MaxSize: 16 << 30, Mode: untorn.ModeSync})
				for n := range keys {
					e.PutAsync(keyOf(n), value)
				}
				for e.Stats().Puts < uint64(3*keys) && !b.Failed() {
					overwrite(e)
				}
				return e
			}
			snug, roomy := aged(0), aged(1<<30)
			var snugRates, roomyRates []float64
			for b.Loop() {
				snugRates, roomyRates = append(snugRates, overwrite(snug)), append(roomyRates, overwrite(roomy))
			}
			b.ReportMetric(enginetest.Median(snugRates), "puts/s-snug")
			b.ReportMetric(enginetest.Median(roomyRates), "puts/s-roomy")
			b.ReportMetric(float64(snug.Stats().Space.Total)/mib, "MiB-snug")
		})
	}
}
