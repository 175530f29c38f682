package index

import (
	"errors"
	"fmt"
)

const (
	// A delta of this size is folded into its base. The limit is higher while
	// a snapshot shares the base, since a new one would double the memory.
	deltaBytes       = 3*512 - chunkHeadBytes - 64
	sharedDeltaBytes = blockBytes
)

// Put maps key to loc, and appends the location that it replaces to buf[:0].
// After an error no key has changed.
func (t *Tree) Put(key, loc, buf []byte) (old []byte, replaced bool, err error) {
	old = buf[:0]
	if len(key) == 0 || len(key) > maxKeyBytes || len(loc) > maxLocBytes {
		return old, false, fmt.Errorf("the index takes keys of 1 to %d bytes and locations of up to %d, not %d and %d",
			maxKeyBytes, maxLocBytes, len(key), len(loc))
	}
	l, err := t.writable(key)
	if err == nil && t.crowded(l) {
		l, err = t.makeRoom(l, key)
	}
	if err != nil {
		return old, false, err
	}
	s := l.seek(key)
	stored, replaced := l.location(s)
	if replaced {
		old = append(old, stored...)
	}
	added := summary(stampOf(loc))
	t.floor.lower(added.Expires)

	l.mu.Lock()
	l.summary = l.summary.plus(added)
	if replaced && len(stored) == len(loc) && (s.changed || !l.sharedBase) {
		copy(stored, loc)
		l.mu.Unlock()
		return old, true, nil
	}
	l.delta.write(&t.mem, s, key, loc, 0)
	if !replaced {
		l.count++
	}
	t.recount(l)
	l.mu.Unlock()

	growth := locationCost(loc)
	if replaced {
		growth -= locationCost(old)
	}
	if n := len(key) - s.shared; !s.found && !s.changed {
		growth += uvarintBytes(s.shared) + uvarintBytes(n) + n - 1
	}
	t.resize(l, int(l.size)+growth)
	return old, replaced, nil
}

// locationCost is the least that deleting an entry saves. The next entry may
// inherit all of its suffix, and need a byte more to say so.
func locationCost(loc []byte) int { return 1 + uvarintBytes(len(loc)) + len(loc) }

func (t *Tree) resize(l *leaf, size int) {
	was := l.totals()
	l.size = int32(size)
	t.adjust(l.totals().minus(was))
}

// crowded reports whether l should be rebuilt before it takes another change.
func (t *Tree) crowded(l *leaf) bool {
	if l.sharedBase && t.mem.isShared(l.base.block) {
		return l.delta.bytes() > sharedDeltaBytes || l.size > t.splitBytes+sharedDeltaBytes
	}
	if l.sharedBase {
		l.sharedBase = false
	}
	return l.delta.bytes() > deltaBytes || l.size > t.splitBytes+splitSlackBytes
}

// Delete removes key, and appends its location to buf[:0]. After an error no
// key has changed.
func (t *Tree) Delete(key, buf []byte) (old []byte, found bool, err error) {
	old = buf[:0]
	h, err := t.lockForWriter(key)
	if err != nil {
		return old, false, err
	}
	s := h.seek(key)
	stored, found := h.location(s)
	if !found {
		h.unlock()
		return old, false, nil
	}
	old = append(old, stored...)
	l := t.own(h)
	crowded := t.crowded(l)
	if crowded {
		t.rebuild(l, t.scratch.flatten(l))
		s = l.seek(key)
	}

	l.mu.Lock()
	l.delta.write(&t.mem, s, key, nil, flagDeleted)
	l.count--
	t.recount(l)
	l.mu.Unlock()
	t.resize(l, int(l.size)-locationCost(old))

	// A leaf that is emptying is rebuilt ever more often, to find out when it
	// can merge. So is one that lost a large location.
	emptying := int32(l.delta.slots) > l.count || len(old) > deltaBytes
	if emptying {
		t.rebuild(l, t.scratch.flatten(l))
	}
	if emptying || crowded {
		t.mergeIfSmall(l)
	}
	return old, true, nil
}

// DeleteRange removes the keys in [start, end), and passes each to removed,
// which may be nil and must not keep them or call the tree. A nil end is no
// bound. After an error, exactly the keys that were passed are gone.
func (t *Tree) DeleteRange(start, end []byte, removed func(key, loc []byte)) error {
	end = clampEnd(end)
	if string(start) <= "\x00" {
		start = nil // no key is lower, so this covers the first leaf
	}
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	for at := start; string(at) < string(end); {
		l, err := t.lockForWriter(at)
		if err != nil {
			return err
		}
		from := at
		at = view(l.hi)
		s.cursor.seek(l.leaf, from)
		if !l.lossy && (!s.cursor.next() || string(s.cursor.key) >= string(end)) {
			l.unlock()
			continue
		}
		kept, gone := t.scratch.partition(l.leaf, start, end, &s.encoder)
		l.unlock()
		stillLossy := l.lossy && !l.within(start, end)
		if len(gone) == 0 && stillLossy == l.lossy {
			continue
		}
		rest := t.newLeaf(l.span, kept, stillLossy)
		t.replace(l.leaf, rest)
		for k, off := &s.builder.key, 0; removed != nil && off < len(gone); {
			e := entryAt(gone, off)
			k.follow(gone, e)
			removed(k.bytes(), gone[e.value:e.end])
			off = e.end
		}
		t.mergeIfSmall(rest)
	}
	return nil
}

// partition encodes l's keys outside [start, end) after its fence, and those
// inside it after the empty key.
func (s *scratch) partition(l *leaf, start, end []byte, inside *encoder) (kept, gone []byte) {
	s.encoder.reset(l.lo)
	inside.reset("")
	c := &s.cursor
	for c.seek(l, view(l.lo)); c.next(); {
		if string(c.key) >= string(start) && string(c.key) < string(end) {
			inside.add(c.key, c.loc)
		} else {
			s.encoder.add(c.key, c.loc)
		}
	}
	return s.encoder.out, inside.out
}

// writable returns key's leaf, in a form that the writer may change.
func (t *Tree) writable(key []byte) (*leaf, error) {
	if l, _, err := t.find(t.top.Load(), key, holding); err == nil && l.born == t.generation {
		return l, nil
	} else if err != nil && !errors.Is(err, ErrDamaged) {
		return nil, err
	}
	l, err := t.lockForWriter(key)
	if err != nil {
		return nil, err
	}
	return t.own(l), nil
}

// lockForWriter locks key's leaf, and gives up on any damaged blob in the way.
func (t *Tree) lockForWriter(key []byte) (held, error) {
	for {
		var h held
		l, page, err := t.find(t.top.Load(), key, holding)
		if err == nil {
			h, err = t.lock(l, true)
		}
		switch {
		case err == nil || !errors.Is(err, ErrDamaged):
			return h, err
		case page != nil:
			t.abandonPage(page, err)
		default:
			t.losses.Add(1)
			t.replace(l, t.newLeaf(l.span, nil, true))
		}
	}
}

// own unlocks l and returns it, or a copy of it if snapshots may hold it.
func (t *Tree) own(l held) *leaf {
	if l.born == t.generation {
		l.unlock()
		return l.leaf
	}
	c := &leaf{
		span: l.span, base: l.base, size: l.size, count: l.count, lossy: l.lossy, summary: l.summary,
		born: t.generation, resident: true, sharedBase: true,
	}
	t.mem.share(l.base.block)
	if l.delta.slots > 0 {
		c.delta = l.delta.copyWithRoom(&t.mem, 64)
	}
	l.unlock()
	t.recount(c)
	t.replace(l.leaf, c)
	return c
}
