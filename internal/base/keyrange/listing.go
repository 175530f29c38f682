package keyrange

import "bytes"

// A Listing selects keys and folds them into groups, as package untorn documents it.
type Listing struct {
	Prefix, After, Delimiter []byte
	Reverse                  bool
}

// Group returns the key of the group that key is in, or nil.
func (l *Listing) Group(key []byte) []byte {
	if len(l.Delimiter) == 0 || !bytes.HasPrefix(key, l.Prefix) {
		return nil
	}
	i := bytes.Index(key[len(l.Prefix):], l.Delimiter)
	if i < 0 {
		return nil
	}
	return key[:len(l.Prefix)+i+len(l.Delimiter)]
}

// Span returns the keys that an item of the listing stands for.
func (l *Listing) Span(key []byte) Range {
	if group := l.Group(key); group != nil {
		return Prefixed(group)
	}
	return Only(key)
}

// Range returns the keys that the listing reads. A group is ordered against After by
// its own key, so all of it lies on one side.
func (l *Listing) Range() Range {
	all := Prefixed(l.Prefix)
	if len(l.After) == 0 {
		return all
	}
	after := l.Span(l.After)
	if l.Reverse && len(after.Start) < len(l.After) {
		return all.Within(Range{End: after.End})
	}
	_, rest := all.Split(after, l.Reverse)
	return rest
}
