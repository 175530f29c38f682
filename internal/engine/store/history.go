package store

import (
	"bytes"
	"errors"
	"sort"
	"strings"

	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/journal"
)

// maxHistory bounds the superseded entries, and with them the work of one page of a
// young view's scan. A view that needs more is frozen.
const maxHistory = 8192

// A superseded is what the index said of a key just before a commit changed it.
type superseded struct {
	commit uint64
	key    string
	// pointer is nil for a key that was missing, and err is set for one that could not be read.
	pointer []byte
	err     error
	// previous is the commit that superseded the key before, and at where that entry is.
	previous, at uint64
}

// history is a queue of superseded entries in commit order, with an index by key.
type history struct {
	entries []superseded
	// dropped counts the entries that have left the queue, so that places never change.
	dropped uint64
	latest  map[string]uint64
}

func (h *history) fits(more []superseded) bool { return len(h.entries)+len(more) <= maxHistory }

// add takes one commit's entries. A key that it changes twice is kept once.
func (h *history) add(entries []superseded) {
	if h.latest == nil {
		h.latest = map[string]uint64{}
	}
	for _, e := range entries {
		if at, known := h.latest[e.key]; known {
			e.previous, e.at = h.entries[at-h.dropped].commit, at
		}
		if e.previous != e.commit {
			h.latest[e.key] = h.dropped + uint64(len(h.entries))
			h.entries = append(h.entries, e)
		}
	}
}

// after returns where the entries of the commits after this one start.
func (h *history) after(commit uint64) int {
	return sort.Search(len(h.entries), func(i int) bool { return h.entries[i].commit > commit })
}

func (h *history) dropUpTo(commit uint64) {
	n := h.after(commit)
	for i := range h.entries[:n] {
		if key := h.entries[i].key; h.latest[key] == h.dropped+uint64(i) {
			delete(h.latest, key)
		}
	}
	clear(h.entries[:n])
	h.entries, h.dropped = h.entries[n:], h.dropped+uint64(n)
}

// firstAfter returns the first entry for key after a commit: what the key was then.
func (h *history) firstAfter(commit uint64, key []byte) (e superseded, found bool) {
	at, known := h.latest[string(key)]
	if !known || h.entries[at-h.dropped].commit <= commit {
		return e, false
	}
	for h.entries[at-h.dropped].previous > commit {
		at = h.entries[at-h.dropped].at
	}
	return h.entries[at-h.dropped], true
}

// firstsAfter is firstAfter for each key in a range.
func (h *history) firstsAfter(commit uint64, r keyrange.Range) (firsts []superseded) {
	for _, e := range h.entries[h.after(commit):] {
		if e.previous <= commit && r.HasString(e.key) {
			firsts = append(firsts, e)
		}
	}
	return firsts
}

// keepSuperseded saves, for the young views, what the parsed commit is about to
// change. It first freezes those for which that would cost too much, and says whether
// that was not all of them. It needs the turn.
func (s *Store) keepSuperseded(commit uint64) (kept bool) {
	entries, all := s.toBeSuperseded(commit)
	for v := s.views.overgrown(entries, !all); v != nil; v = s.views.overgrown(entries, !all) {
		s.freeze(v)
	}
	if all {
		s.views.keep(entries)
	}
	return all
}

var errTooMany = errors.New("too many entries")

// toBeSuperseded gives up on a commit that changes more keys than the history holds,
// or a range that is damaged.
func (s *Store) toBeSuperseded(commit uint64) (entries []superseded, all bool) {
	records := s.state.records
	if len(records) > maxHistory {
		return nil, false
	}
	entries = make([]superseded, 0, len(records))
	keepRange := func(items []index.Item, damage *index.DamageError) error {
		for _, item := range items {
			entries = append(entries, superseded{commit: commit, key: string(item.Key), pointer: bytes.Clone(item.Loc)})
		}
		if damage != nil || len(entries) > maxHistory {
			return errTooMany
		}
		return nil
	}
	for i := range records {
		if i%warmRecords == 0 {
			s.state.warm(records[i:min(i+warmRecords, len(records))])
		}
		r := &records[i]
		if r.Kind == journal.DeleteRange {
			if s.Walk(index.Query{Start: r.Key, End: keyrange.End(r.Arg)}, keepRange) != nil {
				return nil, false
			}
			continue
		}
		if i > 0 && records[i-1].Kind == journal.Put && bytes.Equal(records[i-1].Key, r.Key) {
			continue // A hot key has its entry already.
		}
		pointer, found, err := s.tree.Peek(r.Key, nil)
		if err != nil && !errors.Is(err, index.ErrDamaged) {
			return nil, false // A frozen view can read the blob when it comes back.
		}
		// A move that has come too late changes nothing, and nor does the delete of a missing key.
		if r.Kind == journal.Put || found && (r.Kind == journal.Delete || bytes.Equal(pointer, r.Arg)) {
			entries = append(entries, superseded{commit: commit, key: string(r.Key), pointer: pointer, err: err})
		}
	}
	return entries, true
}

func byKey(a, b superseded) int { return strings.Compare(a.key, b.key) }
