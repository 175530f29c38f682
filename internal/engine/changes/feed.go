package changes

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/base/wake"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/memory"
	"github.com/untorn-kv/untorn/journal"
)

// quietMarkDelay is how long after a commit a watcher that had no change in it gets a mark. Waking
// every watcher for every commit would cost the writers too much.
const quietMarkDelay = 200 * time.Millisecond

// A Feed hands a store's commits to its watchers. It is safe for concurrent use.
type Feed struct {
	store *store.Store
	// watching counts the subscriptions, so that a commit needs no lock while there are none.
	watching atomic.Int64
	// published counts the commits that came while there was one. Commits are published one at a time, so it needs no lock.
	published uint64

	// delivery's lock is held while a commit is queued, and comes before mu. It guards the count of those commits and the scratch memory.
	delivery  sync.Cond
	delivered uint64
	records   []journal.Record
	matched   []match
	woken     []*subscription

	mu       sync.Mutex
	all      map[*subscription]struct{}
	byPrefix map[string][]*subscription
	// lengths has the length of each prefix in byPrefix once, in rising order.
	lengths []int
	// seq is the last journal block of the latest commit that came while there was a subscription.
	seq uint64
	// bytes is what the batches in the queues take together.
	bytes, maxBytes int64
	fellBehind      uint64
	// quiet, if set, will tell the watchers that the volume has moved on.
	quiet  *time.Timer
	closed bool
}

// A subscription is one watcher's queue. The feed's lock guards it.
type subscription struct {
	prefix string
	keys   keyrange.Range
	wake   wake.Signal
	queue  []entry
	// behind says that the queue was dropped. Until then, the watcher had been given all changes up to the version through.
	behind  bool
	through uint64
	// markDue says that other keys may have changed since the watcher's last mark.
	markDue bool
}

// An entry is one change of a batch.
type entry struct {
	*batch
	change int
}

// NewFeed has s tell the new feed of each commit. It comes before the first one.
func NewFeed(s *store.Store) *Feed {
	f := &Feed{store: s, all: map[*subscription]struct{}{}, byPrefix: map[string][]*subscription{}}
	f.delivery.L = new(sync.Mutex)
	s.Watcher = f
	return f
}

// Resize keeps the queues within their share of memory, from the next commit on.
func (f *Feed) Resize(shares memory.Shares) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.maxBytes = shares.Watch
}

// Stats are a feed's figures.
type Stats struct {
	Watchers    int
	QueuedBytes int64
	// FellBehind counts the queues that have been dropped.
	FellBehind uint64
}

// Stats returns the figures of this moment.
func (f *Feed) Stats() Stats {
	f.mu.Lock()
	defer f.mu.Unlock()
	return Stats{Watchers: len(f.all), QueuedBytes: f.bytes, FellBehind: f.fellBehind}
}

// Close comes after the last commit. Each watcher ends once it has emptied its queue.
func (f *Feed) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	if f.quiet != nil {
		f.quiet.Stop()
	}
	f.wakeForMarks()
}

// subscribe starts a queue of the commits that are published from now on. A view that opens
// afterwards shows every commit that is not in the queue.
func (f *Feed) subscribe(prefix []byte) *subscription {
	s := &subscription{prefix: string(prefix), keys: keyrange.Prefixed(bytes.Clone(prefix)), wake: wake.New()}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.all[s], f.byPrefix[s.prefix] = struct{}{}, append(f.byPrefix[s.prefix], s)
	if i, found := slices.BinarySearch(f.lengths, len(prefix)); !found {
		f.lengths = slices.Insert(f.lengths, i, len(prefix))
	}
	f.watching.Add(1)
	return s
}

func (f *Feed) unsubscribe(s *subscription) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dropQueue(s)
	f.watching.Add(-1)
	delete(f.all, s)
	f.byPrefix[s.prefix] = slices.DeleteFunc(f.byPrefix[s.prefix], func(other *subscription) bool { return other == s })
	if len(f.byPrefix[s.prefix]) > 0 {
		return
	}
	delete(f.byPrefix, s.prefix)
	for prefix := range f.byPrefix {
		if len(prefix) == len(s.prefix) {
			return
		}
	}
	f.lengths = slices.DeleteFunc(f.lengths, func(n int) bool { return n == len(s.prefix) })
}

// Published implements [store.Watcher].
func (f *Feed) Published() (number uint64) {
	if f.watching.Load() == 0 {
		return 0
	}
	f.published++
	return f.published
}

// Follow implements [store.Watcher]. It queues the commit's changes, after those of the commit before it.
func (f *Feed) Follow(c *store.Commit, number uint64) {
	f.delivery.L.Lock()
	defer f.delivery.L.Unlock()
	for f.delivered+1 != number {
		f.delivery.Wait()
	}
	f.deliver(c)
	f.delivered = number
	f.delivery.Broadcast()
}

func (f *Feed) deliver(c *store.Commit) {
	f.mu.Lock()
	b := newBatch(c.Last(), f.seq)
	f.seq = b.seq
	f.enqueue(b, c)
	for dropped := true; dropped && f.bytes > f.maxBytes; {
		dropped = f.dropOldest(f.seq)
	}
	if f.quiet == nil && !f.closed {
		f.quiet = time.AfterFunc(quietMarkDelay, f.markQuiet)
	}
	f.mu.Unlock()

	for _, s := range f.woken {
		s.wake.Raise()
	}
	clear(f.woken)
	f.woken = f.woken[:0]
}

// enqueue fills b with the changes of c that some watcher wants, and adds them to those watchers' queues.
func (f *Feed) enqueue(b *batch, c *store.Commit) {
	f.records, f.matched = parse(f.records[:0], c), f.matched[:0]
	for i := range f.records {
		if readers := f.offer(&f.records[i], entry{b, len(f.matched)}); readers > 0 {
			f.matched = append(f.matched, match{record: i, readers: readers})
		}
	}
	if len(f.matched) == 0 {
		b.release(0)
	} else {
		b.fill(c, f.records, f.matched)
		f.bytes += b.bytes
	}
	clear(f.records)
	if cap(f.records) > maxIdleRecords {
		f.records, f.matched = nil, nil
	}
}

// maxIdleRecords bounds the scratch memory that one huge commit leaves behind.
const maxIdleRecords = 8 << 10

// offer adds an entry to the queue of each watcher that a record concerns, and counts those.
func (f *Feed) offer(r *journal.Record, e entry) (readers int) {
	add := func(s *subscription) {
		if s.behind {
			return
		}
		if len(s.queue) == 0 {
			f.woken = append(f.woken, s)
		}
		s.queue = append(s.queue, e)
		readers++
	}
	switch r.Kind {
	case journal.Put, journal.Delete:
		for _, n := range f.lengths {
			if n > len(r.Key) {
				break
			}
			for _, s := range f.byPrefix[string(r.Key[:n])] {
				add(s)
			}
		}
	case journal.DeleteRange:
		for s := range f.all {
			if !s.keys.Within(keyrange.Range{Start: r.Key, End: keyrange.End(r.Arg)}).Empty() {
				add(s)
			}
		}
	default: // It changes no key.
	}
	return readers
}

// dropOldest drops the queue that starts with the oldest batch, unless that is of the latest commit. It says whether it did.
func (f *Feed) dropOldest(latest uint64) bool {
	var slowest *subscription
	oldest := latest
	for s := range f.all {
		if len(s.queue) > 0 && s.queue[0].seq < oldest {
			slowest, oldest = s, s.queue[0].seq
		}
	}
	if slowest == nil {
		return false
	}
	slowest.behind, slowest.through = true, slowest.queue[0].before
	f.dropQueue(slowest)
	f.fellBehind++
	return true
}

func (f *Feed) dropQueue(s *subscription) {
	for _, e := range s.queue {
		f.dequeue(e.batch, 1)
		e.release(1)
	}
	s.queue = nil
}

// dequeue notes that some entries of a batch have left a queue.
func (f *Feed) dequeue(b *batch, entries int) {
	if b.queued -= entries; b.queued == 0 {
		f.bytes -= b.bytes
	}
}

func (f *Feed) markQuiet() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.quiet = nil
	f.wakeForMarks()
}

func (f *Feed) wakeForMarks() {
	for s := range f.all {
		s.markDue = true
		s.wake.Raise()
	}
}

// news is what a watcher is to do next.
type news struct {
	// entries are all of its changes in one commit.
	entries []entry
	// through is the version that the watcher has reached once it has given those out. It may be lower than one that it has had.
	through uint64
	// behind says that the watcher must catch up from there. Its queue has started again.
	behind bool
	// more says that the queue is not empty yet, and closed that it never will be again.
	more, closed bool
}

// take removes the first commit from a queue. buf has the entries of the last call, which the watcher
// is done with, and takes the new ones.
func (f *Feed) take(s *subscription, buf []entry) news {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(buf) > 0 {
		buf[0].release(len(buf))
		clear(buf)
	}
	if s.behind {
		s.behind = false
		return news{through: s.through, behind: true}
	}
	if len(s.queue) == 0 {
		next := news{entries: buf[:0], closed: f.closed}
		if s.markDue {
			next.through, s.markDue = f.seq, false
		}
		return next
	}
	b, n := s.queue[0].batch, 1
	for n < len(s.queue) && s.queue[n].batch == b {
		n++
	}
	buf = append(buf[:0], s.queue[:n]...)
	clear(s.queue[:n])
	if n == len(s.queue) && cap(s.queue) <= maxIdleRecords {
		s.queue = s.queue[:0]
	} else {
		s.queue = s.queue[n:]
	}
	f.dequeue(b, n)
	return news{entries: buf, through: b.seq, more: len(s.queue) > 0 || s.markDue || f.closed}
}
