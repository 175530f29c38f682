package index

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	"github.com/untorn-kv/untorn/internal/base/stamp"
)

const (
	pageBytes = 1 << 20 // a page is full once its keys and locations take this much

	// These size the window of a reverse scan, and affect only its speed.
	keysPerMark    = 9
	maxWindowMarks = 32
)

// Query selects what Scan lists.
type Query struct {
	// Start and End keep the scan to the keys in [Start, End). A nil End is no bound.
	Start, End []byte
	Reverse    bool
	Limit      int // 0 means as many as fit
	// CountOnly has a forward scan count keys in place of listing them. It may pass its Limit by a leaf.
	CountOnly bool
	// CountAt, if set, has CountOnly leave out the entries that have expired at this time.
	CountAt int64

	// MinVersion, if set, keeps a forward scan to the entries of this version or a later one. ExpiredAt,
	// if set, keeps it to those that expire at this time or earlier. With both, an entry needs to meet only one.
	// Such a scan does not read the blobs that hold no such entry. If it fails to read one that may, what
	// is left of it starts past that blob, as it does after damage.
	MinVersion uint64
	ExpiredAt  int64
}

// After returns what is left of q once p has been read, if Scan said that more may follow.
// The result is valid until the next After with p, however often it is scanned into p.
func (q Query) After(p *Page) Query {
	if p.resume = copyBound(p.resume, p.Edge); q.Reverse {
		q.End = p.resume
	} else {
		q.Start = p.resume
	}
	return q
}

// Scan fills p with the first items of q, and reports whether more may follow.
// It sees each blob at one moment, but not all at the same one.
//
// If the error is a *DamageError, p holds the items before the damage and the
// known ones within it, and what is left of q starts past the damage.
func (t *Tree) Scan(q Query, p *Page) (more bool, err error) { return t.scan(nil, q, p) }

// Scan is Tree.Scan on the snapshot.
func (s *Snapshot) Scan(q Query, p *Page) (more bool, err error) { return s.tree.scan(s.top, q, p) }

// scanner is one call of Scan.
type scanner struct {
	Query
	page *Page

	// lo and hi bound the keys that are still to be read. Their bytes may be anyone's.
	lo, hi []byte
	// edge holds the bound that moves, if nothing else does.
	edge  []byte
	start []byte // of a reverse scan's window
	// spare is memory for the lookups that confirm matches.
	spare   []byte
	cursor  cursor
	finders []finder // of a selective scan
	// reaping says that it is a scan of the live tiers for expired entries alone.
	// gaveUp says that its error is that of a blob which it has moved past.
	reaping, gaveUp bool
}

var scannerPool = sync.Pool{New: func() any { return new(scanner) }}

func (t *Tree) scan(frozen *node, q Query, p *Page) (more bool, err error) {
	s, from := beginScan(q, p), source{Tree: t, frozen: frozen}
	if q.selective() {
		return s.end(s.selectInTree(from))
	}
	for !more && err == nil && bytes.Compare(s.lo, s.hi) < 0 {
		if q.Reverse {
			more, err = s.stepBack(from)
		} else {
			more, err = s.step(from)
		}
	}
	return s.end(more, err)
}

// beginScan returns a scanner for q. Its caller lists keys into p, and then ends the scanner.
func beginScan(q Query, p *Page) *scanner {
	p.reset()
	s := scannerPool.Get().(*scanner)
	s.Query, s.page, s.lo, s.hi = q, p, q.Start, clampEnd(q.End)
	s.reaping, s.gaveUp = false, false
	return s
}

// end sets the page's edge. full says that the scan stopped at its limit.
func (s *scanner) end(full bool, err error) (more bool, _ error) {
	more = full
	if err != nil {
		more = s.skipDamage(err)
	}
	if more && s.Reverse {
		s.page.setEdge(s.hi)
	} else if more {
		s.page.setEdge(s.lo)
	}
	s.Query, s.page, s.lo, s.hi = Query{}, nil, nil, nil
	scannerPool.Put(s)
	return more, err
}

// skipDamage moves the scan past the damage that err names, if it does, and says whether any keys are left.
func (s *scanner) skipDamage(err error) (more bool) {
	var d *DamageError
	switch {
	case s.gaveUp:
	case !errors.As(err, &d):
		return false
	case s.Reverse:
		s.hi = d.Start
	default:
		s.lo = clampEnd(d.End)
	}
	return bytes.Compare(s.lo, s.hi) < 0
}

// keep returns a copy of a bound, which lasts until the next call.
func (s *scanner) keep(bound []byte) []byte {
	s.edge = append(s.edge[:0], bound...)
	return s.edge
}

// room returns how many more items the page takes.
func (s *scanner) room() int {
	switch {
	case len(s.page.arena) >= pageBytes:
		return 0
	case s.Limit == 0:
		return pageBytes
	}
	return max(0, s.Limit-len(s.page.Items)-s.page.Counted)
}

// counts says whether a count includes an entry with this expiry.
func (s *scanner) counts(expires int64) bool {
	return expires == 0 || s.CountAt == 0 || expires > s.CountAt
}

// endWithin returns the scan's end if that lies within l, and otherwise nil.
func endWithin(l *leaf, end []byte) []byte {
	if string(end) < l.hi {
		return end
	}
	return nil
}

// step lists the first leaf of what is left. It says that the page is full only once there is another
// item. So a scan never stops between the last item of a lossy leaf and its error, which resuming could skip.
func (s *scanner) step(from source) (full bool, err error) {
	l, err := from.lock(s.lo, holding)
	if err != nil {
		return false, err
	}
	defer l.unlock()
	c, end := &s.cursor, endWithin(l.leaf, s.hi)
	switch {
	case !s.CountOnly:
		c.seek(l.leaf, s.lo)
		if s.page.take(c, l.leaf, s.hi, s.room()) {
			s.lo = s.keep(c.key)
			return true, nil
		}
	case s.room() == 0:
		return true, nil
	case end == nil && string(s.lo) == l.lo && s.counts(l.summary.Expires):
		s.page.Counted += int(l.count)
	default:
		for c.seek(l.leaf, s.lo); c.next() && (end == nil || bytes.Compare(c.key, end) < 0); {
			if s.counts(stamp.ExpiryOf(c.loc)) {
				s.page.Counted++
			}
		}
	}
	if l.lossy {
		return false, l.recordedLoss()
	}
	s.lo = view(l.hi)
	return false, nil
}

// stepBack lists the last leaf of what is left.
func (s *scanner) stepBack(from source) (full bool, err error) {
	l, err := from.lock(s.hi, before)
	if err != nil {
		return false, err
	}
	defer l.unlock()
	for string(s.hi) > l.lo && bytes.Compare(s.hi, s.lo) > 0 {
		room, listed := s.room(), len(s.page.Items)
		s.start = l.base.markBefore(s.start, s.hi, min(room/keysPerMark, maxWindowMarks), l.span)
		if bytes.Compare(s.start, s.lo) < 0 {
			s.start = append(s.start[:0], s.lo...)
		}
		s.start = s.page.takeLast(&s.cursor, l.leaf, s.start, s.hi)
		slices.Reverse(s.page.Items[listed:])
		if len(s.page.Items)-listed > room {
			if s.page.Items = s.page.Items[:listed+room]; room > 0 {
				s.hi = s.page.Items[listed+room-1].Key
			}
			return true, nil
		}
		s.hi = s.keep(s.start)
	}
	if l.lossy {
		return false, l.recordedLoss()
	}
	return false, nil
}

// passed says that the scan has left some damage behind.
func (s *scanner) passed(d *DamageError) bool {
	if d == nil {
		return false
	}
	if s.Reverse {
		return bytes.Compare(s.hi, d.Start) <= 0
	}
	return d.End != nil && bytes.Compare(s.lo, d.End) >= 0
}

// clip ends damage where the scan stands, because a range delete hides the rest of it.
func (s *scanner) clip(d *DamageError) *DamageError {
	if s.Reverse {
		return d.over(span{string(s.hi), d.span().hi})
	}
	return d.over(span{string(d.Start), string(s.lo)})
}

// list adds the items of [lo, hi), which ascend, to the page, and moves the scan past those that fit. Like step, it says
// that the page is full only once there is another item.
func (s *scanner) list(items []Item, lo, hi []byte) (full bool) {
	if s.CountOnly && s.room() > 0 {
		for i := range items {
			if s.counts(stamp.ExpiryOf(items[i].Loc)) {
				s.page.Counted++
			}
		}
		items = nil
	}
	if s.Reverse {
		slices.Reverse(items)
	}
	for i, item := range items {
		switch {
		case s.room() > 0:
			s.page.add(item.Key, item.Loc)
			continue
		case !s.Reverse:
			s.lo = s.keep(item.Key)
		case i > 0:
			s.hi = s.keep(items[i-1].Key)
		}
		return true
	}
	if s.Reverse {
		s.hi = s.keep(lo)
	} else {
		s.lo = s.keep(hi)
	}
	return false
}
