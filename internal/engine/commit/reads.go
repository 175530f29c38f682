package commit

import (
	"slices"
	"sort"

	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/journal"
)

// A transaction reads the writes that were admitted before it began, durable or not.
// That is what lets many which depend on each other share one commit. So while any
// transaction reads, the pipeline keeps a log of the writes that it admits.
const (
	// lingerCommits is how long the log is kept up after the last transaction. The
	// next one would otherwise have to wait for the writes that the log has missed.
	lingerCommits = 64
	// Applied writes stay in the log up to idleLogBytes, which saves a hot key its
	// read from the device, and up to their share of memory while a transaction must be checked against them.
	idleLogBytes = 256 << 10
)

// recent is the log, and who needs it.
type recent struct {
	log
	// from is the first commit of which the log has every write, and zero while none is kept.
	from uint64
	// until is the commit at which the log ends, unless a transaction comes.
	until uint64
	// bases counts the transactions that read, by the commit of their view.
	bases map[uint64]int
	// droppedBytes is what has been dropped since the log was last compacted.
	droppedBytes int64
}

// Reads is what one run of a transaction has read, and where in the order it stands.
// The zero value has read nothing. One goroutine uses it, through the pipeline.
type Reads struct {
	keys map[string]struct{}
	// scanned is what the scans that have ended saw, and scanning has all of each other's range, by its number.
	scanned  keyrange.Set
	scanning map[int]keyrange.Range
	scans    int
	// abandoned is closed once the run's writes may no longer be admitted.
	abandoned <-chan struct{}

	// The run sees a view of commit base, and then pending, which ends at place upTo of the log.
	// counted says that base is among recent.bases.
	begun, counted bool
	base           uint64
	pending        []*Admitted
	upTo           uint64
	// DependsOn is the last commit with a write that the run has seen.
	DependsOn uint64

	turn turnState
}

// A check finds out whether any of some writes changes what was read. It runs under the
// pipeline's lock, so its cost must not be that of the writes times that of the reads.
type check struct {
	*Reads
	changed bool
	// deleted gathers the range deletes, so that the keys that were read are gone through once.
	deleted keyrange.Set
}

func (c *check) add(w *Write) {
	for _, keys := range c.scanning {
		c.changed = c.changed || w.Touches(keys)
	}
	if w.Kind != journal.DeleteRange {
		_, read := c.keys[string(w.Key)]
		c.changed = c.changed || read || c.scanned.Has(w.Key)
		return
	}
	// The copies keep the callers' keys off the heap on the usual path.
	keys := keyrange.Range{Start: append([]byte(nil), w.Key...), End: append([]byte(nil), w.Arg...)}
	c.changed = c.changed || c.scanned.Overlaps(keys)
	c.deleted.Add(keys)
}

func (c *check) foundChange() bool {
	if c.changed || c.deleted.Empty() {
		return c.changed
	}
	for key := range c.keys {
		if c.deleted.Has([]byte(key)) {
			return true
		}
	}
	return false
}

// Begin places a run at the end of the order, on top of a view of commit base. If the
// log lacks some write after that commit, it returns instead a later commit to wait for.
//
// A run that has begun may begin again, at a later moment, only while it has the turn:
// nothing that it has read can then have changed. Otherwise Begin says no.
func (p *Pipeline) Begin(r *Reads, base uint64) (ok bool, await uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.begun && p.holder != r {
		return false, 0
	}
	l := &p.recent
	l.until = p.open.ID + lingerCommits
	if l.from == 0 {
		l.from = p.open.ID + uint64(min(p.open.writes(), 1))
		p.logging.Store(true)
	}
	if base+1 < l.from {
		return false, l.from - 1
	}
	p.forget(r)
	if l.bases == nil {
		l.bases = map[uint64]int{}
	}
	l.bases[base]++
	start := sort.Search(len(l.entries), func(i int) bool { return l.entries[i].Commit > base })
	r.begun, r.counted, r.base, r.pending, r.upTo = true, true, base, slices.Clip(l.entries[start:]), l.end()
	return true, 0
}

// forget needs mu.
func (p *Pipeline) forget(r *Reads) {
	p.uncount(r)
	r.begun, r.pending = false, nil
}

// uncount needs mu.
func (p *Pipeline) uncount(r *Reads) {
	if !r.counted {
		return
	}
	r.counted = false
	p.recent.bases[r.base]--
	if p.recent.bases[r.base] == 0 {
		delete(p.recent.bases, r.base)
	}
}

// Abandon stops keeping the log for a run that will not be admitted. Any goroutine may call it.
func (p *Pipeline) Abandon(r *Reads) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.uncount(r)
}

// Reset empties r for another run. It keeps the turn if it has it, unless that is to end too.
func (p *Pipeline) Reset(r *Reads, endTurn bool) {
	if r.begun || r.turn.taken { // Otherwise nobody else knows of it.
		p.mu.Lock()
		defer p.mu.Unlock()
		p.forget(r)
		if endTurn {
			p.endTurn(r)
		}
	}
	const maxIdleKeys = 64
	if len(r.keys) > maxIdleKeys {
		r.keys = nil
	}
	clear(r.keys)
	clear(r.scanning)
	r.scanned, r.scans, r.abandoned = keyrange.Set{}, 0, nil
}

// ReadKey notes that a run reads key. It returns the last write to it that the run
// sees, or nil if the view has the answer. behind tells a run that has the turn to
// begin again first, since the key has changed after its moment.
func (p *Pipeline) ReadKey(r *Reads, key []byte) (last *Admitted, behind bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.keys == nil {
		r.keys = map[string]struct{}{}
	}
	r.keys[string(key)] = struct{}{}
	l := &p.recent
	if p.holder == r {
		if later, place := l.last(key, l.end()); r.upTo < l.first || later != nil && place >= r.upTo {
			return nil, true
		}
	}
	if r.upTo-uint64(len(r.pending)) >= l.first {
		last, _ = l.last(key, r.upTo)
	} else {
		// The log has moved on, and the run's own slice of it is all there is.
		for i := len(r.pending) - 1; i >= 0 && last == nil; i-- {
			if r.pending[i].Changes(key) {
				last = r.pending[i]
			}
		}
	}
	if last != nil {
		r.DependsOn = max(r.DependsOn, last.Commit)
	}
	return last, false
}

// NoteRange notes that a run reads a range, and returns its number for [Pipeline.Narrow].
// behind is as for [Pipeline.ReadKey]. The range must not change afterwards.
func (p *Pipeline) NoteRange(r *Reads, keys keyrange.Range) (n int, behind bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.scanning == nil {
		r.scanning = map[int]keyrange.Range{}
	}
	r.scans++
	r.scanning[r.scans] = keys
	const worthSearching = 256 // With more writes since its moment, it is quicker for the run to take a new one.
	if l := &p.recent; p.holder == r {
		behind = r.upTo < l.first || l.end()-r.upTo > worthSearching ||
			slices.ContainsFunc(l.entries[r.upTo-l.first:], func(a *Admitted) bool { return a.Touches(keys) })
	}
	return r.scans, behind
}

// Narrow says that a run's n-th scan has ended, and has read only these parts of its range.
func (p *Pipeline) Narrow(r *Reads, n int, keys *keyrange.Set) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(r.scanning, n)
	r.scanned.AddAll(keys)
}

// Pending returns, in order, the writes to a range that the run sees and its view does not.
func (r *Reads) Pending(keys keyrange.Range) (writes []*Write) {
	for _, a := range r.pending {
		if a.Touches(keys) {
			writes = append(writes, &a.Write)
			r.DependsOn = max(r.DependsOn, a.Commit)
		}
	}
	return writes
}

// stillValid says that no write admitted since the run's moment changes what it read. It needs mu.
func (p *Pipeline) stillValid(r *Reads) bool {
	l := &p.recent
	if !r.begun || p.holder == r || len(r.keys) == 0 && r.scans == 0 {
		return true
	}
	if r.upTo < l.first {
		return false
	}
	c := check{Reads: r}
	for place := r.upTo; place < l.end() && !c.changed; place++ {
		c.add(&l.at(place).Write)
	}
	return !c.foundChange()
}

// remember adds writes that have joined the open commit to the log. It needs mu.
func (p *Pipeline) remember(copies []Admitted) {
	for i := range copies {
		copies[i].Commit = p.open.ID
		p.recent.add(&copies[i])
	}
}

// trimLog drops what the log no longer needs once a commit is acknowledged. It needs mu.
func (p *Pipeline) trimLog(acknowledged uint64) {
	l := &p.recent
	if l.from == 0 {
		return
	}
	if len(l.bases) == 0 && acknowledged >= l.until {
		l.clear()
		l.from = 0
		p.logging.Store(false)
		return
	}
	unneeded := acknowledged
	for base := range l.bases {
		unneeded = min(unneeded, base)
	}
	for len(l.entries) > 0 {
		a := l.entries[0]
		// A commit goes whole, since the last write of a batch would keep the memory of them all.
		stays := l.bytes <= idleLogBytes || a.Commit > unneeded && l.bytes <= p.shares.Conflicts
		if a.Commit > acknowledged || stays && a.Commit >= l.from {
			break
		}
		l.from = max(l.from, a.Commit+1)
		l.droppedBytes += a.size()
		l.dropFirst()
	}
	if l.droppedBytes > l.bytes {
		l.compact()
		l.droppedBytes = 0
	}
}
