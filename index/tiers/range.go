package tiers

import (
	"slices"

	"github.com/untorn-kv/untorn/index/core"
)

const (
	// A range delete that passes this many deleted keys hides its range, so that no later one passes them again.
	maxPassedTombstones = 1024
	// maxEmptied bounds the ranges that are remembered to be empty.
	maxEmptied = 16
)

// DeleteRange removes the keys in [start, end). A nil end is no bound.
//
// If they are few, it passes each to removed, as [tree.Tree.DeleteRange] does. If they are
// many, it reads no further and passes none. It then returns a snapshot from just
// before, in which the caller can find them at its own pace, and which it releases.
func (x *Tiered) DeleteRange(start, end []byte, removed func(key, loc []byte)) (before *TieredSnapshot, err error) {
	end = core.ClampEnd(end)
	if string(start) <= "\x00" {
		start = nil // no key is lower, so this covers the first leaf
	}
	from, to := x.outsideEmptied(start, end)
	found, err := x.findDoomed(from, to)
	if err == nil && found.lossy && (string(from) != string(start) || string(to) != string(end)) {
		from, to = start, end // Only a range that covers all of a loss clears it.
		found, err = x.findDoomed(from, to)
	}
	if err == nil {
		before, err = x.deleteDoomed(from, to, found, removed)
	}
	if err == nil && !found.lossy && string(start) < string(end) {
		x.noteEmptied(start, end)
	}
	return before, err
}

// deleteDoomed is DeleteRange once findDoomed has looked at the range.
func (x *Tiered) deleteDoomed(start, end []byte, found findings, removed func(key, loc []byte)) (before *TieredSnapshot, err error) {
	// Rebuilding a leaf costs about as much as this many deletes.
	const fewKeys = 32
	keys := len(x.doomed.Items)
	switch {
	case keys > maxPointDeletions || found.tombstones > maxPassedTombstones:
		return x.erase(start, end), nil
	case x.Flat() && !x.buffersAll && (found.damaged || keys > fewKeys && x.base.RewrittenBytes() <= x.mayRewrite()):
		return nil, x.base.DeleteRange(start, end, removed)
	case found.damaged:
		return x.erase(start, end), nil
	}
	counted := x.now.Load().fresh.countedBytes()
	for _, item := range x.doomed.Items {
		var buf [64]byte
		_, deleted, err := x.change(item.Key, nil, buf[:0])
		if err != nil {
			return nil, err
		}
		if deleted && removed != nil {
			removed(item.Key, item.Loc)
		}
	}
	x.now.Load().fresh.noteCleared(start, end, counted)
	return nil, nil
}

// findings are what the start of a range has besides its keys.
type findings struct {
	tombstones int
	// lossy says that it has any damage, and damaged that deleting its keys would not deal with that.
	lossy, damaged bool
}

// findDoomed lists the first keys of a range in x.doomed.
func (x *Tiered) findDoomed(start, end []byte) (found findings, err error) {
	x.doomed.Reset()
	l := x.layersOf(x.now.Load())
	err = l.each(start, end, reading, func(w *window) (more bool) {
		for _, item := range w.items {
			if len(item.Loc) > 0 {
				x.doomed.Add(item.Key, item.Loc)
			} else {
				found.tombstones++
			}
		}
		if d := w.damage; d != nil {
			found.lossy, found.damaged = true, found.damaged || !d.Recorded || d.Span().Within(start, end)
		}
		return len(x.doomed.Items) <= maxPointDeletions && found.tombstones <= maxPassedTombstones
	})
	return found, err
}

// erase hides a range of all older tiers, until the next checkpoint removes it from them.
func (x *Tiered) erase(start, end []byte) (before *TieredSnapshot) {
	before = x.Snapshot()
	b := x.freshBuffer()
	s := x.now.Load().clone()
	s.erased = s.erased.With(core.Span{Lo: string(start), Hi: string(end)})
	x.publish(s)
	counted := b.countedBytes() // The tombstones that stay take the place of longer entries.
	b.deleteRange(start, end)
	b.changeBytes.Store(counted + rangeBytes(core.Span{Lo: string(start), Hi: string(end)}))
	return before
}

// outsideEmptied trims the ends of a range that earlier range deletes have emptied. A queue or a log is
// mostly trimmed from one fixed start, and each call would otherwise pass all that the calls before it deleted.
//
// A range of which nothing would be left stays whole, since such a delete is the way to clear damage among the deleted keys.
func (x *Tiered) outsideEmptied(start, end []byte) (_, _ []byte) {
	if empty, r := x.emptied.Around(start, core.Holding); empty {
		if r.Hi >= string(end) {
			return start, end
		}
		start = core.View(r.Hi)
	}
	if empty, r := x.emptied.Around(end, core.Before); empty {
		end = core.View(r.Lo)
	}
	return start, end
}

func (x *Tiered) noteEmptied(start, end []byte) {
	if len(x.emptied) == maxEmptied {
		x.emptied = nil
	}
	x.emptied = x.emptied.With(core.Span{Lo: string(start), Hi: string(end)})
}

// noteFilled forgets the emptied ranges that puts from one key to another may reach.
func (x *Tiered) noteFilled(first, last []byte) {
	if len(x.emptied) > 0 {
		x.emptied = slices.DeleteFunc(x.emptied, func(r core.Span) bool { return r.Lo <= string(last) && string(first) < r.Hi })
	}
}
