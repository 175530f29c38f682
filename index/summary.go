package index

import (
	"sync/atomic"

	"github.com/untorn-kv/untorn/internal/base/stamp"
)

// A summary has the newest version and the earliest expiry of some entries, so that a scan for recent
// or expired entries can skip the rest unread. An entry with no stamp adds nothing to it.
//
// The summary of a saved leaf, page or chunk is exact. That of a changed leaf still covers the
// entries that have been replaced or deleted, until the leaf is saved.
type summary stamp.Stamp

// lostVersion is the version in a lossy leaf's summary. What the leaf has lost may have been
// of any version, so each scan for recent entries has to visit the leaf and report the loss.
const lostVersion = 1<<62 - 1

// stampOf returns the stamp of a location. A deleted key has none.
func stampOf(loc []byte) stamp.Stamp { return stamp.Of(unmarked(loc)) }

func (a summary) plus(b summary) summary {
	return summary{Version: max(a.Version, b.Version), Expires: stamp.Earlier(a.Expires, b.Expires)}
}

// summarize returns the exact summary of a leaf with these entries.
func summarize(run []byte, lossy bool) (sum summary) {
	for off := 0; off < len(run); {
		e, ok := shortEntry(run, off)
		if !ok {
			e = entryAt(run, off)
		}
		sum, off = sum.plus(summary(stampOf(run[e.value:e.end]))), e.end
	}
	if lossy {
		sum.Version = lostVersion
	}
	return sum
}

func sumSummaries(entries []pageEntry) (sum summary) {
	for i := range entries {
		sum = sum.plus(entries[i].summary)
	}
	return sum
}

// appendTo encodes a summary as a stamp. The zero summary takes no bytes.
func (a summary) appendTo(b []byte) []byte { return stamp.Stamp(a).Append(b) }

// cutSummary undoes appendTo. If the summary is malformed, the rest is empty.
func cutSummary(b []byte) (sum summary, rest []byte) {
	s, rest := stamp.Cut(b)
	return summary(s), rest
}

// currentSummary returns the summary of a leaf that the caller has not locked.
func (l *leaf) currentSummary() summary {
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

func (b *buffer) earliestExpiry() int64 {
	if b == nil {
		return 0
	}
	return b.floor.time()
}

// EarliestExpiry returns a time before which no entry expires, or 0 if none has an expiry. It reads nothing.
// An entry that has been replaced or deleted counts until a checkpoint has removed it from its tier.
// So the time is exact after a checkpoint that leaves the index flat.
func (x *Tiered) EarliestExpiry() int64 {
	for {
		s := x.now.Load()
		above := stamp.Earlier(s.fresh.earliestExpiry(), s.frozen().earliestExpiry())
		earliest := stamp.Earlier(above, stamp.Earlier(s.shelf.summary.Expires, x.base.floor.time()))
		if x.now.Load() == s {
			return earliest
		}
	}
}

// EarliestExpiry is [Tiered.EarliestExpiry] as of the snapshot's moment.
func (s *TieredSnapshot) EarliestExpiry() int64 { return s.earliestExpiry }
