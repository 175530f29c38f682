package view

import (
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
)

// ExpectFollowers says that later cursors will soon want the values after the present item.
func (c *Cursor) ExpectFollowers() { c.opts.queue = true }

// cacheNext reads the values that follow the cursor's item into the cache, all at once. The workers of a
// queue take its head one after another, so otherwise each would wait for a read of its own, and all the others with it.
// Errors are left for whoever asks for such a value.
func (c *Cursor) cacheNext() {
	const values = 128
	call, err := c.view.enter()
	if err != nil {
		return
	}
	defer c.view.leave(call)
	c.opts.queue = false
	if c.s.cache == nil {
		return
	}
	p := pagePool.Get().(*page)
	defer pagePool.Put(p)
	rest, _ := c.rest.Past(c.Key(), c.reverse, nil)
	if c.view.readPage(index.Query{Start: rest.Start, End: rest.End, Reverse: c.reverse, Limit: values}, p) != nil {
		return
	}
	reader, room := c.s.state.Reader(), min(maxBatchBytes, c.s.cache.MaxValueBytes())
	var pointers []datazone.Pointer
	for _, item := range p.Items {
		pointer, err := reader.Zone.Parse(item.Loc)
		if room -= pointer.Size; room < 0 {
			break
		}
		if err == nil && pointer.Blocks() > 0 && !c.s.cache.Has(&pointer) {
			pointers = append(pointers, pointer)
		}
	}
	_ = reader.LoadEach(pointers, func(i int, loaded datazone.Loaded, err error) error {
		if err == nil {
			c.s.cache.AdmitWritten(&pointers[i], loaded.Blocks)
		}
		return nil
	})
}
