package blockdev

import "time"

const (
	// maxPoll is the longest that a write is polled for, and the longest that counts as quick.
	maxPoll = 250 * time.Microsecond
	// maxPolledBytes is the largest write that is polled for.
	maxPolledBytes = 32 << 10

	// A quick small write that is alone adds one to a streak. A slow one, or any call that meets
	// another, takes setback off. So polling goes on while about four calls in five suit it.
	pollingStreak, maxStreak, setback = 8, 16, 4
)

// A streak decides whether a write is polled for. Waking a thread whose processor has
// gone idle takes much of the time that a quick device needs for a write, and a lone
// writer pays that for each commit. Polling spends a processor instead, so it is only
// for small writes that have the queue to themselves, and have lately been quick.
type streak int

func (s streak) polls() bool { return s >= pollingStreak }

func (s *streak) note(suited bool) {
	if suited {
		*s = min(*s+1, maxStreak)
	} else {
		*s = max(*s-setback, 0)
	}
}

func (c *call) smallWrite() bool {
	bytes := 0
	for _, r := range c.waiting {
		bytes += len(r.Buf)
	}
	return c.dir != reading && bytes <= maxPolledBytes
}
