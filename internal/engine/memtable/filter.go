package memtable

import (
	"math/bits"

	"github.com/zeebo/xxh3"
)

// A filter is a Bloom filter that sets three bits of one word for each key. Its length is a power of two.
// With at least 16 bits for a key, it passes under one in a hundred of the keys that it lacks.
type filter []uint64

func filterWords(keys int) int { return 1 << bits.Len(uint(keys/4)) }

func hashKey(key []byte) uint64 { return xxh3.Hash(key) }

func mask(hash uint64) uint64 { return 1<<(hash>>58) | 1<<(hash>>52%64) | 1<<(hash>>46%64) }

func (f filter) add(hash uint64) { f[hash&uint64(len(f)-1)] |= mask(hash) }

func (f filter) mayHold(hash uint64) bool { return f[hash&uint64(len(f)-1)]&mask(hash) == mask(hash) }
