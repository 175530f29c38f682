package index

import (
	"bytes"
	"slices"

	"github.com/untorn-kv/untorn/internal/base/stamp"
)

const (
	// A scan's windows take this many entries of each layer, within what it has left to list.
	minWindowEntries = 4
	maxWindowEntries = 512

	// A scan that skips this many deleted keys asks for a checkpoint to remove them.
	urgingDeletions = 2048
)

// Scan is [Tree.Scan].
func (x *Tiered) Scan(q Query, p *Page) (more bool, err error) {
	for {
		s := x.now.Load()
		if !s.plain() {
			scanner := beginScan(q, p)
			return scanner.end(scanner.listTiers(x, nil))
		}
		more, err = x.base.Scan(q, p)
		if x.now.Load() == s {
			return more, err
		}
	}
}

// Scan is [Tiered.Scan] on the snapshot.
func (s *TieredSnapshot) Scan(q Query, p *Page) (more bool, err error) {
	if s.plain() {
		return s.x.base.scan(s.inBase.frozen, q, p)
	}
	scanner := beginScan(q, p)
	return scanner.end(scanner.listTiers(s.x, &s.layers))
}

// nextWindow fills w from a snapshot's layers, or with nil from the live ones.
func (s *scanner) nextWindow(w *window, x *Tiered, frozen *layers) error {
	for {
		w.lo, w.hi = append(w.lo[:0], s.lo...), append(w.hi[:0], s.hi...)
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
func (s *scanner) listTiers(x *Tiered, frozen *layers) (full bool, err error) {
	if s.selective() {
		return s.selectInTiers(x, frozen)
	}
	w := windowPool.Get().(*window)
	defer windowPool.Put(w)
	w.reverse, w.purpose = s.Reverse, reading
	var damage *DamageError
	for deleted := 0; bytes.Compare(s.lo, s.hi) < 0 && !s.passed(damage); {
		w.limit = min(max(s.room()+1, deleted, minWindowEntries), maxWindowEntries)
		if err := s.nextWindow(w, x, frozen); err != nil {
			return false, err
		}
		if w.damage != nil {
			damage = damage.join(w.damage)
		} else if damage != nil {
			return false, s.clip(damage)
		}
		n := len(w.items)
		w.items = slices.DeleteFunc(w.items, func(item Item) bool { return len(item.Loc) == 0 })
		deleted += n - len(w.items)
		if frozen == nil && deleted > urgingDeletions+len(s.page.Items)+s.page.Counted {
			x.urge(w.lo)
		}
		if s.list(w) {
			return true, nil
		}
	}
	if damage != nil {
		return false, damage
	}
	return false, nil
}

// passed says that the scan has left some damage behind.
func (s *scanner) passed(d *DamageError) bool {
	if d == nil {
		return false
	}
	if s.Reverse {
		return bytes.Compare(s.hi, d.Start) <= 0
	}
	return d.End != nil && bytes.Compare(s.lo, d.End) >= 0
}

// clip ends damage where the scan stands, because a range delete hides the rest of it.
func (s *scanner) clip(d *DamageError) *DamageError {
	if s.Reverse {
		return d.over(span{string(s.hi), d.span().hi})
	}
	return d.over(span{string(d.Start), string(s.lo)})
}

// list adds a window's items to the page, and moves the scan past those that fit. Like step, it says
// that the page is full only once there is another item.
func (s *scanner) list(w *window) (full bool) {
	if s.CountOnly && s.room() > 0 {
		for i := range w.items {
			if s.counts(stamp.ExpiryOf(w.items[i].Loc)) {
				s.page.Counted++
			}
		}
		w.items = nil
	}
	if s.Reverse {
		slices.Reverse(w.items)
	}
	for i, item := range w.items {
		switch {
		case s.room() > 0:
			s.page.add(item.Key, item.Loc)
			continue
		case !s.Reverse:
			s.lo = s.keep(item.Key)
		case i > 0:
			s.hi = s.keep(w.items[i-1].Key)
		}
		return true
	}
	if s.Reverse {
		s.hi = s.keep(w.lo)
	} else {
		s.lo = s.keep(w.hi)
	}
	return false
}

// urge asks the next checkpoint to push the deletes around key down into the tree.
func (x *Tiered) urge(key []byte) {
	if p := x.now.Load().shelf.find(key); p != nil {
		p.urged.Store(true)
	}
	x.urged.Store(true)
}
