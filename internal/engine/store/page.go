package store

import (
	"bytes"
	"errors"
	"slices"
	"sort"
	"sync"

	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
)

// A page is the first keys of a range with their pointers, in the order of a scan.
type page struct {
	index.Page
	// more says that the range has more keys, which lie past Edge.
	more bool
	// damage, if set, is a part of the range, at the end of the page, whose keys may be missing.
	damage *index.DamageError
	merged []index.Item
}

// A scanner is the live index or a snapshot of it.
type scanner interface {
	Scan(q index.Query, p *index.Page) (more bool, err error)
}

var pagePool = sync.Pool{New: func() any { return new(page) }}

// scan reads one page of the index, and tells damage from other errors. The caller holds a pin.
func (s *Store) scan(tree scanner, q index.Query, p *page) (err error) {
	p.more, err = tree.Scan(q, &p.Page)
	p.damage = nil
	if unfit := s.health.Read(); unfit != nil || err == nil {
		return unfit
	}
	if errors.As(err, &p.damage) {
		return nil
	}
	return IndexError(err)
}

// readPage reads the live index, which is of no one moment.
func (s *Store) readPage(q index.Query, p *page) error {
	pin, err := s.space.Pin()
	if err != nil {
		return err
	}
	defer s.space.Unpin(pin)
	return s.scan(s.tree, q, p)
}

// readPage reads the index as of the view's moment. A page that is to be counted
// may have its keys as items all the same.
func (v *View) readPage(q index.Query, p *page) error {
	call, err := v.enter()
	if err != nil {
		return err
	}
	defer v.leave(call)
	for {
		changed, err := v.readUncorrected(q, p)
		if err != nil || len(changed) == 0 {
			return err
		}
		if !q.CountOnly {
			p.restore(changed, q.Reverse)
			return nil
		}
		q.CountOnly = false
	}
}

// readUncorrected also returns, in key order, what later commits have superseded among the page's keys.
func (v *View) readUncorrected(q index.Query, p *page) (changed []superseded, err error) {
	if v.frozen.Load() == nil {
		if err := v.s.scan(v.s.tree, q, p); err != nil || v.s.views.noneSince(v) {
			return nil, err
		}
		if changed, young := v.s.views.changed(v, p.covers(q)); young {
			slices.SortFunc(changed, byKey)
			return changed, nil
		}
	}
	f := v.frozen.Load()
	if err := v.s.scan(f.tree, q, p); err != nil {
		return nil, err
	}
	covers := p.covers(q)
	from, _ := f.search(covers.Start)
	to := len(f.earlier)
	if covers.End != nil {
		to, _ = f.search(covers.End)
	}
	return f.earlier[from:max(from, to)], nil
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

// restore undoes in p what later commits did.
func (p *page) restore(changed []superseded, reverse bool) {
	if reverse {
		slices.Reverse(p.Items)
	}
	now, then := p.Items, p.merged[:0]
	for _, e := range changed {
		key := []byte(e.key)
		n := sort.Search(len(now), func(i int) bool { return bytes.Compare(now[i].Key, key) >= 0 })
		then, now = append(then, now[:n]...), now[n:]
		if len(now) > 0 && bytes.Equal(now[0].Key, key) {
			now = now[1:]
		}
		if e.pointer != nil {
			then = append(then, index.Item{Key: key, Loc: e.pointer})
		}
	}
	then = append(then, now...)
	p.Items, p.merged = then, p.Items
	if reverse {
		slices.Reverse(p.Items)
	}
}
