package untorn_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// BenchmarkGetMany reads 100 random keys from the device in turns, with one GetMany and with 100 Gets.
// It reports the median of how many times faster GetMany was.
func BenchmarkGetMany(b *testing.B) {
	const stored, size = 100_000, 1000
	e := enginetest.Open(b, enginetest.Path(b), untorn.Options{MaxSize: 1 << 30, CacheBytes: -1})
	putNumbered(b, e, stored, size, 0)
	timed := func(read func(keys [][]byte)) float64 {
		keys := make([][]byte, 100)
		for i := range keys {
			keys[i] = numbered(rand.IntN(stored))
		}
		start := time.Now()
		read(keys)
		return time.Since(start).Seconds()
	}
	var ratios []float64
	for b.Loop() {
		ratios = append(ratios, timed(func(keys [][]byte) {
			for _, key := range keys {
				_, err := e.Get(key)
				must(b, err)
			}
		})/timed(func(keys [][]byte) {
			for _, err := range e.GetMany(keys) {
				must(b, err)
			}
		}))
	}
	slices.Sort(ratios)
	b.ReportMetric(ratios[len(ratios)/2], "times-faster")
}

// BenchmarkReadersOfOneKey is for a mutex profile, in which readers alone should leave nothing.
func BenchmarkReadersOfOneKey(b *testing.B) {
	e := enginetest.Open(b, enginetest.Path(b), untorn.Options{})
	putNumbered(b, e, 1000, 100, 0)
	key := numbered(500)
	get := func(r untorn.Reader, buf []byte) error {
		_, err := r.GetInto(key, buf)
		return err
	}
	shared, err := e.Snapshot()
	must(b, err)
	defer shared.Close()
	for name, read := range map[string]func(buf []byte) error{
		"get":             func(buf []byte) error { return get(e, buf) },
		"shared snapshot": func(buf []byte) error { return get(shared, buf) },
		"own snapshot":    func(buf []byte) error { return e.View(func(s *untorn.Snapshot) error { return get(s, buf) }) },
	} {
		b.Run(name, func(b *testing.B) {
			b.RunParallel(func(pb *testing.PB) {
				for buf := make([]byte, 100); pb.Next(); {
					if err := read(buf); err != nil {
						b.Error(err)
					}
				}
			})
		})
	}
}
