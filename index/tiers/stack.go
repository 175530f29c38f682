package tiers

import (
	"sync/atomic"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/base/stripe"
)

// A stack is the tiers above the tree, as they are between two changes of their
// arrangement. The writer replaces it whole. A reader pins it, and starts again if
// it has been replaced by the end.
type stack struct {
	fresh *buffer // takes the writes that do not go to the tree; nil until there is one
	// erased is what range deletes have removed from all tiers below fresh.
	erased core.Spans
	loan   *loan // set while a checkpoint is the tree's writer
	runSet *runSet

	users stripe.Refs
}

// A buffer holds changes in memory. An empty location marks a deleted key.
type buffer struct {
	*tree.Tree
	entries, puts, putBytes, unsettled atomic.Int64
	users                              int // the stacks that have it; guarded by Tiered.owners
	// keys, if set, passes each key that it has. Only the writer may use it until the buffer is frozen.
	keys *filterBits
	// marked is the writer's scratch space.
	marked []byte
	// changeBytes sums the [ChangeBytes] of all the changes that it has taken, and so bounds its leftover.
	changeBytes atomic.Int64
	// cleared lists the ranges whose keys were deleted one by one. A leftover has each range in place of those entries.
	cleared []core.Span
}

// A loan is what readers need while a checkpoint moves changes down into the tree.
// All that it moves stays hidden under the tiers that it came from.
type loan struct {
	frozen *buffer    // what was fresh when the checkpoint began, or nil
	erased core.Spans // and what went with that
	// base and bound are the tree's at that moment.
	base  *tree.Snapshot
	bound Bound
	users int // the stacks that have it; guarded by Tiered.owners
}

func (b *buffer) weight() weight {
	if b == nil {
		return weight{}
	}
	return weight{entries: b.entries.Load(), puts: b.puts.Load(), putBytes: b.putBytes.Load(), unsettled: b.unsettled.Load()}
}

func (b *buffer) memory() int64 {
	if b == nil {
		return 0
	}
	if b.keys == nil {
		return b.Stats().ResidentBytes
	}
	return b.Stats().ResidentBytes + int64(len(b.keys.lines))
}

// put is [tree.Tree.Put] for a change whose lengths are checked. The new entry is unsettled if the one that it
// replaces was. If the buffer lacks the key, unsettled says whether it is.
func (b *buffer) put(key, loc, buf []byte, hash uint64, unsettled bool) (old []byte, buffered bool) {
	if b.keys != nil {
		b.keys.add(hash)
	}
	b.changeBytes.Add(ChangeBytes(int64(len(key) + len(loc))))
	entry := b.mark(loc, unsettled)
	if old, buffered, _ = b.Put(key, entry, buf); buffered { // A buffer reads nothing.
		b.count(key, old, -1)
		if core.IsUnsettled(old) != unsettled {
			var scratch [64]byte
			entry = b.mark(loc, !unsettled)
			_, _, _ = b.Put(key, entry, scratch[:0])
		}
	}
	b.count(key, entry, +1)
	return append(old[:0], core.Unmarked(old)...), buffered
}

func (b *buffer) mark(loc []byte, unsettled bool) []byte {
	if !unsettled {
		return loc
	}
	b.marked = append(append(b.marked[:0], core.UnsettledMark...), loc...)
	return b.marked
}

// count adds or removes an entry.
func (b *buffer) count(key, loc []byte, sign int64) {
	b.entries.Add(sign)
	if core.IsUnsettled(loc) {
		b.unsettled.Add(sign)
	}
	if loc = core.Unmarked(loc); len(loc) > 0 {
		b.puts.Add(sign)
		b.putBytes.Add(sign * int64(len(key)+len(loc)))
	}
}

// weight measures all the tiers.
func (s *stack) weight() weight {
	return s.fresh.weight().plus(s.frozen().weight()).plus(s.runSet.weight)
}

// plain says that the tree alone has every key.
func (s *stack) plain() bool { return s.fresh == nil && s.loan == nil && len(s.runSet.partitions) == 0 }

func (s *stack) frozen() *buffer {
	if s.loan == nil {
		return nil
	}
	return s.loan.frozen
}

func (s *stack) clone() *stack {
	return &stack{fresh: s.fresh, erased: s.erased, loan: s.loan, runSet: s.runSet}
}

// pinned is one user's hold on a stack.
type pinned struct {
	*stack
	ref stripe.Ref
}

// pin returns the present stack, whose memory stays until unpin.
func (x *Tiered) pin() pinned {
	for {
		s := x.now.Load()
		if ref, ok := s.users.Acquire(); ok {
			return pinned{s, ref}
		}
	}
}

func (x *Tiered) unpin(s pinned) {
	if s.users.Release(s.ref) {
		x.free(s.stack)
	}
}

// free frees what only s had, once its last user has gone.
func (x *Tiered) free(s *stack) {
	x.owners.Lock()
	defer x.owners.Unlock()
	if x.closed {
		return
	}
	x.disownBuffer(s.fresh)
	if l := s.loan; l != nil {
		l.users--
		if l.users == 0 {
			x.disownBuffer(l.frozen)
			l.base.Release()
		}
	}
	s.runSet.users--
	if s.runSet.users == 0 {
		x.disownRunSet(s.runSet)
	}
}

// publish makes s the present stack. It is the writer's.
func (x *Tiered) publish(s *stack) {
	x.own(s)
	if old := x.now.Swap(s); old != nil && old.users.Disown() {
		x.free(old)
	}
}

func (x *Tiered) own(s *stack) {
	x.owners.Lock()
	defer x.owners.Unlock()
	x.ownBuffer(s.fresh)
	if l := s.loan; l != nil {
		l.users++
		if l.users == 1 {
			x.ownBuffer(l.frozen)
		}
	}
	s.runSet.users++
	if s.runSet.users > 1 {
		return
	}
	for _, p := range s.runSet.partitions {
		if p.filter != nil {
			p.filter.users++
		}
		for _, r := range p.runs {
			r.filter.users++
		}
	}
}

func (x *Tiered) ownBuffer(b *buffer) {
	if b != nil {
		b.users++
		x.buffers[b] = true
	}
}

func (x *Tiered) disownBuffer(b *buffer) {
	if b == nil {
		return
	}
	b.users--
	if b.users == 0 {
		delete(x.buffers, b)
		b.Close()
	}
}

// disownRunSet frees the filters and chunks that no other runSet has. A run lives as long as its filter.
func (x *Tiered) disownRunSet(s *runSet) {
	for _, p := range s.partitions {
		if p.filter != nil {
			x.disownFilter(p.filter)
		}
		for _, r := range p.runs {
			x.disownFilter(r.filter)
			for i := 0; i < len(r.chunks) && r.filter.users == 0; i++ {
				x.base.FreeChunk(r.chunks[i])
			}
		}
	}
}

func (x *Tiered) disownFilter(f *filter) {
	f.users--
	if f.users == 0 && f.loaded.Load() != nil {
		x.filters.Free(f.mem)
	}
}
