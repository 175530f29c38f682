package view

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/internal/base/stripe"
	"github.com/untorn-kv/untorn/internal/engine/space"
)

// A View reads the volume as it was after one commit. It is safe for concurrent use.
type View struct {
	s      *Source
	opened time.Duration
	// once says that each value is read at most once, so that the view can let go of it.
	once bool
	// moved is when such a view was last seen to move, and when any other was opened.
	moved atomic.Int64
	// stepped says that such a view has handed out a value since then.
	stepped atomic.Bool
	// givesWay says that writers do not wait for the view.
	givesWay atomic.Bool
	// users counts the calls that are running. The view is their owner until it has ended.
	users stripe.Refs
	ended atomic.Pointer[error]
	// base is nil until the view is frozen.
	base atomic.Pointer[base]
	// aheadBytes is the view's part of the Source's, and negative once the view has been released.
	aheadBytes atomic.Int64

	// These are set when the view opens, and the links need the lock of their stripe.
	moment
	now    int64
	stripe stripe.Index
	links  [2]viewLink
}

// View opens a view of the present. With once, each value may be read only once, by
// a [Cursor], and the view then keeps no block for it.
func (s *Source) View(once bool) (*View, error) {
	v := &View{s: s, once: once, opened: meter.Now()}
	v.moved.Store(int64(v.opened))
	if err := s.health.Read(); err != nil {
		return nil, err
	}
	s.views.add(v, &s.latest)
	v.now = s.Now()
	return v, nil
}

// briefly calls read with a view of the present. It does so again if that view expires before read has begun.
func (s *Source) briefly(read func(*View) error) error {
	for {
		v, err := s.View(false)
		if err != nil {
			return err
		}
		err = read(v)
		if v.End(fault.ErrEnded); !errors.Is(err, fault.ErrExpired) {
			return err
		}
	}
}

// Commit returns the ID of the last commit that v shows.
func (v *View) Commit() uint64 { return v.commit }

// Seq returns the last journal block that v shows. No entry that v shows has a later version.
func (v *View) Seq() uint64 { return v.seq }

// Now returns the time by which v's values expire, in nanoseconds since 1970.
func (v *View) Now() int64 { return v.now }

// SetNow changes that time. It must come before the first read.
func (v *View) SetNow(now int64) { v.now = now }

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
	v.s.views.remove(v, true)
	if b := v.base.Load(); b == nil {
		v.s.signalEnd()
	} else if b.views.Add(-1) == 0 {
		v.s.state.Thaw(b.Frozen)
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

// Device returns the volume's device, on which each read is a call on v. So Close waits for one read at a time.
func (v *View) Device() blockdev.Device { return viewDevice{v.s.state.Reader().Dev, v} }

type viewDevice struct {
	blockdev.Device
	view *View
}

func (d viewDevice) Read(reqs []blockdev.Request) error {
	call, err := d.view.enter()
	if err != nil {
		return err
	}
	defer d.view.leave(call)
	defer d.view.Moving()
	return d.Device.Read(reqs)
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
