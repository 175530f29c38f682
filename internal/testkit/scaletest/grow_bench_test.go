package scaletest

import (
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// eachLoad runs a benchmark for a lone writer and for a crowd, in both modes.
func eachLoad(b *testing.B, bench func(b *testing.B, opts untorn.Options, writers int)) {
	for _, mode := range []untorn.Mode{untorn.ModeSync, untorn.ModeFsyncFree} {
		for _, writers := range []int{1, 100} {
			b.Run(mode.String()+"/writers="+strconv.Itoa(writers), func(b *testing.B) {
				bench(b, untorn.Options{Mode: mode, Assume: enginetest.AssumeAll}, writers)
			})
		}
	}
}

// timePuts has writers put 4 KiB under the keys that next gives them, until it says to
// stop. It returns each put's microseconds, and the puts a second.
func timePuts(b *testing.B, e *untorn.Engine, writers int, next func() (key int, more bool)) (micros []float64, rate float64) {
	value, samples, begin := enginetest.Value(1, 4096), make([][]float64, writers), time.Now()
	var running sync.WaitGroup
	for w := range writers {
		running.Go(func() {
			for key, more := next(); more; key, more = next() {
				start := time.Now()
				if err := e.Put(enginetest.Numbered(key), value); err != nil {
					b.Error(err)
					return
				}
				samples[w] = append(samples[w], float64(time.Since(start).Microseconds()))
			}
		})
	}
	running.Wait()
	micros = slices.Concat(samples...)
	return micros, float64(len(micros)) / time.Since(begin).Seconds()
}

// upTo gives each of n keys once.
func upTo(n int) func() (int, bool) {
	var given atomic.Int64
	return func() (int, bool) {
		key := int(given.Add(1))
		return key, key <= n
	}
}

// overwriteDuring gives random ones of n keys for as long as work runs.
func overwriteDuring(n int, work func()) func() (int, bool) {
	var done atomic.Bool
	go func() {
		defer done.Store(true)
		work()
	}()
	return func() (int, bool) { return rand.IntN(n), !done.Load() }
}

func closeAndRemove(b *testing.B, e *untorn.Engine, path string) {
	must(b, e.Close())
	must(b, os.Remove(path))
}

// turns gathers figures turn by turn, and reports their medians.
type turns map[string][]float64

func (r turns) add(name string, figure float64) { r[name] = append(r[name], figure) }

func (r turns) report(b *testing.B) {
	for name, figures := range r {
		b.ReportMetric(enginetest.Median(figures), name)
	}
}

// BenchmarkGrowByItself fills a volume that starts small, and one that has its size from the start.
func BenchmarkGrowByItself(b *testing.B) {
	eachLoad(b, func(b *testing.B, opts untorn.Options, writers int) {
		r, keys := turns{}, min(30_000*writers, 200_000)
		fill := func(size int64) (p99, longest, rate float64) {
			opts.Size, opts.MaxSize = size, 2<<30
			path := enginetest.Path(b)
			e := enginetest.Open(b, path, opts)
			defer closeAndRemove(b, e, path)
			micros, rate := timePuts(b, e, writers, upTo(keys))
			return enginetest.Quantile(micros, 0.99), slices.Max(micros), rate
		}
		for b.Loop() {
			quiet, _, quietRate := fill(int64(keys) * 2 * 4096)
			p99, longest, rate := fill(untorn.MinVolumeSize)
			r.add("quiet-p99-µs", quiet)
			r.add("p99-ratio", p99/quiet)
			r.add("longest-µs", longest)
			r.add("speed-ratio", rate/quietRate)
		}
		r.report(b)
	})
}

// BenchmarkGrowBesideWriters compares the puts during Engine.Grow with those before it.
func BenchmarkGrowBesideWriters(b *testing.B) {
	eachLoad(b, func(b *testing.B, opts untorn.Options, writers int) {
		const keys, size, added = 20_000, 256 << 20, 256 << 20
		r := turns{}
		for opts.Size = size; b.Loop(); {
			path := enginetest.Path(b)
			e := enginetest.Open(b, path, opts)
			timePuts(b, e, 100, upTo(keys))
			quiet, _ := timePuts(b, e, writers, overwriteDuring(keys, func() { time.Sleep(time.Second) }))
			start := time.Now()
			growing, _ := timePuts(b, e, writers, overwriteDuring(keys, func() {
				if err := e.Grow(b.Context(), untorn.GrowOptions{Size: size + added}); err != nil {
					b.Error(err)
				}
			}))
			r.add("growth-MiB/s", (added>>20)/time.Since(start).Seconds())
			r.add("quiet-p99-µs", enginetest.Quantile(quiet, 0.99))
			r.add("p99-ratio", enginetest.Quantile(growing, 0.99)/enginetest.Quantile(quiet, 0.99))
			closeAndRemove(b, e, path)
		}
		r.report(b)
	})
}

// BenchmarkGrownAgainstFormatted compares the speed of puts in two volumes of 1 GiB, turn by
// turn. One was formatted at that size, and the other has grown to it by itself from 16 MiB.
func BenchmarkGrownAgainstFormatted(b *testing.B) {
	eachLoad(b, func(b *testing.B, opts untorn.Options, writers int) {
		const keys, size = 200_000, 1 << 30
		var engines []*untorn.Engine
		for _, first := range []int64{size, untorn.MinVolumeSize} {
			opts.Size, opts.MaxSize = first, size
			path := enginetest.Path(b)
			e := enginetest.Open(b, path, opts)
			defer closeAndRemove(b, e, path)
			timePuts(b, e, 100, upTo(keys))
			must(b, e.Grow(b.Context(), untorn.GrowOptions{Size: size}))
			engines = append(engines, e)
		}
		r := turns{}
		for b.Loop() {
			var rates [2]float64
			for i, e := range engines {
				_, rates[i] = timePuts(b, e, writers, overwriteDuring(keys, func() { time.Sleep(2 * time.Second) }))
			}
			r.add("formatted-puts/s", rates[0])
			r.add("speed-ratio", rates[1]/rates[0])
		}
		r.report(b)
	})
}
