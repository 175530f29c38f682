package index

import "errors"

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

// clampEnd turns a caller's upper bound into one that is at most beyond.
func clampEnd(end []byte) []byte {
	if end == nil || string(end) > beyond {
		return view(beyond)
	}
	return end
}
