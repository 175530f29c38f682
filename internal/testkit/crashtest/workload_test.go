package crashtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/archive"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
)

// A shape is a kind of workload.
type shape struct {
	// Each writer has this many keys of its own, and makes this many calls.
	writers, keys, ops int
	keyBytes           int
	// Each value is up to one of these sizes.
	sizes      []int
	batchLimit int
	// These say how much larger than the smallest the volume and its journal are.
	extraBytes, extraJournalBytes int64
	// room, if set, is about all the space that ballast leaves, so freed blocks are reused at once.
	room                   int
	indexBytes, cacheBytes int64
	backups                bool
	// filled gives every key a value before the first crash.
	filled bool
}

// A workload is writers, a reader and perhaps backups, on one open engine.
type workload struct {
	shape
	*keyspace
	*history
	e *untorn.Engine
	// faulty lets calls fail with an injected error.
	faulty bool

	// calls wakes the reader, which would otherwise take half of the processor.
	calls chan struct{}
	// stopped says that some call has returned ErrFailed.
	stopped atomic.Bool
	copies  []backupCopy
}

type backupCopy struct {
	state    state
	from, to tick
}

// run returns once the history is complete, and judges what was read.
func (w *workload) run(seed uint64) error {
	w.history.writers, w.calls = make([][]*op, w.shape.writers), make(chan struct{}, 4)
	errs, done := make([]error, w.shape.writers+2), make(chan struct{})
	var writers, readers sync.WaitGroup
	for row := range w.shape.writers {
		writers.Go(func() { errs[2+row] = w.write(row, rand.New(rand.NewPCG(seed, uint64(row)))) })
	}
	readers.Go(func() { errs[0] = w.watch(rand.New(rand.NewPCG(seed, 1<<32))) })
	if w.backups {
		readers.Go(func() { errs[1] = w.backUp(done) })
	}
	writers.Wait()
	close(w.calls)
	close(done)
	readers.Wait()
	errs = append(errs, w.absorb())
	for _, c := range w.copies {
		if err := w.allows(c.state, c.from, c.to); err != nil {
			errs = append(errs, fmt.Errorf("a backup: %w", err))
		}
	}
	return errors.Join(errs...)
}

func (w *workload) write(row int, r *rand.Rand) (err error) {
	var waits []func() error
	for n := range w.ops {
		o, late := &op{start: w.now(), known: never}, w.stopped.Load()
		w.history.writers[row] = append(w.history.writers[row], o)
		wait := w.call(o, row, r)
		waits = append(waits, func() error { return w.settle(o, late, wait()) })
		select {
		case w.calls <- struct{}{}:
		default:
		}
		if r.IntN(2) == 0 || n == w.ops-1 {
			for _, wait := range waits {
				err = errors.Join(err, wait())
			}
			waits = nil
		}
	}
	return err
}

// call makes a random call, records it in o, and returns what waits for its result.
func (w *workload) call(o *op, row int, r *rand.Rand) (wait func() error) {
	keys := w.keyspace.keys[row]
	pick := func() int { return r.IntN(len(keys)) >> r.IntN(2) >> (r.IntN(4) / 3 * 8) } // Some keys are hot.
	put := func() (key, b []byte) {
		c := change{pick(), newValue(r, r.IntN(w.sizes[r.IntN(len(w.sizes))]))}
		o.changes = append(o.changes, c)
		return keys[c.key], c.value.bytes()
	}
	remove := func(most int) (start, end []byte) {
		from := min(pick(), len(keys)-2)
		to := min(from+1+r.IntN(most), len(keys)-1)
		for key := from; key < to; key++ {
			o.changes = append(o.changes, change{key, absent})
		}
		return keys[from], keys[to]
	}
	var err error
	switch n := r.IntN(20); {
	case n < 4:
		err = w.e.Put(put())
	case n < 11:
		return w.e.PutAsync(put()).Wait
	case n < 13:
		o.shared = change{r.IntN(sharedKeys), newValue(r, 8+r.IntN(w.sizes[0]))}
		err = w.e.Put(w.keyspace.keys[w.shape.writers][o.shared.key], o.shared.value.bytes())
	case n < 15:
		key, _ := remove(1)
		err = w.e.Delete(key)
	case n < 16:
		err = w.e.DeleteRange(remove(6))
	case n < 18:
		err = w.e.Apply(w.batch(r, put, remove))
	default:
		return w.e.ApplyAsync(w.batch(r, put, remove)).Wait
	}
	if err == nil {
		o.known = w.now()
	}
	return func() error { return err }
}

func (w *workload) batch(r *rand.Rand, put func() (key, b []byte), remove func(int) (start, end []byte)) *untorn.Batch {
	var b untorn.Batch
	for range 2 + r.IntN(w.batchLimit-1) {
		switch n := r.IntN(16); {
		case n < 13:
			b.Put(put())
		case n < 15:
			key, _ := remove(1)
			b.Delete(key)
		default:
			b.DeleteRange(remove(3))
		}
	}
	return &b
}

// settle records an op's result. late says that writing had stopped before it began.
func (w *workload) settle(o *op, late bool, err error) error {
	puts := o.shared.value != absent
	for _, c := range o.changes {
		puts = puts || c.value != absent
	}
	switch {
	case err == nil && late:
		return errors.New("a write was acknowledged after ErrFailed")
	case err == nil:
		o.known = min(o.known, w.now())
	case errors.Is(err, untorn.ErrFailed) && w.excused(err):
		w.stopped.Store(true)
		if late {
			o.changes, o.shared = nil, change{}
		}
	case errors.Is(err, untorn.ErrFull) && w.room > 0 && puts, w.excused(err):
		o.changes, o.shared = nil, change{}
	default:
		return err
	}
	return nil
}

func (w *workload) excused(err error) bool { return w.faulty && errors.Is(err, simdisk.ErrInjected) }

// watch is the reader. It prefers the hot keys.
func (w *workload) watch(r *rand.Rand) error {
	for range w.calls {
		for range 3 {
			s := sighting{row: r.IntN(len(w.keyspace.keys)), start: w.now()}
			keys := w.keyspace.keys[s.row]
			s.key = r.IntN(len(keys)) >> (r.IntN(2) * 8)
			b, err := w.e.Get(keys[s.key])
			s.end = w.now()
			if err == nil {
				s.value, err = parseValue(b)
			}
			switch {
			case err == nil || errors.Is(err, untorn.ErrNotFound):
				w.sightings = append(w.sightings, s)
			case !w.excused(err):
				return fmt.Errorf("a Get: %w", err)
			}
		}
	}
	return nil
}

// backUp keeps a backup in progress until done.
func (w *workload) backUp(done chan struct{}) error {
	var out dawdler
	for {
		out.Reset()
		c := backupCopy{state: w.blank(), from: w.now()}
		err := w.e.Backup(context.Background(), &out)
		c.to = w.now()
		if err == nil {
			err, w.copies = w.readBackup(&out, c.state), append(w.copies, c)
		}
		if err != nil && !errors.Is(err, untorn.ErrFull) && !w.excused(err) {
			return fmt.Errorf("a backup: %w", err)
		}
		select {
		case <-done:
			return nil
		default:
		}
	}
}

// A dawdler lets writers get ahead of a backup.
type dawdler struct{ bytes.Buffer }

func (d *dawdler) Write(b []byte) (int, error) {
	runtime.Gosched()
	return d.Buffer.Write(b)
}

func (ks *keyspace) readBackup(r io.Reader, s state) error {
	in, err := archive.NewReader(r, untorn.MaxKeySize, untorn.MaxValueSize)
	if err != nil {
		return err
	}
	return in.Each(func(r archive.Record) error {
		if bytes.HasPrefix(r.Key, ballastPrefix) {
			return nil
		}
		return ks.set(s, r.Key, r.Value)
	})
}
