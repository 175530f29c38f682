package core

import (
	"cmp"
	"slices"
	"sort"
	"strings"
)

// Beyond sorts after every key. It is the upper end of the last leaf.
var Beyond = strings.Repeat("\xff", MaxKeyBytes+1)

// Span is the keys in [lo, hi).
type Span struct{ Lo, Hi string }

// Side says which leaf to find when a key equals a fence.
type Side bool

// The two sides of a fence.
const (
	Holding Side = false // the leaf that starts there
	Before  Side = true  // the leaf that ends there
)

// Passes reports whether a search for key goes at least as far right as fence.
func (s Side) Passes(key []byte, fence string) bool {
	if s == Before {
		return fence < string(key)
	}
	return fence <= string(key)
}

// Within reports whether all of r is in [start, end).
func (r Span) Within(start, end []byte) bool { return r.Lo >= string(start) && r.Hi <= string(end) }

// ClampEnd turns a caller's upper bound into one that is at most beyond.
func ClampEnd(end []byte) []byte {
	if end == nil || string(end) > Beyond {
		return View(Beyond)
	}
	return end
}

// Spans are in order, and do not touch.
type Spans []Span

// Around says whether key is in one of the spans, and how far that stays so.
func (all Spans) Around(key []byte, at Side) (within bool, extent Span) {
	i, r := Locate(len(all), func(i int) Span { return all[i] }, key, at)
	return i >= 0, r
}

// Has says whether key is in one of the spans.
func (all Spans) Has(key []byte) bool {
	if len(all) == 0 {
		return false
	}
	within, _ := all.Around(key, Holding)
	return within
}

// Overlap says whether any key of r is in one of the spans.
func (all Spans) Overlap(r Span) bool {
	within, extent := all.Around(View(r.Lo), Holding)
	return within || extent.Hi < r.Hi
}

// With returns a copy that covers r too.
func (all Spans) With(r Span) Spans {
	i := 0
	for i < len(all) && all[i].Hi < r.Lo {
		i++
	}
	j := i
	for ; j < len(all) && all[j].Lo <= r.Hi; j++ {
		r = Span{min(r.Lo, all[j].Lo), max(r.Hi, all[j].Hi)}
	}
	return slices.Concat(all[:i], Spans{r}, all[j:])
}

// Union returns the spans that cover the same keys as some others, which it reorders.
func Union(parts []Span) (all Spans) {
	slices.SortFunc(parts, func(a, b Span) int { return cmp.Compare(a.Lo, b.Lo) })
	for _, r := range parts {
		if last := len(all) - 1; last >= 0 && r.Lo <= all[last].Hi {
			all[last].Hi = max(all[last].Hi, r.Hi)
		} else {
			all = append(all, r)
		}
	}
	return all
}

// Clip returns the parts of the spans that lie in r.
func (all Spans) Clip(r Span) (parts Spans) {
	first, _ := slices.BinarySearchFunc(all, r.Lo, func(s Span, lo string) int { return cmp.Compare(s.Hi, lo) })
	for i := first; i < len(all) && all[i].Lo < r.Hi; i++ {
		if part := (Span{max(all[i].Lo, r.Lo), min(all[i].Hi, r.Hi)}); part.Lo < part.Hi {
			parts = append(parts, part)
		}
	}
	return parts
}

// Locate finds key among n spans in order. It returns the one that has it, or else
// -1 and the gap between two that has it.
func Locate(n int, at func(i int) Span, key []byte, s Side) (int, Span) {
	i := sort.Search(n, func(i int) bool { return !s.Passes(key, at(i).Hi) })
	gap := Span{"", Beyond}
	if i < n {
		if s.Passes(key, at(i).Lo) {
			return i, at(i)
		}
		gap.Hi = at(i).Lo
	}
	if i > 0 {
		gap.Lo = at(i - 1).Hi
	}
	return -1, gap
}
