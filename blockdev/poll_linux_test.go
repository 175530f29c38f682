package blockdev

import (
	"testing"
	"time"
)

// A sleepyPort completes its request only for a caller that sleeps for it, never for one that polls.
type sleepyPort struct {
	port
	polls, sleeps int
	id            int
	done          bool
}

func (p *sleepyPort) push(id int, _ direction, _ Request) { p.id = id }

func (p *sleepyPort) enter(wait int) error {
	if wait > 0 {
		p.sleeps++
	} else {
		p.polls++
	}
	p.done = wait > 0
	return nil
}

func (p *sleepyPort) pop() (id int, result int32, ok bool) {
	ok, p.done = p.done, false
	return p.id, BlockSize, ok
}

func writeOf(bytes int) *call {
	return &call{dir: writing, waiting: []Request{{Buf: make([]byte, bytes)}}, left: 1}
}

func TestPollingGivesWayToSleep(t *testing.T) {
	p, c := &sleepyPort{}, writeOf(BlockSize)
	c.polled = true
	if took := newLane(p, 1).run(c); c.err != nil || c.left != 0 || p.sleeps != 1 || took < maxPoll {
		t.Errorf("a slow write: %v, %d left, after %d sleeps and %v", c.err, c.left, p.sleeps, took)
	}
	p, c = &sleepyPort{}, writeOf(BlockSize)
	if newLane(p, 1).run(c); c.left != 0 || p.polls != 0 {
		t.Errorf("a write that is not to be polled for: %d left, after %d polls", c.left, p.polls)
	}
}

func TestOnlyALoneWriterOnAQuickDeviceIsPolledFor(t *testing.T) {
	const calls = 100
	for _, tc := range []struct {
		name               string
		dir                direction
		bytes, slowEvery   int
		company, processor bool
		want               int
	}{
		{name: "quick and alone", dir: writing, bytes: BlockSize, processor: true, want: calls - pollingStreak},
		{name: "now and then slow", dir: writing, bytes: BlockSize, slowEvery: 20, processor: true, want: calls - pollingStreak},
		{name: "often slow", dir: writing, bytes: BlockSize, slowEvery: 3, processor: true},
		{name: "large", dir: writing, bytes: maxPolledBytes + BlockSize, processor: true},
		{name: "a read", dir: reading, bytes: BlockSize, processor: true},
		{name: "beside another call", dir: writing, bytes: BlockSize, company: true, processor: true},
		{name: "with no processor to spare", dir: writing, bytes: BlockSize},
	} {
		q := &queue{mayPoll: tc.processor, soloReads: 1, solo: []*lane{{}, {}, {}}}
		if tc.company {
			q.place(writeOf(BlockSize))
		}
		polled := 0
		for n := 1; n <= calls; n++ {
			c, took := writeOf(tc.bytes), time.Microsecond
			if c.dir = tc.dir; tc.slowEvery > 0 && n%tc.slowEvery == 0 {
				took = maxPoll
			}
			own, _, _ := q.place(c)
			q.giveBack(own, c, took)
			if c.polled {
				polled++
			}
		}
		if polled != tc.want {
			t.Errorf("%s: %d of %d calls were polled for; want %d", tc.name, polled, calls, tc.want)
		}
	}
}
