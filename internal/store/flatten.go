package store

import (
	"math/rand/v2"
	"sync/atomic"
)

// A scan of an index with tiers has to merge a leaf of each, and takes several times as long as a scan
// of a flat one. Writes push the tiers down in their own time. Once the writes have stopped, the
// scans have to ask for it.

// MinMergedKeys is the least that scans must have merged before they ask. Tests lower it.
var MinMergedKeys int64 = 64 << 10

const (
	// Scans ask once they have merged a key for this many bytes of the index, which is about one key in eight.
	bytesForMergedKey = 256
	// seekKeys is about what finding the start of a page in each tier costs, in keys.
	seekKeys = 32
	// One page in sampledPages counts for all of them, so that readers seldom write the count.
	sampledPages = 8
)

// merges counts the keys that scans have merged since the last write.
type merges struct {
	keys   atomic.Int64
	wanted chan struct{}
}

// noteMerged counts a page that a cursor has read from the live index.
func (s *Store) noteMerged(keys int) {
	if s.tree.Flat() || rand.Uint32()%sampledPages != 0 {
		return
	}
	m := &s.merges
	if enough := s.enoughMerged(); m.keys.Load() < enough && m.keys.Add(int64(sampledPages*(keys+seekKeys))) >= enough {
		select {
		case m.wanted <- struct{}{}:
		default:
		}
	}
}

func (s *Store) enoughMerged() int64 { return max(MinMergedKeys, s.tree.Bytes()/bytesForMergedKey) }

// noteWrite starts the count again.
func (m *merges) noteWrite() {
	if m.keys.Load() != 0 {
		m.keys.Store(0)
	}
}

// FlattenWanted signals that scans have merged many keys with no write between them.
func (s *Store) FlattenWanted() <-chan struct{} { return s.merges.wanted }

// FlattenNext has the next checkpoint make the index flat, and says so, if there has still been no write.
// Scans ask again only after one.
func (s *Store) FlattenNext() bool {
	if s.tree.Flat() || s.merges.keys.Load() < s.enoughMerged() {
		return false
	}
	s.tree.FlattenNext()
	return true
}
