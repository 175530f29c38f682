package tiers

import (
	"bytes"
	"errors"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
)

// A write normally learns which entry it replaces, and its caller frees that entry's value. A blind write does
// not look below the buffer. Its entry is unsettled, and the entry that it replaces is superseded: no reader
// sees that entry any more, but the caller still counts its value.
//
// The invariant is that an entry is superseded exactly if the next newer entry for its key is unsettled.
// That also holds within a range that has been deleted, until a checkpoint discards the range's entries. So:
//
//   - When two entries of a key meet, in the buffer or in a merge, the older one is reported if the newer one is
//     unsettled. The result is unsettled if the older one was, since what lies below has not changed.
//   - Before entries go into the tree or are discarded, all that they supersede is reported.
//   - A range delete leaves an unsettled tombstone for each unsettled entry that it takes out of the buffer.
//   - No write to such a range is blind until the range has been discarded, since the delete has freed the value below.
//
// The mark is stored with the entry, and a checkpoint reports each superseded entry in the same step that
// removes the mark. So no value is freed twice or never, whichever checkpoint survives a crash.

// PutBlind is Put, or with an empty location Delete, that reads nothing. If what it replaces is in the
// buffer, it returns that. Otherwise the write is unsettled, and a later checkpoint reports what it replaced.
func (x *Tiered) PutBlind(key, loc, buf []byte) (old []byte, settled bool, err error) {
	if err := checkChange(key, loc); err != nil {
		return buf[:0], false, err
	}
	if s := x.now.Load(); s.erased.Has(key) || s.loan != nil && s.loan.erased.Has(key) {
		old, _, err = x.change(key, loc, buf) // It looks no further than the buffers.
		return old, true, err
	}
	x.noteFilled(key, key)
	old, buffered := x.freshBuffer().put(key, loc, buf, hashKey(key), true)
	return old, buffered, nil
}

// CheapToSettle says whether to look up what a write to key replaces, though the write could be blind. It is the writer's.
// While only a small part of the leaves can be in memory, finding out whether key's leaf is there would cost more than it gains.
func (x *Tiered) CheapToSettle(key []byte) bool {
	s := x.now.Load()
	if p := s.runSet.find(key); p != nil && x.Bytes() > 2*x.base.Budget() {
		return p.filterSet().sift(hashKey(key)) == 0
	}
	return x.atHand(s, key)
}

// Unsettled counts the entries that may supersede another.
func (x *Tiered) Unsettled() int64 { return x.now.Load().weight().unsettled }

// SettleNext has the next checkpoint push each partition that has unsettled entries. That checkpoint leaves
// a partition as it is if it has to hurry, or if it cannot read all of the partition.
func (x *Tiered) SettleNext() { x.settle.Store(true) }

// Superseded passes the first of the superseded entries from a key on to visit, in no order. It leaves out
// those that damage hides. If more may follow, next is the key to go on from.
func (s *TieredSnapshot) Superseded(from []byte, visit func(key, loc []byte) error) (next []byte, more bool, err error) {
	if s.weight().unsettled == 0 {
		return nil, false, nil
	}
	w := windowPool.Get().(*window)
	defer windowPool.Put(w)
	if err := s.findSuperseded(w, core.Span{Lo: string(from), Hi: core.Beyond}); err != nil {
		return nil, false, err
	}
	return bytes.Clone(w.hi), string(w.hi) < core.Beyond, w.reportSuperseded(visit)
}

func (s *TieredSnapshot) allSuperseded(visit func(key, loc []byte) error) (err error) {
	for at, more := []byte(nil), true; more && err == nil; {
		at, more, err = s.Superseded(at, visit)
	}
	return err
}

// findSuperseded fills w.superseded for the first window of a span. It reads a leaf of the tree only for an unsettled entry.
func (l layers) findSuperseded(w *window, r core.Span) error {
	base := l.inBase
	l.inBase = tree.Source{}
	w.start(r, settling)
	if err := l.fill(w); err != nil {
		return err
	}
	var loc []byte
	for _, item := range w.items {
		if !core.IsUnsettled(item.Loc) || w.doubtful(item.Key) {
			continue
		}
		leaf, err := base.Lock(item.Key, core.Holding)
		if err == nil {
			loc, _, err = leaf.Read(item.Key, loc)
		}
		var damage *core.DamageError
		switch {
		case errors.As(err, &damage):
			w.damage = w.damage.Join(damage)
		case err != nil:
			return err
		case len(loc) > 0:
			w.superseded.Add(item.Key, loc)
		}
	}
	return nil
}

// meet returns the location that a key has once its newer entry has replaced its older one.
func (w *window) meet(newer, older tree.Item) []byte {
	if core.IsUnsettled(newer.Loc) && len(core.Unmarked(older.Loc)) > 0 {
		w.superseded.Add(older.Key, core.Unmarked(older.Loc))
	}
	switch {
	case core.IsUnsettled(newer.Loc) == core.IsUnsettled(older.Loc):
		return newer.Loc
	case core.IsUnsettled(newer.Loc):
		return core.Unmarked(newer.Loc)
	}
	start := len(w.marked)
	w.marked = append(append(w.marked, core.UnsettledMark...), newer.Loc...)
	return w.marked[start:]
}

func (w *window) reportSuperseded(visit func(key, loc []byte) error) error {
	for _, item := range w.superseded.Items {
		if err := visit(item.Key, item.Loc); err != nil {
			return err
		}
	}
	return nil
}

// awaitsSector says that a step had better not push its unsettled entries now, because it would have to give up a
// blob that cannot be read. No blind write is refused for such a blob, and its sector may recover. The
// blobs that the push needs are loaded on the way, many at once.
func (m *compaction) awaitsSector(s *step) bool {
	if s.action < push || s.weight().unsettled+s.changes.unsettled == 0 || m.layers.loan.erased.Overlap(s.Span) {
		return false
	}
	unreadable := func(err error) bool { return err != nil && !errors.Is(err, core.ErrDamaged) }
	if unreadable(m.t.PreloadLeaves(chunksOf(s.runs))) {
		return true
	}
	var leaves []*tree.Leaf
	var failed bool
	err := m.only(s.partition).each(core.View(s.Lo), core.View(s.Hi), reading, func(w *window) (more bool) {
		for i := 0; i < len(w.items) && !failed; i++ {
			key := w.items[i].Key
			if len(leaves) > 0 && string(key) < leaves[len(leaves)-1].Bounds().Hi {
				continue
			}
			l, _, err := m.t.LeafAt(key)
			if failed = unreadable(err); err == nil {
				leaves = append(leaves, l)
			}
		}
		return !failed
	})
	return failed || err != nil || unreadable(m.t.PreloadLeaves(leaves))
}

// settle reports all that the frozen buffer and the runs supersede in a span. It comes once, before the entries
// there go into the tree or are discarded.
func (m *compaction) settle(r core.Span) error {
	l, w := m.layers, windowPool.Get().(*window)
	defer windowPool.Put(w)
	l.inBase = m.t.Live()
	if !l.unsettledIn(r) {
		return nil
	}
	for at := r.Lo; at < r.Hi; at = string(w.hi) {
		if err := m.must(func() error { return l.findSuperseded(w, core.Span{Lo: at, Hi: r.Hi}) }); err != nil {
			return err
		}
		if w.damage != nil && !w.damage.Recorded {
			m.t.CountLoss()
		}
		if err := w.reportSuperseded(m.Superseded); err != nil {
			return err
		}
	}
	return nil
}

// settleUnerased is settle for the parts of a span that the checkpoint's range deletes have left.
func (m *compaction) settleUnerased(r core.Span) error {
	for at := r.Lo; at < r.Hi; {
		erased, extent := m.layers.loan.erased.Around(core.View(at), core.Holding)
		if end := min(extent.Hi, r.Hi); !erased {
			if err := m.settle(core.Span{Lo: at, Hi: end}); err != nil {
				return err
			}
		}
		at = extent.Hi
	}
	return nil
}

// unsettledIn says whether a span may have unsettled entries.
func (l *layers) unsettledIn(r core.Span) bool {
	if l.fresh.weight().plus(l.frozen().weight()).unsettled > 0 {
		return true
	}
	for _, p := range l.runSet.partitions {
		if p.Lo < r.Hi && r.Lo < p.Hi && p.weight().unsettled > 0 {
			return true
		}
	}
	return false
}

// deleteRange removes a range from the buffer, but for a tombstone in place of each unsettled entry.
func (b *buffer) deleteRange(start, end []byte) {
	var unsettled [][]byte
	_ = b.DeleteRange(start, end, func(key, loc []byte) { // A buffer reads nothing.
		if b.count(key, loc, -1); core.IsUnsettled(loc) {
			unsettled = append(unsettled, bytes.Clone(key))
		}
	})
	for _, key := range unsettled {
		b.put(key, nil, nil, hashKey(key), true)
	}
}
