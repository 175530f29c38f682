package keyrange

import (
	"bytes"
	"slices"
	"sort"
)

// A Set is the keys of any number of ranges, whose bounds must not change. Adding
// one and asking both take logarithmic time. The zero value is empty.
type Set struct {
	// Each run is in order, has no two ranges that touch, and is over twice as long as the next.
	runs [][]Range
}

// Add puts r's keys in the set.
func (s *Set) Add(r Range) {
	if r.Empty() {
		return
	}
	run, n := []Range{r}, len(s.runs)
	for ; n > 0 && len(s.runs[n-1]) <= 2*len(run); n-- {
		run = union(s.runs[n-1], run)
	}
	s.runs = append(s.runs[:n], run)
}

func union(a, b []Range) []Range {
	run := make([]Range, 0, len(a)+len(b))
	for len(a)+len(b) > 0 {
		if len(a) == 0 || len(b) > 0 && bytes.Compare(b[0].Start, a[0].Start) < 0 {
			a, b = b, a
		}
		next, last := a[0], len(run)-1
		a = a[1:]
		switch {
		case last < 0 || run[last].End != nil && bytes.Compare(run[last].End, next.Start) < 0:
			run = append(run, next)
		case next.End == nil || !run[last].Has(next.End):
			run[last].End = next.End
		}
	}
	return run
}

// Clone returns a set that later changes to s leave as it is.
func (s *Set) Clone() Set { return Set{slices.Clone(s.runs)} }

// All yields ranges that add up to the set. They come in no order, and may overlap.
func (s *Set) All(yield func(Range) bool) {
	for _, run := range s.runs {
		for _, r := range run {
			if !yield(r) {
				return
			}
		}
	}
}

// AddAll puts the keys of another set in s.
func (s *Set) AddAll(other *Set) {
	for r := range other.All {
		s.Add(r)
	}
}

// Intersects says whether two sets have a key in common. Its time grows with the size of the smaller set.
func (s *Set) Intersects(other *Set) bool {
	if s.Empty() || other.Empty() {
		return false
	}
	if len(s.runs[0]) > len(other.runs[0]) {
		s, other = other, s
	}
	for r := range s.All {
		if other.Overlaps(r) {
			return true
		}
	}
	return false
}

// Empty says that the set has no key.
func (s *Set) Empty() bool { return len(s.runs) == 0 }

// Has says whether key is in the set.
func (s *Set) Has(key []byte) bool {
	for _, run := range s.runs {
		if rest := endingAfter(run, key); len(rest) > 0 && rest[0].Has(key) {
			return true
		}
	}
	return false
}

// Overlaps says whether any key of r is in the set.
func (s *Set) Overlaps(r Range) bool {
	for _, run := range s.runs {
		if rest := endingAfter(run, r.Start); len(rest) > 0 && !rest[0].Within(r).Empty() {
			return true
		}
	}
	return false
}

// Leading returns a range of the set that has the first keys that a scan of r would come to.
func (s *Set) Leading(r Range, reverse bool) (lead Range, found bool) {
	for _, run := range s.runs {
		rest := endingAfter(run, r.Start)
		if reverse {
			n := sort.Search(len(rest), func(i int) bool { return r.End != nil && bytes.Compare(rest[i].Start, r.End) >= 0 })
			rest = rest[max(n-1, 0):]
		}
		if len(rest) > 0 && rest[0].Leads(r, reverse) {
			return rest[0], true
		}
	}
	return Range{}, false
}

func endingAfter(run []Range, key []byte) []Range {
	return run[sort.Search(len(run), func(i int) bool { return run[i].End == nil || bytes.Compare(run[i].End, key) > 0 }):]
}
