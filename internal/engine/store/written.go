package store

import (
	"sync"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/cache"
)

// written is what the cache needs to know of a commit that has been applied.
type written struct {
	pointers []datazone.Pointer
	replaced []replacement
}

var writtenPool = sync.Pool{New: func() any { return new(written) }}

// noteWritten hands the commit the scratch memory that describes it, if the cache wants its values. It needs the turn.
func (s *Store) noteWritten(c *Commit) {
	if blocks := c.Stage.Blocks(); s.cache == nil || blocks == 0 || !s.cache.WantsWritten(blocks*blockdev.BlockSize) {
		return
	}
	w := writtenPool.Get().(*written)
	w.pointers, s.state.pointers = s.state.pointers, w.pointers
	w.replaced, s.state.replaced = s.state.replaced, w.replaced
	c.written = w
}

// SlowToCache says that [Store.CacheWritten] would take longer than handing c to another goroutine.
func (c *Commit) SlowToCache() bool {
	const fewBlocks = 8
	return c.written != nil && c.Stage.Blocks() > fewBlocks
}

// CacheWritten offers the cache the values of a commit that has been applied. It comes after the writers
// have been told, so that none of them waits for the copy.
func (s *Store) CacheWritten(c *Commit) {
	w := c.written
	if w == nil {
		return
	}
	replaced := w.replaced
	for i := range w.pointers {
		var old *cache.Name
		if len(replaced) > 0 && replaced[0].record == i {
			old, replaced = &replaced[0].old, replaced[1:]
		}
		if blocks := c.Stage.BlocksOf(c.Slots[i]); blocks != nil {
			s.cache.AdmitWritten(&w.pointers[i], blocks, old)
		}
	}
	if c.written = nil; cap(w.pointers) <= maxIdleRecords {
		clear(w.pointers)
		writtenPool.Put(w)
	}
}
