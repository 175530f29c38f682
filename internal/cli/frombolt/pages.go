package frombolt

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"

	"github.com/untorn-kv/untorn/internal/base/progress"
)

// bbolt trusts its pages, which have no checksums. On a damaged page its cursor can read any memory, loop
// until memory runs out, or silently leave keys out. Tx.Check would find most of that, but it runs on goroutines
// of its own, where a bad page number kills the process, and it keeps a map of all pages. So this file checks
// the structure before the library reads it. Every key and value that is imported still comes from the library.
//
// These are the fields that it needs, with their sizes in bytes. Integers are in the machine's byte order.
//
//	page            number 8, flags 2, count 2, further pages 4, then count elements
//	branch element  offset of the key from the element 4, key's length 4, child page 8
//	leaf element    flags 4, offset of the key 4, key's length 4, value's length 4; the value follows the key
//	bucket's value  root page 8, sequence 8, and if the root is 0, a leaf page
//	free list       a page with page numbers of 8 bytes; if count is 0xffff, the first of them is the true count
//	meta page       a page with the free list's page at byte 48, and the transaction's number at byte 64
const (
	headerBytes, elementBytes, bucketBytes = 16, 16, 16

	branchPage, leafPage, freeListPage = 0x01, 0x02, 0x10
	bucketElement                      = 0x01
	metaFreeListAt, metaTxAt           = 48, 64
	noFreeList                         = math.MaxUint64
	metaPages                          = 2
)

var native = binary.NativeEndian

type pageChecker struct {
	pass
	pageSize, pages uint64
	// claimed has a bit for each page that has been seen in use, or in the free list.
	claimed      []uint64
	claimedCount uint64
}

// checkPages checks that each page is used once, that each element lies within its page, and that keys are in order.
func (s *source) checkPages(ctx context.Context, meter *progress.Meter) error {
	c := pageChecker{pass: pass{source: s, meter: meter}, pageSize: uint64(s.db.Info().PageSize)}
	c.pages = uint64(len(s.data)) / c.pageSize
	c.claimed = make([]uint64, c.pages/64+1)
	return s.guard(func() error {
		if err := c.claim(0, metaPages); err != nil {
			return err
		}
		if err := c.tree(ctx, uint64(s.tx.Cursor().Bucket().Root()), keyRange{}, true); err != nil {
			return err
		}
		return c.freeList()
	})
}

func (c *pageChecker) claim(first, count uint64) error {
	if first >= c.pages || count > c.pages-first {
		return c.damaged("page %d lies past the end of the database", first)
	}
	for id := first; id < first+count; id++ {
		word, bit := &c.claimed[id/64], uint64(1)<<(id%64)
		if *word&bit != 0 {
			return c.damaged("page %d is used twice", id)
		}
		*word |= bit
	}
	c.claimedCount += count
	return nil
}

// page claims a page and those that continue it, and returns their bytes.
func (c *pageChecker) page(id uint64) ([]byte, error) {
	if err := c.claim(id, 1); err != nil {
		return nil, err
	}
	page := c.data[id*c.pageSize:]
	c.touch(page[:headerBytes])
	if native.Uint64(page) != id {
		return nil, c.damaged("page %d has been overwritten", id)
	}
	further := uint64(native.Uint32(page[12:]))
	if further > 0 {
		if err := c.claim(id+1, further); err != nil {
			return nil, err
		}
	}
	return page[:(1+further)*c.pageSize], nil
}

// A keyRange is where the next key of a page may lie: at or after from, and before end. Nil is no bound.
type keyRange struct{ from, end []byte }

// tree checks the pages under id. top says that they are the root bucket's, which holds only buckets.
func (c *pageChecker) tree(ctx context.Context, id uint64, keys keyRange, top bool) error {
	page, err := c.page(id)
	if err != nil {
		return err
	}
	elements, ok := elementsOf(page, keys)
	if !ok {
		return c.damaged("page %d is malformed, or its keys are out of order", id)
	}
	if err := c.advance(ctx, len(page)); err != nil {
		return err
	}
	for i := range elements.count {
		switch e := elements.at(i); {
		case elements.branch && i+1 < elements.count:
			err = c.tree(ctx, e.child, keyRange{e.key, elements.at(i + 1).key}, top)
		case elements.branch:
			err = c.tree(ctx, e.child, keyRange{e.key, keys.end}, top)
		case e.isBucket:
			err = c.bucket(ctx, id, e.value)
		case top:
			err = c.damaged("page %d has a key that is in no bucket", id)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// bucket checks the bucket whose value is in page id.
func (c *pageChecker) bucket(ctx context.Context, id uint64, value []byte) error {
	if len(value) >= bucketBytes && native.Uint64(value) != 0 {
		return c.tree(ctx, native.Uint64(value), keyRange{}, false)
	}
	inline, ok := elementsOf(value[min(len(value), bucketBytes):], keyRange{})
	ok = ok && !inline.branch
	for i := 0; ok && i < inline.count; i++ {
		ok = !inline.at(i).isBucket
	}
	if !ok {
		return c.damaged("a bucket in page %d is malformed", id)
	}
	return nil
}

// freeList checks that the pages which no bucket uses are exactly the free ones. Any other may hold keys
// that damage has cut off. A database that was written with NoFreelistSync, as etcd's are, has no such list.
func (c *pageChecker) freeList() error {
	meta := c.data
	if native.Uint64(meta[metaTxAt:]) != uint64(c.tx.ID()) {
		meta = c.data[c.pageSize:]
	}
	id := native.Uint64(meta[metaFreeListAt:])
	if id == noFreeList {
		return nil
	}
	page, err := c.page(id)
	if err != nil {
		return err
	}
	count, ids := uint64(native.Uint16(page[10:])), page[headerBytes:]
	if count == math.MaxUint16 {
		count, ids = native.Uint64(ids), ids[8:]
	}
	if native.Uint16(page[8:]) != freeListPage || count > uint64(len(ids)/8) {
		return c.damaged("the free list in page %d is malformed", id)
	}
	for i := range count {
		if err := c.claim(native.Uint64(ids[8*i:]), 1); err != nil {
			return err
		}
	}
	if c.claimedCount != c.pages {
		return c.damaged("%d of its pages are neither in use nor free, so keys may be missing", c.pages-c.claimedCount)
	}
	return nil
}

// elements are those of a branch or a leaf.
type elements struct {
	page   []byte
	count  int
	branch bool
}

type element struct {
	key, value []byte
	child      uint64
	isBucket   bool
}

// elementsOf returns false unless page is a branch or a leaf whose keys are in order and within keys.
func elementsOf(page []byte, keys keyRange) (all elements, ok bool) {
	if len(page) < headerBytes {
		return all, false
	}
	flags := native.Uint16(page[8:])
	all = elements{page: page, count: int(native.Uint16(page[10:])), branch: flags == branchPage}
	// bbolt writes the keys and values end to end after the elements, which shows a wrong count or offset.
	next := uint64(headerBytes + all.count*elementBytes)
	if flags != leafPage && (!all.branch || all.count == 0) || next > uint64(len(page)) {
		return all, false
	}
	if all.count == 0 { // bbolt clears a page before it fills it, so an element here was lost.
		return all, len(bytes.Trim(page[next:min(len(page), headerBytes+elementBytes)], "\x00")) == 0
	}
	for i := range all.count {
		start, keyEnd, end := all.span(i)
		if start != next || keyEnd == start || end > uint64(len(page)) {
			return all, false
		}
		order := bytes.Compare(page[start:keyEnd], keys.from)
		if order < 0 || order == 0 && i > 0 {
			return all, false
		}
		keys.from, next = page[start:keyEnd], end
	}
	return all, keys.end == nil || bytes.Compare(keys.from, keys.end) < 0
}

// span returns where in the page the key of element i starts and ends, and where its value ends.
func (all elements) span(i int) (start, keyEnd, end uint64) {
	offset := headerBytes + i*elementBytes
	fields, valueBytes := all.page[offset:], uint32(0)
	if !all.branch {
		fields, valueBytes = fields[4:], native.Uint32(fields[12:])
	}
	start = uint64(offset) + uint64(native.Uint32(fields))
	keyEnd = start + uint64(native.Uint32(fields[4:]))
	return start, keyEnd, keyEnd + uint64(valueBytes)
}

func (all elements) at(i int) element {
	start, keyEnd, end := all.span(i)
	e, fields := element{key: all.page[start:keyEnd], value: all.page[keyEnd:end]}, all.page[headerBytes+i*elementBytes:]
	if all.branch {
		e.child = native.Uint64(fields[8:])
	} else {
		e.isBucket = native.Uint32(fields)&bucketElement != 0
	}
	return e
}
