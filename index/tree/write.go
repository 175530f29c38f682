package tree

import (
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/index/core"
)

const (
	// A delta of this size is folded into its base. The limit is higher while
	// a snapshot shares the base, since a new one would double the memory.
	deltaBytes       = 3*512 - chunkHeadBytes - 64
	sharedDeltaBytes = core.BlockBytes
)

// Put maps key to loc, and appends the location that it replaces to buf[:0].
// After an error no key has changed.
func (t *Tree) Put(key, loc, buf []byte) (old []byte, replaced bool, err error) {
	old = buf[:0]
	if len(key) == 0 || len(key) > core.MaxKeyBytes || len(loc) > core.MaxLocBytes {
		return old, false, fmt.Errorf("the index takes keys of 1 to %d bytes and locations of up to %d, not %d and %d",
			core.MaxKeyBytes, core.MaxLocBytes, len(key), len(loc))
	}
	whole, err := t.writable(key)
	l := whole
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
	added := core.Summary(core.StampOf(loc))
	t.floor.lower(added.Expires)

	l.mu.Lock()
	l.summary = l.summary.Plus(added)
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
		growth += core.UvarintBytes(s.shared) + core.UvarintBytes(n) + n - 1
	}
	t.resize(l, int(l.size)+growth)
	// Long entries leave many leaves too large, and packing cannot win back the block that each split takes. If the splits were
	// left to later puts, mere overwrites would grow the index of a full volume. A put still splits at most one leaf.
	if growth > splitSlackBytes && l.size > t.splitBytes && l == whole {
		_, _ = t.makeRoom(l, key) // The put is made even if the leaf cannot be split just now.
	}
	return old, replaced, nil
}

// locationCost is the least that deleting an entry saves. The next entry may
// inherit all of its suffix, and need a byte more to say so.
func locationCost(loc []byte) int { return 1 + core.UvarintBytes(len(loc)) + len(loc) }

func (t *Tree) resize(l *Leaf, size int) {
	was := l.totals()
	l.size = int32(size)
	t.adjust(l.totals().minus(was))
}

// crowded reports whether l should be rebuilt before it takes another change.
func (t *Tree) crowded(l *Leaf) bool {
	if l.sharedBase && t.mem.isShared(l.base.Block) {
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
		h.Unlock()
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
	end = core.ClampEnd(end)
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
		at = core.View(l.Hi)
		s.cursor.seek(l.Leaf, from)
		if !l.lossy && (!s.cursor.next() || string(s.cursor.key) >= string(end)) {
			l.Unlock()
			continue
		}
		kept, gone := t.scratch.partition(l.Leaf, start, end, &s.encoder)
		l.Unlock()
		stillLossy := l.lossy && !l.Within(start, end)
		if len(gone) == 0 && stillLossy == l.lossy {
			continue
		}
		rest := t.newLeaf(l.Span, kept, stillLossy)
		t.replace(l.Leaf, rest)
		for k, off := &s.builder.key, 0; removed != nil && off < len(gone); {
			e := core.EntryAt(gone, off)
			k.Follow(gone, e)
			removed(k.Bytes(), gone[e.Value:e.End])
			off = e.End
		}
		t.mergeIfSmall(rest)
	}
	return nil
}

// partition encodes l's keys outside [start, end) after its fence, and those
// inside it after the empty key.
func (s *scratch) partition(l *Leaf, start, end []byte, inside *core.Encoder) (kept, gone []byte) {
	s.encoder.Reset(l.Lo)
	inside.Reset("")
	c := &s.cursor
	for c.seek(l, core.View(l.Lo)); c.next(); {
		if string(c.key) >= string(start) && string(c.key) < string(end) {
			inside.Add(c.key, c.loc)
		} else {
			s.encoder.Add(c.key, c.loc)
		}
	}
	return s.encoder.Out, inside.Out
}

// writable returns key's leaf, in a form that the writer may change.
func (t *Tree) writable(key []byte) (*Leaf, error) {
	if l, _, err := t.find(t.top.Load(), key, core.Holding); err == nil && l.born == t.generation {
		return l, nil
	} else if err != nil && !errors.Is(err, core.ErrDamaged) {
		return nil, err
	}
	l, err := t.lockForWriter(key)
	if err != nil {
		return nil, err
	}
	return t.own(l), nil
}

// lockForWriter locks key's leaf, and gives up on any damaged blob in the way.
func (t *Tree) lockForWriter(key []byte) (LockedLeaf, error) {
	for {
		var h LockedLeaf
		l, page, err := t.find(t.top.Load(), key, core.Holding)
		if err == nil {
			h, err = t.lock(l, true)
		}
		switch {
		case err == nil || !errors.Is(err, core.ErrDamaged):
			return h, err
		case page != nil:
			t.abandonPage(page, err)
		default:
			t.losses.Add(1)
			t.replace(l, t.newLeaf(l.Span, nil, true))
		}
	}
}

// own unlocks l and returns it, or a copy of it if snapshots may hold it.
func (t *Tree) own(l LockedLeaf) *Leaf {
	if l.born == t.generation {
		l.Unlock()
		return l.Leaf
	}
	c := &Leaf{
		Span: l.Span, base: l.base, size: l.size, count: l.count, lossy: l.lossy, summary: l.summary,
		born: t.generation, resident: true, sharedBase: true,
	}
	t.mem.share(l.base.Block)
	if l.delta.slots > 0 {
		c.delta = l.delta.copyWithRoom(&t.mem, 64)
	}
	l.Unlock()
	t.recount(c)
	t.replace(l.Leaf, c)
	return c
}
