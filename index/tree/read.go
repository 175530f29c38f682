package tree

import (
	"errors"
	"slices"

	"github.com/untorn-kv/untorn/index/core"
)

// lockLive locks the live tree's leaf for key.
func (t *Tree) lockLive(key []byte, s core.Side) (LockedLeaf, error) {
	for {
		var l LockedLeaf
		found, _, err := t.find(t.top.Load(), key, s)
		if err == nil {
			l, err = t.lock(found, true)
		}
		if err == nil || !errors.Is(err, errReplaced) {
			return l, err
		}
	}
}

// Get appends key's location to buf[:0]. If the key may have been lost, the
// error is a *DamageError.
func (t *Tree) Get(key, buf []byte) (loc []byte, found bool, err error) {
	l, err := t.lockLive(key, core.Holding)
	if err != nil {
		return buf[:0], false, err
	}
	return l.Read(key, buf)
}

// Read appends key's location to buf[:0], and unlocks l.
func (l LockedLeaf) Read(key, buf []byte) (loc []byte, found bool, err error) {
	stored, found := l.location(l.seek(key))
	if loc = buf[:0]; found {
		loc = append(loc, stored...)
	}
	l.Unlock()
	if !found && l.lossy {
		return loc, false, l.RecordedLoss()
	}
	return loc, found, nil
}

// Prefetch loads key's blob, so that a write to key soon after does not wait
// for it. Damage is not an error.
func (t *Tree) Prefetch(key []byte) error {
	if t.absentLeaves.Load() == 0 {
		return nil
	}
	_, err := t.prefetch(key)
	return err
}

// PrefetchRange is Prefetch for [start, end). A nil end is no bound. It stops
// at half the budget, as more would only evict what it has loaded.
func (t *Tree) PrefetchRange(start, end []byte) error {
	end = core.ClampEnd(end)
	budget := t.cache.budgetBytes.Load()
	for room := budget / 2; string(start) < string(end) && t.absentLeaves.Load() > 0; {
		next, err := t.prefetch(start)
		if room -= SplitBytes; err != nil || budget > 0 && room <= 0 {
			return err
		}
		start = core.View(next)
	}
	return nil
}

// prefetch loads key's leaf, and returns where the next one starts.
func (t *Tree) prefetch(key []byte) (next string, err error) {
	l, page, err := t.find(t.top.Load(), key, core.Holding)
	if err != nil {
		next = page.stub.Hi
	} else {
		next, err = l.Hi, t.preload(t.loader, l, true)
	}
	if errors.Is(err, core.ErrDamaged) || errors.Is(err, errReplaced) {
		return next, nil
	}
	return next, err
}

// preload reads l, unless it is in memory.
func (t *Tree) preload(loader Loader, l *Leaf, live bool) error {
	h, err := t.lockFrom(loader, l, live)
	if err == nil {
		h.Unlock()
	}
	return err
}

// PreloadLeaves reads leaves or chunks for a checkpoint, many at once, and may reorder the slice.
// It returns ErrDamaged if the only failures are damage.
func (t *Tree) PreloadLeaves(leaves []*Leaf) error {
	leaves = slices.DeleteFunc(leaves, (*Leaf).IsResident)
	damaged, loader := make([]bool, len(leaves)), t.loader
	if caching, ok := loader.(cachingLoader); ok {
		loader = caching.Passing()
	}
	err := core.InParallel(len(leaves), func(i int) error {
		err := t.preload(loader, leaves[i], false)
		damaged[i] = errors.Is(err, core.ErrDamaged)
		return err
	})
	if err == nil && slices.Contains(damaged, true) {
		return core.ErrDamaged
	}
	return err
}

// IsResident says whether l is in memory. It counts as a read, so that the leaf stays for the one that follows.
func (l *Leaf) IsResident() bool {
	h, resident, _ := l.lockIfResident(false)
	if resident {
		h.Unlock()
	}
	return resident
}

// HasInMemory says whether key's leaf is in memory, as IsResident does.
func (t *Tree) HasInMemory(key []byte) bool {
	l, _, err := t.find(t.top.Load(), key, core.Holding)
	return err == nil && l.IsResident()
}

// FirstKey returns l's first key at or after from if that is before end, and otherwise end.
func (l LockedLeaf) FirstKey(from []byte, end string) string {
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	c := &s.cursor
	if c.seek(l.Leaf, from); c.next() && string(c.key) < end {
		return string(c.key)
	}
	return end
}

// Loss returns the damage that l records, or nil if it has lost no key.
func (l LockedLeaf) Loss() *core.DamageError {
	if !l.lossy {
		return nil
	}
	return l.RecordedLoss()
}

// EachKey passes the live tree's keys in a span to visit, which must not keep them or call the tree. It stops
// with an error at a leaf that cannot be read, and after a leaf that has lost keys.
func (t *Tree) EachKey(r core.Span, visit func(key []byte)) error {
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	for c, at := &s.cursor, r.Lo; at < r.Hi; {
		l, err := t.lockLive(core.View(at), core.Holding)
		if err != nil {
			return err
		}
		for c.seek(l.Leaf, core.View(at)); c.next() && (l.Hi <= r.Hi || string(c.key) < r.Hi); {
			visit(c.key)
		}
		l.Unlock()
		if at = l.Hi; l.lossy {
			return l.RecordedLoss()
		}
	}
	return nil
}
