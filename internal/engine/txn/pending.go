package txn

import (
	"bytes"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/journal"
)

// pending has the writes that are admitted and not yet acknowledged. Because transactions read
// them, many that depend on each other can share one commit. It needs Manager.mu.
type pending struct {
	commits []commitWrites
	// usual is the number of writes in the last commit that was dropped.
	usual int
}

// commitWrites is the writes of one commit, in order, with a hash table on their keys. Writes are only
// appended. So a copy of the struct is a snapshot, which can be read without a lock while the original grows.
type commitWrites struct {
	id     uint64
	writes []commit.Write
	// Each bucket starts a chain that continues in older, from newer writes to older ones. A link is
	// one more than an index of writes, and zero ends the chain. Range deletes are in ranges instead.
	buckets []atomic.Int32
	older   []int32
	ranges  []int32
}

func (p *pending) add(writes []commit.Write, id uint64) {
	if len(p.commits) == 0 || p.commits[len(p.commits)-1].id != id {
		p.commits = append(p.commits, commitWrites{id: id})
	}
	c := &p.commits[len(p.commits)-1]
	if n := len(c.writes) + len(writes); n > cap(c.writes) {
		const maxForecast = 256
		n = max(n+len(c.writes), min(p.usual+p.usual/4, maxForecast))
		earlier := c.writes
		*c = commitWrites{id: id, writes: make([]commit.Write, 0, n), buckets: make([]atomic.Int32, 1<<bits.Len(uint(n))), older: make([]int32, n)}
		c.append(earlier)
	}
	c.append(writes)
}

func (p *pending) dropUpTo(id uint64) {
	for len(p.commits) > 0 && p.commits[0].id <= id {
		p.usual = len(p.commits[0].writes)
		p.commits = slices.Delete(p.commits, 0, 1)
	}
}

// after returns a snapshot of the commits after one, in buf's storage.
func (p *pending) after(id uint64, buf []commitWrites) []commitWrites {
	commits := p.commits
	for len(commits) > 0 && commits[0].id <= id {
		commits = commits[1:]
	}
	return append(buf[:0], commits...)
}

func (c *commitWrites) bucket(key []byte) *atomic.Int32 {
	return &c.buckets[xxh3.Hash(key)&uint64(len(c.buckets)-1)]
}

func (c *commitWrites) append(writes []commit.Write) {
	for i := range writes {
		c.writes = append(c.writes, writes[i])
		link := int32(len(c.writes))
		if writes[i].Kind == journal.DeleteRange {
			c.ranges = append(c.ranges, link)
			continue
		}
		bucket := c.bucket(writes[i].Key)
		c.older[link-1] = bucket.Load()
		bucket.Store(link)
	}
}

// last returns the last write that changes key, or nil.
func (c *commitWrites) last(key []byte) *commit.Write {
	link := c.bucket(key).Load()
	for link != 0 && (int(link) > len(c.writes) || !bytes.Equal(c.writes[link-1].Key, key)) {
		link = c.older[link-1]
	}
	for i := len(c.ranges) - 1; i >= 0 && c.ranges[i] > link; i-- {
		if w := &c.writes[c.ranges[i]-1]; w.Changes(key) {
			return w
		}
	}
	if link == 0 {
		return nil
	}
	return &c.writes[link-1]
}

// A sharedScan is the pending writes to one range, as an overlay. An attempt that scans the range leaves it for the
// next. Without that, each worker of a queue would step over all the jobs that the others have just deleted.
type sharedScan struct {
	keys keyrange.Range
	// The overlay lies on a view of commit base. It has taken in the first seen pending writes, and
	// dependsOn is the last commit that has a write in it. The overlay is nil while it has none.
	base, dependsOn uint64
	seen            int
	overlay         *overlay
}

func (s *sharedScan) of(keys keyrange.Range) bool {
	return bytes.Equal(s.keys.Start, keys.Start) && bytes.Equal(s.keys.End, keys.End) && (s.keys.End == nil) == (keys.End == nil)
}

// pendingIn returns a snapshot's pending writes to a range. The overlay is the caller's own.
func (m *Manager) pendingIn(s *snapshot, keys keyrange.Range) sharedScan {
	scan := sharedScan{keys: keys, base: s.view.Commit()}
	for i := 0; s.scans != nil && i < len(*s.scans); i++ {
		if shared := &(*s.scans)[i]; shared.base == scan.base && shared.of(keys) && shared.overlay.holdsAt(s.view.Now()) {
			m.mu.Lock() // Cloning a tree marks the original.
			scan, scan.overlay = *shared, shared.overlay.clone()
			m.mu.Unlock()
			scan.overlay.now = s.view.Now()
		}
	}
	skip := scan.seen
	for _, c := range s.pending {
		for i := skip; i < len(c.writes); i++ {
			scan.seen++
			if !c.writes[i].Touches(keys) {
				continue
			}
			if scan.overlay == nil {
				scan.overlay = &overlay{now: s.view.Now()}
			}
			scan.overlay.apply(&c.writes[i])
			scan.dependsOn = c.id
		}
		skip = max(0, skip-len(c.writes))
	}
	return scan
}

// share offers a scan that has ended to later attempts.
func (m *Manager) share(scan sharedScan) {
	const worthSharing, maxShared = 3, 16
	if scan.overlay == nil || scan.overlay.applied < worthSharing {
		return
	}
	scan.keys = scan.keys.Clone()
	m.mu.Lock()
	defer m.mu.Unlock()
	if scan.base+1 != m.first {
		return // The next attempts will have a newer view.
	}
	scans := []sharedScan{scan}
	if old := m.scans.Load(); old != nil {
		for _, other := range (*old)[:min(len(*old), maxShared-1)] {
			if !other.of(scan.keys) {
				scans = append(scans, other)
			}
		}
	}
	m.scans.Store(&scans)
}
