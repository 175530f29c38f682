package tree

import (
	"errors"

	"github.com/untorn-kv/untorn/index/core"
)

// Visitor receives what a walk finds. A nil function is skipped, and an error
// from one ends the walk. Slices are valid only during the call.
type Visitor struct {
	Blob  func(ref []byte) error // each reachable blob, damaged or not
	Entry func(key, loc []byte) error
	// Superseded gets each entry that a blind write has replaced, and that no checkpoint has reported yet. It needs Entry.
	Superseded func(key, loc []byte) error
	Damage     func(*core.DamageError) error // after the known entries of its range
	// BadFilter is told of a damaged filter, which costs no key.
	BadFilter func(error) error
}

// Walk reads the tree that was saved as root, in key order. It holds only the pages above the leaf that it is
// reading. If the root names a directory, it reads the top page and leaves the rest of the walk to withTiers.
func Walk(l Loader, root []byte, v Visitor, withTiers func(w *Walker, directory Copies) error) error {
	if len(root) == 0 {
		return nil
	}
	w := Walker{loader: l, Visitor: v}
	if err := w.Reached(string(root)); err != nil {
		return err
	}
	var stop error // the visitor's, which is not to be taken for damage
	entries, directory, err := readTop(l, root, &w.scratch, func(ref string) error {
		stop = w.Reached(ref)
		return stop
	})
	switch {
	case stop != nil:
		return stop
	case err != nil:
		return w.Unreadable(topEntry.Span, err)
	case directory != Copies{}:
		w.top = entries
		return withTiers(&w, directory)
	}
	return w.visit(entries)
}

// A Walker is one walk over a saved index.
type Walker struct {
	Visitor
	loader  Loader
	scratch scratch
	top     []pageEntry
	// namesOnly leaves the leaves unread.
	namesOnly bool
}

// SkipLeaves has the rest of the walk name the blobs and read only the pages. It reports no entry and no damage.
func (w *Walker) SkipLeaves() { w.Entry, w.Damage, w.namesOnly = nil, nil, true }

// VisitTree walks the tree under the tiers.
func (w *Walker) VisitTree() error { return w.visit(w.top) }

// VisitChunks walks the chunks of a run as if they were leaves.
func (w *Walker) VisitChunks(chunks []*Leaf) error {
	entries := make([]pageEntry, len(chunks))
	for i, c := range chunks {
		entries[i] = pageEntry{Span: c.Span, size: int(c.savedSize), summary: c.summary, ref: c.ref}
	}
	return w.visit(entries)
}

// Reached names a blob to the visitor.
func (w *Walker) Reached(ref string) error {
	if ref == "" || w.Blob == nil {
		return nil
	}
	return w.Blob([]byte(ref))
}

func (w *Walker) visit(entries []pageEntry) error {
	for _, e := range entries {
		read := w.leaf
		if e.kind == kindPage {
			read = w.page
		}
		if err := w.Reached(e.ref); err != nil {
			return err
		}
		if err := read(e); err != nil {
			return err
		}
	}
	return nil
}

func (w *Walker) page(e pageEntry) error {
	entries, err := readPage(w.loader, e, &w.scratch)
	if err != nil {
		return w.Unreadable(e.Span, err)
	}
	return w.visit(entries)
}

func (w *Walker) leaf(e pageEntry) error {
	if e.ref != "" && !w.namesOnly {
		run, err := readRun(w.loader, e.ref, e.Span, e.size, &w.scratch)
		if err == nil && e.summary.Plus(core.Summarize(run, false)) != e.summary {
			err = core.Malformed("a leaf has entries that its summary does not cover")
		}
		if err != nil {
			return w.Unreadable(e.Span, err)
		}
		if w.Entry != nil {
			if err := core.EachEntry(run, e.Lo, core.MaxLocBytes, &w.scratch.builder.key, w.Entry); err != nil {
				return err
			}
		}
	}
	if e.kind == kindLossy && w.Damage != nil {
		return w.Damage(e.RecordedLoss())
	}
	return nil
}

// Unreadable reports err as damage to a span, or returns err if it is not damage.
func (w *Walker) Unreadable(r core.Span, err error) error {
	switch {
	case !errors.Is(err, core.ErrDamaged):
		return err
	case w.Damage == nil:
		return nil
	}
	return w.Damage(r.Damage(err))
}
