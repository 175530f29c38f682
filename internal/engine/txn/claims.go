package txn

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/journal"
)

// A claim locks what a transaction reads, so that the transaction stops meeting conflicts. While a claim is granted, a write
// to one of its keys is admitted only from an older claim. Any other writer takes a claim too, and waits for that to be granted.
//
// A claim is granted once no older granted claim collides with it: two collide if either means to write what the other reads.
// A claim that waits holds nothing, so claims cannot deadlock. It keeps its age, and only so many are older, so none starves.
//
// A transaction's function can still wait for a write that waits for its claim. So a grant is a lease: the holder loses it
// if it makes no call for long enough while another claim waits.
type claim struct {
	// These fields need Manager.mu. Only the owner changes the sets, so the owner may read them without the lock.
	age uint64
	// began is the wall clock's time from before the first attempt under the claim.
	began int64
	// reads has what the last attempt read, and what the present one has. scanning has the whole range of each open cursor.
	reads, writes keyrange.Set
	scanning      []*keyrange.Range
	lease         time.Duration
	// line has the claims that wait for this one, and ended says that the owner no longer wants the claim.
	line  []*claim
	ended bool

	// granted receives when a claim that had to wait is granted.
	granted chan struct{}
	// intact says that nothing which the present attempt has read can have changed, and expired that the lease ran out.
	intact, expired atomic.Bool
	// idleSince is when the owner last left the engine, or working while it is inside, where it cannot stall.
	idleSince atomic.Int64
}

const working = -1

// claims is the granted claims, and through their lines all the others. It needs Manager.mu.
type claims struct {
	// granted is ordered from the oldest to the youngest.
	granted []*claim
	lastAge uint64
	// ticking says that the timer of [Manager.tick] is set.
	ticking bool
}

func (c *claim) covers(w *commit.Write) bool {
	for _, keys := range c.scanning {
		if w.Touches(*keys) {
			return true
		}
	}
	if w.Kind == journal.DeleteRange {
		return c.reads.Overlaps(w.Keys())
	}
	return c.reads.Has(w.Key)
}

func (c *claim) coversAny(writes []commit.Write) bool {
	for i := range writes {
		if c.covers(&writes[i]) {
			return true
		}
	}
	return false
}

// forbid says whether writes must wait for a claim. by is the writer's own claim, or nil. A claim whose owner has yet
// to read holds nobody up. Otherwise all the writers of a hot key would fall in line while one is waking up.
func (cs *claims) forbid(writes []commit.Write, by *claim) bool {
	return slices.ContainsFunc(cs.granted, func(c *claim) bool { return c.intact.Load() && (by == nil || c.age < by.age) && c.coversAny(writes) })
}

// override tells the younger claims that writes of an older one have changed what they cover.
func (cs *claims) override(writes []commit.Write, by *claim) {
	for _, c := range cs.granted {
		if c.age > by.age && c.coversAny(writes) {
			c.intact.Store(false)
		}
	}
}

// place grants c, or else puts it in the line of the claim that it returns.
func (cs *claims) place(c *claim) (blocker *claim) {
	older, _ := slices.BinarySearchFunc(cs.granted, c, byAge)
	for _, g := range cs.granted[:older] {
		if g.reads.Intersects(&c.writes) || g.writes.Intersects(&c.reads) ||
			slices.ContainsFunc(g.scanning, func(keys *keyrange.Range) bool { return c.writes.Overlaps(*keys) }) {
			g.line = append(g.line, c)
			return g
		}
	}
	c.idleSince.Store(working)
	cs.granted = slices.Insert(cs.granted, older, c)
	return nil
}

func byAge(a, b *claim) int { return cmp.Compare(a.age, b.age) }

// serve places the claims of a line anew, and wakes those that are granted. Thousands may wait for one hot key. So, unless
// it is to be thorough, it stops once a few in a row go behind the same claim, and puts the rest there unexamined.
// A claim that did not belong there is found by the next [Manager.tick].
func (cs *claims) serve(line []*claim, thorough bool) {
	const enough = 3
	var last *claim
	for i, inARow := 0, 0; i < len(line); i++ {
		if line[i].ended {
			continue
		}
		blocker := cs.place(line[i])
		if blocker == nil {
			line[i].granted <- struct{}{}
		}
		if blocker != last {
			last, inARow = blocker, 0
		}
		if inARow++; blocker != nil && inARow == enough && !thorough {
			if from := i + 1 - len(blocker.line); from >= 0 {
				copy(line[from:], blocker.line) // This reuses the long slice, and copies only the short one.
				blocker.line = line[from:]
			} else {
				blocker.line = append(blocker.line, line[i+1:]...)
			}
			return
		}
	}
}

// revoke takes the grant away from c, if it has it.
func (cs *claims) revoke(c *claim) {
	c.intact.Store(false)
	line := c.line
	cs.granted, c.line = without(cs.granted, c), nil
	cs.serve(line, false)
}

// release ends c for good.
func (cs *claims) release(c *claim) {
	c.ended = true
	cs.revoke(c)
}

// acquire returns nil once c is granted for new sets of keys. The caller releases c also if that fails.
func (m *Manager) acquire(ctx context.Context, c *claim, reads, writes keyrange.Set, lease time.Duration) error {
	m.mu.Lock()
	if c.age == 0 {
		m.claims.lastAge++
		c.age = m.claims.lastAge
	}
	m.claims.revoke(c)
	c.reads, c.writes, c.lease = reads, writes, lease
	if c.ended || m.claims.place(c) == nil {
		m.mu.Unlock()
		return ctx.Err()
	}
	m.setTimer()
	m.mu.Unlock()
	select {
	case <-c.granted:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-m.health.Refusing():
		return m.health.Admit()
	}
}

func (m *Manager) release(c *claim) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.claims.release(c)
}

// setTimer needs mu. One timer serves all claims, since a hot key changes hands every few microseconds.
func (m *Manager) setTimer() {
	const longestPause = 10 * time.Millisecond
	if !m.claims.ticking {
		m.claims.ticking = true
		time.AfterFunc(min(m.lease/8, longestPause), m.tick)
	}
}

// tick runs while claims wait. It puts each in the right line, and revokes the claims whose lease has run out.
func (m *Manager) tick() {
	m.mu.Lock()
	defer m.mu.Unlock()
	cs := &m.claims
	var waiting []*claim
	for _, c := range cs.granted {
		waiting, c.line = append(waiting, c.line...), nil
	}
	slices.SortFunc(waiting, byAge)
	cs.serve(waiting, true)
	for _, c := range slices.Clone(cs.granted) {
		if since := c.idleSince.Load(); len(c.line) > 0 && since != working && meter.Now()-time.Duration(since) >= c.lease {
			c.expired.Store(true)
			cs.revoke(c)
		}
	}
	if cs.ticking = false; len(waiting) > 0 {
		m.setTimer()
	}
}
