package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn"
)

// Every key that bench writes is in [benchPrefix, benchEnd).
const benchPrefix, benchEnd = "untorn-bench/", "untorn-bench0"

// A key ends in its number times scatter. An odd multiplier spreads the keys over
// the index and keeps them distinct, and multiplying by unscatter undoes it.
const scatter, unscatter = 0x9E3779B97F4A7C15, 0xF1DE83E19937733D

// holdsOtherKeys reports whether a volume has any key that bench could not have written there.
func holdsOtherKeys(engine *untorn.Engine) (bool, error) {
	mostKeys := uint64(engine.Stats().Space.Total / 4096)
	for entry, err := range engine.List(untorn.ListOptions{}) {
		if err != nil {
			return false, err
		}
		number, ok := bytes.CutPrefix(entry.Key, []byte(benchPrefix))
		if !ok || len(number) != 8 || binary.BigEndian.Uint64(number)*unscatter >= mostKeys {
			return true, nil
		}
	}
	return false, nil
}

// A workload is bench's writers. Each goes round keys of its own, so a run of
// any length fits the volume, and a count of puts says what every key must hold.
type workload struct {
	writers []*benchWriter
}

type benchWriter struct {
	firstKey, keys int64
	key, value     []byte
	latencies      latencies // whose count is the acknowledged puts
}

func newWorkload(writers int, valueSize, keysPerWriter int64) *workload {
	// Values are noise, lest a device compress them.
	noise := rand.NewChaCha8([32]byte{})
	work := &workload{}
	for i := range int64(writers) {
		w := &benchWriter{
			firstKey: i * keysPerWriter, keys: keysPerWriter,
			key: append([]byte(benchPrefix), make([]byte, 8)...), value: make([]byte, valueSize),
		}
		_, _ = noise.Read(w.value) // never fails
		work.writers = append(work.writers, w)
	}
	return work
}

// prepare sets key and value to those of the writer's nth put.
func (w *benchWriter) prepare(n int64) {
	binary.BigEndian.PutUint64(w.key[len(benchPrefix):], uint64(w.firstKey+n%w.keys)*scatter)
	var stamp [8]byte
	binary.BigEndian.PutUint64(stamp[:], uint64(n+1)*scatter)
	copy(w.value, stamp[:])
}

// write is the measured loop. It allocates nothing, and reads the clock once a put.
func (w *benchWriter) write(put func(key, value []byte) error, stop *atomic.Bool) error {
	origin := time.Now()
	for last := time.Duration(0); ; {
		w.prepare(w.latencies.count)
		if err := put(w.key, w.value); err != nil {
			return err
		}
		now := time.Since(origin)
		w.latencies.add(now - last)
		last = now
		if stop.Load() {
			return nil
		}
	}
}

// each runs do for all writers at once, and returns the first error. stop is
// set by that error, or when ctx ends.
func (work *workload) each(ctx context.Context, do func(w *benchWriter, stop *atomic.Bool) error) error {
	var stop atomic.Bool
	defer context.AfterFunc(ctx, func() { stop.Store(true) })()
	var first error
	var once sync.Once
	var group sync.WaitGroup
	for _, w := range work.writers {
		group.Go(func() {
			if err := do(w, &stop); err != nil {
				once.Do(func() { first = err })
				stop.Store(true)
			}
		})
	}
	group.Wait()
	return first
}

func (work *workload) run(ctx context.Context, engine *untorn.Engine, duration time.Duration) (time.Duration, error) {
	start := time.Now()
	timed, cancel := context.WithTimeout(ctx, duration)
	defer cancel()
	err := work.each(timed, func(w *benchWriter, stop *atomic.Bool) error { return w.write(engine.Put, stop) })
	return time.Since(start), errors.Join(err, ctx.Err())
}

func (work *workload) latencies() *latencies {
	all := &latencies{}
	for _, w := range work.writers {
		all.merge(&w.latencies)
	}
	return all
}

// check reads back the last put to every key, and returns how many there are.
func (work *workload) check(ctx context.Context, engine *untorn.Engine) (int64, error) {
	var checked atomic.Int64
	err := work.each(ctx, func(w *benchWriter, stop *atomic.Bool) error {
		var got []byte
		for n := max(0, w.latencies.count-w.keys); n < w.latencies.count && !stop.Load(); n++ {
			w.prepare(n)
			var err error
			if got, err = engine.GetInto(w.key, got); err == nil && !bytes.Equal(got, w.value) {
				err = errors.New("it is not the last value put")
			}
			if err != nil {
				return noError{fmt.Errorf("check of %s after reopening: %w", displayKey(w.key), err)}
			}
			checked.Add(1)
		}
		return nil
	})
	return checked.Load(), errors.Join(err, ctx.Err())
}
