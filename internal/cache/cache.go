// Package cache keeps recently read values outside Go's heap, in memory that it
// takes as it fills.
//
// Each shard has two rings, in which the newest value pushes out the oldest:
//
//	         main has room, or the key was turned out lately
//	Add ──┬────────────────────────────────────────────▶ main ──▶ not read: dropped
//	      └──▶ trial, a tenth ──▶ read meanwhile ───────▶  ▲ └──▶ read: goes round again
//	                 └──▶ not read: turned out             └──────────┘
//
// So a scan, which reads each value once, passes through the trial ring and leaves
// the main one alone. The policy is that of S3-FIFO (Yang et al., SOSP 2023).
//
// Get takes no lock. It copies a value out, and then checks that the ring's tail has
// not passed it. A writer moves the tail before it reuses the bytes, so a copy that
// passes that check is whole. A shard has one writer at a time. That one may be copying
// a large value, so no other waits for it: a key names its bytes, and a change left out is harmless.
package cache

import (
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
)

const (
	maxShards     = 256
	minShardBytes = 4 << 20
	// A cacheLine is the most that a processor keeps coherent as one piece.
	cacheLine = 128
)

// A Key names a value that never changes.
type Key struct {
	Address int64
	Hash    uint64
}

// mixed spreads a key over 64 bits, of which the shard, the slot and the tag each take their own.
func (k Key) mixed() uint64 {
	high, low := bits.Mul64(k.Hash^uint64(k.Address)*0xD6E8FEB86659FD93, 0x9E3779B97F4A7C15)
	return high ^ low
}

// A Cache is safe for concurrent use until Close.
type Cache struct {
	shards []shard
	// Each Get counts in one of these at random, so that readers of one key share no counter.
	counts [32]count
}

type count struct {
	hits, misses atomic.Uint64
	_            [cacheLine - 16]byte
}

// DefaultBytes is the size of the cache for a volume of the given size, unless its user sets one.
func DefaultBytes(volumeBytes int64) int64 { return min(64<<20, volumeBytes/16) }

// New returns a cache that grows to about this many bytes.
func New(bytes int64) *Cache {
	c := &Cache{shards: make([]shard, min(max(bytes/minShardBytes, 1), maxShards))}
	for i := range c.shards {
		c.shards[i].init(bytes / int64(len(c.shards)))
	}
	return c
}

// Close gives the memory back. Only Counts may follow.
func (c *Cache) Close() {
	for i := range c.shards {
		c.shards[i].close()
	}
}

func (c *Cache) shardOf(key Key) *shard {
	return &c.shards[(key.mixed()>>32&0xFFFF)*uint64(len(c.shards))>>16]
}

// Get returns the value, in buf's storage if it fits. A miss may leave anything in
// that storage. A value that is being moved at that moment counts as missing.
func (c *Cache) Get(key Key, buf []byte) (value []byte, hit bool) {
	count := &c.counts[rand.Uint32()%uint32(len(c.counts))]
	s := c.shardOf(key)
	if found, ok := s.find(key); ok {
		value = found.ring.read(buf, found.at+headerBytes, found.size)
		// On some processors a mere load could overtake the copy. A change cannot.
		count.hits.Add(0)
		if found.ring.holds(found.at) {
			count.hits.Add(1)
			found.noteRead()
			return value, true
		}
	}
	count.misses.Add(1)
	return nil, false
}

// Add copies a value in, unless it would push out too much or its shard is busy.
func (c *Cache) Add(key Key, value []byte) { c.shardOf(key).add(key, value) }

// Remove forgets a value, unless its shard is busy, and says whether it did.
func (c *Cache) Remove(key Key) bool { return c.shardOf(key).remove(key) }

// Counts returns how many calls of Get hit and missed.
func (c *Cache) Counts() (hits, misses uint64) {
	for i := range c.counts {
		hits += c.counts[i].hits.Load()
		misses += c.counts[i].misses.Load()
	}
	return hits, misses
}
