package tree

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	"github.com/untorn-kv/untorn/index/core"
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

// Scanner is one call of Scan.
type Scanner struct {
	Query
	Page *Page

	// Lo and hi bound the keys that are still to be read. Their bytes may be anyone's.
	Lo, Hi []byte
	// edge holds the bound that moves, if nothing else does.
	edge  []byte
	start []byte // of a reverse scan's window
	// Spare is memory for the lookups that confirm matches.
	Spare   []byte
	cursor  cursor
	finders []finder // of a selective scan
	// Reaping says that it is a scan of the live tiers for expired entries alone.
	// gaveUp says that its error is that of a blob which it has moved past.
	Reaping, gaveUp bool
}

var scannerPool = sync.Pool{New: func() any { return new(Scanner) }}

func (t *Tree) scan(frozen *node, q Query, p *Page) (more bool, err error) {
	s, from := BeginScan(q, p), Source{Tree: t, frozen: frozen}
	if q.Selective() {
		return s.Finish(s.selectInTree(from))
	}
	for !more && err == nil && bytes.Compare(s.Lo, s.Hi) < 0 {
		if q.Reverse {
			more, err = s.stepBack(from)
		} else {
			more, err = s.step(from)
		}
	}
	return s.Finish(more, err)
}

// BeginScan returns a scanner for q. Its caller lists keys into p, and then ends the scanner.
func BeginScan(q Query, p *Page) *Scanner {
	p.Reset()
	s := scannerPool.Get().(*Scanner)
	s.Query, s.Page, s.Lo, s.Hi = q, p, q.Start, core.ClampEnd(q.End)
	s.Reaping, s.gaveUp = false, false
	return s
}

// Finish sets the page's edge. full says that the scan stopped at its limit.
func (s *Scanner) Finish(full bool, err error) (more bool, _ error) {
	more = full
	if err != nil {
		more = s.skipDamage(err)
	}
	if more && s.Reverse {
		s.Page.setEdge(s.Hi)
	} else if more {
		s.Page.setEdge(s.Lo)
	}
	s.Query, s.Page, s.Lo, s.Hi = Query{}, nil, nil, nil
	scannerPool.Put(s)
	return more, err
}

// skipDamage moves the scan past the damage that err names, if it does, and says whether any keys are left.
func (s *Scanner) skipDamage(err error) (more bool) {
	var d *core.DamageError
	switch {
	case s.gaveUp:
	case !errors.As(err, &d):
		return false
	case s.Reverse:
		s.Hi = d.Start
	default:
		s.Lo = core.ClampEnd(d.End)
	}
	return bytes.Compare(s.Lo, s.Hi) < 0
}

// keep returns a copy of a bound, which lasts until the next call.
func (s *Scanner) keep(bound []byte) []byte {
	s.edge = append(s.edge[:0], bound...)
	return s.edge
}

// Room returns how many more items the page takes.
func (s *Scanner) Room() int {
	switch {
	case len(s.Page.arena) >= pageBytes:
		return 0
	case s.Limit == 0:
		return pageBytes
	}
	return max(0, s.Limit-len(s.Page.Items)-s.Page.Counted)
}

// counts says whether a count includes an entry with this expiry.
func (s *Scanner) counts(expires int64) bool {
	return expires == 0 || s.CountAt == 0 || expires > s.CountAt
}

// endWithin returns the scan's end if that lies within l, and otherwise nil.
func endWithin(l *Leaf, end []byte) []byte {
	if string(end) < l.Hi {
		return end
	}
	return nil
}

// step lists the first leaf of what is left. It says that the page is full only once there is another
// item. So a scan never stops between the last item of a lossy leaf and its error, which resuming could skip.
func (s *Scanner) step(from Source) (full bool, err error) {
	l, err := from.Lock(s.Lo, core.Holding)
	if err != nil {
		return false, err
	}
	defer l.Unlock()
	c, end := &s.cursor, endWithin(l.Leaf, s.Hi)
	switch {
	case !s.CountOnly:
		c.seek(l.Leaf, s.Lo)
		if s.Page.take(c, l.Leaf, s.Hi, s.Room()) {
			s.Lo = s.keep(c.key)
			return true, nil
		}
	case s.Room() == 0:
		return true, nil
	case end == nil && string(s.Lo) == l.Lo && s.counts(l.summary.Expires):
		s.Page.Counted += int(l.count)
	default:
		for c.seek(l.Leaf, s.Lo); c.next() && (end == nil || bytes.Compare(c.key, end) < 0); {
			if s.counts(stamp.ExpiryOf(c.loc)) {
				s.Page.Counted++
			}
		}
	}
	if l.lossy {
		return false, l.RecordedLoss()
	}
	s.Lo = core.View(l.Hi)
	return false, nil
}

// stepBack lists the last leaf of what is left.
func (s *Scanner) stepBack(from Source) (full bool, err error) {
	l, err := from.Lock(s.Hi, core.Before)
	if err != nil {
		return false, err
	}
	defer l.Unlock()
	for string(s.Hi) > l.Lo && bytes.Compare(s.Hi, s.Lo) > 0 {
		room, listed := s.Room(), len(s.Page.Items)
		s.start = l.base.markBefore(s.start, s.Hi, min(room/keysPerMark, maxWindowMarks), l.Span)
		if bytes.Compare(s.start, s.Lo) < 0 {
			s.start = append(s.start[:0], s.Lo...)
		}
		s.start = s.Page.takeLast(&s.cursor, l.Leaf, s.start, s.Hi)
		slices.Reverse(s.Page.Items[listed:])
		if len(s.Page.Items)-listed > room {
			if s.Page.Items = s.Page.Items[:listed+room]; room > 0 {
				s.Hi = s.Page.Items[listed+room-1].Key
			}
			return true, nil
		}
		s.Hi = s.keep(s.start)
	}
	if l.lossy {
		return false, l.RecordedLoss()
	}
	return false, nil
}

// Passed says that the scan has left some damage behind.
func (s *Scanner) Passed(d *core.DamageError) bool {
	if d == nil {
		return false
	}
	if s.Reverse {
		return bytes.Compare(s.Hi, d.Start) <= 0
	}
	return d.End != nil && bytes.Compare(s.Lo, d.End) >= 0
}

// Clip ends damage where the scan stands, because a range delete hides the rest of it.
func (s *Scanner) Clip(d *core.DamageError) *core.DamageError {
	if s.Reverse {
		return d.Over(core.Span{Lo: string(s.Hi), Hi: d.Span().Hi})
	}
	return d.Over(core.Span{Lo: string(d.Start), Hi: string(s.Lo)})
}

// List adds the items of [lo, hi), which ascend, to the page, and moves the scan past those that fit. Like step, it says
// that the page is full only once there is another item.
func (s *Scanner) List(items []Item, lo, hi []byte) (full bool) {
	if s.CountOnly && s.Room() > 0 {
		for i := range items {
			if s.counts(stamp.ExpiryOf(items[i].Loc)) {
				s.Page.Counted++
			}
		}
		items = nil
	}
	if s.Reverse {
		slices.Reverse(items)
	}
	for i, item := range items {
		switch {
		case s.Room() > 0:
			s.Page.Add(item.Key, item.Loc)
			continue
		case !s.Reverse:
			s.Lo = s.keep(item.Key)
		case i > 0:
			s.Hi = s.keep(items[i-1].Key)
		}
		return true
	}
	if s.Reverse {
		s.Hi = s.keep(lo)
	} else {
		s.Lo = s.keep(hi)
	}
	return false
}
