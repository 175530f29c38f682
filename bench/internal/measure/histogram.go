package measure

import (
	"math"
	"math/bits"
	"time"
)

// Each doubling is cut into 2^subBits buckets, so the middle of a bucket is
// within 1/64 of anything in it.
const subBits = 5

// A Histogram counts latencies. Its zero value is empty.
type Histogram struct {
	count   int64
	sum     time.Duration
	buckets [(64 - subBits) << subBits]uint32
}

func bucketOf(d time.Duration) int {
	shift := max(bits.Len64(uint64(d))-subBits-1, 0)
	return shift<<subBits + int(d>>shift)
}

func middleOf(bucket int) time.Duration {
	shift := max(bucket>>subBits-1, 0)
	return time.Duration(bucket-shift<<subBits)<<shift + 1<<shift>>1
}

func (h *Histogram) record(d time.Duration) {
	h.count++
	h.sum += d
	h.buckets[bucketOf(d)]++
}

func (h *Histogram) add(other *Histogram) {
	h.count += other.count
	h.sum += other.sum
	for i, n := range &other.buckets {
		h.buckets[i] += n
	}
}

// Count returns how many latencies were recorded.
func (h *Histogram) Count() int64 { return h.count }

// Mean is exact.
func (h *Histogram) Mean() time.Duration { return h.sum / time.Duration(max(h.count, 1)) }

// Quantile returns the latency that the fraction q of all are at or under.
func (h *Histogram) Quantile(q float64) time.Duration {
	left := int64(math.Ceil(q * float64(h.count)))
	for i, n := range &h.buckets {
		if left -= int64(n); left <= 0 {
			return middleOf(i)
		}
	}
	return 0
}
