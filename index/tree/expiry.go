package tree

import (
	"sync/atomic"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/internal/base/stamp"
)

func sumSummaries(entries []pageEntry) (sum core.Summary) {
	for i := range entries {
		sum = sum.Plus(entries[i].summary)
	}
	return sum
}

// currentSummary returns the summary of a leaf that the caller has not locked.
func (l *Leaf) currentSummary() core.Summary {
	defer l.mu.RUnlock(l.mu.RLock())
	return l.summary
}

// An expiryFloor is a time before which no entry of a tree expires. It is kept in two
// parts, so that a checkpoint can make the older part exact while the writer goes on.
type expiryFloor struct {
	// older covers the entries as of the last checkpoint's start, and recent those put since.
	older, recent atomic.Int64
}

// lower is the writer's.
func (f *expiryFloor) lower(expires int64) {
	if expires == 0 {
		return
	}
	if recent := f.recent.Load(); recent == 0 || expires < recent {
		f.recent.Store(expires)
	}
}

// age is the writer's, at the start of a checkpoint. It stores in the reverse of the order in which time loads.
func (f *expiryFloor) age() {
	f.older.Store(f.time())
	f.recent.Store(0)
}

func (f *expiryFloor) time() int64 {
	recent := f.recent.Load()
	return stamp.Earlier(recent, f.older.Load())
}

// EarliestExpiry returns a time before which no entry expires, or 0 if none has an expiry. It reads nothing.
func (t *Tree) EarliestExpiry() int64 { return t.floor.time() }
