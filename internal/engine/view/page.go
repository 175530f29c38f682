package view

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/memtable"
	"github.com/untorn-kv/untorn/internal/engine/state"
)

// A page is the first keys of a range with their pointers, in the order of a scan.
type page struct {
	index.Page
	// more says that the range has more keys, which lie past Edge.
	more bool
	// damage, if set, is a part of the range, at the end of the page, whose keys may be missing.
	damage *index.DamageError
	merger memtable.Merger
}

// A scanner is the live index or a snapshot of it.
type scanner interface {
	Scan(q index.Query, p *index.Page) (more bool, err error)
}

var pagePool = sync.Pool{New: func() any { return new(page) }}

// readPage reads the latest entries, also those that have expired. Nothing keeps their values afterwards.
func (s *Source) readPage(q index.Query, p *page) error {
	return s.briefly(func(v *View) error { return v.readPage(q, p) })
}

// readPage is [Source.readPage] at the view's moment.
func (v *View) readPage(q index.Query, p *page) error {
	call, err := v.enter()
	if err != nil {
		return err
	}
	defer v.leave(call)
	if v.base.Load() == nil {
		// If the view is frozen meanwhile, the live index may have moved past its moment.
		if err := v.s.scan(v.unapplied(nil), v.s.tree, q, p); v.base.Load() == nil {
			return err
		}
	}
	b := v.base.Load()
	return v.s.scan(v.unapplied(b), b.Index, q, p)
}

// scan reads one page of a memtable that lies over an index. A page that is to be counted may have its keys as items all the same.
func (s *Source) scan(table memtable.Table, tree scanner, q index.Query, p *page) error {
	if table.Empty() {
		return s.scanIndex(tree, q, p)
	}
	whole := keyrange.Range{Start: q.Start, End: q.End}
	keys, hidden := table.Narrow(whole, q.Reverse, cmp.Or(q.Limit, largestPage))
	q.Start, q.End = keys.Start, keys.End
	read := q
	if hidden {
		read.End = []byte{}
	}
	err := s.scanIndex(tree, read, p)
	if err == nil && p.Counted > 0 && table.Touches(p.covers(q)) {
		read.CountOnly = false
		err = s.scanIndex(tree, read, p)
	}
	if err != nil {
		return err
	}

	if q.Reverse {
		slices.Reverse(p.Items)
	}
	if p.Items = p.merger.Over(table, p.covers(q), p.Items); q.Reverse {
		slices.Reverse(p.Items)
	}
	if !p.more {
		p.continueAfter(keys, whole, q.Reverse)
	}
	return nil
}

// scanIndex reads one page of an index, and tells damage from other errors. The caller holds a pin.
func (s *Source) scanIndex(tree scanner, q index.Query, p *page) (err error) {
	p.more, err = tree.Scan(q, &p.Page)
	p.damage = nil
	if closed := s.health.Read(); closed != nil || err == nil {
		return closed
	}
	if errors.As(err, &p.damage) {
		return nil
	}
	return state.IndexError(err)
}

// continueAfter is for a page that has all the keys of the first part of a range.
func (p *page) continueAfter(part, whole keyrange.Range, reverse bool) {
	edge, end := part.End, whole.End
	if reverse {
		edge, end = part.Start, whole.Start
	}
	if p.more = !bytes.Equal(edge, end); p.more {
		p.Edge = append(p.Edge[:0], edge...)
	}
}

// covers returns the part of q's range whose keys are all in p.
func (p *page) covers(q index.Query) keyrange.Range {
	switch {
	case !p.more:
		return keyrange.Range{Start: q.Start, End: q.End}
	case q.Reverse:
		return keyrange.Range{Start: p.Edge, End: q.End}
	}
	return keyrange.Range{Start: q.Start, End: p.Edge}
}
