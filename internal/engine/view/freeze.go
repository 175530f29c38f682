package view

import (
	"sync/atomic"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/invariant"
	"github.com/untorn-kv/untorn/internal/engine/state"
)

// A base is the frozen state that some views read in place of the live one.
type base struct {
	*state.Frozen
	views atomic.Int64
}

// HoldsBack says whether a view that is not frozen has a moment before a journal block. If so, the commit
// which ends with that block must not be applied yet, and the next end of a view that is not frozen is signalled.
func (s *Source) HoldsBack(seq uint64) bool {
	older := func() bool {
		v := s.views.oldest(live)
		return v != nil && v.seq < seq
	}
	if !older() {
		return false
	}
	s.awaited.Store(true)
	return older()
}

func (s *Source) signalEnd() {
	if s.awaited.Load() && s.awaited.Swap(false) {
		s.ended.Raise()
	}
}

// FreezeBefore freezes the views whose moments lie before a journal block. If there are any, it calls
// freeze with the latest of those moments. No commit may be applied meanwhile.
func (s *Source) FreezeBefore(seq uint64, freeze func(upTo uint64) *state.Frozen) {
	var views []*View
	var upTo uint64
	for _, v := range s.views.takeLive(seq) {
		if ref, ok := v.users.Acquire(); ok {
			defer v.drop(ref)
			views, upTo = append(views, v), max(upTo, v.seq)
		}
	}
	if len(views) > 0 {
		share(freeze(upTo), views...)
	}
}

// FreezeAlone gives v a frozen state of its own. v must be neither frozen nor ended, and no commit may be applied meanwhile.
func (v *View) FreezeAlone(f *state.Frozen) {
	ref, ok := v.users.Acquire()
	if !ok {
		v.s.state.Thaw(f)
		return
	}
	defer v.drop(ref)
	share(f, v)
	v.s.views.remove(v, false)
}

func share(f *state.Frozen, views ...*View) {
	b := &base{Frozen: f}
	b.views.Store(int64(len(views)))
	for _, v := range views {
		earlier := v.base.Swap(b)
		invariant.Check(earlier == nil, "a view is frozen once")
	}
}

// letGo gives up the blocks of values that a view for one reading has read, unless another view shares them.
func (v *View) letGo(items []index.Item) {
	b := v.base.Load()
	if !v.once || b == nil || b.views.Load() > 1 {
		return
	}
	pointers := make([]datazone.Pointer, len(items))
	for i := range items {
		pointers[i], _ = v.s.state.Zone().Parse(items[i].Loc) // A bad pointer keeps no block.
	}
	v.s.space.LetGo(b.Hold, pointers)
}

// Superseded is [index.TieredSnapshot.Superseded] for a view that is frozen.
func (v *View) Superseded(visit func(key, entry []byte) error) error {
	// A pin would keep all that writers free meanwhile from being reused, and the hold keeps the index's blobs.
	// So each step is a call of its own.
	for at, more := []byte(nil), true; more; v.Moving() {
		call, err := v.enter()
		if err != nil {
			return err
		}
		at, more, err = v.base.Load().Index.Superseded(at, visit)
		if v.leave(call); err != nil {
			return err
		}
	}
	return nil
}
