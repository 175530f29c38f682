package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/bench/internal/host"
	"github.com/untorn-kv/untorn/bench/internal/measure"
	"github.com/untorn-kv/untorn/bench/internal/store"
)

const (
	confinedReaders = 16
	confinedWriters = 4
	// hotRecords is how many records are overwritten, and read more often than the rest.
	hotRecords = 1024
)

// A confinement is the work of a child under a memory limit. It writes a tally ten times a second.
type confinement struct {
	Group      string
	LimitBytes int64
	// InHeap puts the program's own memory in Go's heap.
	InHeap   bool
	Duration time.Duration
}

// A tally is what a confined child has done so far.
type tally struct {
	Elapsed                    time.Duration
	Gets, Scanned, Puts, Wrong int64
	// HeldBytes is the most memory seen that the kernel could not take back.
	HeldBytes int64
}

func (f *confinement) enter() error {
	if f.InHeap {
		// The collector lets a heap double, so a program with half of its limit in the
		// heap must set GOMEMLIMIT, whatever store it uses.
		debug.SetMemoryLimit(f.LimitBytes * 3 / 4)
	}
	return host.Join(f.Group)
}

// A traffic is the gets, scans and puts of a confined child.
type traffic struct {
	gets, scanned, puts, wrong atomic.Int64
	// acknowledged is the last version of each hot record whose put has returned.
	acknowledged [hotRecords]atomic.Uint64
}

func (f *confinement) work(data *dataset, db store.DB) error {
	var (
		t     traffic
		own   []byte
		held  int64
		began = time.Now()
		ended = make(chan error, 1)
	)
	go func() {
		phase := measure.Phase{Duration: f.Duration, Limit: math.MaxInt64}
		_, _, err := phase.Run(t.workers(data, db, began.Add(f.Duration)))
		ended <- err
	}()
	ticks, tallies := time.Tick(100*time.Millisecond), json.NewEncoder(os.Stdout)
	for running := true; running; {
		var err error
		select {
		case err = <-ended:
			running = false
		case <-ticks:
		}
		// The cache has a third of the time to grow, and must then give way.
		if own == nil && err == nil && time.Since(began) >= f.Duration/3 {
			own, err = f.takeHalf()
		}
		heldNow, heldErr := host.HeldMemory()
		held = max(held, heldNow)
		sendErr := tallies.Encode(tally{time.Since(began), t.gets.Load(), t.scanned.Load(), t.puts.Load(), t.wrong.Load(), held})
		if err := errors.Join(err, heldErr, sendErr); err != nil {
			return err
		}
	}
	runtime.KeepAlive(own)
	return nil
}

// takeHalf allocates half of the limit, and writes to every page of it.
func (f *confinement) takeHalf() (memory []byte, err error) {
	if f.InHeap {
		memory = make([]byte, f.LimitBytes/2)
	} else {
		memory, err = host.MapMemory(int(f.LimitBytes / 2))
	}
	for i := 0; i < len(memory); i += os.Getpagesize() {
		memory[i] = 1
	}
	return memory, err
}

// workers returns the readers, the writers, one goroutine of short scans and one of long scans.
func (t *traffic) workers(data *dataset, db store.DB, deadline time.Time) (workers []*measure.Worker) {
	add := func(count *atomic.Int64, do func(c *client, n int64) error) {
		c := newClient(data, db, len(workers))
		c.deadline = deadline
		workers = append(workers, &measure.Worker{Do: func(n int64) error {
			c.scan.seen = 0
			err := do(c, n)
			count.Add(max(c.scan.seen, 1))
			if !errors.Is(err, errWrong) {
				return err
			}
			if t.wrong.Add(1) == 1 {
				fmt.Fprintln(os.Stderr, "everyday:", err)
			}
			return nil
		}})
	}
	for range confinedReaders {
		add(&t.gets, func(c *client, n int64) error {
			if n%8 == 0 {
				return t.getHot(c)
			}
			return c.get()
		})
	}
	firstVersion := uint64(time.Now().UnixNano()) // later than any that a kept store holds
	for writer := range int64(confinedWriters) {
		add(&t.puts, func(c *client, n int64) error {
			// Each hot record has one writer, so its versions only rise.
			record, version := (n*confinedWriters+writer)%hotRecords, firstVersion+uint64(n)
			err := c.put(c.keys[0].Set(record), version)
			if err == nil {
				t.acknowledged[record].Store(version)
			}
			return err
		})
	}
	add(&t.scanned, func(c *client, n int64) error { return c.scanSome(50, n%2 == 1) })
	add(&t.scanned, func(c *client, n int64) error {
		const width = buckets / 16
		first := int(n%16) * width
		return c.scanBuckets(first, first+width)
	})
	return workers
}

// getHot also checks that the value is no older than the last acknowledged put.
func (t *traffic) getHot(c *client) error {
	record := c.draw(hotRecords)
	key, least := c.keys[0].Set(record), t.acknowledged[record].Load()
	err := c.db.Read(key, c.buf, c.onValue)
	if c.version < least {
		c.fail("key %q has version %d, after version %d was acknowledged", key, c.version, least)
	}
	return c.finish(1, err)
}
