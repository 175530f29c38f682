package tiers

import (
	"bytes"
	"cmp"
	"errors"
	"sync"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
)

// A window is what all layers together say of a short span of keys. It ends where
// the first of their leaves does, so it costs at most one leaf of each.
type window struct {
	lo, hi []byte
	// items has each key's latest change, in order. An empty location marks a deleted key.
	items []tree.Item
	// damage, if set, covers the window.
	damage *core.DamageError
	// doubts has the filter of each run whose chunk is damaged here, or nil if that
	// is lost too. The older layers' entries for the keys that it passes are left out.
	doubts []*filterBits

	// superseded has the entries that the merge has found to be so, unless the purpose is reading.
	superseded tree.Page

	purpose purpose
	reverse bool
	limit   int // about the most entries to take from a layer; 0 for no limit
	lists   []tree.Page
	merged  [2][]tree.Item
	reader  tree.LeafReader
	// marked holds the locations that a merge has marked as unsettled.
	marked []byte
}

// A purpose says what a window shows of unsettled entries.
type purpose uint8

const (
	// reading shows them like any other.
	reading purpose = iota
	// merging leaves them their marks, and lists what they supersede.
	merging
	// settling is merging that also looks into the ranges which are erased.
	settling
)

// start readies w for the first window of a span, in ascending order.
func (w *window) start(r core.Span, p purpose) {
	w.lo, w.hi = append(w.lo[:0], r.Lo...), append(w.hi[:0], r.Hi...)
	w.purpose, w.reverse, w.limit = p, false, 0
}

var windowPool = sync.Pool{New: func() any { return &window{lists: make([]tree.Page, maxRuns+3)} }}

// The places of the layers in window.lists, newest first. The runs follow the frozen buffer.
const (
	freshList  = 0
	frozenList = 1
	baseList   = maxRuns + 2
)

// edge returns the key that the window grows from.
func (w *window) edge() ([]byte, core.Side) {
	if w.reverse {
		return w.hi, core.Before
	}
	return w.lo, core.Holding
}

// narrow keeps the window within a span that has its edge.
func (w *window) narrow(r core.Span) {
	if r.Lo > string(w.lo) {
		w.lo = append(w.lo[:0], r.Lo...)
	}
	if r.Hi < string(w.hi) {
		w.hi = append(w.hi[:0], r.Hi...)
	}
}

// take copies l's part of the window, which it may narrow, and unlocks l.
func (w *window) take(l tree.LockedLeaf, list *tree.Page) {
	defer l.Unlock()
	w.narrow(l.Bounds())
	if lost := l.Loss(); lost != nil {
		w.damage = w.damage.Join(lost)
	}
	if w.reverse {
		w.lo = w.reader.ReadLast(l, w.lo, w.hi, w.limit, list)
	} else {
		w.hi = w.reader.ReadFirst(l, w.lo, w.hi, w.limit, list)
	}
}

// lose takes in the error of a layer that cannot be read, if that is damage.
func (w *window) lose(err error) error {
	var d *core.DamageError
	if !errors.As(err, &d) {
		return err
	}
	w.narrow(d.Span())
	w.damage = w.damage.Join(d)
	return nil
}

// fill reads the layers from the edge of [w.lo, w.hi), and narrows that to what it has read.
func (l *layers) fill(w *window) error {
	for i := range w.lists {
		w.lists[i].Reset()
	}
	w.damage, w.doubts = nil, w.doubts[:0]
	key, at := w.edge()
	var erased, hidden bool
	if w.purpose != settling {
		erased, hidden = l.erasure(w)
	}
	if l.inFresh.Exists() {
		w.take(l.inFresh.LockResident(key, at), &w.lists[freshList])
	}
	if l.inFrozen.Exists() && !erased {
		w.take(l.inFrozen.LockResident(key, at), &w.lists[frozenList])
	}
	if !hidden {
		if err := cmp.Or(l.takeBase(w), l.takeRuns(w)); err != nil {
			return err
		}
	}
	w.merge()
	return nil
}

// erasure says whether range deletes hide the window from the frozen buffer down, and whether they
// hide it from the runs down. It narrows the window to where that is so.
func (l *layers) erasure(w *window) (erased, hidden bool) {
	key, at := w.edge()
	erased, extent := l.erased.Around(key, at)
	if w.narrow(extent); erased || l.loan == nil {
		return erased, erased
	}
	hidden, extent = l.loan.erased.Around(key, at)
	w.narrow(extent)
	return false, hidden
}

func (l *layers) takeBase(w *window) error {
	if !l.inBase.Exists() {
		return nil
	}
	leaf, err := l.inBase.Lock(w.edge())
	if err != nil {
		return w.lose(err)
	}
	w.take(leaf, &w.lists[baseList])
	return nil
}

func (l *layers) takeRuns(w *window) error {
	key, at := w.edge()
	p, extent := l.runSet.around(key, at)
	w.narrow(extent)
	if p == nil {
		return nil
	}
	for _, r := range p.runs {
		w.narrow(r.chunk(key, at).Bounds())
	}
	for i, r := range p.runs {
		list := &w.lists[frozenList+1+i]
		if chunk, err := l.x.base.LockChunk(r.chunk(key, at)); err == nil {
			w.take(chunk, list)
			w.doubt(list)
			continue
		} else if err := w.lose(err); err != nil {
			return err
		}
		bits, err := l.x.loadFilter(r.filter)
		if err != nil {
			return err
		}
		w.doubts = append(w.doubts, bits)
	}
	w.doubt(&w.lists[baseList])
	return nil
}

// doubtful says that a damaged chunk may have held a later change to key.
func (w *window) doubtful(key []byte) bool {
	for _, bits := range w.doubts {
		if bits.mayHold(hashKey(key)) {
			return true
		}
	}
	return false
}

func (w *window) doubt(list *tree.Page) {
	if len(w.doubts) == 0 {
		return
	}
	kept := list.Items[:0]
	for _, item := range list.Items {
		if !w.doubtful(item.Key) {
			kept = append(kept, item)
		}
	}
	list.Items = kept
}

// merge lays each list under the newer ones, which are mostly shorter.
func (w *window) merge() {
	w.items, w.marked = nil, w.marked[:0]
	w.superseded.Reset()
	for i := range w.lists {
		older := w.lists[i].Items
		for len(older) > 0 && bytes.Compare(older[len(older)-1].Key, w.hi) >= 0 {
			older = older[:len(older)-1]
		}
		for len(older) > 0 && bytes.Compare(older[0].Key, w.lo) < 0 {
			older = older[1:]
		}
		switch {
		case len(w.items) == 0:
			w.items = older
		case len(older) > 0:
			w.items = w.mergeItems(w.merged[0][:0], w.items, older)
			w.merged[0], w.merged[1] = w.merged[1], w.items
		}
	}
	for i := 0; i < len(w.items) && w.purpose == reading; i++ {
		if item := &w.items[i]; core.IsUnsettled(item.Loc) {
			item.Loc = core.Unmarked(item.Loc)
		}
	}
}

func (w *window) mergeItems(dst, newer, older []tree.Item) []tree.Item {
	for len(newer) > 0 && len(older) > 0 {
		order := bytes.Compare(newer[0].Key, older[0].Key)
		if order > 0 {
			dst, older = append(dst, older[0]), older[1:]
			continue
		}
		dst, newer = append(dst, newer[0]), newer[1:]
		if order < 0 {
			continue
		}
		if last := &dst[len(dst)-1]; w.purpose != reading {
			last.Loc = w.meet(*last, older[0])
		}
		older = older[1:]
	}
	return append(append(dst, newer...), older...)
}

// each visits the windows of [start, end) in order, for as long as visit asks for more.
func (l *layers) each(start, end []byte, p purpose, visit func(*window) (more bool)) error {
	w := windowPool.Get().(*window)
	defer windowPool.Put(w)
	w.purpose, w.reverse, w.limit = p, false, 0
	for w.lo = append(w.lo[:0], start...); bytes.Compare(w.lo, end) < 0; w.lo = append(w.lo[:0], w.hi...) {
		w.hi = append(w.hi[:0], end...)
		if err := l.fill(w); err != nil || !visit(w) {
			return err
		}
	}
	return nil
}
