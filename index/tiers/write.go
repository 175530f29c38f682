package tiers

import (
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
)

// Warm is [tree.Tree.Warm].
func (x *Tiered) Warm(keys [][]byte) {
	s := x.now.Load()
	if s.fresh != nil {
		s.fresh.Warm(keys)
	}
	if len(s.runSet.partitions) == 0 && s.loan == nil {
		x.base.Warm(keys)
		return
	}
	if x.OverBudget() {
		s.warmOlder(keys, nil) // Most of the writes will be blind.
	} else {
		s.warmOlder(keys, x.base)
	}
}

// writesThrough says whether a change to a key that the fresh buffer lacks, and that has
// no partition, goes straight into the tree. No tier may hide it there, and its leaf
// must either be changed already or fit in what a checkpoint may rewrite.
func (x *Tiered) writesThrough(s *stack, key []byte) bool {
	if s.loan != nil || x.buffersAll || s.erased.Has(key) {
		return false
	}
	return x.base.RewrittenBytes() <= x.mayRewrite() || x.base.IsRewritten(key)
}

// checkChange refuses what a put or, with an empty location, a delete cannot take.
func checkChange(key, loc []byte) error {
	if len(key) == 0 || len(key) > core.MaxKeyBytes || len(loc) > core.MaxChangeLocBytes || core.IsUnsettled(loc) {
		return fmt.Errorf("the index takes keys of 1 to %d bytes and locations of up to %d that do not start with %x, not %d and %d bytes",
			core.MaxKeyBytes, core.MaxChangeLocBytes, core.UnsettledMark, len(key), len(loc))
	}
	return nil
}

// Put is [tree.Tree.Put].
func (x *Tiered) Put(key, loc, buf []byte) (old []byte, replaced bool, err error) {
	if len(loc) == 0 {
		return buf[:0], false, errors.New("the index takes no empty location")
	}
	if err := checkChange(key, loc); err != nil {
		return buf[:0], false, err
	}
	return x.change(key, loc, buf)
}

// Delete is [tree.Tree.Delete].
func (x *Tiered) Delete(key, buf []byte) (old []byte, found bool, err error) {
	if len(key) == 0 || len(key) > core.MaxKeyBytes {
		return buf[:0], false, nil
	}
	return x.change(key, nil, buf)
}

// change puts key, or with an empty location deletes it.
func (x *Tiered) change(key, loc, buf []byte) (old []byte, found bool, err error) {
	if len(loc) > 0 {
		x.noteFilled(key, key)
	}
	l := x.layersOf(x.now.Load())
	p := l.runSet.find(key)
	if len(loc) > 0 && l.fresh != nil && (l.loan != nil || p != nil) {
		return x.putAbove(&l, p, key, loc, buf)
	}
	old, buffered := changeIn(l.inFresh, key, buf)
	found = len(old) > 0
	switch {
	case buffered:
	case p != nil || !x.writesThrough(l.stack, key):
		old, found, err = l.getOlder(key, buf, p, hashKey(key))
	case len(loc) == 0:
		return x.base.Delete(key, buf)
	default:
		return x.base.Put(key, loc, buf)
	}
	lost := err != nil
	if lost {
		var damage *core.DamageError
		if !errors.As(err, &damage) {
			return old, false, err
		}
		x.giveUp(l.stack, key, damage)
	}
	if found || lost || len(loc) > 0 {
		x.buffer(key, loc)
	}
	return old, found, nil
}

// putAbove is change for a put that is sure to be buffered. It searches the buffer
// only once, and takes the put back if an older tier cannot be read.
func (x *Tiered) putAbove(l *layers, p *partition, key, loc, buf []byte) (old []byte, found bool, err error) {
	b, hash := l.fresh, hashKey(key)
	old, buffered := b.put(key, loc, buf, hash, false)
	found = len(old) > 0
	if !buffered {
		old, found, err = l.getOlder(key, buf, p, hash)
	}
	if err != nil {
		var damage *core.DamageError
		if !errors.As(err, &damage) {
			_, _, _ = b.Delete(key, nil)
			b.count(key, loc, -1)
			b.changeBytes.Add(-ChangeBytes(int64(len(key) + len(loc))))
			return old, false, err
		}
		x.giveUp(l.stack, key, damage)
	}
	return old, found, nil
}

// giveUp notes that a write cannot learn what it replaces. The next checkpoint
// pushes the key's partition, which records the loss.
func (x *Tiered) giveUp(s *stack, key []byte, damage *core.DamageError) {
	if damage.Recorded {
		return
	}
	x.base.CountLoss()
	if p := s.runSet.find(key); p != nil {
		p.urged.Store(true)
	}
}

// Set is Put, or with an empty location Delete, for a caller that knows what it
// replaces. It reads nothing.
func (x *Tiered) Set(key, loc []byte) error {
	if err := checkChange(key, loc); err != nil {
		return err
	}
	x.noteFilled(key, key)
	x.buffer(key, loc)
	return nil
}

// freshBuffer makes one if there is none.
func (x *Tiered) freshBuffer() *buffer {
	s := x.now.Load()
	if s.fresh == nil {
		s = s.clone()
		s.fresh = &buffer{Tree: tree.NewBuffer()}
		if len(s.runSet.partitions) > 0 {
			s.fresh.keys = newBufferFilter(x.bufferBytes())
		}
		x.publish(s)
	}
	return s.fresh
}

func (x *Tiered) buffer(key, loc []byte) {
	x.spare, _ = x.freshBuffer().put(key, loc, x.spare, hashKey(key), false)
}
