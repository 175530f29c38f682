package txn

import (
	"slices"

	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/view"
)

// A cursor is a run's [view.Iterator]. It knows which keys it has passed. The transaction depends on
// those and no others, so one that takes the head of a queue does not conflict with those that add to its tail.
type cursor struct {
	run  *Run
	view *view.View
	// top is nil once the cursor is closed. own is the layer of the run's own writes.
	top view.Iterator
	own merged
	// follows says that it sees the writes which the run makes while it is open.
	follows bool
	// number is its range's in the run's reads.
	number int

	passed keyrange.Set
	// leg is the range of the last Seek. onItem says that the cursor stands on an item of it.
	leg             keyrange.Range
	reverse, onItem bool
	err             error
}

// Cursor returns an iterator for keys within a range, which must not change. It sees the run's own writes
// so far, and with follows its later ones too. All of the range counts as read until the iterator is closed,
// which the end of the run does at the latest.
func (r *Run) Cursor(keys keyrange.Range, opts view.CursorOptions, follows bool) (view.Iterator, error) {
	r.reads.Working()
	defer r.reads.Idle()
	if err := r.ready(); err != nil {
		return nil, err
	}
	number, behind := r.Intake.NoteRange(&r.reads, keys)
	if behind {
		if err := r.begin(); err != nil {
			return nil, err
		}
	}
	pending := r.reads.Pending(keys)
	if err := r.awaitSeen(); err != nil {
		return nil, err
	}
	c := &cursor{run: r, view: r.view, top: r.view.Cursor(opts), follows: follows, number: number, leg: keyrange.Nothing}
	if len(pending) > 0 {
		admitted := new(overlay)
		for _, w := range pending {
			admitted.apply(w)
		}
		c.top = &merged{Iterator: c.top, overlay: admitted, keep: opts.Keep}
	}
	if follows || len(r.own.writes) > 0 {
		own := r.ownOverlay()
		c.own = merged{Iterator: c.top, overlay: own, gaps: &own.hidden, keep: opts.Keep}
		if !follows {
			c.own.overlay = own.clone()
		}
		c.top = &c.own
	}
	r.cursors, r.reading = append(r.cursors, c), append(r.reading, r.view)
	return c, nil
}

// ownOverlay returns the run's own writes as an overlay on its present view.
func (r *Run) ownOverlay() *overlay {
	if r.overlay == nil {
		r.overlay = new(overlay)
	}
	r.overlay.catchUp(r.own.writes)
	return r.overlay
}

// enter begins a call that may read. Unless it fails, the caller calls Idle on the run's reads.
func (c *cursor) enter() error {
	if c.top == nil {
		return fault.ErrEnded
	}
	if err := c.run.ctx.Err(); err != nil {
		return err
	}
	c.run.reads.Working()
	if c.follows {
		c.own.overlay.catchUp(c.run.own.writes)
	}
	return nil
}

// endLeg notes what has been passed since the last Seek.
func (c *cursor) endLeg() {
	if c.onItem && c.top.Key() != nil {
		c.leg, _ = c.leg.Split(keyrange.Only(c.top.Key()), c.reverse)
	}
	c.passed.Add(c.leg.Clone())
	c.leg, c.onItem = keyrange.Nothing, false
}

func (c *cursor) Seek(r keyrange.Range, reverse bool) bool {
	if c.err = c.enter(); c.err != nil {
		return false
	}
	defer c.run.reads.Idle()
	c.endLeg()
	c.leg, c.reverse = r.Clone(), reverse
	return c.moved(c.top.Seek(c.leg, reverse))
}

func (c *cursor) Step() bool {
	if c.err = c.enter(); c.err != nil {
		return false
	}
	defer c.run.reads.Idle()
	return c.moved(c.onItem && c.top.Step())
}

func (c *cursor) moved(onItem bool) bool {
	if c.onItem = onItem; !onItem {
		c.err = c.top.Err()
	}
	return onItem
}

func (c *cursor) Count(r keyrange.Range) (int64, error) {
	if err := c.enter(); err != nil {
		return 0, err
	}
	defer c.run.reads.Idle()
	c.endLeg()
	c.leg = r
	return c.top.Count(r)
}

func (c *cursor) Key() []byte {
	if c.top == nil {
		return nil
	}
	return c.top.Key()
}

func (c *cursor) Damage() *index.DamageError { return c.top.Damage() }

func (c *cursor) Size() (int64, error) { return c.top.Size() }

func (c *cursor) Value() ([]byte, error) {
	if c.err = c.enter(); c.err != nil {
		return nil, c.err
	}
	defer c.run.reads.Idle()
	value, err := c.top.Value()
	if err != nil {
		c.err = c.top.Err()
	}
	return value, err
}

func (c *cursor) Err() error { return c.err }

func (c *cursor) Close() {
	if c.top == nil {
		return
	}
	c.endLeg()
	c.top.Close()
	r := c.run
	c.top, c.run = nil, nil
	r.Intake.Narrow(&r.reads, c.number, &c.passed)
	r.cursors = without(r.cursors, c)
	r.doneReading(c.view)
}

// without removes the last element that equals one.
func without[T comparable](list []T, one T) []T {
	for i, element := range slices.Backward(list) {
		if element == one {
			return slices.Delete(list, i, i+1)
		}
	}
	return list
}

// GetMany is [view.View.GetMany] as of the call. If it returns an error, it has yielded nothing.
func (r *Run) GetMany(keys [][]byte, yield func([]byte, error) bool) error {
	r.reads.Working()
	written, stored := make([]*commit.Write, len(keys)), slices.Clone(keys)
	err := r.ready()
	for i := 0; i < len(keys) && err == nil; i++ {
		if keys[i] != nil {
			written[i], err = r.last(keys[i])
		}
		if written[i] != nil {
			stored[i] = nil
		}
	}
	if r.reads.Idle(); err != nil {
		return err
	}
	view, number := r.view, r.number.Load()
	r.reading = append(r.reading, view)
	i := 0
	for value, err := range view.GetMany(stored) {
		if r.number.Load() != number {
			value, err = nil, fault.ErrEnded
		} else if r.reads.Idle(); written[i] != nil {
			value, err = valueOf(written[i], []byte{})
		}
		if i++; !yield(value, err) {
			break
		}
	}
	if r.number.Load() == number {
		r.doneReading(view)
	}
	return nil
}
