// Package view reads keys and values: the latest ones, or those of one moment through a [View].
//
// A moment is the number of a commit, and the memtable that ends with that commit. Every read lays the
// memtable of its moment over an index that holds no later commit. For an open view, one of two things sees to that:
//
//   - The commits after the view's moment are not applied. This costs nothing, and is enough for most views.
//   - The view is frozen: it gets a snapshot of the index, and a hold on the snapshot's blocks. All the
//     views that are frozen together share one snapshot, and later commits add nothing for any of them.
//
// Invariants:
//
//   - A view reads what its moment held until it ends, or says why it cannot.
//   - A view that opens later has the same moment or a later one.
//   - No read waits for a commit, or for the index to apply one.
//
// Opening and ending a view take the lock of one stripe of the list of views. Reads take no lock of this package.
package view

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/internal/base/wake"
	"github.com/untorn-kv/untorn/internal/cache"
	"github.com/untorn-kv/untorn/internal/engine/memtable"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/internal/engine/state"
)

// A Source is where reads start. It is safe for concurrent use.
type Source struct {
	health *health.Health
	log    *slog.Logger
	state  *state.State
	tree   *index.Tiered
	space  *space.Manager
	// cache is nil if there is none.
	cache *cache.Cache
	// Now returns the time by which values expire, in nanoseconds since 1970. It may be replaced before the first read.
	Now func() int64

	_      [64]byte // What follows changes often, and every get reads what is above.
	latest atomic.Pointer[moment]
	// moments is the rest of the allocation that the latest moment lies in.
	moments []moment
	// awaited says that the end of a view must be signalled on ended.
	awaited atomic.Bool
	ended   wake.Signal
	views   viewLists
	expired atomic.Uint64
	// aheadBytes is what the cursors have read ahead, and maxAheadBytes its bound.
	aheadBytes, maxAheadBytes atomic.Int64
}

// A moment is the volume as it was after one commit.
type moment struct {
	// commit is that commit's ID, and seq is its last journal block.
	commit, seq uint64
	table       memtable.Table
}

// NewSource starts at the moment that st holds. When a view that kept a commit from being applied
// ends, the Source sends on ended, unless that channel is full.
func NewSource(h *health.Health, log *slog.Logger, st *state.State, c *cache.Cache, ended wake.Signal) *Source {
	s := &Source{
		health: h, log: log, state: st, tree: st.Index(), space: st.Space(), cache: c, ended: ended,
		Now: func() int64 { return time.Now().UnixNano() },
	}
	s.Advance(0, st.Seq(), memtable.Table{})
	return s
}

// Advance makes a commit visible to the reads that begin from now on. One goroutine at a time may call it.
func (s *Source) Advance(commit, seq uint64, table memtable.Table) {
	// Moments are allocated many at a time, unless they would keep a large memtable alive for each other.
	var m *moment
	if !table.Tiny() {
		m = new(moment)
	} else {
		if len(s.moments) == 0 {
			s.moments = make([]moment, 64)
		}
		m, s.moments = &s.moments[0], s.moments[1:]
	}
	*m = moment{commit, seq, table}
	s.latest.Store(m)
}

// LatestSeq returns the last journal block that is visible.
func (s *Source) LatestSeq() uint64 { return s.latest.Load().seq }

// unapplied returns what the live index may lack of a moment. The caller holds a pin, and reads the index afterwards.
func (s *Source) unapplied(m *moment) memtable.Table {
	if m.table.Empty() {
		return m.table
	}
	return m.table.Since(s.state.Seq())
}

// SetReadAhead bounds what all cursors together read ahead of their callers.
func (s *Source) SetReadAhead(bytes int64) { s.maxAheadBytes.Store(bytes) }

// Stats describes the open views.
type Stats struct {
	Open      int
	OldestAge time.Duration
	// Expired counts the views that were ended for their space.
	Expired uint64
}

// Stats returns the figures of this moment.
func (s *Source) Stats() Stats {
	stats := Stats{Open: s.views.count(), Expired: s.expired.Load()}
	if v := s.views.oldest(all); v != nil {
		stats.OldestAge = meter.Now() - v.opened
	}
	return stats
}
