package index

import (
	"bytes"
	"cmp"
	"errors"
	"sync"
)

// A window is what all layers together say of a short span of keys. It ends where
// the first of their leaves does, so it costs at most one leaf of each.
type window struct {
	lo, hi []byte
	// items has each key's latest change, in order. An empty location marks a deleted key.
	items []Item
	// damage, if set, covers the window.
	damage *DamageError
	// doubts has the filter of each run whose chunk is damaged here, or nil if that
	// is lost too. The older layers' entries for the keys that it passes are left out.
	doubts []*filterBits

	reverse bool
	limit   int // about the most entries to take from a layer; 0 for no limit
	lists   []Page
	merged  [2][]Item
	cursor  cursor
	start   []byte
}

var windowPool = sync.Pool{New: func() any { return &window{lists: make([]Page, maxRuns+3)} }}

// The places of the layers in window.lists, newest first. The runs follow the frozen buffer.
const (
	freshList  = 0
	frozenList = 1
	baseList   = maxRuns + 2
)

// edge returns the key that the window grows from.
func (w *window) edge() ([]byte, side) {
	if w.reverse {
		return w.hi, before
	}
	return w.lo, holding
}

// narrow keeps the window within a span that has its edge.
func (w *window) narrow(r span) {
	if r.lo > string(w.lo) {
		w.lo = append(w.lo[:0], r.lo...)
	}
	if r.hi < string(w.hi) {
		w.hi = append(w.hi[:0], r.hi...)
	}
}

// take copies l's part of the window, which it may narrow, and unlocks l.
func (w *window) take(l held, list *Page) {
	defer l.unlock()
	w.narrow(l.span)
	if l.lossy {
		w.damage = w.damage.join(l.recordedLoss())
	}
	c := &w.cursor
	if w.reverse {
		w.start = l.base.markBefore(w.start, w.hi, min(w.limit/keysPerMark, maxWindowMarks), l.span)
		if bytes.Compare(w.start, w.lo) > 0 {
			w.lo = append(w.lo[:0], w.start...)
		}
		w.lo = list.takeLast(c, l.leaf, w.lo, w.hi)
		return
	}
	c.seek(l.leaf, w.lo)
	if list.take(c, l.leaf, w.hi, cmp.Or(w.limit, pageBytes)) {
		w.hi = append(w.hi[:0], c.key...)
	}
}

// lose takes in the error of a layer that cannot be read, if that is damage.
func (w *window) lose(err error) error {
	var d *DamageError
	if !errors.As(err, &d) {
		return err
	}
	w.narrow(d.span())
	w.damage = w.damage.join(d)
	return nil
}

// fill reads the layers from the edge of [w.lo, w.hi), and narrows that to what it has read.
func (l *layers) fill(w *window) error {
	for i := range w.lists {
		w.lists[i].reset()
	}
	w.damage, w.doubts = nil, w.doubts[:0]
	key, at := w.edge()
	erased, extent := l.erased.around(key, at)
	w.narrow(extent)
	if erased {
		l.awaitErasure()
	}
	hidden := erased
	if l.loan != nil && !erased {
		hidden, extent = l.loan.erased.around(key, at)
		w.narrow(extent)
	}
	if err := l.takeChanging(w, hidden); err != nil {
		return err
	}
	if l.inFrozen.Tree != nil && !erased {
		leaf, _ := l.inFrozen.lockNow(key, at)
		w.take(leaf, &w.lists[frozenList])
	}
	if !hidden {
		if err := l.takeRuns(w); err != nil {
			return err
		}
	}
	w.merge()
	return nil
}

// takeChanging reads the two layers that the writer changes. It locks a leaf of each
// at once, so that it never sees part of a group.
func (l *layers) takeChanging(w *window, hidden bool) error {
	key, at := w.edge()
	for {
		var inBase, inFresh held
		var baseErr error
		if l.inBase.Tree != nil && !hidden {
			inBase, baseErr = l.inBase.lock(key, at)
		}
		hasBase, openGroup := inBase.leaf != nil, uint64(0)
		if l.inFresh.Tree != nil {
			inFresh, openGroup = l.inFresh.lockNow(key, at)
		}
		if openGroup != 0 {
			inFresh.unlock()
			if hasBase {
				inBase.unlock()
			}
			l.inFresh.group.wait(openGroup)
			continue
		}
		if hasBase {
			w.take(inBase, &w.lists[baseList])
		}
		if inFresh.leaf != nil {
			w.take(inFresh, &w.lists[freshList])
		}
		if baseErr != nil {
			return w.lose(baseErr)
		}
		return nil
	}
}

func (l *layers) takeRuns(w *window) error {
	key, at := w.edge()
	p, extent := l.shelf.around(key, at)
	w.narrow(extent)
	if p == nil {
		return nil
	}
	for _, r := range p.runs {
		w.narrow(r.chunk(key, at).span)
	}
	for i, r := range p.runs {
		list := &w.lists[frozenList+1+i]
		if chunk, err := l.x.base.lock(r.chunk(key, at), false); err == nil {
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

func (w *window) doubt(list *Page) {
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
	w.items = nil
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
			w.items = mergeItems(w.merged[0][:0], w.items, older)
			w.merged[0], w.merged[1] = w.merged[1], w.items
		}
	}
}

func mergeItems(dst, newer, older []Item) []Item {
	for len(newer) > 0 && len(older) > 0 {
		order := bytes.Compare(newer[0].Key, older[0].Key)
		if order > 0 {
			dst, older = append(dst, older[0]), older[1:]
			continue
		}
		dst, newer = append(dst, newer[0]), newer[1:]
		if order == 0 {
			older = older[1:]
		}
	}
	return append(append(dst, newer...), older...)
}

// each visits the windows of [start, end) in order, for as long as visit asks for more.
func (l *layers) each(start, end []byte, visit func(*window) (more bool)) error {
	w := windowPool.Get().(*window)
	defer windowPool.Put(w)
	w.reverse, w.limit = false, 0
	for w.lo = append(w.lo[:0], start...); bytes.Compare(w.lo, end) < 0; w.lo = append(w.lo[:0], w.hi...) {
		w.hi = append(w.hi[:0], end...)
		if err := l.fill(w); err != nil || !visit(w) {
			return err
		}
	}
	return nil
}
