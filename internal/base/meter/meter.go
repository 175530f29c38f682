// Package meter has the clock and the histogram behind the engine's statistics.
// It imports only stripe, and has no lock.
package meter

import (
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/internal/base/stripe"
)

var started = time.Now()

// Now reads the monotonic clock alone, at half the cost of time.Now.
func Now() time.Duration { return time.Since(started) }

const buckets = 40

// A Histogram counts observations in buckets whose bounds double.
type Histogram struct {
	sum     atomic.Uint64
	buckets [buckets]atomic.Uint64
}

// Counts is a copy of a [Histogram], laid out as package untorn documents it.
type Counts struct {
	Count, Sum uint64
	Buckets    [buckets]uint64
}

// Observe counts one value.
func (h *Histogram) Observe(v uint64) {
	h.sum.Add(v)
	h.buckets[min(bits.Len64(max(v, 1)-1), buckets-1)].Add(1)
}

// Since counts the nanoseconds from start, a result of [Now].
func (h *Histogram) Since(start time.Duration) { h.Observe(uint64(Now() - start)) }

// Read returns the counts at about one moment.
func (h *Histogram) Read() Counts {
	out := Counts{Sum: h.sum.Load()}
	for i := range h.buckets {
		out.Buckets[i] = h.buckets[i].Load()
		out.Count += out.Buckets[i]
	}
	return out
}

// A Striped is a [Histogram] for observers that run side by side on many processors.
type Striped struct{ stripes stripe.Array[Histogram] }

// Since is [Histogram.Since].
func (s *Striped) Since(start time.Duration) { s.stripes.Mine().Since(start) }

// Read is [Histogram.Read].
func (s *Striped) Read() (sum Counts) {
	for h := range s.stripes.All() {
		counts := h.Read()
		sum.Count, sum.Sum = sum.Count+counts.Count, sum.Sum+counts.Sum
		for i, n := range counts.Buckets {
			sum.Buckets[i] += n
		}
	}
	return sum
}

// A Counter counts events that happen side by side on many processors.
type Counter struct{ stripes stripe.Array[atomic.Uint64] }

// Add counts n events.
func (c *Counter) Add(n uint64) { c.stripes.Mine().Add(n) }

// Load returns the count at about one moment.
func (c *Counter) Load() (sum uint64) {
	for count := range c.stripes.All() {
		sum += count.Load()
	}
	return sum
}
