package tree

import (
	"sync"
	"sync/atomic"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/internal/base/stripe"
)

// Leaf holds the keys of one span, which never changes.
//
// Only the writer changes a leaf's keys, under mu, and only in the generation
// that made it. Such a leaf is never evicted, so the writer reads it with no
// lock. An older leaf belongs to snapshots and is replaced by a copy.
type Leaf struct {
	mu    stripe.Mutex
	born  uint64 // its generation; 0 if it came from disk
	base  base
	delta delta
	core.Span

	size  int32 // at least the bytes that its entries take on disk
	count int32 // of keys, while resident
	// summary covers its entries, resident or not. Save makes it exact, under mu.
	summary core.Summary
	// unshadowed, if set, is later than the summary's expiry: see [finder.remember].
	unshadowed atomic.Int64

	resident   bool
	dead       bool // replaced in the live tree
	lossy      bool // a key that it lacks may have been lost
	clean      bool // it can be loaded again
	recent     bool // read since the evictor last looked
	sharedBase bool // an older leaf may still read the base

	// Set by Save.
	saved     bool
	savedSize int32
	ref       string // empty if it has no keys

	// What it adds to the tree's counters.
	countedAbsent bool
	countedDirty  int32
}

// LockedLeaf is a leaf that is locked for reading.
type LockedLeaf struct {
	*Leaf
	reader stripe.Reader
}

// Bounds returns the span of the keys that l may hold.
func (l *Leaf) Bounds() core.Span { return l.Span }

// Size returns at least the bytes that l's entries take on disk. It is the writer's.
func (l *Leaf) Size() int { return int(l.size) }

// Unlock ends the hold.
func (l LockedLeaf) Unlock() { l.mu.RUnlock(l.reader) }

// spot says where a key is, or would be, in a leaf.
type spot struct {
	position      // in the base
	slot     int  // in the delta
	changed  bool // the slot is this key's
}

func (l *Leaf) seek(key []byte) (s spot) {
	l.warmTables()
	s.position = l.base.seek(key, l.Lo)
	s.slot, s.changed = l.delta.seek(key, s.position)
	return s
}

// location returns the leaf's own bytes for the key at s.
func (l *Leaf) location(s spot) (loc []byte, ok bool) {
	switch {
	case s.changed:
		_, record := l.delta.slot(s.slot)
		e := core.EntryAt(l.delta.b, record+1)
		return l.delta.b[e.Value:e.End], l.delta.b[record]&flagDeleted == 0
	case s.found:
		run := l.base.entries()
		e := core.EntryAt(run, s.off)
		return run[e.Value:e.End], true
	}
	return nil, false
}

// cursor reads a leaf's keys in order, base and delta together.
type cursor struct {
	key, loc []byte

	run       []byte
	delta     *delta
	off, slot int
	stop      int // where in run the next change sorts
	inBase    core.KeyBuffer
	inDelta   core.KeyBuffer
}

// seek puts c before the first key at or after key, which is in l's span.
func (c *cursor) seek(l *Leaf, key []byte) {
	s := l.seek(key)
	c.run, c.delta, c.off = l.base.entries(), &l.delta, s.off
	c.inBase.Set(key[:s.shared])
	c.setSlot(s.slot)
}

func (c *cursor) setSlot(i int) {
	c.slot, c.stop = i, len(c.run)
	if i < int(c.delta.slots) {
		c.stop, _ = c.delta.slot(i)
	}
}

func (c *cursor) stepBase() core.Entry {
	e, ok := core.ShortEntry(c.run, c.off)
	if !ok {
		e = core.EntryAt(c.run, c.off)
	}
	c.inBase.Follow(c.run, e)
	c.off = e.End
	return e
}

func (c *cursor) next() bool {
	for c.off >= c.stop {
		if c.slot == int(c.delta.slots) {
			return false
		}
		_, record := c.delta.slot(c.slot)
		c.setSlot(c.slot + 1)
		flags, e := c.delta.b[record], core.EntryAt(c.delta.b, record+1)
		copy(c.inDelta.B[:], c.inBase.B[:e.Shared])
		c.inDelta.Follow(c.delta.b, e)
		if flags&flagShadows != 0 {
			c.stepBase()
		}
		if flags&flagDeleted == 0 {
			c.key, c.loc = c.inDelta.Bytes(), c.delta.b[e.Value:e.End]
			return true
		}
	}
	e := c.stepBase()
	c.key, c.loc = c.inBase.Bytes(), c.run[e.Value:e.End]
	return true
}

// scratch is the working space for reading and rebuilding leaves.
type scratch struct {
	cursor  cursor
	encoder core.Encoder
	builder baseBuilder
	blob    []byte
	ref     []byte
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// encode adds all of l's keys to the encoder's run.
func (s *scratch) encode(l *Leaf) {
	c, w := &s.cursor, &s.encoder
	warm(l.delta.b)
	warm(l.base.b)
	for c.seek(l, core.View(l.Lo)); c.next(); {
		w.Add(c.key, c.loc)
		if c.off == c.stop || &c.key[0] != &c.inBase.B[0] {
			continue
		}
		// Up to the next change, each entry still follows the same key.
		w.Out = append(w.Out, c.run[c.off:c.stop]...)
		c.off = c.inBase.Advance(c.run, c.off, c.stop)
		w.Last.Set(c.inBase.Bytes())
	}
}

// flatten returns l's entries as they go to disk. They are valid until the
// encoder's next use.
func (s *scratch) flatten(l *Leaf) []byte {
	s.encoder.Reset(l.Lo)
	if l.delta.slots == 0 {
		s.encoder.Out = append(s.encoder.Out, l.base.entries()...)
	} else {
		s.encode(l)
	}
	return s.encoder.Out
}
