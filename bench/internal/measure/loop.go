// Package measure owns the closed loop that times every Go store, and the keys
// and values that they are all given. It imports nothing of this module.
//
// An operation costs the loop one clock read, no allocation and no write to
// shared memory. There is no lock: a worker's state is its goroutine's alone
// during a phase.
package measure

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"
)

// A Worker is one goroutine's work. Its operations are numbered from 0.
type Worker struct {
	// Do performs operation n, or only starts it if Wait is set.
	Do func(n int64) error
	// Wait, if set, waits for operation n, and InFlight are kept started.
	Wait     func(n int64) error
	InFlight int64

	next      int64
	startedAt []time.Duration
	latency   Histogram
	err       error
}

// Done returns how many operations w has performed in all phases.
func (w *Worker) Done() int64 { return w.next }

// A Phase runs every worker from where the last phase left it.
type Phase struct {
	// The phase ends after Duration, or when any worker has done Limit
	// operations in all phases, so that all are at work from end to end.
	Duration time.Duration
	Limit    int64
	// Ready, if set, is called when the goroutines exist and none has started.
	Ready func()

	origin  time.Time
	stopped atomic.Bool
}

// Run returns the latencies of the phase's operations, and how long it took.
// It stops at the first error.
func (p *Phase) Run(workers []*Worker) (latency *Histogram, elapsed time.Duration, err error) {
	var running sync.WaitGroup
	gate := make(chan struct{})
	latency = new(Histogram)
	for _, w := range workers {
		w.latency, w.startedAt = Histogram{}, make([]time.Duration, w.InFlight)
		running.Go(func() {
			<-gate
			if w.Wait == nil {
				w.err = p.oneByOne(w)
			} else {
				w.err = p.pipelined(w)
			}
			p.stopped.Store(true)
		})
	}
	if p.Ready != nil {
		p.Ready()
	}
	p.origin = time.Now()
	close(gate)
	running.Wait()
	elapsed = p.now()
	for _, w := range workers {
		latency.add(&w.latency)
		err = cmp.Or(err, w.err)
	}
	return latency, elapsed, err
}

// now reads only the monotonic clock, at half the cost of time.Now.
func (p *Phase) now() time.Duration { return time.Since(p.origin) }

func (p *Phase) goesOn(w *Worker, now time.Duration) bool {
	return now < p.Duration && w.next < p.Limit && !p.stopped.Load()
}

// oneByOne takes the end of one operation as the start of the next.
func (p *Phase) oneByOne(w *Worker) error {
	for start := p.now(); p.goesOn(w, start); w.next++ {
		if err := w.Do(w.next); err != nil {
			return err
		}
		end := p.now()
		w.latency.record(end - start)
		start = end
	}
	return nil
}

// pipelined waits for the oldest operation, and starts another in its place.
func (p *Phase) pipelined(w *Worker) error {
	now := p.now()
	for oldest := w.next; ; oldest++ {
		for ; w.next-oldest < w.InFlight && p.goesOn(w, now); w.next++ {
			w.startedAt[w.next%w.InFlight] = now
			if err := w.Do(w.next); err != nil {
				return err
			}
		}
		if oldest == w.next {
			return nil
		}
		if err := w.Wait(oldest); err != nil {
			return err
		}
		now = p.now()
		w.latency.record(now - w.startedAt[oldest%w.InFlight])
	}
}
