package untorn

import (
	"cmp"

	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/view"
)

// A Cursor iterates over keys in byte order, forward or backward. Get one from [Engine.Cursor],
// [Snapshot.Cursor], [Tx.Cursor] or [Namespace.Cursor]. It is not safe for concurrent use.
//
//	c := db.Cursor(untorn.ScanOptions{Prefix: []byte("user/")})
//	defer c.Close()
//	for ok := c.First(); ok; ok = c.Next() {
//		value, err := c.Value()
//		...
//	}
//	return c.Err()
//
// First, Last, Seek, Next and Prev report whether the cursor is now at a key. False means either
// that there are no more keys in that direction or that the move failed, so check [Cursor.Err]
// after the loop.
//
// Moving does not allocate. Values are read on demand by [Cursor.Value], and the cursor starts to
// read ahead once you have asked for several values in a row.
type Cursor struct {
	engine *Engine
	// it is nil if the cursor could not be opened, or has been closed.
	it    view.Iterator
	keys  keyrange.Range
	bound []byte
	// prefix is that of a [Namespace]. Key leaves it out, and Seek adds it.
	prefix string

	state   cursorState
	reverse bool
	err     error
}

type cursorState uint8

const (
	unmoved cursorState = iota
	atKey
	atDamage
	// pastEnd is the end that the cursor was moving toward.
	pastEnd
	failed
	closed
)

// Cursor returns a cursor over the keys that opts.Prefix, opts.Start and opts.End select. The other
// options are ignored. The cursor reads from its own [Snapshot], so it does not see later writes,
// and you must close it to release that snapshot.
//
// If the cursor cannot be opened, every move returns false and [Cursor.Err] returns the cause.
func (e *Engine) Cursor(opts ScanOptions) *Cursor { return e.cursor(present{e.store}, opts) }

func (e *Engine) cursor(src source, opts ScanOptions) *Cursor {
	e.scans.Add(1)
	c := &Cursor{engine: e}
	opts.Limit = 0
	keys, err := opts.keys()
	if err == nil {
		c.it, err = src.iterate(keys, forCursor, view.CursorOptions{})
	}
	if c.keys = keys; err != nil {
		c.state, c.err = failed, pathError("cursor", e.path, err)
	}
	return c
}

// First moves to the first key in the cursor's range, and reports whether there is one.
func (c *Cursor) First() bool { return c.start(c.keys, false) }

// Last moves to the last key in the cursor's range, and reports whether there is one.
func (c *Cursor) Last() bool { return c.start(c.keys, true) }

// Seek moves to the first key in the cursor's range that is greater than or equal to key, and
// reports whether there is one. If there is none, a following Prev moves to the last key.
func (c *Cursor) Seek(key []byte) bool {
	c.bound = append(append(c.bound[:0], c.prefix...), key...) // The copy keeps the caller's key off the heap.
	return c.start(c.keys.Within(keyrange.Range{Start: c.bound}), false)
}

// Next moves to the next key, and reports whether there is one. If the cursor is new, or Prev has
// moved it before the first key, Next moves to the first key.
func (c *Cursor) Next() bool { return c.move(false) }

// Prev moves to the previous key, and reports whether there is one. If the cursor is new, or has
// moved past the last key, Prev moves to the last key.
func (c *Cursor) Prev() bool { return c.move(true) }

func (c *Cursor) start(keys keyrange.Range, reverse bool) bool {
	if c.it == nil {
		if c.err == nil {
			c.err = pathError("cursor", c.engine.path, ErrEnded)
		}
		return false
	}
	c.reverse, c.err = reverse, nil
	return c.arrive(c.it.Seek(keys, reverse))
}

func (c *Cursor) move(reverse bool) bool {
	onward := reverse == c.reverse
	switch {
	case c.state == atKey && onward:
		return c.arrive(c.it.Step())
	case c.state == atKey:
		var behind keyrange.Range
		behind, c.bound = c.keys.Past(c.it.Key(), reverse, c.bound)
		return c.start(behind, reverse)
	case c.state == unmoved, c.state == closed, c.state == pastEnd && !onward:
		return c.start(c.keys, reverse)
	case c.state == atDamage && onward:
		c.err = nil
		return c.arrive(c.it.Step())
	}
	return false
}

func (c *Cursor) arrive(atItem bool) bool {
	switch {
	case atItem && c.it.Key() != nil:
		c.state = atKey
		return true
	case atItem:
		c.state, c.err = atDamage, c.engine.damageError("cursor", c.it)
	case c.it.Err() != nil:
		c.state, c.err = failed, pathError("cursor", c.engine.path, c.it.Err())
	default:
		c.state = pastEnd
	}
	return false
}

// Key returns the current key, or nil if the cursor is not at a key. The slice is valid only until
// the cursor moves or is closed. Do not modify it, and copy it if you need to keep it.
func (c *Cursor) Key() []byte {
	if c.state != atKey {
		return nil
	}
	key := c.it.Key() // It is nil once a transaction has ended.
	return key[min(len(key), len(c.prefix)):]
}

// Value reads the value of the current key. The slice is valid only until the cursor moves or is
// closed. Do not modify it, and copy it if you need to keep it.
//
// If the value is damaged, the error wraps [ErrCorrupt], and the cursor can still move on. If the
// cursor is not at a key, Value returns the error from [Cursor.Err], or [ErrNotFound] if there is
// none. It also returns ErrNotFound if the cursor's own transaction has deleted the current key.
func (c *Cursor) Value() ([]byte, error) {
	if c.state == closed {
		return nil, pathError("cursor", c.engine.path, ErrEnded)
	}
	if c.state != atKey {
		return nil, cmp.Or(c.err, ErrNotFound)
	}
	value, err := c.it.Value()
	if err != nil {
		return nil, c.engine.keyError("cursor", c.it.Key(), err)
	}
	return value, nil
}

// Err returns the error that made the last move fail. It returns nil if the move found a key or
// simply reached the end of the range.
//
// If the move ran into a damaged part of the index, the error wraps [ErrCorrupt], and another move
// in the same direction continues past the damage.
func (c *Cursor) Err() error { return c.err }

// Close releases the cursor and returns [Cursor.Err], so one call can both end a loop and check it.
// It is safe to call Close more than once. Moves after Close fail with [ErrEnded].
func (c *Cursor) Close() error {
	if c.it != nil {
		c.it.Close()
		c.it, c.state = nil, closed
	}
	return c.err
}
