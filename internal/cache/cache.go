// Package cache keeps what was read from a volume in memory that the kernel may take back.
//
// Every pointer holds the hash of its value, and the cache checks each copy that it hands
// out against that hash. So it needs no other protection. An entry that is out of date, half
// written or overwritten fails the check and counts as a miss, as does a page that the kernel has taken,
// which reads as zeros. A write has nothing to invalidate, and a reader takes no lock.
//
// The cache has three kinds of entry:
//
//	block    a whole block that small values share, under its number
//	value    one value or a piece of a large one, under its address and hash
//	ordered  the small values of neighbouring keys, for scans: see ordered.go
//
// While the cache has room it keeps everything, and it keeps small values as blocks. One read then
// serves all of a value's neighbours too. Once the cache is full, it keeps single values, and only
// those that have been missed twice within a short time. So a scan does not push out the hot set.
//
// Entries lie in a log, whose oldest segment makes way for the newest. An entry that is read
// when it is about to be dropped is copied to the head of the log.
package cache

import (
	"bytes"
	"math/bits"
	"sync/atomic"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/stripe"
)

const (
	blockBytes = blockdev.BlockSize
	golden     = 0x9E3779B97F4A7C15
	// maxPieceBytes bounds what the end of a segment wastes.
	maxPieceBytes = 64 << 10
)

// A Cache is safe for concurrent use until Close.
type Cache struct {
	log        log
	pieceBytes int
	missed     missed
	counts     stripe.Array[struct{ hits, misses atomic.Uint64 }]
	credit     credit
	// renewable is how many bytes may be copied from the tail of the log to its head. Each such copy pushes another entry
	// out, so it is worth making only while new entries are doing so too.
	renewable atomic.Int64
	// hasOrdered says that a scan has made an ordered copy.
	hasOrdered atomic.Bool
}

// New returns a cache that takes its memory as it fills.
func New(cfg Config) *Cache {
	c := new(Cache)
	c.log.init(cfg)
	c.pieceBytes = min(maxPieceBytes, 1<<c.log.shift/4)
	return c
}

// SetVolumeBytes tells the cache how much there is to be cached at the most.
func (c *Cache) SetVolumeBytes(n int64) { c.log.limits.volumeBytes.Store(n) }

// SetTableBytes bounds the growth of the cache's table, which the kernel cannot take back.
func (c *Cache) SetTableBytes(n int64) { c.log.limits.tableBytes.Store(n * 3 / 4) } // The rest is for c.missed.

// Close gives the memory back. Only Stats may follow.
func (c *Cache) Close() {
	c.log.close()
	c.missed.marks.Store(nil)
}

// A valueName tells a stored value from all others.
type valueName struct {
	address int64
	hash    uint64
}

// nameOf returns the name of what p points to.
func nameOf(p *datazone.Pointer) valueName { return valueName{p.Address(), p.Hash} }

// blockKey is never zero, and valueKey always has its top bit set, so that the two never meet.
func blockKey(block int64) uint64 { return uint64(block) + 1 }

func (n valueName) valueKey(piece int) uint64 {
	high, low := bits.Mul64(n.hash^uint64(n.address+int64(piece))*golden, 0xD6E8FEB86659FD93)
	return high ^ low | 1<<63
}

// A Use is why a value is read.
type Use uint8

// The uses.
const (
	// ForGet is a value that was asked for by its key.
	ForGet Use = iota
	// ForScan is one of many, which are less likely to be read again.
	ForScan
	// ForIndex is a blob of the index. It counts as neither a hit nor a miss.
	ForIndex
	// ForRewrite is ForIndex for a blob that a checkpoint is about to replace. It is never admitted.
	ForRewrite
)

// Get copies p's value to dst, which has its size, and says whether it could. After a miss,
// dst may hold anything.
func (c *Cache) Get(p *datazone.Pointer, dst []byte, use Use) (hit bool) {
	hit = c.read(p, dst, use)
	switch count := c.counts.Mine(); {
	case use == ForIndex, use == ForRewrite:
	case hit:
		count.hits.Add(1)
	default:
		count.misses.Add(1)
	}
	return hit
}

func (c *Cache) read(p *datazone.Pointer, dst []byte, use Use) (hit bool) {
	var oldest uint64
	if p.Shared() {
		oldest, hit = c.readBlocks(p, dst)
	}
	fromBlocks := hit
	if !hit {
		oldest, hit = c.readPieces(nameOf(p), dst)
	}
	if hit && oldest < c.renewBefore() {
		c.renew(p, dst, fromBlocks, use)
	}
	return hit
}

// readBlocks returns the oldest position that it read.
func (c *Cache) readBlocks(p *datazone.Pointer, dst []byte) (oldest uint64, hit bool) {
	rest, skip := dst, p.Address()%blockBytes
	oldest = ^uint64(0)
	for run := range p.Runs() {
		for block := run.Start; block < run.Start+run.Blocks; block++ {
			entry, position := c.log.find(blockKey(block))
			if len(entry) < blockBytes {
				return 0, false
			}
			rest, skip, oldest = rest[copyRacily(rest, entry[skip:blockBytes]):], 0, min(oldest, position)
		}
	}
	return oldest, datazone.Hash(dst) == p.Hash
}

func (c *Cache) readPieces(name valueName, dst []byte) (oldest uint64, hit bool) {
	oldest = ^uint64(0)
	for piece, rest := 0, dst; len(rest) > 0; piece++ {
		size := min(len(rest), c.pieceBytes)
		entry, position := c.log.find(name.valueKey(piece))
		if len(entry) < size {
			return 0, false
		}
		rest, oldest = rest[copyRacily(rest, entry[:size]):], min(oldest, position)
	}
	return oldest, datazone.Hash(dst) == name.hash
}

// copyRacily copies bytes that a writer may be changing. The hash of the copy shows whether one was.
//
//go:norace
func copyRacily(dst, src []byte) int { return copy(dst, src) }

// renewBefore returns the position before which an entry that is hit is renewed.
func (c *Cache) renewBefore() uint64 {
	if c.renewable.Load() <= 0 {
		return 0
	}
	return c.log.aging.Load()
}

// renew copies a value that was hit to the head of the log, before its entry is dropped.
func (c *Cache) renew(p *datazone.Pointer, value []byte, fromBlocks bool, use Use) {
	switch full := c.log.full.Load(); {
	case full && use == ForScan:
	case fromBlocks && !full:
		for run := range p.Runs() {
			for block := run.Start; block < run.Start+run.Blocks; block++ {
				if entry, position := c.log.find(blockKey(block)); len(entry) >= blockBytes && position < c.log.aging.Load() {
					c.log.add(blockKey(block), entry[:blockBytes])
					c.renewable.Add(-blockBytes)
				}
			}
		}
	default:
		if entry, position := c.log.find(nameOf(p).valueKey(0)); entry == nil || position < c.log.aging.Load() {
			c.addPieces(nameOf(p), value)
			c.renewable.Add(-p.Size)
		}
	}
}

// Admit offers the cache a value that was missed. blocks are all of those that p touches, end to end.
func (c *Cache) Admit(p *datazone.Pointer, blocks []byte, use Use) {
	if c.log.full.Load() {
		c.log.lookForRoom()
	}
	if name := nameOf(p); !c.log.full.Load() || c.has(name) || c.missed.again(name, p.Size, use, &c.log) {
		c.add(p, blocks)
	}
}

func (c *Cache) add(p *datazone.Pointer, blocks []byte) {
	const renewedForEachNew = 4
	if c.log.full.Load() || !p.Shared() {
		c.addPieces(nameOf(p), blocks[p.Address()%blockBytes:][:p.Size])
	} else {
		c.addBlocks(p, blocks)
	}
	if c.log.aging.Load() > 0 && c.renewable.Load() < c.log.size.Load() {
		c.renewable.Add(renewedForEachNew * p.Size)
	}
}

func (c *Cache) addBlocks(p *datazone.Pointer, blocks []byte) {
	skip, left := p.Address()%blockBytes, p.Size
	for run := range p.Runs() {
		for block := run.Start; block < run.Start+run.Blocks; block++ {
			// A neighbour may have brought the block in just now.
			end := min(skip+left, blockBytes)
			if entry, _ := c.log.find(blockKey(block)); len(entry) < blockBytes || !equalRacily(entry[skip:end], blocks[skip:end]) {
				c.log.add(blockKey(block), blocks[:blockBytes])
			}
			blocks, left, skip = blocks[blockBytes:], left-(end-skip), 0
		}
	}
}

//go:norace
func equalRacily(a, b []byte) bool { return bytes.Equal(a, b) }

// MaxValueBytes is the size of the largest value that the cache takes.
func (c *Cache) MaxValueBytes() int64 { return c.log.limits.MaxBytes / 8 }

func (c *Cache) addPieces(name valueName, value []byte) {
	if int64(len(value)) > c.MaxValueBytes() {
		return
	}
	for piece := 0; len(value) > 0; piece++ {
		size := min(len(value), c.pieceBytes)
		c.log.add(name.valueKey(piece), value[:size])
		value = value[size:]
	}
}

// has says whether the log has an entry for a value. Its bytes may be gone all the same.
func (c *Cache) has(name valueName) bool {
	entry, _ := c.log.find(name.valueKey(0))
	if entry == nil {
		entry, _ = c.log.find(blockKey(name.address / blockBytes))
	}
	return entry != nil
}

// Stats are a cache's figures.
type Stats struct {
	Hits, Misses uint64
	// Bytes is the size of the log, with any pages that the kernel has taken. ReclaimableBytes is the part that it may take.
	Bytes, ReclaimableBytes int64
	TableBytes              int64
}

// Stats returns the figures as of about one moment.
func (c *Cache) Stats() Stats {
	s := Stats{Bytes: c.log.size.Load(), TableBytes: c.log.tableSize.Load() + c.missed.bytes()}
	if c.log.limits.reclaimable() {
		s.ReclaimableBytes = s.Bytes
	}
	s.Hits, s.Misses = c.lookups()
	return s
}

func (c *Cache) lookups() (hits, misses uint64) {
	for count := range c.counts.All() {
		hits += count.hits.Load()
		misses += count.misses.Load()
	}
	return hits, misses
}
