// Package txn runs serializable transactions that share commits.
//
// An attempt at a transaction reads a snapshot of the order of writes: a view of the store, and on top
// of it the writes that were admitted but not yet acknowledged. Its own write set lies on top of those.
// The write set is admitted like a batch, unless a write since the snapshot has changed the read set.
// So the journal holds plain batches, and recovery knows nothing of transactions.
//
//	manager.go   follows the order of writes, and hands out snapshots
//	pending.go   the writes that are not yet acknowledged, with their values
//	history.go   the keys of recent writes
//	claims.go    the locks that a transaction takes after repeated conflicts
//	update.go    the loop of attempts; manual.go has Begin and Commit
//	read.go      an attempt's reads; cursor.go, merge.go and overlay.go have its scans
//	readset.go   what an attempt has read, and whether that still holds
//
// Invariants:
//
//   - Every attempt sees one consistent state, also an attempt that is thrown away.
//   - A write set is admitted only if the whole read set, ranges included, still holds at that point.
//   - Update tells its caller nothing until all that the last attempt read is durable.
//   - However a transaction ends, its views and its claim end with it.
//
// Manager.mu is the package's one lock. The pipeline takes it while it holds its own, so nothing calls
// the pipeline with Manager.mu held. An attempt takes it for its snapshot, and reads without it.
package txn

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/view"
)

// lingerCommits is how long the manager goes on following the writes after the last snapshot.
// A transaction that finds it detached must wait for the writes that it has missed.
const lingerCommits = 64

// A Manager runs the transactions of one engine. It is safe for concurrent use.
type Manager struct {
	intake commit.Intake
	health *health.Health
	log    *slog.Logger
	lease  time.Duration

	committed, reruns atomic.Uint64
	historyBytes      atomic.Int64
	scans             atomic.Pointer[[]sharedScan]

	mu sync.Mutex
	// first is the first commit that is not acknowledged and of which pending has every write. It is zero while detached.
	first uint64
	// idleCommits counts the commits since the last snapshot.
	idleCommits int
	pending     pending
	history     history
	claims      claims
}

// New returns a manager that costs other writes nothing until a transaction reads.
func New(intake commit.Intake, h *health.Health, log *slog.Logger) *Manager {
	return &Manager{intake: intake, health: h, log: log, lease: Lease}
}

// Resize sets how much memory the keys of recent writes may take.
func (m *Manager) Resize(bytes int64) { m.historyBytes.Store(bytes) }

// Counts returns how many transactions have succeeded, and how many attempts were thrown away.
func (m *Manager) Counts() (committed, reruns uint64) { return m.committed.Load(), m.reruns.Load() }

// Attached implements [commit.Observer].
func (m *Manager) Attached(first uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.first, m.idleCommits = first, 0
	m.history.start()
}

// Admit implements [commit.Observer].
func (m *Manager) Admit(writes []commit.Write, id uint64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.claims.forbid(writes, nil) {
		return false
	}
	m.record(writes, id, nil)
	return true
}

// record takes in writes that have joined a commit. by is the writer's claim, or nil. It needs mu.
func (m *Manager) record(writes []commit.Write, id uint64, by *claim) {
	if m.first != 0 {
		m.pending.add(writes, id)
		m.history.add(writes)
	}
	if by != nil {
		m.claims.override(writes, by)
		m.claims.release(by)
	}
}

// Resubmit implements [commit.Observer]. The writes wait in line under a claim of their own, so they cannot starve.
func (m *Manager) Resubmit(writes []commit.Write, waits bool) (id uint64, err error) {
	t := &Txn{transaction: transaction{m: m, ctx: context.Background()}, own: writeSet{writes: writes}}
	defer t.dropClaim()
	return t.submit(waits)
}

// Acknowledged implements [commit.Observer].
func (m *Manager) Acknowledged(id uint64) (stay bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.first = max(m.first, id+1)
	m.idleCommits++
	m.pending.dropUpTo(id)
	m.scans.Store(nil)
	if inUse := m.history.trim(m.historyBytes.Load()); inUse || m.idleCommits < lingerCommits || len(m.claims.granted) > 0 {
		return true
	}
	m.first, m.pending = 0, pending{}
	m.history.stop()
	return false
}

// A snapshot is one point in the order of writes.
type snapshot struct {
	view *view.View
	// pending has the writes between the view and that point, and at is the point's place in the history.
	pending []commitWrites
	at      position
	// scans is what other attempts have learned from views that are no newer than this one.
	scans *[]sharedScan
}

// snapshot returns the present point, using buf's storage. The caller ends its view and unpins its position.
func (m *Manager) snapshot(buf []commitWrites) (snapshot, error) {
	for {
		scans := m.scans.Load()
		v, err := m.intake.Store.View(false)
		if err != nil {
			return snapshot{}, err
		}
		m.mu.Lock()
		first := m.first
		m.idleCommits = 0
		if first != 0 && v.Commit()+1 >= first {
			s := snapshot{v, m.pending.after(v.Commit(), buf), m.history.pin(), scans}
			m.mu.Unlock()
			return s, nil
		}
		m.mu.Unlock()
		v.End(fault.ErrEnded)
		if first == 0 {
			m.intake.Attach(m)
		} else if err := m.intake.Wait(first - 1); err != nil {
			return snapshot{}, err
		}
	}
}

// without removes the last element that equals one.
func without[T comparable](list []T, one T) []T {
	for i, element := range slices.Backward(list) {
		if element == one {
			return slices.Delete(list, i, i+1)
		}
	}
	return list
}
