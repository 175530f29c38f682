// Package cache keeps recently read values in a fixed amount of memory outside
// Go's heap. Each shard is a ring in which the newest value pushes out the oldest.
// One that is hit when it is near its end is written again, so what is read often
// stays. A shard's lock is held for one copy.
package cache

import (
	"encoding/binary"
	"sync"

	"github.com/untorn-kv/untorn/blockdev"
)

const (
	maxShards     = 16
	minShardBytes = 4 << 20
	// An entry is its key and length, then the value. It counts as at least
	// minEntryBytes, which keeps the map small beside the ring.
	headerBytes   = 24
	minEntryBytes = 256
)

// A Key names a value that never changes.
type Key struct {
	Address int64
	Hash    uint64
}

// A Cache is safe for concurrent use until Close.
type Cache struct{ shards []shard }

type shard struct {
	mu sync.Mutex
	// Positions only grow, and are taken modulo the ring's length.
	ring         []byte
	head, tail   int64
	entries      map[Key]entry
	hits, misses uint64
}

type entry struct{ at, size int64 }

// New returns a cache of about this many bytes.
func New(bytes int64) *Cache {
	c := &Cache{shards: make([]shard, min(max(bytes/minShardBytes, 1), maxShards))}
	for i := range c.shards {
		c.shards[i].ring = blockdev.Alloc(int(bytes) / len(c.shards))
		c.shards[i].entries = map[Key]entry{}
	}
	return c
}

// Close gives the memory back. Only Counts may follow.
func (c *Cache) Close() {
	for i := range c.shards {
		blockdev.Free(c.shards[i].ring)
		c.shards[i].ring, c.shards[i].entries = nil, nil
	}
}

// lock returns key's shard, locked.
func (c *Cache) lock(key Key) *shard {
	mixed := (key.Hash ^ uint64(key.Address)) * 0x9E3779B97F4A7C15
	s := &c.shards[(mixed>>32)%uint64(len(c.shards))]
	s.mu.Lock()
	return s
}

// Get returns the value, in buf's storage if it fits.
func (c *Cache) Get(key Key, buf []byte) (value []byte, hit bool) {
	s := c.lock(key)
	defer s.mu.Unlock()
	e, hit := s.entries[key]
	if !hit {
		s.misses++
		return nil, false
	}
	s.hits++
	value = s.read(buf, e.at+headerBytes, e.size)
	if s.head-e.at > int64(len(s.ring))*3/4 {
		s.add(key, value)
	}
	return value, true
}

// Add copies a value in, unless it would push out too much.
func (c *Cache) Add(key Key, value []byte) {
	s := c.lock(key)
	defer s.mu.Unlock()
	if _, known := s.entries[key]; !known && footprint(int64(len(value))) <= int64(len(s.ring))/4 {
		s.add(key, value)
	}
}

// Remove forgets a value, and says whether it was there.
func (c *Cache) Remove(key Key) bool {
	s := c.lock(key)
	defer s.mu.Unlock()
	_, known := s.entries[key]
	delete(s.entries, key)
	return known
}

// Counts returns how many calls of Get hit and missed.
func (c *Cache) Counts() (hits, misses uint64) {
	for i := range c.shards {
		s := &c.shards[i]
		s.mu.Lock()
		hits, misses = hits+s.hits, misses+s.misses
		s.mu.Unlock()
	}
	return hits, misses
}

func footprint(size int64) int64 { return max(headerBytes+size, minEntryBytes) }

func (s *shard) add(key Key, value []byte) {
	le, size := binary.LittleEndian, int64(len(value))
	var header [headerBytes]byte
	for s.head+footprint(size)-s.tail > int64(len(s.ring)) {
		h := s.read(header[:], s.tail, headerBytes)
		old := Key{Address: int64(le.Uint64(h)), Hash: le.Uint64(h[8:])}
		if s.entries[old].at == s.tail {
			delete(s.entries, old)
		}
		s.tail += footprint(int64(le.Uint64(h[16:])))
	}
	s.write(s.head, le.AppendUint64(le.AppendUint64(le.AppendUint64(header[:0], uint64(key.Address)), key.Hash), uint64(size)))
	s.write(s.head+headerBytes, value)
	s.entries[key] = entry{at: s.head, size: size}
	s.head += footprint(size)
}

func (s *shard) write(at int64, data []byte) {
	n := copy(s.ring[at%int64(len(s.ring)):], data)
	copy(s.ring, data[n:])
}

func (s *shard) read(buf []byte, at, size int64) []byte {
	first := s.ring[at%int64(len(s.ring)):]
	first = first[:min(size, int64(len(first)))]
	return append(append(buf[:0], first...), s.ring[:size-int64(len(first))]...)
}
