package tree

import (
	"errors"

	"github.com/untorn-kv/untorn/index/core"
)

// Saver stores blobs. If it has a method SaveApart like Save, that gets the second copy
// of each blob that is stored twice.
type Saver interface {
	// Save copies blob. The reference is valid until the next call. The blob
	// is not loaded before Snapshot.Saved.
	Save(blob []byte) (ref []byte, err error)
	// Drop says that the root being saved no longer reaches ref.
	Drop(ref []byte)
}

// An apartSaver is a [Saver] that can keep the second copy of a blob away from the
// first, so that one stretch of damage does not take both.
type apartSaver interface {
	Saver
	// SaveApart is Save, to a place far from the blobs that Save stores.
	SaveApart(blob []byte) (ref []byte, err error)
}

// savedTree is the last tree that was saved or opened. Only Save touches it.
type savedTree struct {
	top        *node
	refs       []string // of its top page, the root last
	generation uint64
}

func (s *savedTree) root() []byte {
	if len(s.refs) == 0 {
		return nil
	}
	return []byte(s.refs[len(s.refs)-1])
}

// Save writes what has changed since the last saved snapshot, drops the blobs
// that only that one reached, and returns the new root, which is empty for an
// empty tree and otherwise the last blob written. It runs beside the writer.
// Snapshots are saved one at a time and in order, and none after a failure.
func (s *Snapshot) Save(w Saver) (root []byte, err error) {
	if s.Unchanged() {
		return s.tree.saved.root(), nil
	}
	return s.SaveWithDirectory(w, nil)
}

// Unchanged says that the snapshot is the tree that was last saved or opened.
func (s *Snapshot) Unchanged() bool { return s.top == s.tree.saved.top }

// SaveWithDirectory writes a new root, which also names the tiers' directory unless that is empty.
func (s *Snapshot) SaveWithDirectory(w Saver, directory []byte) (root []byte, err error) {
	t := s.tree
	if s.generation < t.saved.generation {
		return nil, errors.New("save the index: a later snapshot is already saved")
	}
	v := saving{Snapshot: s, w: w, scratch: scratchPool.Get().(*scratch)}
	defer scratchPool.Put(v.scratch)
	if err := v.children(s.top); err != nil {
		return nil, err
	}
	refs, err := v.saveTop(directory)
	if err != nil {
		return nil, err
	}
	for _, old := range append(t.sweep(s.generation), t.saved.refs...) {
		v.ref = append(v.ref[:0], old...)
		w.Drop(v.ref)
	}
	t.floor.older.Store(sumSummaries(v.entries).Expires)
	t.saved = savedTree{s.top, refs, s.generation}
	return t.saved.root(), nil
}

// Saved says that what Save wrote is durable, so it can be evicted and loaded.
func (s *Snapshot) Saved() {
	t := s.tree
	for _, l := range s.written {
		l.mu.Lock()
		l.clean = true
		if l.dead {
			t.unload(l)
		} else {
			t.recount(l)
			t.AllowEviction(l)
		}
		l.mu.Unlock()
	}
	s.written = nil
	t.cache.weed()
	t.trim()
}

// saving is one call of Save.
type saving struct {
	*Snapshot
	*scratch
	w       Saver
	entries []pageEntry // of the pages that are being filled, outermost first
}

func (v *saving) children(n *node) error {
	if err := v.child(n.exact.get()); err != nil {
		return err
	}
	for i := range n.links {
		if err := v.child(n.links[i].get()); err != nil {
			return err
		}
	}
	return nil
}

// child saves what is new below c, and adds the entries that stand for it.
func (v *saving) child(c child) error {
	if c.leaf != nil {
		return v.leaf(c.leaf)
	}
	n := c.node
	if n == nil {
		return nil
	}
	if n.page.Load() == nil {
		start := len(v.entries)
		if err := v.children(n); err != nil || len(v.entries)-start < MinPageEntries {
			return err
		}
		below := v.entries[start:]
		ref, err := v.page(below)
		if err != nil {
			return err
		}
		// The page counts as much as a [gauge] may take it for.
		path := core.BlocksFor(int64(len(v.blob)+len(below)*pageChildBytes)) + longestPath(below)
		n.page.Store(&pageRef{ref, sumTotals(below), sumSummaries(below), min(path, maxPathBlocks)})
		v.entries = v.entries[:start]
	}
	v.entries = append(v.entries, n.pageEntry())
	return nil
}

func (n *node) firstFence() string {
	for n.stub == nil {
		c := n.exact.get()
		if c.leaf == nil {
			c = n.links[0].get()
		}
		if c.leaf != nil {
			return c.leaf.Lo
		}
		n = c.node
	}
	return n.stub.Lo
}

// write saves l unless it is saved. It reads with no lock: l is frozen, and not evicted
// until it is clean.
func (v *saving) write(l *Leaf) (err error) {
	if l.saved {
		return nil
	}
	run := v.flatten(l)
	if len(run) > 0 {
		l.ref, err = v.store(core.TagLeaf, run)
	}
	if err != nil {
		return err
	}
	l.saved, l.savedSize = true, int32(len(run))
	exact := core.Summarize(run, l.lossy)
	l.mu.Lock()
	l.summary = exact
	l.mu.Unlock()
	v.written = append(v.written, l)
	return nil
}

func (v *saving) leaf(l *Leaf) error {
	if err := v.write(l); err != nil {
		return err
	}
	e := pageEntry{Span: l.Span, size: int(l.savedSize), totals: leafTotals(l.Lo, int(l.savedSize)), summary: l.summary, ref: l.ref}
	if l.lossy {
		e.kind = kindLossy
	}
	v.entries = append(v.entries, e)
	return nil
}

func (v *saving) page(entries []pageEntry) (ref string, err error) {
	v.encoder.Reset("")
	for i := range entries {
		v.blob = entries[i].appendValue(v.blob[:0])
		v.encoder.Add(core.View(entries[i].Lo), v.blob)
	}
	return v.store(core.TagPage, v.encoder.Out)
}

func (v *saving) store(tag byte, run []byte) (string, error) {
	v.blob = append(append(v.blob[:0], tag), run...)
	ref, err := v.w.Save(v.blob)
	if err != nil {
		return "", err
	}
	return string(ref), nil
}
