package store

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/invariant"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/internal/base/stripe"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// maxYoungKeptBlocks bounds the freed blocks that young views keep waiting. They keep
// all that is freed after their moment, also what they never reached.
const maxYoungKeptBlocks = 64 << 20 / blockdev.BlockSize

// views lists the open views, and keeps what the young ones need.
type views struct {
	// begun is the ID of next. present is at's moment, or nil if a commit has begun since someone asked for that.
	// With these two, a view that no commit overtakes needs only the lock of its stripe of lists.
	begun   atomic.Uint64
	present atomic.Pointer[moment]
	lists   viewLists

	mu stripe.Mutex
	// applied wakes those who opened a view while a commit was being applied.
	applied sync.Cond
	// at is the last commit that was applied. next is the one being applied, or else equals at.
	at, next position
	totals   superblock.Totals
	// freed counts the blocks that commits have freed since Open.
	freed, maxKept int64
	// floor is what trim last returned.
	floor   uint64
	history history
	expired uint64
	// failed is why a commit was applied only in part, and broken says that this split a batch.
	failed error
	broken bool
}

// A position names a commit, by its ID and by its last journal block.
type position struct{ commit, seq uint64 }

// A moment is where a view stands.
type moment struct {
	at position
	// freedBefore is views.freed when the view was opened.
	freedBefore int64
}

func (vs *views) start(seq uint64, totals superblock.Totals, zone datazone.Zone) {
	vs.applied.L = &vs.mu
	vs.at, vs.next, vs.totals = position{seq: seq}, position{seq: seq}, totals
	vs.resize(zone)
}

func (vs *views) resize(zone datazone.Zone) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.maxKept = min(zone.Blocks/32, maxYoungKeptBlocks)
}

// add gives v the present moment. If a commit is being applied, that is the moment
// after it, since a get may already have seen part of it.
func (vs *views) add(v *View) error {
	if vs.lists.add(v, &vs.present) {
		return nil
	}
	vs.mu.Lock()
	defer vs.mu.Unlock()
	var next atomic.Pointer[moment]
	next.Store(&moment{vs.next, vs.freed})
	vs.lists.add(v, &next)
	if vs.at == vs.next && !vs.broken {
		vs.present.Store(next.Load())
	}
	for vs.at.commit < v.at.commit {
		vs.applied.Wait()
	}
	if vs.broken {
		return vs.failed
	}
	return nil
}

// beginApply says whether some view needs the entries that a commit will supersede.
func (vs *views) beginApply(commit, seq uint64) (needed bool) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	invariant.Check(commit == vs.at.commit+1, "commits are applied in order")
	vs.next = position{commit, seq}
	vs.begun.Store(commit)
	vs.present.Store(nil)
	return vs.lists.oldest(young) != nil
}

// endApply returns the floor: the journal block of the oldest moment that a young view has or may get.
func (vs *views) endApply(totals superblock.Totals, freed int64) (floor uint64) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.at, vs.totals = vs.next, totals
	vs.freed += freed
	vs.applied.Broadcast()
	return vs.trim()
}

// failApply is endApply for a commit that was applied only in part. It comes before
// the health is told, which is not done with the turn because it logs.
func (vs *views) failApply(err error, broken bool) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.at, vs.failed, vs.broken = vs.next, fmt.Errorf("%w: %w", fault.ErrFailed, err), broken
	vs.applied.Broadcast()
}

// swept takes in what a sweep has accounted for.
func (vs *views) swept(totals superblock.Totals, freed int64) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.totals = totals
	vs.present.Store(nil)
	vs.freed += freed
}

// failSweep is failApply for a sweep. The index is whole.
func (vs *views) failSweep(err error) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.failed = fmt.Errorf("%w: %w", fault.ErrFailed, err)
}

// failure returns what failApply or failSweep was given.
func (vs *views) failure() error {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	return vs.failed
}

// trim forgets the history that no young view needs, and returns the floor.
func (vs *views) trim() (floor uint64) {
	oldest := vs.at
	if v := vs.lists.oldest(young); v != nil && v.at.commit < oldest.commit {
		oldest = v.at
	}
	vs.history.dropUpTo(oldest.commit)
	vs.floor = oldest.seq
	return vs.floor
}

// overgrown returns the oldest young view if the young ones cost too much with these
// entries of the next commit. With everyone set, it does so whatever they cost.
func (vs *views) overgrown(more []superseded, everyone bool) *View {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	v := vs.lists.oldest(young)
	if v == nil || v.at.commit > vs.at.commit || !everyone && vs.history.fits(more) && vs.freed-v.freedBefore <= vs.maxKept {
		return nil
	}
	return v
}

// keep adds the entries that the next commit supersedes.
func (vs *views) keep(entries []superseded) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.history.add(entries)
}

// noneSince says that no commit has begun after v's moment. What the live index said before is then true of v.
func (vs *views) noneSince(v *View) bool { return vs.begun.Load() == v.at.commit }

// lookUp returns what key was at v's moment, if it has changed since. If v is no
// longer young, the history says nothing about it.
func (vs *views) lookUp(v *View, key []byte) (was superseded, changed, young bool) {
	defer vs.mu.RUnlock(vs.mu.RLock())
	if v.frozen.Load() != nil {
		return was, false, false
	}
	was, changed = vs.history.firstAfter(v.at.commit, key)
	return was, changed, true
}

// changed is lookUp for all keys of a range, in no order.
func (vs *views) changed(v *View, r keyrange.Range) (entries []superseded, young bool) {
	defer vs.mu.RUnlock(vs.mu.RLock())
	return vs.history.firstsAfter(v.at.commit, r), v.frozen.Load() == nil
}

// remove takes v off the young list and, if it has ended, off the other. It returns the floor.
func (vs *views) remove(v *View, ended bool) (floor uint64, floorMoved bool) {
	vs.lists.remove(v, ended)
	if vs.noneSince(v) {
		return 0, false
	}
	vs.mu.Lock()
	defer vs.mu.Unlock()
	before := vs.floor
	floor = vs.trim()
	return floor, floor != before
}

// stalled returns the oldest view that is open and has not moved on since a time.
func (vs *views) stalled(since time.Duration) (oldest *View) {
	for lists := range vs.lists.inUse() {
		for link := lists.of[all].first; link != nil; link = link.next {
			if v := link.view; v.ended.Load() == nil && v.stillSince(since) && v.olderThan(oldest) {
				oldest = v
			}
		}
	}
	return oldest
}

func (vs *views) countExpiry() {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.expired++
}

// ViewStats describes the open views.
type ViewStats struct {
	Open      int
	OldestAge time.Duration
	// YoungKeptBytes is about what young views keep from being free.
	YoungKeptBytes int64
	// Expired counts the views that were ended for their space.
	Expired uint64
}

func (vs *views) stats() (superblock.Totals, ViewStats) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	stats := ViewStats{Open: vs.lists.count(), Expired: vs.expired}
	if v := vs.lists.oldest(all); v != nil {
		stats.OldestAge = meter.Now() - v.opened
	}
	if v := vs.lists.oldest(young); v != nil {
		stats.YoungKeptBytes = (vs.freed - v.freedBefore) * blockdev.BlockSize
	}
	return vs.totals, stats
}
