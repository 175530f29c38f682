package view

import (
	"errors"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/base/stamp"
)

// A Load is what some keys and their values take.
type Load struct {
	Keys, KeyBytes, Blocks int64
	// InlineBytes are those of the values that lie in the index.
	InlineBytes int64
}

// Add counts one key, and its value in whole blocks. An expiry, which is as in [stamp.Stamp], counts as part of the key.
func (l *Load) Add(key []byte, size int64, inline bool, expires int64) {
	l.Keys++
	if l.KeyBytes += int64(len(key)); expires != 0 {
		l.KeyBytes += stamp.ExpiryBytes
	}
	l.Blocks += datazone.BlocksFor(size)
	if inline {
		l.InlineBytes += size
	}
}

// entryBytes is about what a key takes in the index besides itself: its pointer and their lengths.
const entryBytes = 16

// Covers says that l is no less than other, wherever the values lie. So two short keys
// cover one that is somewhat longer than both.
func (l Load) Covers(other Load) bool {
	fewer := l.Keys - other.Keys
	return fewer >= 0 && l.KeyBytes+fewer*entryBytes >= other.KeyBytes && l.Blocks >= other.Blocks
}

var errEnough = errors.New("enough")

// Weigh adds what a range holds now to load, until that covers enough. It leaves out
// what it cannot read, and the keys in counted, to which it adds the others.
func (s *Source) Weigh(r keyrange.Range, load *Load, enough Load, counted map[string]bool) {
	_ = s.Walk(index.Query{Start: r.Start, End: r.End}, func(items []index.Item, _ *index.DamageError) error {
		for _, item := range items {
			if p, err := s.state.Zone().Parse(item.Loc); err == nil && !counted[string(item.Key)] {
				counted[string(item.Key)] = true
				load.Add(item.Key, p.Size, p.Blocks() == 0, stamp.ExpiryOf(item.Loc))
			}
		}
		if load.Covers(enough) {
			return errEnough
		}
		return nil
	})
}
