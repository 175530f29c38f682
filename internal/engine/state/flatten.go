package state

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/wake"
)

// A scan of an index with tiers has to merge a leaf of each, and takes several times as long as a scan
// of a flat one. Writes push the tiers down in their own time. Where writes are few, the
// scans have to ask for it.

// MinMergedKeys is the least that scans must have merged before they ask. Tests lower it.
var MinMergedKeys int64 = 64 << 10

const (
	// Scans ask once they have merged a key for this many bytes of the index, which is about one key in eight.
	bytesForMergedKey = 256
	// seekKeys is about what finding the start of a page in each tier costs, in keys.
	seekKeys = 32
	// Each write cancels this many merged keys, so that a program which also writes much leaves the tiers to its writes.
	keysForWrite = 256
	// One page in sampledPages counts for all of them, so that readers seldom write the count.
	sampledPages = 8
)

// merges weighs the keys that scans have merged against the writes.
type merges struct {
	keys atomic.Int64
	// tried says that there has been no write since the last attempt to flatten, so that another would do no better.
	tried  atomic.Bool
	wanted wake.Signal
}

// NoteMerged counts a page that a cursor has read from the live index.
func (s *State) NoteMerged(keys int) {
	m := &s.merges
	if s.tree.Flat() || m.tried.Load() || rand.Uint32()%sampledPages != 0 {
		return
	}
	if enough := s.enoughMerged(); m.keys.Load() >= enough || m.keys.Add(int64(sampledPages*(keys+seekKeys))) >= enough {
		m.wanted.Raise()
	}
}

func (s *State) enoughMerged() int64 { return max(MinMergedKeys, s.tree.Bytes()/bytesForMergedKey) }

func (m *merges) noteWrites(records int) {
	if keys := m.keys.Load(); keys > 0 {
		m.keys.Store(max(0, keys-int64(records)*keysForWrite))
	}
	if records > 0 && m.tried.Load() {
		m.tried.Store(false)
	}
}

// FlattenWanted signals that scans have merged many keys, and that writes have been few.
func (s *State) FlattenWanted() <-chan struct{} { return s.merges.wanted }

// FlattenNext has the next checkpoint make the index flat, and says so, if scans still want that.
func (s *State) FlattenNext() bool {
	m := &s.merges
	if s.tree.Flat() || m.keys.Load() < s.enoughMerged() {
		return false
	}
	m.keys.Store(0)
	m.tried.Store(true)
	s.tree.FlattenNext()
	return true
}

// RewriteNext has the next checkpoint take one step of r.
func (s *State) RewriteNext(r *index.Rewrite) { s.tree.RewriteNext(r) }
