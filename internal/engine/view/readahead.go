package view

import "slices"

// maxAheadBatches are read at once for one cursor, each by a goroutine of its own.
const maxAheadBatches = 6

// readAhead is the pages after a cursor's own whose values are being read. A cursor reads ahead only
// while its caller asks for one value after another, and those values keep missing the cache.
type readAhead struct {
	batches []*batch
	// depth is how many batches to have. It grows by one with each page, so that a loop which ends early wastes little.
	depth int
}

// readAhead starts batches until enough are under way, or all cursors together have enough.
func (c *Cursor) readAhead() {
	a := &c.ahead
	a.depth = min(a.depth+1, maxAheadBatches)
	for len(a.batches) < a.depth && !c.ended && c.s.aheadBytes.Load() < c.s.maxAheadBytes.Load() &&
		(c.opts.Limit == 0 || c.listed < c.opts.Limit) {
		b := batchPool.Get().(*batch)
		if err := c.readPage(b); err != nil || len(b.Items) == 0 {
			// The cursor meets any error again when it gets there.
			if b.recycle(); err != nil {
				return
			}
			continue
		}
		c.cutToSize(b)
		c.view.countAhead(b.aheadBytes)
		a.batches = append(a.batches, b)
		view, opts := c.view, c.opts
		b.reading.Go(func() {
			// After an error the values are missing, and whoever asks for one meets the error again.
			if b.openWindow(view, 0, len(b.Items), maxBatchBytes, &opts) == nil {
				_ = b.readMisses(view, 0, len(b.Items), &opts)
			}
		})
	}
}

// cutToSize cuts the latest page where its values are enough for one batch.
func (c *Cursor) cutToSize(b *batch) {
	b.aheadBytes = 0
	for i, item := range b.Items {
		size, _ := c.s.state.Zone().SizeOf(item.Loc) // A bad pointer, or none, has no value to read.
		if i > 0 && b.aheadBytes+size > maxBatchBytes {
			c.cutPage(b, i)
			c.pageKeys = i + 1
			return
		}
		b.aheadBytes += size
	}
}

// cutPage keeps the first n items of the latest page, and gives the others back to the rest.
func (c *Cursor) cutPage(b *batch, n int) {
	if n < len(b.Items) && b.Items[n].Key != nil {
		c.rest, c.bound = c.rest.Past(b.Items[n-1].Key, c.reverse, c.bound)
		c.ended, c.listed = false, c.listed-(len(b.Items)-n)
		b.Items, b.damage = b.Items[:n], nil
	}
}

// takeAhead makes the first batch that was read ahead the cursor's own, if there is one.
func (c *Cursor) takeAhead() bool {
	a := &c.ahead
	if len(a.batches) == 0 {
		return false
	}
	c.now.recycle()
	c.now = a.batches[0]
	a.batches = slices.Delete(a.batches, 0, 1)
	c.now.reading.Wait()
	c.view.countAhead(-c.now.aheadBytes)
	return true
}

func (c *Cursor) dropAhead() {
	for c.takeAhead() {
	}
	c.ahead.depth = 0
}

// countAhead adds to the bytes that the view's cursors have read ahead, unless the view has been released.
func (v *View) countAhead(bytes int64) {
	for n := v.aheadBytes.Load(); n >= 0; n = v.aheadBytes.Load() {
		if v.aheadBytes.CompareAndSwap(n, n+bytes) {
			v.s.aheadBytes.Add(bytes)
			return
		}
	}
}

// releaseAhead gives the view's part back for good, since a cursor whose view has ended may never be closed.
func (v *View) releaseAhead() {
	if n := v.aheadBytes.Swap(-1); n > 0 {
		v.s.aheadBytes.Add(-n)
	}
}
