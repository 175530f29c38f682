package view

import (
	"bytes"
	"sort"
	"sync"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/cache"
	"github.com/untorn-kv/untorn/internal/engine/state"
)

// An Iterator goes through keys in order. It is for one goroutine at a time. What it returns
// is valid until it moves.
//
// Damaged index is an item of its own, which has no key. The iterator can go on past it.
type Iterator interface {
	// Seek moves to the first key of r or, with reverse, to the last. Step moves on within r.
	// Both say whether there is an item. The bound of r that the iterator moves toward must not change meanwhile.
	Seek(r keyrange.Range, reverse bool) bool
	Step() bool
	// Count counts the keys of r. It fails at damage, and leaves the iterator at no item.
	Count(r keyrange.Range) (int64, error)

	// Key is nil at damage, which Damage then describes.
	Key() []byte
	Damage() *index.DamageError
	Size() (int64, error)
	// Expires is as in [stamp.Stamp].
	Expires() int64
	Value() ([]byte, error)
	// Err says why the last move found no item, or returns nil if the range had no more. After
	// an error from Value, it says whether the iterator has failed as a whole.
	Err() error
	// Close must be the last call, and leaves no read running.
	Close()
}

// CursorOptions says how an [Iterator] will be used.
type CursorOptions struct {
	// Values says that every value will be asked for, and Limit, if set, that no more than that many keys will.
	Values bool
	Limit  int
	// Keep makes the values the caller's to keep.
	Keep bool
	// Uncached reads the values from the device, and leaves the cache as it is.
	Uncached bool
	// Expired also shows the keys that have expired, and have not been deleted yet.
	Expired bool
	// MinVersion, if set, leaves out the keys with older versions, and reads little of the index but theirs.
	// It is for a forward scan of a view whose commits have all been applied, such as an audit's.
	MinVersion uint64

	use cache.Use
	// queue is set by [Cursor.ExpectFollowers].
	queue bool
}

// A cursor starts with a small page, so that a short scan reads little, and then takes larger ones.
const (
	firstPageKeys = 6
	// Each later page doubles the keys that have been listed, within these bounds.
	minPageKeys = 24
	maxPageKeys = 512
	// maxWindowValues are looked up in the cache together.
	maxWindowValues = 64
	// firstValues are read together at the start of a scan that wants all values and has no limit.
	firstValues = 8
)

// A Cursor is the [Iterator] of a view, or of the latest keys.
type Cursor struct {
	s *Source
	// view is nil for the latest keys.
	view     *View
	ownsView bool
	opts     CursorOptions

	reverse bool
	// rest is the keys that are in no page yet, unless ended says that there are none. bound holds its moving bound.
	rest  keyrange.Range
	ended bool
	bound []byte
	err   error

	// The cursor is at item at of now.
	now *batch
	at  int
	// pageKeys is the size of the next page, and listed counts the keys in pages since the last Seek.
	pageKeys, listed int
	// streak counts the items just before this one whose values were asked for, and asked says that this one's was.
	streak int
	asked  bool
	ahead  readAhead
	// spare is the memory for the next inline values that the caller keeps.
	spare []byte
}

var cursorPool = sync.Pool{New: func() any { return &Cursor{now: new(batch)} }}

// Cursor returns an iterator over the latest keys, which are not all of one moment. It has no values.
func (s *Source) Cursor(opts CursorOptions) *Cursor {
	c := cursorPool.Get().(*Cursor)
	opts.use = cache.ForScan
	c.s, c.opts, c.ended, c.err = s, opts, true, nil
	c.now.reset()
	return c
}

// Cursor returns an iterator over v. If v is for one reading, it may seek only once.
func (v *View) Cursor(opts CursorOptions) *Cursor {
	c := v.s.Cursor(opts)
	c.view = v
	return c
}

// ViewCursor returns an iterator over a view of its own, which Close ends. once is as for [Source.View].
func (s *Source) ViewCursor(once bool, opts CursorOptions) (Iterator, error) {
	v, err := s.View(once)
	if err != nil {
		return nil, err
	}
	c := v.Cursor(opts)
	c.ownsView = true
	return c, nil
}

// Close implements [Iterator].
func (c *Cursor) Close() {
	c.dropAhead()
	c.now.forget()
	c.spare = nil
	if c.ownsView {
		c.view.End(fault.ErrEnded)
	}
	c.s, c.view, c.ownsView, c.rest = nil, nil, false, keyrange.Range{}
	cursorPool.Put(c)
}

// Seek implements [Iterator].
func (c *Cursor) Seek(r keyrange.Range, reverse bool) bool {
	c.streak, c.asked = 0, false
	if c.opts.Values {
		c.streak = firstValues
		if c.opts.Limit > 0 {
			c.streak = min(c.opts.Limit, maxWindowValues)
		}
	}
	if c.seekInPage(r, reverse) {
		return c.alive()
	}
	c.dropAhead()
	c.rest, c.bound = r.Keep(reverse, c.bound) // r may refer to the page.
	c.reverse, c.ended, c.err = reverse, r.Empty(), nil
	c.pageKeys, c.listed = max(firstPageKeys, c.streak, min(c.opts.Limit, maxPageKeys/4)), 0
	c.now.reset()
	return c.turnPage()
}

// seekInPage moves on within the page, if that has the key.
func (c *Cursor) seekInPage(r keyrange.Range, reverse bool) bool {
	items := c.now.Items
	if c.at >= len(items)-1 || reverse != c.reverse || c.err != nil || c.now.damage != nil {
		return false
	}
	far, same := r.End, c.rest.End
	if reverse {
		far, same = r.Start, c.rest.Start
	}
	if !bytes.Equal(far, same) || (far == nil) != (same == nil) || r.Has(items[c.at].Key) || !r.Has(items[len(items)-1].Key) {
		return false
	}
	items = items[c.at+1:]
	c.at += 1 + sort.Search(len(items), func(i int) bool { return r.Has(items[i].Key) })
	return true
}

// Step implements [Iterator].
func (c *Cursor) Step() bool {
	if c.streak++; !c.asked && !c.opts.Values {
		c.streak = 0
	}
	c.asked = false
	if c.at++; c.at < len(c.now.Items) {
		return c.alive()
	}
	return c.turnPage()
}

// alive says that the view has not ended, and tells it that its reader is at work.
func (c *Cursor) alive() bool {
	if c.view == nil {
		return true
	}
	c.view.Moving()
	if err := c.view.Err(); err != nil {
		return c.stop(err)
	}
	return true
}

// stop leaves the cursor at no item until the next Seek.
func (c *Cursor) stop(err error) bool {
	c.dropAhead()
	c.now.reset()
	c.at, c.ended, c.err = 0, true, err
	return false
}

// turnPage moves to the first item of the next page that has any.
func (c *Cursor) turnPage() bool {
	if c.now.cold && c.streak >= firstValues {
		c.readAhead()
	}
	if c.at = 0; c.takeAhead() {
		return c.alive()
	}
	for !c.ended {
		if err := c.readPage(c.now); err != nil {
			return c.stop(err)
		}
		if len(c.now.Items) == 0 {
			continue
		}
		if c.view != nil && !c.opts.Values {
			c.view.letGo(c.now.Items)
		}
		return c.alive()
	}
	return c.stop(c.err)
}

// readPage fills b with the first keys of the rest.
func (c *Cursor) readPage(b *batch) (err error) {
	b.reset()
	b.Reverse = c.reverse
	q := index.Query{Start: c.rest.Start, End: c.rest.End, Reverse: c.reverse, Limit: c.pageKeys, MinVersion: c.opts.MinVersion}
	if left := c.opts.Limit - c.listed; left > 0 {
		q.Limit = min(q.Limit, left)
	}
	if err := c.read(q, &b.page); err != nil {
		return err
	}
	c.listed += len(b.Items)
	c.pageKeys = min(max(c.listed, c.pageKeys, minPageKeys), maxPageKeys)
	if b.damage != nil {
		b.Items = append(b.Items, index.Item{})
	}
	if c.ended = !b.more; b.more {
		q = q.After(&b.Page)
		c.rest, c.bound = keyrange.Range{Start: q.Start, End: q.End}.Keep(c.reverse, c.bound)
	}
	return nil
}

func (c *Cursor) read(q index.Query, p *page) (err error) {
	switch {
	case c.opts.Expired:
	case c.view == nil:
		q.CountAt = c.s.Now()
	default:
		q.CountAt = c.view.now
	}
	if c.view == nil {
		err = c.s.readPage(q, p)
	} else {
		err = c.view.readPage(q, p)
		c.view.Moving()
	}
	if err != nil {
		return err
	}
	if c.view == nil || c.view.base.Load() == nil {
		c.s.state.NoteMerged(len(p.Items) + p.Counted)
	}
	if q.CountAt != 0 {
		p.DropExpired(q.CountAt)
	}
	return nil
}

// Count implements [Iterator].
func (c *Cursor) Count(r keyrange.Range) (n int64, err error) {
	const keysAtOnce = 4096
	defer c.stop(nil)
	p := &c.now.page
	for q, more := (index.Query{Start: r.Start, End: r.End, Limit: keysAtOnce, CountOnly: true}), true; more; q = q.After(&p.Page) {
		if err := c.read(q, p); err != nil {
			return 0, err
		}
		if p.damage != nil {
			return 0, state.IndexError(p.damage)
		}
		n, more = n+int64(p.Counted+len(p.Items)), p.more
	}
	return n, nil
}

// CountBySteps is [Iterator.Count] by visiting each key. It stops at limit, unless that is zero.
func CountBySteps(it Iterator, r keyrange.Range, reverse bool, limit int) (n int64, err error) {
	for ok := it.Seek(r, reverse); ok; ok = it.Step() {
		if it.Key() == nil {
			return 0, state.IndexError(it.Damage())
		}
		if n++; n == int64(limit) {
			return n, nil
		}
	}
	if err := it.Err(); err != nil {
		return 0, err
	}
	return n, nil
}

// Key implements [Iterator].
func (c *Cursor) Key() []byte { return c.now.Items[c.at].Key }

// Pointer returns where the value lies.
func (c *Cursor) Pointer() []byte { return c.now.Items[c.at].Loc }

// Damage implements [Iterator].
func (c *Cursor) Damage() *index.DamageError { return c.now.damage }

// Size implements [Iterator].
func (c *Cursor) Size() (int64, error) { return c.s.state.Zone().SizeOf(c.Pointer()) }

// Expires implements [Iterator].
func (c *Cursor) Expires() int64 { return stamp.ExpiryOf(c.Pointer()) }

// Value implements [Iterator]. The longer the caller has asked for every value, the more it reads at once.
func (c *Cursor) Value() ([]byte, error) {
	c.asked = true
	b := c.now
	if value := datazone.InlineValue(b.Items[c.at].Loc); value != nil && c.opts.Keep {
		return c.keep(value), nil
	} else if value != nil {
		return value, nil
	}
	if at := uint(c.at - b.from); at < uint(len(b.Lookups)) && b.Lookups[at].Done && b.errs == nil {
		return b.Lookups[at].Value, nil
	}
	r := reach{fromCache: min(1+8*c.streak, maxWindowValues), fromDevice: max(1, c.streak), bytes: maxWindowBytes}
	if c.opts.Values {
		r.fromCache = min(c.streak, maxWindowValues)
	}
	if b.cold {
		r.fromCache, r.bytes = max(r.fromCache, r.fromDevice), maxBatchBytes
	}
	value, err := b.value(c.view, c.at, r, &c.opts)
	if err != nil && c.view.Err() != nil {
		c.err = c.view.Err()
	}
	if err == nil && b.cold && c.opts.queue && c.streak < firstValues {
		c.cacheNext()
	}
	if err == nil && b.cold && c.streak >= firstValues && len(c.ahead.batches) == 0 {
		c.cutPage(b, b.from+len(b.Lookups)) // Reading ahead is quicker than one window after another.
	}
	return value, err
}

// keep copies an inline value for the caller. One allocation serves the rest of the page, if its values are of this size.
func (c *Cursor) keep(value []byte) []byte {
	if len(value) > len(c.spare) {
		c.spare = make([]byte, len(value)*min(len(c.now.Items)-c.at, maxWindowValues))
	}
	kept := c.spare[:len(value):len(value)]
	c.spare = c.spare[copy(kept, value):]
	return kept
}

// Err implements [Iterator].
func (c *Cursor) Err() error { return c.err }
