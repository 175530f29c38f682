package tree

import (
	"slices"
	"sync"
)

// Snapshot is the tree as it was at one moment. It may load any blob that was
// saved or dropped while it was live, so those must stay readable.
type Snapshot struct {
	tree       *Tree
	top        *node
	generation uint64
	written    []*Leaf // by Save, for Saved
}

// history tracks what the writer has replaced, until no snapshot reads it and
// Save has dropped its blob.
type history struct {
	sweeping    sync.Mutex
	closed      bool
	droppedUpTo uint64 // the blobs of what died by this generation are dropped

	mu      sync.Mutex
	live    []uint64 // the generations of the snapshots, in order
	retired []retiree
}

// retiree belongs to the snapshots of the generations in [born, died).
type retiree struct {
	child
	born, died uint64
}

// Snapshot freezes the tree. The writer copies what it changes from then on.
func (t *Tree) Snapshot() *Snapshot {
	s := &Snapshot{tree: t, top: t.top.Load(), generation: t.generation}
	t.generation++
	t.history.mu.Lock()
	defer t.history.mu.Unlock()
	t.history.live = append(t.history.live, s.generation)
	return s
}

// Release ends the snapshot. It may be called again, and after Close.
func (s *Snapshot) Release() {
	h := &s.tree.history
	h.mu.Lock()
	i, live := slices.BinarySearch(h.live, s.generation)
	if live {
		h.live = slices.Delete(h.live, i, i+1)
	}
	h.mu.Unlock()
	if live {
		s.tree.sweep(0)
	}
}

func (r retiree) seenBy(live []uint64) bool {
	i, _ := slices.BinarySearch(live, r.born)
	return i < len(live) && live[i] < r.died
}

// add lists r, and reports whether a snapshot can read it.
func (h *history) add(r retiree) bool {
	if r.born == r.died {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.retired = append(h.retired, r)
	return r.seenBy(h.live)
}

func (h *history) retireNode(n *node, generation uint64) {
	h.add(retiree{child{node: n}, n.born, generation})
}

// retire disposes of a leaf that has left the live tree.
func (t *Tree) retire(l *Leaf) {
	// It dies before it is listed, since a sweep may unload it at once.
	l.mu.Lock()
	l.dead = true
	t.recount(l)
	clean := l.clean
	l.mu.Unlock()
	if seen := t.history.add(retiree{child{leaf: l}, l.born, t.generation}); clean || !seen {
		l.mu.Lock()
		t.unload(l)
		l.mu.Unlock()
	}
}

// sweep frees the retirees that no snapshot reads. It returns the references
// of those that died by the given generation, each only once.
func (t *Tree) sweep(dropUpTo uint64) (dropped []string) {
	h := &t.history
	h.sweeping.Lock()
	defer h.sweeping.Unlock()
	if h.closed {
		return nil
	}
	h.mu.Lock()
	list, live := h.retired, slices.Clone(h.live)
	h.retired = nil
	h.mu.Unlock()

	kept := list[:0]
	for _, r := range list {
		seen := r.seenBy(live)
		if !seen && r.leaf != nil {
			r.leaf.mu.Lock()
			t.unload(r.leaf)
			r.leaf.mu.Unlock()
		}
		// A Save may be giving r its reference right now, but not if r is out
		// of every snapshot's sight, and not if the caller is that Save.
		if r.died <= dropUpTo && r.died > h.droppedUpTo && r.ref() != "" {
			dropped = append(dropped, r.ref())
		}
		if seen || r.died > max(dropUpTo, h.droppedUpTo) && r.ref() != "" {
			kept = append(kept, r)
		}
	}
	h.droppedUpTo = max(h.droppedUpTo, dropUpTo)

	h.mu.Lock()
	defer h.mu.Unlock()
	h.retired = slices.Concat(kept, h.retired)
	return dropped
}

func (c child) ref() string {
	switch {
	case c.leaf != nil:
		return c.leaf.ref
	case c.node.page.Load() != nil:
		return c.node.page.Load().ref
	}
	return ""
}

// SnapshotToSave is Snapshot for a checkpoint, after which every leaf counts as unchanged.
func (t *Tree) SnapshotToSave() *Snapshot {
	t.rewriteAfter, t.rewriteBytes, t.spilled = t.generation, 0, ""
	t.floor.age()
	return t.Snapshot()
}
