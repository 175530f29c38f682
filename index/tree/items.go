package tree

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/untorn-kv/untorn/internal/base/stamp"
)

// Item is a key and its location.
type Item struct{ Key, Loc []byte }

// Page receives the results of a scan. They are valid until its next use.
type Page struct {
	Items []Item
	// Counted is the result of a scan that only counts.
	Counted int
	// Edge parts the keys that the scan has passed from those that are left, if any are.
	Edge []byte
	// NextExpiry is set by a scan with [Query.ExpiredAt]. No entry that the scan has passed
	// expires after that time and before this one. Zero means that none expires later at all.
	NextExpiry int64

	arena []byte
	// resume holds the copy of Edge that [Query.After] makes.
	resume []byte
}

// Reset empties the page, and keeps its memory.
func (p *Page) Reset() { p.Items, p.Counted, p.NextExpiry, p.arena = p.Items[:0], 0, 0, p.arena[:0] }

func (p *Page) setEdge(edge []byte) { p.Edge = copyBound(p.Edge, edge) }

// DropExpired removes the items that have expired at a time.
func (p *Page) DropExpired(now int64) {
	for i := range p.Items {
		if stamp.Expires(p.Items[i].Loc) {
			later := slices.DeleteFunc(p.Items[i:], func(item Item) bool { return stamp.Of(item.Loc).ExpiredAt(now) })
			p.Items = p.Items[:i+len(later)]
			return
		}
	}
}

// copyBound copies a bound into buf's storage. The result is never nil, which would be no bound.
func copyBound(buf, bound []byte) []byte {
	if buf == nil {
		buf = make([]byte, 0, 2*len(bound))
	}
	return append(buf[:0], bound...)
}

// Add appends an item with copies of key and loc.
func (p *Page) Add(key, loc []byte) {
	start := len(p.arena)
	p.arena = append(append(p.arena, key...), loc...)
	mid, end := start+len(key), len(p.arena)
	p.Items = append(p.Items, Item{p.arena[start:mid:mid], p.arena[mid:end:end]})
}

// take adds up to limit of the next keys before end, from a cursor on l. It says whether it stopped
// for lack of room, and the cursor then has the first key that was left out.
func (p *Page) take(c *cursor, l *Leaf, end []byte, limit int) (full bool) {
	// The entries before sure need not be compared with end. For many keys it pays to find out where that is.
	const manyKeys = 16
	sure := 0
	if end = endWithin(l, end); end == nil {
		sure = len(c.run)
	} else if limit >= manyKeys && string(end) > l.Lo {
		sure = l.base.seek(end, l.Lo).off
	}
	for limit += len(p.Items); ; {
		p.takeShort(c, sure, limit)
		switch {
		case !c.next() || end != nil && bytes.Compare(c.key, end) >= 0:
			return false
		case len(p.Items) == limit || len(p.arena) >= pageBytes:
			return true
		}
		p.Add(c.key, c.loc)
	}
}

// takeShort is take's loop for the usual entries: those with short keys in the base before the offset sure, while the page has the memory for them.
// It copies a fixed number of bytes for each key and each short location, which takes a few instructions and no call.
func (p *Page) takeShort(c *cursor, sure, limit int) {
	const short = 32
	run, off, key := c.run, c.off, &c.inBase
	stop := min(c.stop, sure, len(run)-4-2*short)
	arena, used := p.arena[:min(cap(p.arena), pageBytes)], len(p.arena)
	items, n := p.Items[:min(cap(p.Items), limit)], len(p.Items)
	for ; off < stop && n < len(items) && used+2*short <= len(arena); n++ {
		entry := (*[4 + 2*short]byte)(run[off:])
		shared, suffix, loc := int(entry[0]), int(entry[1]), int(entry[2])
		size := shared + suffix
		head := 3
		if loc >= 0x80 {
			head, loc = 4, loc&0x7f|int(entry[3])<<7
		}
		if size > short || loc >= 0x80<<7 || used+size+loc > len(arena) {
			break
		}
		out := arena[used : used+2*short]
		*(*[short]byte)(out) = [short]byte(key.B[:])
		*(*[short]byte)(out[shared:]) = [short]byte(entry[head:])
		*(*[short]byte)(key.B[shared:]) = [short]byte(entry[head:])
		if loc <= short {
			*(*[short]byte)(out[size:]) = [short]byte(entry[head+suffix:])
		} else {
			copy(out[size:size+loc], run[off+head+suffix:])
		}
		items[n].Key, items[n].Loc = out[:size:size], out[size:size+loc:size+loc]
		key.N, used, off = size, used+size+loc, off+head+suffix+loc
	}
	c.off, p.arena, p.Items = off, p.arena[:used], items[:n]
}

// takeLast adds l's keys from start up to end. If they are too many for a page, it adds only
// the last ones. It returns where those start, in start's storage.
func (p *Page) takeLast(c *cursor, l *Leaf, start, end []byte) []byte {
	items, used := len(p.Items), len(p.arena)
	for c.seek(l, start); p.take(c, l, end, pageBytes); {
		start = append(start[:0], c.key...)
		p.Items, p.arena = p.Items[:items], p.arena[:used]
		p.Add(c.key, c.loc)
	}
	return start
}

// A LeafReader copies a window of a locked leaf into a page. Its zero value is ready for use.
type LeafReader struct {
	cursor cursor
	mark   []byte
}

// ReadFirst adds the first entries of [lo, hi), a part of l's span, to p. It takes at most limit of them, unless
// that is 0. It returns where the part that it has read ends, in hi's storage.
func (r *LeafReader) ReadFirst(l LockedLeaf, lo, hi []byte, limit int, p *Page) (end []byte) {
	c := &r.cursor
	if c.seek(l.Leaf, lo); p.take(c, l.Leaf, hi, cmp.Or(limit, pageBytes)) {
		return append(hi[:0], c.key...)
	}
	return hi
}

// ReadLast adds about the last limit entries of [lo, hi), a part of l's span, to p in ascending order.
// It returns where the part that it has read starts, in lo's storage.
func (r *LeafReader) ReadLast(l LockedLeaf, lo, hi []byte, limit int, p *Page) (start []byte) {
	r.mark = l.base.markBefore(r.mark, hi, min(limit/keysPerMark, maxWindowMarks), l.Span)
	if bytes.Compare(r.mark, lo) > 0 {
		lo = append(lo[:0], r.mark...)
	}
	return p.takeLast(&r.cursor, l.Leaf, lo, hi)
}
