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
	return w.visit(rootEntry(root))
}

type walker struct {
	Visitor
	loader  Loader
	scratch scratch
}

func (w *walker) visit(e pageEntry) error {
	if e.ref != "" && w.Blob != nil {
		if err := w.Blob([]byte(e.ref)); err != nil {
			return err
		}
	}
	if e.kind != kindPage {
		return w.leaf(e)
	}
	entries, err := readPage(w.loader, e, &w.scratch)
	if err != nil {
		return w.unreadable(e.span, err)
	}
	for i := range entries {
		if err := w.visit(entries[i]); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) leaf(e pageEntry) error {
	if e.ref != "" {
		run, err := readRun(w.loader, e.ref, e.span, e.size, &w.scratch)
		if err != nil {
			return w.unreadable(e.span, err)
		}
		if w.Entry != nil {
			if err := eachEntry(run, e.lo, &w.scratch.builder.key, w.Entry); err != nil {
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
