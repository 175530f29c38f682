package serialtest

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime"

	"github.com/untorn-kv/untorn"
)

func key(n int) []byte { return []byte{byte('a' + n)} }

// encode pads some values, so that both shared and whole blocks are freed and reused.
func encode(value uint64) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, value), make([]byte, value%3*4000)...)
}

// A client makes random calls, one at a time, and records them.
type client struct {
	*history
	e    *untorn.Engine
	rand *rand.Rand
}

var errChangedMind = errors.New("changed its mind")

// call returns an error only if it is not one that a failed write explains.
func (c *client) call() error {
	o := op{start: c.now()}
	var err error
	switch n := c.rand.IntN(12); {
	case n < 2:
		err = c.beginAndCommit(&o)
	case n < 7:
		err = c.update(&o)
	case n < 10:
		var b untorn.Batch
		put := func(key, value []byte) error { b.Put(key, value); return nil }
		deleteRange := func(start, end []byte) error { b.DeleteRange(start, end); return nil }
		for range 1 + c.rand.IntN(2) {
			_ = c.write(&o, put, deleteRange) // A batch keeps its errors for Apply.
		}
		err = c.e.Apply(&b)
	case n < 11:
		err = c.scan(&o, c.e)
	default:
		var s *untorn.Snapshot
		if s, err = c.e.Snapshot(); err == nil {
			err = errors.Join(c.read(&o, s), c.read(&o, s), c.read(&o, s), s.Close())
		}
	}
	o.end, o.unsure = c.now(), errors.Is(err, untorn.ErrFailed)
	if err != nil && !o.unsure {
		return err
	}
	c.add(o)
	return nil
}

// steps makes a transaction's reads and writes.
func (c *client) steps(o *op, tx *untorn.Tx) (err error) {
	for n := 1 + c.rand.IntN(5); n > 0 && err == nil; n-- {
		if c.rand.IntN(5) < 3 {
			err = c.read(o, tx)
		} else {
			err = c.write(o, tx.Put, tx.DeleteRange)
		}
	}
	return err
}

// beginAndCommit records what a transaction that meets a conflict has read, since all of that was durable.
func (c *client) beginAndCommit(o *op) error {
	tx, err := c.e.Begin(context.Background())
	if err != nil {
		return err
	}
	if err := c.steps(o, tx); err != nil {
		o.steps = nil
		return errors.Join(err, tx.Rollback())
	}
	if err = tx.Commit(); errors.Is(err, untorn.ErrConflict) {
		o.steps = readsBeforeWrites(o.steps)
		return nil
	}
	return err
}

func (c *client) update(o *op) error {
	return c.updateWith(o, func(tx *untorn.Tx) error { return c.steps(o, tx) })
}

func (c *client) updateWith(o *op, steps func(*untorn.Tx) error) error {
	var thrownAway [][]step
	err := c.e.Update(context.Background(), func(tx *untorn.Tx) (err error) {
		if o.steps != nil {
			thrownAway = append(thrownAway, readsBeforeWrites(o.steps))
		}
		o.steps = nil
		if err = steps(tx); err == nil && c.rand.IntN(8) == 0 {
			return errChangedMind
		}
		return err
	})
	if errors.Is(err, errChangedMind) {
		o.steps = readsBeforeWrites(o.steps)
		return nil
	}
	// An attempt that was thrown away must have seen one moment too. That moment is known
	// to have passed once a later write is durable.
	for _, steps := range thrownAway {
		if err == nil && o.writes() {
			c.add(op{steps: steps, start: o.start, end: c.now()})
		}
	}
	return err
}

// readsBeforeWrites is what an attempt that has no effect has seen of the others.
func readsBeforeWrites(steps []step) []step {
	for i, s := range steps {
		if s.write {
			return steps[:i]
		}
	}
	return steps
}

func (c *client) write(o *op, put, deleteRange func(a, b []byte) error) error {
	s := step{from: c.rand.IntN(keys), write: true}
	if c.rand.IntN(4) == 0 {
		s.to = min(keys, s.from+1+c.rand.IntN(3))
		o.steps = append(o.steps, s)
		return deleteRange(key(s.from), key(s.to))
	}
	s.to, s.values[s.from] = s.from+1, uint64(c.now())
	o.steps = append(o.steps, s)
	return put(key(s.from), encode(s.values[s.from]))
}

func (c *client) read(o *op, r untorn.Reader) error {
	runtime.Gosched() // Let others come between the steps.
	if c.rand.IntN(3) == 0 {
		return c.scan(o, r)
	}
	s := step{from: c.rand.IntN(keys)}
	s.to = s.from + 1
	value, err := r.Get(key(s.from))
	if err == nil {
		s.values[s.from] = binary.LittleEndian.Uint64(value)
	} else if !errors.Is(err, untorn.ErrNotFound) {
		return fmt.Errorf("get: %w", err)
	}
	o.steps = append(o.steps, s)
	return nil
}

// scan may stop early, and has then read only up to its last key.
func (c *client) scan(o *op, r untorn.Reader) error {
	s := step{from: c.rand.IntN(keys)}
	s.to = min(keys, s.from+1+c.rand.IntN(keys))
	opts := untorn.ScanOptions{Start: key(s.from), End: key(s.to), Reverse: c.rand.IntN(2) == 0, Limit: c.rand.IntN(4)}
	found := 0
	items := r.Scan(opts)
	if c.rand.IntN(2) == 0 {
		items = byCursor(r, opts)
	}
	for item, err := range items {
		if err != nil {
			return fmt.Errorf("scan: %w", err)
		}
		n := int(item.Key[0] - 'a')
		s.values[n] = binary.LittleEndian.Uint64(item.Value)
		found++
		if found == opts.Limit && opts.Reverse {
			s.from = n
		} else if found == opts.Limit {
			s.to = n + 1
		}
	}
	o.steps = append(o.steps, s)
	return nil
}

// byCursor is Scan by way of a cursor, which stops at the limit, as a caller would.
func byCursor(r untorn.Reader, opts untorn.ScanOptions) iter.Seq2[untorn.Item, error] {
	return func(yield func(untorn.Item, error) bool) {
		c := r.Cursor(opts)
		move := c.Next
		if opts.Reverse {
			move = c.Prev
		}
		for found := 0; (opts.Limit == 0 || found < opts.Limit) && move(); found++ {
			if value, err := c.Value(); !yield(untorn.Item{Key: c.Key(), Value: value}, err) {
				_ = c.Close() // The loop has its error.
				return
			}
		}
		if err := c.Close(); err != nil {
			yield(untorn.Item{}, err)
		}
	}
}
