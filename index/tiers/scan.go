package tiers

import (
	"bytes"
	"slices"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
)

const (
	// A scan's windows take this many entries of each layer, within what it has left to list.
	minWindowEntries = 4
	maxWindowEntries = 512

	// A scan that skips this many deleted keys asks for a checkpoint to remove them.
	urgingDeletions = 2048
)

// Scan is [tree.Tree.Scan].
func (x *Tiered) Scan(q tree.Query, p *tree.Page) (more bool, err error) {
	for {
		s := x.now.Load()
		if !s.plain() {
			scan := tree.BeginScan(q, p)
			return scan.Finish(listTiers(scan, x, nil))
		}
		more, err = x.base.Scan(q, p)
		if x.now.Load() == s {
			return more, err
		}
	}
}

// Scan is [Tiered.Scan] on the snapshot.
func (s *TieredSnapshot) Scan(q tree.Query, p *tree.Page) (more bool, err error) {
	if s.plain() {
		return s.inBase.Scan(q, p)
	}
	scan := tree.BeginScan(q, p)
	return scan.Finish(listTiers(scan, s.x, &s.layers))
}

// nextWindow fills w from a snapshot's layers, or with nil from the live ones.
func nextWindow(s *tree.Scanner, w *window, x *Tiered, frozen *layers) error {
	for {
		w.lo, w.hi = append(w.lo[:0], s.Lo...), append(w.hi[:0], s.Hi...)
		if frozen != nil {
			return frozen.fill(w)
		}
		pinned := x.pin()
		l := x.layersOf(pinned.stack)
		err := l.fill(w)
		x.unpin(pinned)
		if x.now.Load() == l.stack {
			return err
		}
	}
}

// listTiers lists one window after another. Damage may span many, and is reported
// after the last of them.
func listTiers(s *tree.Scanner, x *Tiered, frozen *layers) (full bool, err error) {
	if s.Selective() {
		return selectInTiers(s, x, frozen)
	}
	w := windowPool.Get().(*window)
	defer windowPool.Put(w)
	w.reverse, w.purpose = s.Reverse, reading
	var damage *core.DamageError
	for deleted := 0; bytes.Compare(s.Lo, s.Hi) < 0 && !s.Passed(damage); {
		w.limit = min(max(s.Room()+1, deleted, minWindowEntries), maxWindowEntries)
		if err := nextWindow(s, w, x, frozen); err != nil {
			return false, err
		}
		if w.damage != nil {
			damage = damage.Join(w.damage)
		} else if damage != nil {
			return false, s.Clip(damage)
		}
		n := len(w.items)
		w.items = slices.DeleteFunc(w.items, func(item tree.Item) bool { return len(item.Loc) == 0 })
		deleted += n - len(w.items)
		if frozen == nil && deleted > urgingDeletions+len(s.Page.Items)+s.Page.Counted {
			x.urge(w.lo)
		}
		if s.List(w.items, w.lo, w.hi) {
			return true, nil
		}
	}
	if damage != nil {
		return false, damage
	}
	return false, nil
}

// urge asks the next checkpoint to push the deletes around key down into the tree.
func (x *Tiered) urge(key []byte) {
	if p := x.now.Load().runSet.find(key); p != nil {
		p.urged.Store(true)
	}
	x.urged.Store(true)
}
