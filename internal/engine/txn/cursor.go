package txn

import (
	"slices"

	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/view"
)

// A cursor is an attempt's [view.Iterator]. It knows which keys it has passed. The transaction depends on
// those and no others, so one that takes the head of a queue does not conflict with those that add to its tail.
type cursor struct {
	txn  *Txn
	view *view.View
	// top is nil once the cursor is closed. own is the layer of the attempt's own writes, and stored is the lowest layer.
	top    view.Iterator
	stored *view.Cursor
	own    merged
	// follows says that it sees the writes which the attempt makes while it is open.
	follows bool
	// claimed is its whole range, if the claim of the transaction covers that while the cursor is open.
	claimed *keyrange.Range
	pending sharedScan

	passed keyrange.Set
	// leg is the range of the last Seek. onItem says that the cursor stands on an item of it.
	leg             keyrange.Range
	reverse, onItem bool
	err             error
}

// Cursor returns an iterator for keys within a range, which must not change. It sees the attempt's own writes
// so far, and with follows its later ones too. The end of the attempt closes the iterator.
func (t *Txn) Cursor(keys keyrange.Range, opts view.CursorOptions, follows bool) (view.Iterator, error) {
	t.working()
	defer t.idle()
	if err := t.ready(); err != nil {
		return nil, err
	}
	c := &cursor{txn: t, follows: follows, leg: keyrange.Nothing}
	if t.protected() {
		c.claimed = new(keys.Clone())
		if err := t.extend(keys, func(own *claim) { own.scanning = append(own.scanning, c.claimed) }); err != nil {
			return nil, err
		}
	}
	c.pending = t.m.pendingIn(&t.snapshot, keys)
	if err := t.dependOn(c.pending.dependsOn); err != nil {
		return nil, err
	}
	c.view, c.stored = t.view, t.view.Cursor(opts)
	c.top = c.stored
	if pending := c.pending.overlay; pending != nil {
		c.top = &merged{Iterator: c.top, overlay: pending, gaps: &pending.hidden, keep: opts.Keep}
	}
	if follows || len(t.own.writes) > 0 {
		own := t.ownOverlay()
		c.own = merged{Iterator: c.top, overlay: own, gaps: &own.hidden, keep: opts.Keep}
		if !follows {
			c.own.overlay = own.clone()
		}
		c.top = &c.own
	}
	t.cursors, t.reading = append(t.cursors, c), append(t.reading, t.view)
	return c, nil
}

// ownOverlay returns the attempt's own writes as an overlay on its present view.
func (t *Txn) ownOverlay() *overlay {
	if t.overlay == nil {
		t.overlay = &overlay{now: t.view.Now()}
	}
	t.overlay.catchUp(t.own.writes)
	return t.overlay
}

// enter begins a call that may read. Unless it fails, the caller calls [Txn.idle] afterwards.
func (c *cursor) enter() error {
	if c.top == nil {
		return fault.ErrEnded
	}
	if err := c.txn.ctx.Err(); err != nil {
		return err
	}
	c.txn.working()
	if c.follows {
		c.own.overlay.catchUp(c.txn.own.writes)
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
	defer c.txn.idle()
	c.endLeg()
	c.leg, c.reverse = r.Clone(), reverse
	found := c.top.Seek(c.leg, reverse)
	if pending := c.pending.overlay; found && pending != nil && c.top.Key() != nil {
		// If others have just deleted the keys before the first one, this is probably the head of a queue.
		if passed, _ := c.leg.Split(keyrange.Only(c.top.Key()), reverse); pending.hidden.Overlaps(passed) {
			c.stored.ExpectFollowers()
		}
	}
	return c.moved(found)
}

func (c *cursor) Step() bool {
	if c.err = c.enter(); c.err != nil {
		return false
	}
	defer c.txn.idle()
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
	defer c.txn.idle()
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

func (c *cursor) Expires() int64 {
	if c.top == nil {
		return 0
	}
	if c.follows {
		c.own.overlay.catchUp(c.txn.own.writes)
	}
	return c.top.Expires()
}

func (c *cursor) Value() ([]byte, error) {
	if c.err = c.enter(); c.err != nil {
		return nil, c.err
	}
	defer c.txn.idle()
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
	t := c.txn
	c.top, c.txn = nil, nil
	t.reads.ranges.AddAll(&c.passed)
	if c.claimed != nil {
		t.m.mu.Lock()
		t.claim.reads.AddAll(&c.passed)
		t.claim.scanning = without(t.claim.scanning, c.claimed)
		t.m.mu.Unlock()
	}
	t.m.share(c.pending)
	t.cursors = without(t.cursors, c)
	t.doneReading(c.view)
}

// GetMany is [view.View.GetMany] as of the call. If it returns an error, it has yielded nothing.
func (t *Txn) GetMany(keys [][]byte, yield func(view.Found, error) bool) error {
	t.working()
	written, stored := make([]*commit.Write, len(keys)), slices.Clone(keys)
	err := t.ready()
	for i := 0; i < len(keys) && err == nil; i++ {
		if keys[i] != nil {
			written[i], err = t.last(keys[i])
		}
		if written[i] != nil {
			stored[i] = nil
		}
	}
	if t.idle(); err != nil {
		return err
	}
	from, number := t.view, t.number.Load()
	t.reading = append(t.reading, from)
	i := 0
	for found, err := range from.GetMany(stored) {
		if t.number.Load() != number {
			found, err = view.Found{}, fault.ErrEnded
		} else if t.idle(); written[i] != nil {
			found.Expires = written[i].Expires
			found.Value, err = valueOf(written[i], []byte{})
		}
		if i++; !yield(found, err) {
			break
		}
	}
	if t.number.Load() == number {
		t.doneReading(from)
	}
	return nil
}
