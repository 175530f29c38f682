// Package store owns what the commits add up to: the index, the ledger and the
// totals. It applies commits to them, live and in replay by the same code, and lets
// others read them: as they are now, or through a [View] of one moment.
//
// Invariants:
//
//   - The state is that of the last checkpoint and a whole number of commits after it,
//     except while a commit is being applied.
//   - Only the goroutine that has the turn changes the index or the ledger. The turn
//     is a role, not a lock: a get never needs it, and whoever has it calls only downward.
//   - A block is in the ledger exactly if an index entry or the last checkpoint reaches
//     it. After a loss of index the ledger may count more, and never less. So it does
//     until a large range delete has been swept, and no checkpoint begins or ends before that.
//   - Any record that reached the journal can be applied: a bad sector costs the keys
//     under it, and no others.
//   - A view reads what its moment held until it ends, or says why it cannot.
//
// The package imports space, index, journal, datazone and cache. views.mu guards the superseded
// entries that the views share, and is taken before the lock of any stripe of the list of views.
package store

import (
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/cache"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/internal/memory"
)

// MaxKeyBytes is the length of the longest key.
const MaxKeyBytes = 4096

// A Store is safe for concurrent use.
type Store struct {
	health *health.Health
	log    *slog.Logger
	loader *Loader
	tree   *index.Tiered
	cache  *cache.Cache
	space  *space.Manager
	views  views
	merges merges
	// aheadBytes is what the cursors have read ahead, and maxAheadBytes its bound.
	aheadBytes, maxAheadBytes atomic.Int64
	// version is the format of the last checkpoint.
	version atomic.Int64

	// turn is full while some goroutine has the turn, which the fields below need.
	turn  chan struct{}
	state state
	last  lastCheckpoint
	// sweeps are those under way, and sweeping their count, which needs no turn.
	sweeps   []*sweep
	sweeping atomic.Int64
}

// Space returns the manager of the store's blocks.
func (s *Store) Space() *space.Manager { return s.space }

// Zone says where the store's blocks are. It suits the pointers that were found before the call.
func (s *Store) Zone() datazone.Zone { return s.reader().Zone }

func (s *Store) takeTurn() { s.turn <- struct{}{} }

func (s *Store) endTurn() { <-s.turn }

// Resize keeps the store within new shares of memory.
func (s *Store) Resize(shares memory.Shares) {
	s.tree.SetBudget(shares.Index)
	s.reader().Budget.Resize(shares.Reads)
	s.maxAheadBytes.Store(shares.ReadAhead)
	if s.cache != nil {
		s.cache.SetTableBytes(shares.CacheTable)
	}
}

// IndexError makes the index's damage an ErrCorrupt, and passes other errors on.
func IndexError(err error) error {
	if errors.Is(err, index.ErrDamaged) && !errors.Is(err, fault.ErrCorrupt) {
		return fmt.Errorf("%w: %w", fault.ErrCorrupt, err)
	}
	return err
}

// Stats are a store's figures.
type Stats struct {
	FormatVersion    int
	Totals           superblock.Totals
	IndexBytes       int64
	Rereads, Damaged uint64
	Cache            cache.Stats
	ViewStats
}

// Stats does no I/O, and works after Close too.
func (s *Store) Stats() Stats {
	stats := Stats{
		FormatVersion: int(s.version.Load()),
		IndexBytes:    s.tree.Stats().ResidentBytes, Rereads: s.reader().Rereads.Load(), Damaged: s.reader().Damaged.Load(),
	}
	stats.Totals, stats.ViewStats = s.views.stats()
	if s.cache != nil {
		stats.Cache = s.cache.Stats()
	}
	return stats
}

// Close waits for the reads that are running, refuses later ones, and frees the
// store's memory. No commit or checkpoint may be under way.
func (s *Store) Close() {
	s.space.Close()
	s.tree.Close()
	if s.cache != nil {
		s.cache.Close()
	}
}
