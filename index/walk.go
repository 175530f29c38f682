package index

import "errors"

// Visitor receives what Walk finds. A nil function is skipped, and an error
// from one ends the walk. Slices are valid only during the call.
type Visitor struct {
	Blob   func(ref []byte) error // each reachable blob, damaged or not
	Entry  func(key, loc []byte) error
	Damage func(*DamageError) error // after the known entries of its range
}

// Walk reads the tree that was saved as root, in key order. It holds only the
// pages above the leaf that it is reading.
func Walk(l Loader, root []byte, v Visitor) error {
	if len(root) == 0 {
		return nil
	}
	w := walker{loader: l, Visitor: v}
	if err := w.reached(string(root)); err != nil {
		return err
	}
	var stop error // the visitor's, which is not to be taken for damage
	entries, err := readTop(l, root, &w.scratch, func(ref string) error {
		stop = w.reached(ref)
		return stop
	})
	switch {
	case stop != nil:
		return stop
	case err != nil:
		return w.unreadable(topEntry.span, err)
	}
	return w.visit(entries)
}

type walker struct {
	Visitor
	loader  Loader
	scratch scratch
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
	if e.ref != "" {
		run, err := readRun(w.loader, e.ref, e.span, e.size, &w.scratch)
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
