package txn

import (
	"bytes"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/view"
)

// A merged iterator shows an overlay on top of another iterator. The overlay may change between its moves.
type merged struct {
	// Iterator is the lower one. While below is set, it is at its first item in rest that was not hidden.
	view.Iterator
	below   bool
	overlay *overlay
	// gaps, if set, is told of the ranges in which the lower iterator has nothing to show.
	gaps *keyrange.Set
	// damaged says that it has met damage, where finding nothing proves nothing.
	damaged bool
	keep    bool

	reverse bool
	// rest starts at the present item. bound holds its moving bound.
	rest           keyrange.Range
	bound, scratch []byte
	// above is the present item, if that is the overlay's. seen is overlay.applied when it was chosen.
	above put
	seen  int
}

func (m *merged) Seek(r keyrange.Range, reverse bool) bool {
	m.rest, m.bound = r.Keep(reverse, m.bound)
	m.reverse = reverse
	m.seekBelow(m.rest)
	return m.choose()
}

// seekBelow reads nothing of a hidden range that r starts in.
func (m *merged) seekBelow(r keyrange.Range) {
	for !r.Empty() {
		hidden, found := m.overlay.hidden.Leading(r, m.reverse)
		if !found {
			break
		}
		_, r = r.Split(hidden, m.reverse)
	}
	m.below = m.Iterator.Seek(r, m.reverse)
}

func (m *merged) Step() bool {
	key := m.Key()
	if key != nil {
		m.rest, m.bound = m.rest.Past(key, m.reverse, m.bound)
	}
	if m.below && (m.above.key == nil || bytes.Equal(m.above.key, m.Iterator.Key())) {
		m.below = m.Iterator.Step()
	}
	return m.choose()
}

// choose makes the nearer of the two sides' first items the present one.
func (m *merged) choose() bool {
	m.skipHidden()
	m.above, m.seen = put{}, m.overlay.applied
	if !m.below && m.Err() != nil {
		return false
	}
	if p, found := m.overlay.first(m.upToBelow(), m.reverse); found {
		m.above = p
	}
	return m.below || m.above.key != nil
}

// upToBelow returns the part of rest that ends with the lower iterator's item.
func (m *merged) upToBelow() keyrange.Range {
	if !m.below {
		return m.rest
	}
	key := m.Iterator.Key()
	switch {
	case key == nil:
		passed, _ := m.rest.Split(keyrange.Range{Start: m.Damage().Start, End: m.Damage().End}, m.reverse)
		return passed
	case m.reverse:
		return keyrange.Range{Start: key, End: m.rest.End}
	}
	return keyrange.Range{Start: m.rest.Start, End: m.next(key)}
}

// next is [keyrange.Next] without an allocation.
func (m *merged) next(key []byte) []byte {
	m.scratch = append(append(m.scratch[:0], key...), 0)
	return m.scratch
}

func (m *merged) skipHidden() {
	skipped := false
	for m.below && m.Iterator.Key() != nil && m.overlay.hidden.Has(m.Iterator.Key()) {
		var past keyrange.Range
		past, m.scratch = m.rest.Past(m.Iterator.Key(), m.reverse, m.scratch)
		m.seekBelow(past)
		skipped = true
	}
	if !skipped || m.gaps == nil || m.damaged || m.Err() != nil {
		m.damaged = m.damaged || m.below && m.Iterator.Key() == nil
		return
	}
	switch gap := m.rest; {
	case !m.below:
		m.gaps.Add(gap.Clone())
	case m.Iterator.Key() == nil:
		m.damaged = true
	case m.reverse:
		m.gaps.Add(keyrange.Range{Start: keyrange.Next(m.Iterator.Key()), End: bytes.Clone(gap.End)})
	default:
		m.gaps.Add(keyrange.Range{Start: gap.Start, End: m.Iterator.Key()}.Clone())
	}
}

func (m *merged) Count(r keyrange.Range) (int64, error) {
	if m.overlay.applied == 0 {
		return m.Iterator.Count(r)
	}
	return view.CountBySteps(m, r, false, 0)
}

func (m *merged) Key() []byte {
	if m.above.key != nil {
		return m.above.key
	}
	return m.Iterator.Key()
}

// current brings the present item up to date with the overlay, and says whether it is still there.
func (m *merged) current() (there bool) {
	if m.seen == m.overlay.applied {
		return true
	}
	key := m.Key()
	if p, found := m.overlay.first(keyrange.Range{Start: key, End: m.next(key)}, false); found {
		m.above = p
		return true
	}
	return m.above.key == nil && !m.overlay.hidden.Has(key)
}

func (m *merged) Size() (int64, error) {
	switch {
	case !m.current():
		return 0, fault.ErrNotFound
	case m.above.key == nil:
		return m.Iterator.Size()
	}
	return int64(len(m.above.value)), nil
}

func (m *merged) Expires() int64 {
	switch {
	case !m.current():
		return 0
	case m.above.key == nil:
		return m.Iterator.Expires()
	}
	return m.above.expires
}

func (m *merged) Value() ([]byte, error) {
	switch {
	case !m.current():
		return nil, fault.ErrNotFound
	case m.above.key == nil:
		return m.Iterator.Value()
	case m.keep || m.above.value == nil:
		return append([]byte{}, m.above.value...), nil
	}
	return m.above.value, nil
}
