package store

import (
	"slices"
	"sort"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/internal/base/stripe"
	"github.com/untorn-kv/untorn/internal/engine/space"
)

// A View reads the store as it was after one commit. It is safe for concurrent use.
//
// A view starts young. It then costs almost nothing: it reads the live index, and
// corrects that by the entries which later commits have superseded. Once those or
// the blocks that they freed are too many, it is frozen. It then has a snapshot of
// the index and a hold on exactly its own blocks, and later commits add nothing to it.
type View struct {
	s      *Store
	opened time.Duration
	// once says that each value is read at most once, so that the view can let go of it.
	once bool
	// moved is when such a view was last seen to move, and when any other was opened.
	moved atomic.Int64
	// stepped says that such a view has handed out a value since then.
	stepped atomic.Bool
	// users counts the calls that are running. The view is their owner until it has ended.
	users  stripe.Refs
	ended  atomic.Pointer[error]
	frozen atomic.Pointer[frozen]
	// aheadBytes is the view's part of the store's, and negative once the view has been released.
	aheadBytes atomic.Int64

	// These are set when the view opens, and the links need the lock of their stripe.
	moment
	stripe stripe.Index
	links  [2]viewLink
}

// frozen is a view's own copy of the state.
type frozen struct {
	// tree may be of a later commit than the view. earlier, in key order, makes up for that.
	tree    *index.TieredSnapshot
	earlier []superseded
	hold    *space.Hold
}

// View opens a view of the present. With once, each value may be read only once, by
// a [Cursor], and the view then keeps no block for it.
func (s *Store) View(once bool) (*View, error) {
	v := &View{s: s, once: once, opened: meter.Now()}
	v.moved.Store(int64(v.opened))
	err := s.views.add(v)
	if err == nil {
		err = s.health.Read()
	}
	if err != nil {
		v.End(err)
		return nil, err
	}
	return v, nil
}

// Commit returns the ID of the last commit that v shows.
func (v *View) Commit() uint64 { return v.at.commit }

// End closes v, unless it has ended before. Later calls return why.
func (v *View) End(why error) (first bool) {
	reason := &fault.ErrEnded  // The usual one takes no allocation.
	if why != fault.ErrEnded { //nolint:errorlint // only that very error has this address
		reason = new(why)
	}
	first = v.ended.CompareAndSwap(nil, reason)
	if first && v.users.Disown() {
		v.release()
	}
	return first
}

// Err says why v can no longer be read, or returns nil.
func (v *View) Err() error {
	if err := v.s.health.Read(); err != nil {
		return err
	}
	if why := v.ended.Load(); why != nil {
		return *why
	}
	return nil
}

// drop ends one use of v. The last user of a view that has ended gives back what it kept.
func (v *View) drop(ref stripe.Ref) {
	if v.users.Release(ref) {
		v.release()
	}
}

func (v *View) release() {
	v.releaseAhead()
	v.s.removeView(v, true)
	if f := v.frozen.Load(); f != nil {
		f.tree.Release()
		v.s.space.Unhold(f.hold)
	}
}

func (s *Store) removeView(v *View, ended bool) {
	if floor, moved := s.views.remove(v, ended); moved {
		s.space.RaiseFloor(floor)
	}
}

// A call keeps what a view has, for one read of the index or the device.
type call struct {
	ref stripe.Ref
	pin space.Pin
}

// enter begins a call, and leave ends it.
func (v *View) enter() (c call, err error) {
	if err := v.Err(); err != nil {
		return c, err
	}
	ref, ok := v.users.Acquire()
	if !ok {
		return c, *v.ended.Load()
	}
	pin, err := v.s.space.Pin()
	if err != nil {
		v.drop(ref)
	}
	return call{ref, pin}, err
}

func (v *View) leave(c call) {
	v.s.space.Unpin(c.pin)
	v.drop(c.ref)
}

// lookUp reads the live index first and the history after it. A commit writes them
// in the other order, so whatever this sees of a change, it also sees superseded.
func (v *View) lookUp(key, buf []byte) (pointer []byte, found bool, err error) {
	if v.frozen.Load() == nil {
		pointer, found, err = v.s.tree.Get(key, buf)
		if v.s.views.noneSince(v) {
			return pointer, found, err
		}
		switch was, changed, young := v.s.views.lookUp(v, key); {
		case young && changed:
			return was.pointer, was.pointer != nil, was.err
		case young:
			return pointer, found, err
		}
	}
	f := v.frozen.Load()
	if i, changed := f.search(key); changed {
		was := &f.earlier[i]
		return was.pointer, was.pointer != nil, was.err
	}
	return f.tree.Get(key, buf)
}

func (f *frozen) search(key []byte) (i int, found bool) {
	i = sort.Search(len(f.earlier), func(i int) bool { return f.earlier[i].key >= string(key) })
	return i, i < len(f.earlier) && f.earlier[i].key == string(key)
}

// freeze gives a young view its own state. It needs the turn, between two commits.
func (s *Store) freeze(v *View) {
	defer s.removeView(v, false) // The floor may rise only once the hold is in force.
	ref, ok := v.users.Acquire()
	if !ok {
		return
	}
	defer v.drop(ref)
	earlier, _ := s.views.changed(v, keyrange.Range{})
	slices.SortFunc(earlier, byKey)
	v.frozen.Store(&frozen{tree: s.tree.Snapshot(), earlier: earlier, hold: s.space.Hold(s.ledgerBefore(earlier))})
}

// ledgerBefore returns a copy of the ledger in which some keys have their earlier values
// in place of their present ones. It needs the turn, and the caller holds a pin.
func (s *Store) ledgerBefore(earlier []superseded) *datazone.Ledger {
	// The floor has kept the earlier values' blocks from reuse, so only a ledger that was
	// already wrong can object. A present value that cannot be looked up stays counted.
	ledger := s.state.ledger.Clone()
	for _, e := range earlier {
		now, _, _ := s.tree.Peek([]byte(e.key), nil)
		if p, err := s.reader().Zone.Parse(now); err == nil {
			_, _ = ledger.Release(&p, nil)
		}
		if p, err := s.reader().Zone.Parse(e.pointer); err == nil {
			_ = ledger.Claim(&p)
		}
	}
	return ledger
}

// letGo gives up the blocks of values that a view for one reading has read.
func (v *View) letGo(items []index.Item) {
	if !v.once || v.frozen.Load() == nil {
		return
	}
	pointers := make([]datazone.Pointer, len(items))
	for i := range items {
		pointers[i], _ = v.s.Zone().Parse(items[i].Loc) // A bad pointer keeps no block.
	}
	v.s.space.LetGo(v.frozen.Load().hold, pointers)
}

// Moving says that the view's reader is still at work, so that writers wait for it. It
// does not read the clock, which would cost a scan as much as all else that it does for a key.
func (v *View) Moving() {
	if v.once && !v.stepped.Load() {
		v.stepped.Store(true)
	}
}

// stillSince says that the view's reader has not been seen at work since a time.
func (v *View) stillSince(since time.Duration) bool {
	if v.stepped.Swap(false) {
		v.moved.Store(int64(meter.Now()))
	}
	return time.Duration(v.moved.Load()) <= since
}
