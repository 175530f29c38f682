// Package memory decides how much memory each engine of the process may use.
//
// An engine has two kinds. Its value cache is reclaimable: the kernel may take it back at
// any moment, so it can grow into whatever is available. All else comes out of one budget
// for the process, which follows the lowest limit on the process's memory, and which the
// open engines share equally.
//
// The package imports blockdev, whose idle buffers belong to the whole process. process.mu
// guards the accounts. It is held while engines are told of their new shares.
package memory

import (
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/meter"
)

const (
	// MinEngineBytes is the lowest bound on an engine's whole use that it can keep to.
	MinEngineBytes = 64 << 20
	// fixedCacheBytes is the default for a cache that the kernel cannot take back.
	fixedCacheBytes = 64 << 20
	// measureInterval is how long a measurement of the available memory is used.
	measureInterval = 100 * time.Millisecond
)

// Wishes are an engine's options for memory, as package untorn documents them.
type Wishes struct{ MemoryBytes, CacheBytes, IndexBytes int64 }

// Check refuses wishes that contradict each other.
func (w Wishes) Check() error {
	if w.MemoryBytes == 0 {
		return nil
	}
	if w.MemoryBytes < MinEngineBytes {
		return fmt.Errorf("a MemoryBytes of %d is too small: give at least 64 MiB, or zero for the default", w.MemoryBytes)
	}
	if max(w.CacheBytes, w.IndexBytes) >= w.MemoryBytes || w.shares(unlimited).Total()+max(w.CacheBytes, 0) > w.MemoryBytes ||
		w.MemoryBytes-w.CacheBytes < MinEngineBytes/2 && w.CacheBytes > 0 {
		return fmt.Errorf("a MemoryBytes of %d has no room for a CacheBytes of %d, an IndexBytes of %d and the engine's buffers: "+
			"raise it, or leave the other two out", w.MemoryBytes, w.CacheBytes, w.IndexBytes)
	}
	return nil
}

// shares applies the wishes to an engine's part of the process's budget.
func (w Wishes) shares(budget int64) Shares {
	switch {
	case w.MemoryBytes > 0 && w.CacheBytes != 0:
		budget = w.MemoryBytes - max(w.CacheBytes, 0)
	case w.MemoryBytes > 0:
		budget = w.MemoryBytes / 2
	}
	s := divide(min(budget, unlimited))
	if w.IndexBytes > 0 {
		s.Index = w.IndexBytes
	}
	if over := s.Total() - budget; over > 0 && w.MemoryBytes > 0 {
		s.Watch = max(0, s.Watch-over) // Watchers can do without queues, so they are no reason to refuse an IndexBytes.
	}
	return s
}

// A pool has the accounts of the engines that share a system's memory.
type pool struct {
	find func() system

	mu       sync.Mutex
	accounts map[*Account]bool
	system   system
	// limit and available are as of the time measured.
	limit, available int64
	measured         time.Duration
}

var process = pool{find: func() system { return findSystem(os.DirFS("/")) }}

// Simulate makes the process read its limits from root, in place of the machine's /proc and /sys.
// It is for tests, which call it before they open an engine.
func Simulate(root fs.FS) {
	found := findSystem(root)
	process.find = func() system { return found }
}

// An Account is one engine's part of the process's memory.
type Account struct {
	pool   *pool
	wishes Wishes
	shares atomic.Pointer[Shares]
	// changed and cached need pool.mu.
	changed func(Shares)
	cached  int64
}

// Join opens an account, which lowers the shares of the others until it is closed.
func Join(w Wishes) *Account { return process.join(w) }

func (p *pool) join(w Wishes) *Account {
	a := &Account{pool: p, wishes: w}
	system := p.find()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.accounts == nil {
		p.accounts = map[*Account]bool{}
	}
	p.accounts[a], p.system = true, system
	p.measure()
	p.shareOut()
	return a
}

// measure keeps the last figures if there are no new ones, as when the process is out of descriptors.
func (p *pool) measure() {
	if limit, available := p.system.measure(); limit > 0 {
		p.limit, p.available = limit, available
	}
	p.measured = meter.Now()
}

func (p *pool) shareOut() {
	budget, sharers := budgetFor(p.limit), int64(0)
	for a := range p.accounts {
		if a.wishes.MemoryBytes == 0 {
			sharers++
		}
	}
	if budget < unlimited {
		budget /= max(sharers, 1)
	}
	idle := int64(0)
	for a := range p.accounts {
		shares := a.wishes.shares(budget)
		idle += shares.Idle
		if old := a.shares.Swap(&shares); a.changed != nil && *old != shares {
			a.changed(shares)
		}
	}
	if len(p.accounts) > 0 {
		blockdev.LimitIdle(idle)
	}
}

// Shares returns the engine's present shares.
func (a *Account) Shares() Shares { return *a.shares.Load() }

// Budget returns the sum of the shares, or zero if there is no limit.
func (a *Account) Budget() int64 {
	if s := a.Shares(); s.CacheTable < unlimited/32 {
		return s.Total()
	}
	return 0
}

// Follow calls fn with the present shares, and again whenever they change, until Close.
func (a *Account) Follow(fn func(Shares)) {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	a.changed = fn
	fn(a.Shares())
}

// Close gives the engine's part to the others.
func (a *Account) Close() {
	p := a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.accounts, a)
	p.shareOut()
}

// MaxCacheBytes returns the size that the engine's cache can never pass, and zero if it is to have none.
func (a *Account) MaxCacheBytes(reclaimable bool) int64 {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	const anyMachine = 1 << 40
	limit := lowest(a.pool.limit, anyMachine)
	switch w := a.wishes; {
	case w.CacheBytes != 0:
		return max(0, min(w.CacheBytes, limit))
	case w.MemoryBytes > 0:
		return min(w.MemoryBytes-a.Shares().Total(), limit)
	case reclaimable && a.pool.limit > 0:
		return limit
	}
	return min(fixedCacheBytes, limit/8)
}

// CacheRoom returns how large the engine's cache may be now, given how large it is. The caches
// of the process take most of the available memory between them. Each may always have an equal
// part of that, and more while the others leave theirs unused.
func (a *Account) CacheRoom(cached int64, reclaimable bool) int64 {
	p := a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	a.cached = cached
	if meter.Now()-p.measured > measureInterval {
		p.measure()
	}
	all := p.available - p.available/8
	switch {
	case !reclaimable && a.wishes.CacheBytes == 0 && a.wishes.MemoryBytes == 0:
		return lowest(fixedCacheBytes, p.limit/8/int64(max(len(p.accounts), 1)))
	case !reclaimable || p.available == 0:
		return unlimited
	}
	unused := all
	for other := range p.accounts {
		if other != a {
			unused -= other.cached
		}
	}
	return max(unused, all/int64(max(len(p.accounts), 1)))
}
