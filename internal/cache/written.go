package cache

import (
	"sync"

	"github.com/untorn-kv/untorn/datazone"
)

// Values that were just written are the likeliest to be read, but a program that only writes should
// not pay for copying them. So each read earns the right to copy some written bytes. A program that
// has read much may then write a long burst, and still find those values in memory.
const (
	creditPerRead = 64 << 10
	maxCredit     = 1 << 30
)

type credit struct {
	mu    sync.Mutex
	bytes int64
	// reads counts those that have earned their part.
	reads uint64
}

// WantsWritten says whether to offer the cache the values of a commit, which have this many bytes.
func (c *Cache) WantsWritten(bytes int64) bool {
	hits, misses := c.lookups()
	credit := &c.credit
	credit.mu.Lock()
	defer credit.mu.Unlock()
	if reads := hits + misses; reads > credit.reads {
		credit.bytes = min(credit.bytes+int64(min(reads-credit.reads, maxCredit))*creditPerRead, maxCredit)
		credit.reads = reads
	}
	if credit.bytes < bytes {
		return false
	}
	credit.bytes -= bytes
	return true
}

// AdmitWritten adds a value that was just written, with its blocks as for [Cache.Admit]. A cache that is
// [Cache.Full] should be given the value only in place of one that it has.
func (c *Cache) AdmitWritten(p *datazone.Pointer, blocks []byte) { c.add(p, blocks) }

// Full says that each value which is added pushes out another.
func (c *Cache) Full() bool { return c.log.full.Load() }

// Has says whether the cache has a value, and does not count as a lookup.
func (c *Cache) Has(p *datazone.Pointer) bool { return c.has(nameOf(p)) }
