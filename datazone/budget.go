package datazone

import (
	"cmp"
	"math/bits"
	"sync"
	"sync/atomic"
)

const (
	smallReadBytes = 64 << 10
	// maxBudgetBytes is enough to keep any drive busy.
	maxBudgetBytes = 40 << 20
)

// A ReadBudget bounds the aligned buffers of the reads under way. A fifth of it is for those
// of up to 64 KiB, and the rest for larger ones. So a small read never waits for a
// large one. The zero value has 40 MiB, and several Readers may share one.
type ReadBudget struct {
	small, large budget
	bytes        atomic.Int64
}

// Resize gives the budget another size.
func (r *ReadBudget) Resize(bytes int64) { r.bytes.Store(bytes) }

// take waits until a buffer of this many bytes may be used. It returns what to give back, and to which budget.
func (r *ReadBudget) take(bytes int64) (from *budget, cost int64) {
	cost = 1 << bits.Len64(uint64(bytes-1)) // Buffers come in powers of two.
	all := cmp.Or(r.bytes.Load(), maxBudgetBytes)
	from, limit := &r.large, all-all/5
	if cost <= smallReadBytes {
		from, limit = &r.small, all/5
	}
	from.take(cost, limit)
	return from, cost
}

// A budget counts bytes in use. Its zero value has none.
type budget struct {
	// first is held by the one who is next, so that smaller takers cannot starve it.
	first sync.Mutex
	mu    sync.Mutex
	freed sync.Cond
	used  int64
}

// take lets a cost beyond the limit through, alone.
func (b *budget) take(cost, limit int64) {
	b.first.Lock()
	defer b.first.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.freed.L == nil {
		b.freed.L = &b.mu
	}
	for b.used > 0 && b.used+cost > limit {
		b.freed.Wait()
	}
	b.used += cost
}

func (b *budget) give(cost int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= cost
	b.freed.Signal()
}
