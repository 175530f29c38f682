package tree

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/untorn-kv/untorn/index/core"
)

// LeafHeapBytes is about what a leaf costs on the Go heap, with its fence, its
// reference, its share of the nodes, and the collector's default headroom.
const LeafHeapBytes = 512

// LeafShare is the divisor of the least part of a shared budget that is left for leaves and chunks.
const LeafShare = 8

// cache evicts clean leaves, oldest first, with a second chance for those that
// were read meanwhile.
type cache struct {
	budgetBytes atomic.Int64
	// tierBytes, if set, is the memory of the tiers above the tree, which share its budget.
	tierBytes func() int64

	mu    sync.Mutex
	queue []*Leaf
	stale int // how long the queue may get before it is weeded
}

// errReplaced tells a reader of the live tree to look for its leaf again.
var errReplaced = errors.New("leaf was replaced")

// Budget returns the memory to stay near, or 0 for no limit.
func (t *Tree) Budget() int64 { return t.cache.budgetBytes.Load() }

// SetBudget changes the budget from one limit to another, and evicts what is then too much.
func (t *Tree) SetBudget(n int64) {
	t.cache.budgetBytes.Store(n)
	t.trim()
}

// ShareBudget has the budget cover the memory that others reports too. It comes before any other call.
func (t *Tree) ShareBudget(others func() int64) { t.cache.tierBytes = others }

// AllResident says that every leaf and chunk is in memory.
func (t *Tree) AllResident() bool { return t.absentLeaves.Load() == 0 }

// DirtyBytes returns the memory that cannot be evicted until it is saved.
func (t *Tree) DirtyBytes() int64 { return t.dirtyBytes.Load() }

// HeapBytes returns about what the loaded nodes and leaves take on the Go heap.
func (t *Tree) HeapBytes() int64 {
	return (t.leaves.Load() - t.pagedOutLeaves.Load()) * LeafHeapBytes
}

// recount brings the tree's counters in line with l, which is locked.
func (t *Tree) recount(l *Leaf) {
	if absent := !l.resident && !l.dead; absent != l.countedAbsent {
		if l.countedAbsent = absent; absent {
			t.absentLeaves.Add(1)
		} else {
			t.absentLeaves.Add(-1)
		}
	}
	dirty := int32(0)
	if !l.clean && !l.dead {
		dirty = int32(len(l.base.b) + len(l.delta.b))
	}
	if dirty != l.countedDirty {
		t.dirtyBytes.Add(int64(dirty - l.countedDirty))
		l.countedDirty = dirty
	}
}

// unload frees the memory of l, which is locked.
func (t *Tree) unload(l *Leaf) {
	t.mem.Free(l.base.Block)
	t.mem.Free(l.delta.Block)
	l.base, l.delta, l.resident = base{}, delta{}, false
	t.recount(l)
}

// lock returns with l locked and resident, or with an error and no lock. Only
// a snapshot may lock a leaf that is no longer live.
func (t *Tree) lock(l *Leaf, live bool) (LockedLeaf, error) { return t.lockFrom(t.loader, l, live) }

// lockFrom is lock with a loader of the caller's choice.
func (t *Tree) lockFrom(loader Loader, l *Leaf, live bool) (LockedLeaf, error) {
	for {
		if h, done, err := l.lockIfResident(live); done {
			return h, err
		}
		leads, err := t.flights.lead(l)
		if leads {
			return t.load(loader, l, live)
		}
		if err != nil {
			return LockedLeaf{}, err
		}
	}
}

// lockIfResident is lock, unless it reports that l has to be read first.
func (l *Leaf) lockIfResident(live bool) (h LockedLeaf, done bool, err error) {
	h = LockedLeaf{l, l.mu.RLock()}
	if l.resident && (!live || !l.dead) {
		if h.reader.Alone() { // The evictor is a writer, so the next reader after it gets here.
			l.recent = true
		}
		return h, true, nil
	}
	defer h.Unlock()
	if live && l.dead {
		return LockedLeaf{}, true, errReplaced
	}
	return LockedLeaf{}, false, nil
}

// load is lock for the leader of l's flight.
func (t *Tree) load(loader Loader, l *Leaf, live bool) (LockedLeaf, error) {
	if h, done, err := l.lockIfResident(live); done {
		t.flights.land(l, nil)
		return h, err
	}
	t.trim()
	b, count, err := t.readLeaf(loader, l)
	defer t.flights.land(l, err)
	if err == nil {
		defer t.AllowEviction(l)
	}
	l.mu.Lock()
	switch {
	case live && l.dead:
		err = errReplaced
	case err == nil:
		l.base, l.count, l.resident, b = b, int32(count), true, base{}
		t.recount(l)
	}
	t.mem.Free(b.Block)
	if err != nil {
		l.mu.Unlock()
		return LockedLeaf{}, err
	}
	return LockedLeaf{l, l.mu.Downgrade()}, nil
}

func (t *Tree) readLeaf(loader Loader, l *Leaf) (b base, count int, err error) {
	if l.ref == "" {
		return base{}, 0, nil
	}
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	t.loads.Add(1)
	run, err := readRun(loader, l.ref, l.Span, int(l.savedSize), s)
	if err != nil {
		return base{}, 0, l.Blame(err)
	}
	b, count = s.builder.build(&t.mem, run, l.Span)
	return b, count, nil
}

// readRun returns the checked entries of a saved leaf, in s.blob.
func readRun(l Loader, ref string, r core.Span, size int, s *scratch) ([]byte, error) {
	s.ref = append(s.ref[:0], ref...)
	blob, err := l.Load(s.ref, s.blob)
	if err != nil {
		return nil, err
	}
	s.blob = blob
	return core.DecodeLeaf(blob, r, size, &s.builder.key)
}

// AllowEviction offers a clean leaf for eviction.
func (t *Tree) AllowEviction(l *Leaf) {
	c := &t.cache
	if c.budgetBytes.Load() == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue = append(c.queue, l)
}

func (c *cache) dequeue() (l *Leaf) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queue) > 0 {
		l, c.queue[0], c.queue = c.queue[0], nil, c.queue[1:]
	}
	return l
}

// overBudget leaves blobs a part of the budget, however large the nodes and the
// tiers, which are never evicted, have grown.
func (t *Tree) overBudget() bool {
	budget := t.cache.budgetBytes.Load()
	if budget == 0 {
		return false
	}
	room, least := budget-t.HeapBytes(), budget/4
	if tiers := t.cache.tierBytes; tiers != nil {
		room, least = room-tiers(), budget/LeafShare
	}
	return t.mem.usedBytes.Load() > max(room, least)
}

// trim evicts until the tree is within its budget or nothing is clean.
func (t *Tree) trim() {
	for spared := 0; t.overBudget(); {
		l := t.cache.dequeue()
		if l == nil {
			return
		}
		l.mu.Lock()
		// Readers could keep every leaf recent for ever, hence the limit.
		spare := l.resident && l.recent && spared < 64
		if l.recent = false; l.resident && !spare {
			t.unload(l)
			t.evictions.Add(1)
		}
		l.mu.Unlock()
		if spare {
			spared++
			t.AllowEviction(l)
		}
	}
}

// weed drops replaced leaves from the queue, which nothing else does while the
// tree is within its budget.
func (c *cache) weed() {
	c.mu.Lock()
	queue := c.queue
	if len(queue) <= c.stale {
		c.mu.Unlock()
		return
	}
	c.queue = nil
	c.mu.Unlock()

	queue = slices.DeleteFunc(queue, func(l *Leaf) bool {
		defer l.mu.RUnlock(l.mu.RLock())
		return !l.resident
	})

	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue = slices.Concat(queue, c.queue)
	c.stale = len(c.queue) * 3 / 2
}
