// Package keyrange has ranges of keys, sets of ranges, and the ranges that a listing reads. It imports nothing.
package keyrange

import "bytes"

// A Range is the keys from Start up to but not including End. A nil End is no bound.
type Range struct{ Start, End []byte }

// Has says whether key is in r.
func (r Range) Has(key []byte) bool {
	return bytes.Compare(key, r.Start) >= 0 && (r.End == nil || bytes.Compare(key, r.End) < 0)
}

// Empty says that r has no key.
func (r Range) Empty() bool { return r.End != nil && bytes.Compare(r.Start, r.End) >= 0 }

// Within returns the keys that are in both ranges.
func (r Range) Within(other Range) Range {
	if bytes.Compare(other.Start, r.Start) > 0 {
		r.Start = other.Start
	}
	if r.End == nil || other.End != nil && bytes.Compare(other.End, r.End) < 0 {
		r.End = other.End
	}
	return r
}

// Only returns the range that has just this key.
func Only(key []byte) Range { return Range{key, Next(key)} }

// Copy is [Only] for a key that may change afterwards.
func Copy(key []byte) Range {
	next := Next(key)
	return Range{next[:len(key):len(key)], next}
}

// Next returns the first key after this one.
func Next(key []byte) []byte { return append(key[:len(key):len(key)], 0) }

// Prefixed returns the range of the keys that start with prefix.
func Prefixed(prefix []byte) Range {
	for n := len(prefix); n > 0; n-- {
		if prefix[n-1] < 0xff {
			return Range{prefix, append(prefix[:n-1:n-1], prefix[n-1]+1)}
		}
	}
	return Range{Start: prefix}
}

// Nothing is a range with no key.
var Nothing = Range{End: []byte{}}

// Split parts r where a scan stands once it has passed the keys of seen.
func (r Range) Split(seen Range, reverse bool) (passed, rest Range) {
	switch {
	case reverse:
		return r.Within(Range{Start: seen.Start}), r.Within(Range{End: append([]byte{}, seen.Start...)})
	case seen.End == nil:
		return r, Nothing
	}
	return r.Within(Range{End: seen.End}), r.Within(Range{Start: seen.End})
}

// Leads says that r has the first keys that a scan of other would come to.
func (r Range) Leads(other Range, reverse bool) bool {
	if !reverse {
		return r.Has(other.Start)
	}
	if other.End == nil {
		return r.End == nil
	}
	return bytes.Compare(r.Start, other.End) < 0 && (r.End == nil || bytes.Compare(r.End, other.End) >= 0)
}

// Past returns what is left of r for a scan that has reached key. It builds the new bound in buf's storage,
// and returns that too. key may lie there.
func (r Range) Past(key []byte, reverse bool, buf []byte) (rest Range, bound []byte) {
	buf = append(buf[:0], key...)
	if reverse {
		return Range{r.Start, buf}, buf
	}
	buf = append(buf, 0)
	return Range{buf, r.End}, buf
}

// Keep returns r with a copy of the bound that a scan starts from. It makes the copy in buf's storage, and returns that too.
func (r Range) Keep(reverse bool, buf []byte) (same Range, bound []byte) {
	switch {
	case !reverse:
		buf = append(buf[:0], r.Start...)
		r.Start = buf
	case len(r.End) > 0:
		buf = append(buf[:0], r.End...)
		r.End = buf
	}
	return r, buf
}

// Clone returns a copy of r that shares no memory with it.
func (r Range) Clone() Range { return Range{bytes.Clone(r.Start), bytes.Clone(r.End)} }

// End turns the end of a range delete, where empty means no bound, into the End of a [Range].
func End(end []byte) []byte {
	if len(end) == 0 {
		return nil
	}
	return end
}
