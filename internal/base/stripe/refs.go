package stripe

import "sync/atomic"

// Refs counts the users of something that one owner has. It starts as a single counter, and
// spreads over the stripes once two users have collided on that counter.
//
// The zero value counts only the owner. Of all the calls to Disown and Release, exactly one
// reports that the last user has gone.
type Refs struct {
	// shared is one less than the sum of the owner, the users that have no stripe, and the
	// stripes that are still open or in use.
	shared  atomic.Int64
	stripes atomic.Pointer[Array[atomic.Int64]]
}

// A Ref is one user's reference.
type Ref struct {
	// stripe is nil for a reference that the shared counter has.
	stripe *atomic.Int64
}

// closed is added to a stripe's count once the stripe takes no new user.
const closed = 1 << 62

// disowned takes the place of the stripes once the owner has left. All of its stripes are closed.
var disowned = func() *Array[atomic.Int64] {
	a := new(Array[atomic.Int64])
	for count := range a.All() {
		count.Store(closed)
	}
	return a
}()

// Acquire adds a user. It fails only if the last one has gone.
func (r *Refs) Acquire() (ref Ref, ok bool) {
	if stripes := r.stripes.Load(); stripes != nil {
		count := stripes.Mine()
		for n := count.Load(); n < closed; n = count.Load() {
			if count.CompareAndSwap(n, n+1) {
				return Ref{count}, true
			}
		}
	}
	for collided := false; ; collided = true {
		n := r.shared.Load()
		if n < 0 {
			return Ref{}, false
		}
		if r.shared.CompareAndSwap(n, n+1) {
			if collided {
				r.spread()
			}
			return Ref{}, true
		}
	}
}

// spread opens the stripes. The caller has a reference, so the count cannot end here.
func (r *Refs) spread() {
	if r.stripes.Load() != nil {
		return
	}
	r.shared.Add(Count)
	if !r.stripes.CompareAndSwap(nil, new(Array[atomic.Int64])) {
		r.shared.Add(-Count)
	}
}

// Release removes a user, and says whether it was the last.
func (r *Refs) Release(ref Ref) (last bool) {
	if ref.stripe != nil && ref.stripe.Add(-1) != closed {
		return false
	}
	return r.shared.Add(-1) < 0
}

// Disown removes the owner, and says whether no user is left. It is called once.
func (r *Refs) Disown() (last bool) {
	leaving := int64(1)
	if stripes := r.stripes.Swap(disowned); stripes != nil {
		for count := range stripes.All() {
			if count.Add(closed) == closed {
				leaving++
			}
		}
	}
	return r.shared.Add(-leaving) < 0
}
