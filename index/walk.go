package index

import (
	"errors"
)

// walkBudgetBytes leaves room for the leaf and the chunks that a scan is merging.
const walkBudgetBytes = 8 << 20

// Visitor receives what Walk finds. A nil function is skipped, and an error
// from one ends the walk. Slices are valid only during the call.
type Visitor struct {
	Blob  func(ref []byte) error // each reachable blob, damaged or not
	Entry func(key, loc []byte) error
	// Superseded gets each entry that a blind write has replaced, and that no checkpoint has reported yet. It needs Entry.
	Superseded func(key, loc []byte) error
	Damage     func(*DamageError) error // after the known entries of its range
	// BadFilter is told of a damaged filter, which costs no key.
	BadFilter func(error) error
}

// Walk reads the tree that was saved as root, in key order. It holds only the
// pages above the leaf that it is reading. If the root has tiers, it names all blobs
// before the first entry, and the entries take about the memory of an open index
// under its smallest budget.
func Walk(l Loader, root []byte, v Visitor) error {
	if len(root) == 0 {
		return nil
	}
	w := walker{loader: l, Visitor: v}
	if err := w.reached(string(root)); err != nil {
		return err
	}
	var stop error // the visitor's, which is not to be taken for damage
	entries, directory, err := readTop(l, root, &w.scratch, func(ref string) error {
		stop = w.reached(ref)
		return stop
	})
	switch {
	case stop != nil:
		return stop
	case err != nil:
		return w.unreadable(topEntry.span, err)
	case directory != twins{}:
		return w.tiers(root, entries, directory)
	}
	return w.visit(entries)
}

// tiers is Walk for a root that has them.
func (w *walker) tiers(root []byte, top []pageEntry, directory twins) error {
	shelf, err := readShelf(w.loader, directory, &w.scratch)
	if err != nil {
		return w.unreadable(topEntry.span, err)
	}
	for _, ref := range shelf.leftover {
		if err := w.reached(ref); err != nil {
			return err
		}
	}
	if _, err := readLeftover(w.loader, shelf.leftover, &w.scratch); err != nil {
		return w.unreadable(topEntry.span, err)
	}
	v := w.Visitor
	if v.Entry != nil { // The scan reads the leaves and chunks, and meets their damage in its place.
		w.Entry, w.Damage, w.namesOnly = nil, nil, true
	}
	for _, p := range shelf.partitions {
		if err := w.partition(p); err != nil {
			return err
		}
	}
	if err := w.visit(top); err != nil || v.Entry == nil {
		return err
	}
	x, err := OpenTiered(w.loader, root, TieredOptions{BudgetBytes: walkBudgetBytes})
	if err != nil {
		return err
	}
	defer x.Close()
	if err := x.walkEntries(v); err != nil || v.Superseded == nil {
		return err
	}
	s := x.Snapshot()
	defer s.Release()
	return s.allSuperseded(v.Superseded)
}

func (w *walker) partition(p *partition) error {
	if p.filter != nil {
		if err := w.filter(p.filter); err != nil {
			return err
		}
	}
	for _, r := range p.runs {
		chunks := make([]pageEntry, len(r.chunks))
		for i, c := range r.chunks {
			chunks[i] = pageEntry{span: c.span, size: int(c.savedSize), summary: c.summary, ref: c.ref}
		}
		if err := w.filter(r.filter); err != nil {
			return err
		}
		if err := w.visit(chunks); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) filter(f *filter) error {
	if err := w.reached(f.ref); err != nil || w.BadFilter == nil {
		return err
	}
	blob, err := w.loader.Load([]byte(f.ref), w.scratch.blob)
	if err == nil {
		w.scratch.blob, err = blob, f.check(blob)
	}
	if errors.Is(err, ErrDamaged) {
		return w.BadFilter(err)
	}
	return err
}

func (x *Tiered) walkEntries(v Visitor) error {
	var q Query
	var p Page
	for more := true; more; q = q.After(&p) {
		var err error
		more, err = x.Scan(q, &p)
		for _, item := range p.Items {
			if err := v.Entry(item.Key, item.Loc); err != nil {
				return err
			}
		}
		var damage *DamageError
		if errors.As(err, &damage) {
			err = nil
			if v.Damage != nil {
				err = v.Damage(damage)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type walker struct {
	Visitor
	loader  Loader
	scratch scratch
	// namesOnly leaves the leaves unread.
	namesOnly bool
}

func (w *walker) reached(ref string) error {
	if ref == "" || w.Blob == nil {
		return nil
	}
	return w.Blob([]byte(ref))
}

func (w *walker) visit(entries []pageEntry) error {
	for _, e := range entries {
		read := w.leaf
		if e.kind == kindPage {
			read = w.page
		}
		if err := w.reached(e.ref); err != nil {
			return err
		}
		if err := read(e); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) page(e pageEntry) error {
	entries, err := readPage(w.loader, e, &w.scratch)
	if err != nil {
		return w.unreadable(e.span, err)
	}
	return w.visit(entries)
}

func (w *walker) leaf(e pageEntry) error {
	if e.ref != "" && !w.namesOnly {
		run, err := readRun(w.loader, e.ref, e.span, e.size, &w.scratch)
		if err == nil && e.summary.plus(summarize(run, false)) != e.summary {
			err = malformed("a leaf has entries that its summary does not cover")
		}
		if err != nil {
			return w.unreadable(e.span, err)
		}
		if w.Entry != nil {
			if err := eachEntry(run, e.lo, maxLocBytes, &w.scratch.builder.key, w.Entry); err != nil {
				return err
			}
		}
	}
	if e.kind == kindLossy && w.Damage != nil {
		return w.Damage(e.recordedLoss())
	}
	return nil
}

func (w *walker) unreadable(r span, err error) error {
	switch {
	case !errors.Is(err, ErrDamaged):
		return err
	case w.Damage == nil:
		return nil
	}
	return w.Damage(r.damage(err))
}
