package tiers

import (
	"sync/atomic"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/base/stamp"
)

// changeIn returns what a buffer, if there is one, has for key.
func changeIn(s tree.Source, key, buf []byte) (loc []byte, found bool) {
	if !s.Exists() {
		return buf[:0], false
	}
	return readChange(s.LockResident(key, core.Holding), key, buf)
}

// readChange is read for a leaf of a buffer or a run. The location of a deleted key is empty.
func readChange(l tree.LockedLeaf, key, buf []byte) (loc []byte, found bool) {
	if loc, found, _ = l.Read(key, buf); core.IsUnsettled(loc) {
		loc = append(loc[:0], core.Unmarked(loc)...)
	}
	return loc, found
}

// layers is a stack and the tree under it, as one reader sees them.
type layers struct {
	x *Tiered
	*stack
	inFresh, inFrozen, inBase tree.Source
}

func (x *Tiered) layersOf(s *stack) layers {
	l := layers{x: x, stack: s, inBase: x.base.Live()}
	if s.fresh != nil {
		l.inFresh = s.fresh.Live()
	}
	if frozen := s.frozen(); frozen != nil {
		l.inFrozen = frozen.Live()
	}
	return l
}

func (l *layers) get(key, buf []byte) (loc []byte, found bool, err error) {
	if loc, changed := changeIn(l.inFresh, key, buf); changed {
		return loc, len(loc) > 0, nil
	}
	return l.getOlder(key, buf, l.runSet.find(key), hashKey(key))
}

// getOlder is get for a key that the fresh buffer lacks. p is its partition, if it has one.
func (l *layers) getOlder(key, buf []byte, p *partition, hash uint64) (loc []byte, found bool, err error) {
	if l.erased.Has(key) {
		return buf[:0], false, nil
	}
	if frozen := l.frozen(); frozen != nil && frozen.keys.mayHold(hash) {
		if loc, changed := changeIn(l.inFrozen, key, buf); changed {
			return loc, len(loc) > 0, nil
		}
	}
	if l.loan != nil && l.loan.erased.Has(key) {
		return buf[:0], false, nil
	}
	if p != nil {
		passed := p.filterSet().sift(hash)
		for i := range p.runs {
			if !passed.has(i) || !l.x.runFilter(p.runs[i]).mayHold(hash) {
				continue
			}
			chunk, err := l.x.base.LockChunk(p.runs[i].chunk(key, core.Holding))
			if err != nil {
				return buf[:0], false, err
			}
			if loc, changed := readChange(chunk, key, buf); changed {
				return loc, len(loc) > 0, nil
			}
		}
		if !passed.has(len(p.runs)) || !l.x.leafFilter(p).mayHold(hash) {
			return buf[:0], false, nil
		}
	}
	leaf, err := l.inBase.Lock(key, core.Holding)
	if err != nil {
		return buf[:0], false, err
	}
	return leaf.Read(key, buf)
}

// Get is [tree.Tree.Get].
func (x *Tiered) Get(key, buf []byte) (loc []byte, found bool, err error) {
	for {
		s := x.now.Load()
		if s.plain() {
			loc, found, err = x.base.Get(key, buf)
		} else {
			pinned := x.pin()
			l := x.layersOf(pinned.stack)
			loc, found, err = l.get(key, buf)
			x.unpin(pinned)
			s = pinned.stack
		}
		if x.now.Load() == s {
			return loc, found, err
		}
	}
}

// AtHand says whether a lookup of key would find all that it needs in memory.
func (x *Tiered) AtHand(key []byte) bool {
	if x.base.AllResident() {
		return true
	}
	s := x.pin()
	defer x.unpin(s)
	return x.atHand(s.stack, key)
}

// Prefetch loads what lookups of these keys will read, many blobs at once. Damage is not an error.
func (x *Tiered) Prefetch(keys [][]byte) error {
	s := x.pin()
	defer x.unpin(s)
	l := x.layersOf(s.stack)
	return core.InParallel(len(keys), func(i int) error {
		if s.plain() {
			return x.base.Prefetch(keys[i])
		}
		var buf [64]byte
		_, _, err := l.get(keys[i], buf[:0])
		return err
	})
}

func (x *Tiered) atHand(s *stack, key []byte) bool {
	if p := s.runSet.find(key); p != nil {
		hash := hashKey(key)
		if p.filterSet().siftAndRemember(hash) == 0 {
			return true
		}
		for _, r := range p.runs {
			if bits := r.filter.loaded.Load(); bits == nil || bits.mayHold(hash) && !r.chunk(key, core.Holding).IsResident() {
				return false
			}
		}
		if p.filter != nil && !p.filter.loaded.Load().mayHold(hash) {
			return true
		}
	}
	return x.base.HasInMemory(key)
}

// PrefetchRange loads what a DeleteRange of [start, end) will read before it returns.
func (x *Tiered) PrefetchRange(start, end []byte) error {
	if x.base.AllResident() {
		return nil
	}
	s := x.pin()
	defer x.unpin(s)
	l, keys, entries := x.layersOf(s.stack), 0, 0
	return l.each(start, core.ClampEnd(end), reading, func(w *window) (more bool) {
		for _, item := range w.items {
			keys += min(1, len(item.Loc))
		}
		entries += len(w.items)
		return keys <= maxPointDeletions && entries-keys <= maxPassedTombstones
	})
}

// A TieredSnapshot is a [Tiered] as it was at one moment. Like a [tree.Snapshot], it may
// load any blob that was saved or dropped while it was live.
type TieredSnapshot struct {
	layers
	pinned   pinned
	own      []*tree.Snapshot
	released atomic.Bool

	earliestExpiry int64
}

// Snapshot freezes the index.
func (x *Tiered) Snapshot() *TieredSnapshot {
	pinned := x.pin()
	s := &TieredSnapshot{layers: x.layersOf(pinned.stack), pinned: pinned, earliestExpiry: x.EarliestExpiry()}
	freeze := func(t *tree.Tree) tree.Source {
		s.own = append(s.own, t.Snapshot())
		return s.own[len(s.own)-1].Source()
	}
	if s.fresh != nil {
		s.inFresh = freeze(s.fresh.Tree)
	}
	if s.loan != nil {
		s.inBase = s.loan.base.Source()
	} else {
		s.inBase = freeze(x.base)
	}
	return s
}

// Get is [Tiered.Get] on the snapshot.
func (s *TieredSnapshot) Get(key, buf []byte) (loc []byte, found bool, err error) {
	return s.get(key, buf)
}

// Release ends the snapshot. It may be called again, and after Close.
func (s *TieredSnapshot) Release() {
	if s.released.Swap(true) {
		return
	}
	for _, own := range s.own {
		own.Release()
	}
	s.x.unpin(s.pinned)
}

func (b *buffer) earliestExpiry() int64 {
	if b == nil {
		return 0
	}
	return b.EarliestExpiry()
}

// EarliestExpiry returns a time before which no entry expires, or 0 if none has an expiry. It reads nothing.
// An entry that has been replaced or deleted counts until a checkpoint has removed it from its tier.
// So the time is exact after a checkpoint that leaves the index flat.
func (x *Tiered) EarliestExpiry() int64 {
	for {
		s := x.now.Load()
		above := stamp.Earlier(s.fresh.earliestExpiry(), s.frozen().earliestExpiry())
		earliest := stamp.Earlier(above, stamp.Earlier(s.runSet.summary.Expires, x.base.EarliestExpiry()))
		if x.now.Load() == s {
			return earliest
		}
	}
}

// EarliestExpiry is [Tiered.EarliestExpiry] as of the snapshot's moment.
func (s *TieredSnapshot) EarliestExpiry() int64 { return s.earliestExpiry }
