package untorn

import (
	"cmp"

	"github.com/untorn-kv/untorn/internal/store"
)

// A Cursor moves over keys in byte order, in either direction. It is for one goroutine at a time.
//
//	c := db.Cursor(untorn.ScanOptions{Prefix: []byte("user/")})
//	defer c.Close()
//	for ok := c.First(); ok; ok = c.Next() {
//		value, err := c.Value()
//		...
//	}
//	return c.Err()
//
// Each move says whether the cursor is now at a key. If it is not, there are no more keys that way, or
// [Cursor.Err] says what went wrong. A move allocates nothing. A cursor reads a value only when it is asked for, and
// reads ahead once its caller has been asking for one value after another.
type Cursor struct {
	engine *Engine
	// it is nil if the cursor could not be opened, or has been closed.
	it    store.Iterator
	keys  store.Range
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

// Cursor returns a cursor over the keys that opts.Prefix, opts.Start and opts.End select. The other options have no
// effect on it. The cursor has a [Snapshot] of its own, so it sees no later write, and must be closed.
// If it cannot be opened, it finds no key, and [Cursor.Err] says why.
func (e *Engine) Cursor(opts ScanOptions) *Cursor { return e.cursor(present{e.store}, opts) }

func (e *Engine) cursor(src source, opts ScanOptions) *Cursor {
	e.scans.Add(1)
	c := &Cursor{engine: e}
	opts.Limit = 0
	keys, err := opts.keys()
	if err == nil {
		c.it, err = src.iterate(keys, forCursor, store.CursorOptions{})
	}
	if c.keys = keys; err != nil {
		c.state, c.err = failed, pathError("cursor", e.path, err)
	}
	return c
}

// First moves to the first key.
func (c *Cursor) First() bool { return c.start(c.keys, false) }

// Last moves to the last key.
func (c *Cursor) Last() bool { return c.start(c.keys, true) }

// Seek moves to the first key at or after key. If there is none, Prev then moves to the last key.
func (c *Cursor) Seek(key []byte) bool {
	c.bound = append(append(c.bound[:0], c.prefix...), key...) // The copy keeps the caller's key off the heap.
	return c.start(c.keys.Within(store.Range{Start: c.bound}), false)
}

// Next moves to the next key. On a new cursor, or one that has moved off the front, that is the first key.
func (c *Cursor) Next() bool { return c.move(false) }

// Prev moves to the previous key. On a new cursor, or one that has moved off the end, that is the last key.
func (c *Cursor) Prev() bool { return c.move(true) }

func (c *Cursor) start(keys store.Range, reverse bool) bool {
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
		var behind store.Range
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

// Key returns the key that the cursor is at, or nil if it is at none. The bytes are valid until the
// cursor moves or is closed, and must not be changed.
func (c *Cursor) Key() []byte {
	if c.state != atKey {
		return nil
	}
	key := c.it.Key() // It is nil once a transaction has ended.
	return key[min(len(key), len(c.prefix)):]
}

// Value reads the value of the key that the cursor is at. The bytes are valid for as long as those of [Cursor.Key].
// A damaged value is an error that wraps [ErrCorrupt], and the cursor can move on. If the cursor is at no key, or
// its own transaction has deleted the key since, the error is [ErrNotFound], or that of [Cursor.Err].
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

// Err says why the last move failed, or returns nil if it found a key or only ran out of keys. After damaged
// index, which is an error that wraps [ErrCorrupt], another move in the same direction goes on past the damage.
func (c *Cursor) Err() error { return c.err }

// Close releases the cursor, and returns [Cursor.Err], so that a loop's last check can be its Close. It may
// be called again. Later moves fail with [ErrEnded].
func (c *Cursor) Close() error {
	if c.it != nil {
		c.it.Close()
		c.it, c.state = nil, closed
	}
	return c.err
}
