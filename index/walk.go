package index

import (
	"errors"
)

// Visitor receives what a walk finds. A nil function is skipped, and an error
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

// walkTree reads the tree that was saved as root, in key order. It holds only the pages above the leaf that it is
// reading. If the root names a directory, it reads the top page and leaves the rest of the walk to withTiers.
func walkTree(l Loader, root []byte, v Visitor, withTiers func(w *walker, directory twins) error) error {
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
		w.top = entries
		return withTiers(&w, directory)
	}
	return w.visit(entries)
}

// A walker is one walk over a saved index.
type walker struct {
	Visitor
	loader  Loader
	scratch scratch
	top     []pageEntry
	// namesOnly leaves the leaves unread.
	namesOnly bool
}

// skipLeaves has the rest of the walk name the blobs and read only the pages. It reports no entry and no damage.
func (w *walker) skipLeaves() { w.Entry, w.Damage, w.namesOnly = nil, nil, true }

// visitTree walks the tree under the tiers.
func (w *walker) visitTree() error { return w.visit(w.top) }

// visitChunks walks the chunks of a run as if they were leaves.
func (w *walker) visitChunks(chunks []*leaf) error {
	entries := make([]pageEntry, len(chunks))
	for i, c := range chunks {
		entries[i] = pageEntry{span: c.span, size: int(c.savedSize), summary: c.summary, ref: c.ref}
	}
	return w.visit(entries)
}

// reached names a blob to the visitor.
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

// unreadable reports err as damage to a span, or returns err if it is not damage.
func (w *walker) unreadable(r span, err error) error {
	switch {
	case !errors.Is(err, ErrDamaged):
		return err
	case w.Damage == nil:
		return nil
	}
	return w.Damage(r.damage(err))
}
