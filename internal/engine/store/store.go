// Package store takes in the commits that the device has made durable. It publishes each one to readers at once,
// and applies it to the index behind that, as far as the open views allow:
//
//	publish.go  put the commit in the memtable, and make it visible; its writers are then acknowledged
//	apply.go    apply it to the state, once no view that is older than the commit reads the live index
//
// Invariants:
//
//   - Commits are published in order, and applied in the same order.
//   - A commit stays in the memtable until it has been applied. If applying it fails, it stays there for good, so
//     reads go on seeing all of it.
//   - The commits that wait to be applied are bounded. Views that would hold back more are frozen.
//   - With no commit to apply, nothing runs.
//
// The locks are taken in this order: Store.applying, the state's, and then any one of Store.mu, the space
// manager's and those of the list of views. The first two may be held while the index reads the device.
// Publishing a commit needs only Store.mu.
package store

import (
	"cmp"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/clock"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/base/wake"
	"github.com/untorn-kv/untorn/internal/cache"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/memtable"
	"github.com/untorn-kv/untorn/internal/engine/state"
	"github.com/untorn-kv/untorn/internal/engine/view"
	"github.com/untorn-kv/untorn/internal/memory"
)

// A Store is safe for concurrent use.
type Store struct {
	*state.State
	*view.Source
	Clock *clock.Clock
	// Watcher may be set before the first commit.
	Watcher Watcher

	health *health.Health
	cache  *cache.Cache
	// memtable needs no lock, since commits are published one at a time.
	memtable memtable.Builder

	// applying is full while some goroutine applies commits or freezes views.
	applying chan struct{}
	// wake tells the applier that there may be a commit to apply, and stop ends it.
	wake    wake.Signal
	stop    chan struct{}
	running sync.WaitGroup
	// lost is full from when a commit has met damaged index until that is logged.
	lost wake.Signal
	// dirty is [state.State.Dirty] as of the last commit that was applied, or the last step of a checkpoint.
	dirty atomic.Int64

	mu sync.Mutex
	// progress wakes those who wait for a commit to be applied.
	progress sync.Cond
	queue    queue
	// urgent is the journal block up to which commits must be applied even if views have to be frozen.
	urgent uint64
	// notes are those of applied commits, for the next commit that is published to take away.
	notes, spareNote []byte
}

// Options configures [Open].
type Options struct {
	Health *health.Health
	Log    *slog.Logger
	// IndexBytes is the index's budget. Zero is no limit.
	IndexBytes int64
	// Cache bounds the value cache. With a MaxBytes of zero there is none.
	Cache cache.Config
	// Time is the source of the clock. Nil means the system's.
	Time clock.Source
	// Salvage, if set, is told of damage that would fail the Open, which then goes on.
	Salvage *state.Salvage
}

// Open loads a checkpoint and replays the journal after it. It writes nothing.
func Open(dev blockdev.Device, sb superblock.Superblock, opts Options) (*Store, error) {
	st, err := state.Open(dev, sb, state.Options{Health: opts.Health, Log: opts.Log, IndexBytes: opts.IndexBytes, Salvage: opts.Salvage})
	if err != nil {
		return nil, err
	}
	s := &Store{State: st, health: opts.Health, applying: make(chan struct{}, 1), wake: wake.New(), stop: make(chan struct{})}
	s.lost, s.progress.L = wake.New(), &s.mu
	if opts.Cache.MaxBytes > 0 {
		s.cache = cache.New(opts.Cache)
		s.cache.SetVolumeBytes(sb.Blocks * blockdev.BlockSize)
		st.UseCache(s.cache)
	}
	s.Source = view.NewSource(opts.Health, opts.Log, st, s.cache, s.wake)
	if st.Expiries().At() == 0 {
		sb.Clock = clock.Saved{} // No key can be lost by trusting the wall clock.
	}
	s.Clock = clock.New(cmp.Or(opts.Time, clock.System), sb.Clock)
	s.Now = s.Clock.Wall
	shares := memory.Ample()
	shares.Index = opts.IndexBytes
	s.Resize(shares)
	return s, nil
}

// Resize keeps the store within new shares of memory.
func (s *Store) Resize(shares memory.Shares) {
	s.Index().SetBudget(shares.Index)
	s.Reader().Budget.Resize(shares.Reads)
	s.SetReadAhead(shares.ReadAhead)
	if s.cache != nil {
		s.cache.SetTableBytes(shares.CacheTable)
	}
}

// BeginCheckpoint is [state.State.BeginCheckpoint] after all the commits that are visible now.
//
// If views hold a part of the reserve, it waits for those that are moving and ends
// the others: a volume that cannot checkpoint cannot even delete.
func (s *Store) BeginCheckpoint(urgent bool) (*state.Checkpoint, error) {
	for s.CatchUp(); ; s.PressViews() {
		c, err := s.State.BeginCheckpoint(urgent)
		if c != nil {
			c.Superblock.Clock = s.Clock.Read().Saved
		}
		if c != nil || err != nil {
			return c, err
		}
	}
}

// EndCheckpoint is [state.State.EndCheckpoint]. Commits that are published from now on report its result too.
func (s *Store) EndCheckpoint(c *state.Checkpoint) (dirty int64, err error) {
	dirty, err = s.State.EndCheckpoint(c)
	s.dirty.Store(dirty)
	return dirty, err
}

// Dirty is [state.State.Dirty]. Commits that are published from now on report it too, until the next is applied.
func (s *Store) Dirty() int64 {
	dirty := s.State.Dirty()
	s.dirty.Store(dirty)
	return dirty
}

// Stats are a store's figures.
type Stats struct {
	FormatVersion int
	Totals        superblock.Totals
	IndexBytes    int64
	// Unsettled counts the writes whose old values the totals may still include.
	Unsettled        int64
	Rereads, Damaged uint64
	Cache            cache.Stats
	view.Stats
}

// Stats does no I/O, and works after Close too. It gives the applier a moment to catch up, so that the totals
// have every write that has been acknowledged.
func (s *Store) Stats() Stats {
	s.awaitApplier()
	stats := Stats{
		FormatVersion: s.FormatVersion(), Stats: s.Source.Stats(),
		IndexBytes: s.Index().Stats().ResidentBytes, Rereads: s.Reader().Rereads.Load(), Damaged: s.Reader().Damaged.Load(),
	}
	stats.Totals, stats.Unsettled = s.TotalsAndUnsettled()
	if s.cache != nil {
		stats.Cache = s.cache.Stats()
	}
	return stats
}

// Close ends the applier, waits for the reads that are running, refuses later ones, and frees the
// store's memory. No commit or checkpoint may be under way.
func (s *Store) Close() {
	s.stopApplier()
	s.State.Close()
	if s.cache != nil {
		s.cache.Close()
	}
}
