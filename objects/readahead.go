package objects

import (
	"container/list"
	"sync"
	"time"
)

const (
	// maxFetches is the most chunks that all readers in the process hold together: 32 MiB.
	maxFetches = 128
	// stalledAfter is how long a reader must have paused before another may take its memory for reading ahead.
	stalledAfter = 100 * time.Millisecond
)

// chunkMemory bounds the memory of all cursors.
var chunkMemory = newFetchBudget()

// lentChunks has an element for each chunk that is lent to a writer. Such a chunk still counts
// in chunkMemory, but cannot be taken back, so only a few are lent.
var lentChunks = make(chan struct{}, maxFetches/4)

// A fetchBudget counts the chunks that cursors hold. A cursor is parked between its reads, and
// the budget may then take its chunks away, which the cursor fetches again if it goes on. So a
// reader that stalls, such as a download to a paused client, costs others nothing.
type fetchBudget struct {
	mu sync.Mutex
	// changed is signalled when a chunk is released or a cursor is parked.
	changed sync.Cond
	held    int
	// parked has the parked cursors that hold chunks, the longest parked first.
	parked list.List
}

func newFetchBudget() *fetchBudget {
	b := new(fetchBudget)
	b.changed.L = &b.mu
	return b
}

// acquire says whether a cursor that holds some chunks may fetch one more. A cursor that holds
// none is never refused, but may have to wait. That wait ends, because cursors that are not
// parked wait only for the device, and most chunks cannot be lent.
func (b *fetchBudget) acquire(holding int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	// Reading ahead stops short of the limit, so that readers that are all making progress
	// rarely have to take each other's chunks.
	limit := maxFetches
	if holding > 0 {
		limit = maxFetches/2 - holding
	}
	for b.held >= limit {
		oldest := b.parked.Front()
		switch {
		case oldest != nil && (holding == 0 || time.Since(oldest.Value.(*cursor).parkedSince) > stalledAfter):
			b.evict(oldest.Value.(*cursor))
		case holding > 0:
			return false
		default:
			b.changed.Wait()
		}
	}
	b.held++
	return true
}

// evict takes a parked cursor's chunks. It unlocks mu while it waits for their reads.
func (b *fetchBudget) evict(c *cursor) {
	b.parked.Remove(c.parked)
	fetches := c.ahead
	c.parked, c.ahead = nil, nil
	b.mu.Unlock()
	defer b.mu.Lock()
	b.release(fetches)
}

// release waits for the fetches to end, and frees their memory.
func (b *fetchBudget) release(fetches []*fetch) {
	if len(fetches) == 0 {
		return
	}
	for _, f := range fetches {
		<-f.done
		buffers.Put(f.buffer)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held -= len(fetches)
	b.changed.Broadcast()
}

func (b *fetchBudget) park(c *cursor) {
	if len(c.ahead) == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	c.parked, c.parkedSince = b.parked.PushBack(c), time.Now()
	b.changed.Signal()
}

// resume gives a cursor back to its reader, with the chunks that it still has.
func (b *fetchBudget) resume(c *cursor) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.parked != nil {
		b.parked.Remove(c.parked)
		c.parked = nil
	}
}
