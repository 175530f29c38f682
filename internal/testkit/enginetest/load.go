package enginetest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn"
)

// Numbered returns the n-th key of a series that sorts by n.
func Numbered(n int) []byte { return fmt.Appendf(nil, "key/%08d", n) }

// PutNumbered stores the first keys of [Numbered], with values that depend on round.
func PutNumbered(tb testing.TB, e *untorn.Engine, keys, size, round int) {
	tb.Helper()
	pending := make([]untorn.Pending, keys)
	for n := range pending {
		pending[n] = e.PutAsync(Numbered(n), Value(uint64(round*keys+n), size))
	}
	for _, p := range pending {
		Must(tb, p.Wait())
	}
}

// Fill puts numbered keys with one value until the volume is full, and returns their count.
func Fill(tb testing.TB, e *untorn.Engine, value []byte) (keys int) {
	tb.Helper()
	for step := 256; step > 0; {
		var b untorn.Batch
		for n := range step {
			b.Put(Numbered(keys+n), value)
		}
		if err := e.Apply(&b); err == nil {
			keys += step
		} else {
			WantError(tb, err, untorn.ErrFull, "delete keys")
			step /= 4
		}
	}
	return keys
}

// MixedSize is log-uniform from 200 B to 256 KiB.
func MixedSize(rng *rand.Rand) int { return int(200 * math.Pow(256<<10/200.0, rng.Float64())) }

// LogUniform returns a number from least to most, each order of magnitude being equally likely.
func LogUniform(rng *rand.Rand, least, most int) int {
	return int(float64(least) * math.Pow(float64(most)/float64(least), rng.Float64()))
}

// FillMixed fills a share of the volume with values of mixed sizes, and returns the size of each key's value.
func FillMixed(tb testing.TB, e *untorn.Engine, seed uint64, share float64) (sizes []int) {
	rng, source := rand.New(rand.NewPCG(seed, 0)), Value(seed, 256<<10)
	var last untorn.Pending
	for left := int(share * float64(e.Stats().Space.Total)); left > 0; {
		size := min(left, MixedSize(rng))
		last = e.PutAsync(Numbered(len(sizes)), source[:size])
		sizes, left = append(sizes, size), left-size
	}
	Must(tb, last.Wait())
	return sizes
}

// Churn overwrites the keys of [FillMixed] from several goroutines, until they have put total bytes.
func Churn(tb testing.TB, e *untorn.Engine, sizes []int, seed uint64, total int64) {
	const writers = 32
	source := Value(seed, 512<<10)
	var left atomic.Int64
	left.Store(total)
	var wg sync.WaitGroup
	for w := range uint64(writers) {
		wg.Go(func() {
			for rng := rand.New(rand.NewPCG(seed, w)); left.Load() > 0; {
				n := rng.IntN(len(sizes))
				if err := e.Put(Numbered(n), source[rng.IntN(256<<10):][:sizes[n]]); err != nil {
					tb.Error(err)
					return
				}
				left.Add(-int64(sizes[n]))
			}
		})
	}
	wg.Wait()
}
