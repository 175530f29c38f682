package index

import (
	"errors"
	"slices"
)

// lockLive locks the live tree's leaf for key.
func (t *Tree) lockLive(key []byte, s side) (held, error) {
	for {
		var l held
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
	l, err := t.lockLive(key, holding)
	if err != nil {
		return buf[:0], false, err
	}
	return l.read(key, buf)
}

// read appends key's location to buf[:0], and unlocks l.
func (l held) read(key, buf []byte) (loc []byte, found bool, err error) {
	stored, found := l.location(l.seek(key))
	if loc = buf[:0]; found {
		loc = append(loc, stored...)
	}
	l.unlock()
	if !found && l.lossy {
		return loc, false, l.recordedLoss()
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
	end = clampEnd(end)
	budget := t.cache.budgetBytes.Load()
	for room := budget / 2; string(start) < string(end) && t.absentLeaves.Load() > 0; {
		next, err := t.prefetch(start)
		if room -= splitBytes; err != nil || budget > 0 && room <= 0 {
			return err
		}
		start = view(next)
	}
	return nil
}

// prefetch loads key's leaf, and returns where the next one starts.
func (t *Tree) prefetch(key []byte) (next string, err error) {
	l, page, err := t.find(t.top.Load(), key, holding)
	if err != nil {
		next = page.stub.hi
	} else {
		next, err = l.hi, t.preload(l, true)
	}
	if errors.Is(err, ErrDamaged) || errors.Is(err, errReplaced) {
		return next, nil
	}
	return next, err
}

// preload reads l, unless it is in memory.
func (t *Tree) preload(l *leaf, live bool) error {
	h, err := t.lock(l, live)
	if err == nil {
		h.unlock()
	}
	return err
}

// preloadLeaves reads leaves or chunks, many at once, and may reorder the slice. It returns ErrDamaged if the only failures are damage.
func (t *Tree) preloadLeaves(leaves []*leaf) error {
	leaves = slices.DeleteFunc(leaves, (*leaf).isResident)
	damaged := make([]bool, len(leaves))
	err := inParallel(len(leaves), func(i int) error {
		err := t.preload(leaves[i], false)
		damaged[i] = errors.Is(err, ErrDamaged)
		return err
	})
	if err == nil && slices.Contains(damaged, true) {
		return ErrDamaged
	}
	return err
}

// isResident says whether l is in memory. It counts as a read, so that the leaf stays for the one that follows.
func (l *leaf) isResident() bool {
	h, resident, _ := l.lockIfResident(false)
	if resident {
		h.unlock()
	}
	return resident
}

// hasInMemory says whether key's leaf is in memory, as isResident does.
func (t *Tree) hasInMemory(key []byte) bool {
	l, _, err := t.find(t.top.Load(), key, holding)
	return err == nil && l.isResident()
}

// firstKey returns l's first key at or after from if that is before end, and otherwise end.
func (l held) firstKey(from []byte, end string) string {
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	c := &s.cursor
	if c.seek(l.leaf, from); c.next() && string(c.key) < end {
		return string(c.key)
	}
	return end
}

// loss returns the damage that l records, or nil if it has lost no key.
func (l held) loss() *DamageError {
	if !l.lossy {
		return nil
	}
	return l.recordedLoss()
}

// eachKey passes the live tree's keys in a span to visit, which must not keep them or call the tree. It stops
// with an error at a leaf that cannot be read, and after a leaf that has lost keys.
func (t *Tree) eachKey(r span, visit func(key []byte)) error {
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	for c, at := &s.cursor, r.lo; at < r.hi; {
		l, err := t.lockLive(view(at), holding)
		if err != nil {
			return err
		}
		for c.seek(l.leaf, view(at)); c.next() && (l.hi <= r.hi || string(c.key) < r.hi); {
			visit(c.key)
		}
		l.unlock()
		if at = l.hi; l.lossy {
			return l.recordedLoss()
		}
	}
	return nil
}
