package index

import (
	"cmp"
	"slices"
	"sort"
	"strings"
)

// beyond sorts after every key. It is the upper end of the last leaf.
var beyond = strings.Repeat("\xff", maxKeyBytes+1)

// span is the keys in [lo, hi).
type span struct{ lo, hi string }

// side says which leaf to find when a key equals a fence.
type side bool

const (
	holding side = false // the leaf that starts there
	before  side = true  // the leaf that ends there
)

// passes reports whether a search for key goes at least as far right as fence.
func (s side) passes(key []byte, fence string) bool {
	if s == before {
		return fence < string(key)
	}
	return fence <= string(key)
}

// within reports whether all of r is in [start, end).
func (r span) within(start, end []byte) bool { return r.lo >= string(start) && r.hi <= string(end) }

// clampEnd turns a caller's upper bound into one that is at most beyond.
func clampEnd(end []byte) []byte {
	if end == nil || string(end) > beyond {
		return view(beyond)
	}
	return end
}

// spans are in order, and do not touch.
type spans []span

// around says whether key is in one of the spans, and how far that stays so.
func (all spans) around(key []byte, at side) (within bool, extent span) {
	i, r := locate(len(all), func(i int) span { return all[i] }, key, at)
	return i >= 0, r
}

func (all spans) has(key []byte) bool {
	if len(all) == 0 {
		return false
	}
	within, _ := all.around(key, holding)
	return within
}

func (all spans) overlap(r span) bool {
	within, extent := all.around(view(r.lo), holding)
	return within || extent.hi < r.hi
}

// with returns a copy that covers r too.
func (all spans) with(r span) spans {
	i := 0
	for i < len(all) && all[i].hi < r.lo {
		i++
	}
	j := i
	for ; j < len(all) && all[j].lo <= r.hi; j++ {
		r = span{min(r.lo, all[j].lo), max(r.hi, all[j].hi)}
	}
	return slices.Concat(all[:i], spans{r}, all[j:])
}

// union returns the spans that cover the same keys as some others, which it reorders.
func union(parts []span) (all spans) {
	slices.SortFunc(parts, func(a, b span) int { return cmp.Compare(a.lo, b.lo) })
	for _, r := range parts {
		if last := len(all) - 1; last >= 0 && r.lo <= all[last].hi {
			all[last].hi = max(all[last].hi, r.hi)
		} else {
			all = append(all, r)
		}
	}
	return all
}

// clip returns the parts of the spans that lie in r.
func (all spans) clip(r span) (parts spans) {
	first, _ := slices.BinarySearchFunc(all, r.lo, func(s span, lo string) int { return cmp.Compare(s.hi, lo) })
	for i := first; i < len(all) && all[i].lo < r.hi; i++ {
		if part := (span{max(all[i].lo, r.lo), min(all[i].hi, r.hi)}); part.lo < part.hi {
			parts = append(parts, part)
		}
	}
	return parts
}

// locate finds key among n spans in order. It returns the one that has it, or else
// -1 and the gap between two that has it.
func locate(n int, at func(i int) span, key []byte, s side) (int, span) {
	i := sort.Search(n, func(i int) bool { return !s.passes(key, at(i).hi) })
	gap := span{"", beyond}
	if i < n {
		if s.passes(key, at(i).lo) {
			return i, at(i)
		}
		gap.hi = at(i).lo
	}
	if i > 0 {
		gap.lo = at(i - 1).hi
	}
	return -1, gap
}
