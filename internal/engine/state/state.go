// Package state owns what the applied commits add up to: the index, the ledger and the totals. It
// applies commits to them, live and in replay by the same code, and hands them to checkpoints.
//
// Invariants:
//
//   - The state is that of the last checkpoint and a whole number of commits after it,
//     except while a commit is being applied, and after applying one has failed.
//   - A block is in the ledger exactly if an index entry or the last checkpoint reaches it. That includes
//     the entries which blind writes have superseded: see unsettled.go. After a loss of
//     index the ledger may count more, and never less. It also counts more until a large range delete
//     has been swept, and no checkpoint begins or ends before that.
//   - Any record that reached the journal can be applied: a bad sector costs the keys
//     under it, and no others.
//
// Whoever changes the index or the ledger holds the state's lock, which may be held while the index reads the
// device. No get or scan needs that lock. A commit waits for it only while a range delete is being swept and the
// journal is over half full, or while too many commits have yet to be applied.
package state

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/base/wake"
	"github.com/untorn-kv/untorn/internal/cache"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/space"
)

// MaxKeyBytes is the length of the longest key.
const MaxKeyBytes = 4096

// A State is safe for concurrent use.
type State struct {
	health *health.Health
	log    *slog.Logger
	loader *Loader
	tree   *index.Tiered
	space  *space.Manager
	merges merges
	// version is the format of the last checkpoint.
	version   atomic.Int64
	failure   atomic.Pointer[error]
	wentBlind wake.Signal

	_ [64]byte // What follows changes with each commit, and gets read what is above.
	// applied is the last journal block that the index holds.
	applied atomic.Uint64
	// untilBlind is how many more writes it takes until they are blind.
	untilBlind   atomic.Int64
	blindCommits atomic.Uint64
	expiries     Alarm
	// totals is a copy of those in the books, for callers that must not wait for the lock.
	totals    superblock.Totals
	unsettled int64
	totalsMu  sync.Mutex

	// locked is full while some goroutine holds the lock, which guards the fields below.
	locked chan struct{}
	books  books
	last   lastCheckpoint
	// savepointWanted says that the next checkpoint is to be a savepoint.
	savepointWanted bool
	// sweeps are those under way, and sweeping is their count, which needs no lock.
	sweeps   []*sweep
	sweeping atomic.Int64
	// sweptSinceCheckpoint says that a sweep has begun since the last checkpoint did. dropping
	// is closed when a checkpoint that began after a sweep ends, and needs no lock.
	sweptSinceCheckpoint bool
	dropping             atomic.Pointer[chan struct{}]
	// signalledIn is the epoch in which wentBlind was last sent on.
	signalledIn uint64
	burst       burst
}

func (s *State) lock() { s.locked <- struct{}{} }

func (s *State) unlock() { <-s.locked }

// Index returns the live index, for reading. The caller holds a pin while it reads.
func (s *State) Index() *index.Tiered { return s.tree }

// Space returns the manager of the volume's blocks.
func (s *State) Space() *space.Manager { return s.space }

// Zone says where the volume's blocks are. It suits the pointers that were found before the call.
func (s *State) Zone() datazone.Zone { return s.Reader().Zone }

// Seq returns the last journal block that has been applied.
func (s *State) Seq() uint64 { return s.applied.Load() }

// FormatVersion returns the format of the last checkpoint.
func (s *State) FormatVersion() int { return int(s.version.Load()) }

// Totals returns those of the applied commits.
func (s *State) Totals() superblock.Totals {
	totals, _ := s.TotalsAndUnsettled()
	return totals
}

// TotalsAndUnsettled also counts the writes whose old values those totals may still include. Both are of one moment.
func (s *State) TotalsAndUnsettled() (totals superblock.Totals, unsettled int64) {
	s.totalsMu.Lock()
	defer s.totalsMu.Unlock()
	return s.totals, s.unsettled
}

// publishTotals needs the lock.
func (s *State) publishTotals() {
	s.totalsMu.Lock()
	defer s.totalsMu.Unlock()
	s.totals, s.unsettled = s.books.totals, s.tree.Unsettled()
}

// Ledger returns a copy of the ledger as it is now.
func (s *State) Ledger() *datazone.Ledger {
	s.lock()
	defer s.unlock()
	return s.books.ledger.Clone()
}

// Failure says why the state can take no more commits and must not be saved, or returns nil.
func (s *State) Failure() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// fail records the first failure. The caller tells the health once it has let go of the lock, because the health logs.
func (s *State) fail(cause error) {
	s.failure.CompareAndSwap(nil, new(fmt.Errorf("%w: %w", fault.ErrFailed, cause)))
}

// UseCache keeps the blobs of the index in a cache, once the index does not fit its budget. It comes before any reader.
func (s *State) UseCache(c *cache.Cache) {
	s.loader.cache, s.loader.evicting = c, func() bool { return s.tree.Stats().Evictions > 0 }
}

// Close waits for the reads that are running, refuses later ones, and frees the
// index's memory. No commit or checkpoint may be under way.
func (s *State) Close() {
	s.space.Close()
	s.tree.Close()
}

// IndexError makes the index's damage an ErrCorrupt, and passes other errors on.
func IndexError(err error) error {
	if errors.Is(err, index.ErrDamaged) && !errors.Is(err, fault.ErrCorrupt) {
		return fmt.Errorf("%w: %w", fault.ErrCorrupt, err)
	}
	return err
}
