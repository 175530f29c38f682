package expire

import (
	"math"
	"testing"
	"time"

	"github.com/untorn-kv/untorn/internal/base/clock"
)

func TestUntilDue(t *testing.T) {
	const now, second, hour = int64(1e18), int64(time.Second), int64(time.Hour)
	reading := func(jump int64, probation time.Duration) clock.Reading {
		return clock.Reading{Wall: now + jump, Saved: clock.Saved{Trusted: now}, Probation: probation}
	}
	for name, c := range map[string]struct {
		expiry int64
		now    clock.Reading
		want   time.Duration
	}{
		"a trusted clock sleeps all the way":  {now + 1000*hour, reading(0, 0), 1000 * time.Hour},
		"the latest expiry":                   {math.MaxInt64, reading(0, 0), time.Duration(math.MaxInt64 - now)},
		"the trusted time gets there first":   {now + second, reading(hour, time.Minute), time.Second},
		"the probation ends first":            {now + hour, reading(2*hour, time.Second), time.Second},
		"a clock that is behind may be reset": {now, reading(-1000*hour, time.Hour), doubtInterval},
	} {
		if got := untilDue(c.expiry, c.now); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
