package main

import (
	"math"
	"math/bits"
	"time"
)

// Each doubling of time has 2^latencyBits buckets, so a quantile is within 3%.
const latencyBits = 5

// latencies is a histogram of fixed size. The last bucket starts near 18 minutes.
type latencies struct {
	count   int64
	longest time.Duration
	buckets [36 << latencyBits]int64
}

func (l *latencies) add(d time.Duration) {
	shift := max(0, bits.Len64(uint64(d))-latencyBits-1)
	l.buckets[min(shift<<latencyBits+int(d>>shift), len(l.buckets)-1)]++
	l.count++
	l.longest = max(l.longest, d)
}

func (l *latencies) merge(other *latencies) {
	for i, n := range &other.buckets {
		l.buckets[i] += n
	}
	l.count += other.count
	l.longest = max(l.longest, other.longest)
}

// quantile rounds up, to the top of its bucket.
func (l *latencies) quantile(q float64) time.Duration {
	rank := int64(math.Ceil(q * float64(l.count)))
	for i, n := range l.buckets[:len(l.buckets)-1] {
		if rank -= n; rank <= 0 {
			shift := max(0, i>>latencyBits-1)
			return min(time.Duration(i-shift<<latencyBits+1)<<shift-1, l.longest)
		}
	}
	return l.longest
}
