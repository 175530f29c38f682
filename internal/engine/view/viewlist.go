package view

import (
	"iter"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/internal/base/stripe"
)

// The two lists that a view can be in. A view is live until it is frozen.
const (
	all = iota
	live
)

// viewLists has the open views. Each stripe has lists of its own, so that readers on different
// processors open and close views without waiting for each other.
type viewLists struct {
	// used has a bit for each stripe that may have a view.
	used    atomic.Uint64
	stripes stripe.Array[stripeLists]
}

type stripeLists struct {
	mu sync.Mutex
	of [2]viewList
}

// add lists v at the latest moment. It loads that moment only once inUse would find v's stripe. So
// whoever has made a commit visible, and then looks for older views, cannot overlook one.
func (l *viewLists) add(v *View, latest *atomic.Pointer[moment]) {
	v.stripe = stripe.Mine()
	lists := l.stripes.At(v.stripe)
	lists.mu.Lock()
	defer lists.mu.Unlock()
	if bit := uint64(1) << v.stripe; l.used.Load()&bit == 0 {
		l.used.Or(bit)
	}
	v.moment = *latest.Load()
	lists.of[all].add(&v.links[all], v)
	lists.of[live].add(&v.links[live], v)
}

// takeLive takes the views whose moments lie before a journal block off the live list.
func (l *viewLists) takeLive(before uint64) (taken []*View) {
	for lists := range l.inUse() {
		for list := &lists.of[live]; list.first != nil && list.first.view.seq < before; list.remove(list.first) {
			taken = append(taken, list.first.view)
		}
	}
	return taken
}

// stalled returns the oldest view that is open and has not moved on since a time.
func (l *viewLists) stalled(since time.Duration) (oldest *View) {
	for lists := range l.inUse() {
		for link := lists.of[all].first; link != nil; link = link.next {
			if v := link.view; v.ended.Load() == nil && (v.givesWay.Load() || v.stillSince(since)) && v.olderThan(oldest) {
				oldest = v
			}
		}
	}
	return oldest
}

// remove takes v off the live list and, if it has ended, off the other.
func (l *viewLists) remove(v *View, ended bool) {
	lists := l.stripes.At(v.stripe)
	lists.mu.Lock()
	defer lists.mu.Unlock()
	lists.of[live].remove(&v.links[live])
	if ended {
		lists.of[all].remove(&v.links[all])
	}
}

// inUse yields the stripes that have a view, each under its lock.
func (l *viewLists) inUse() iter.Seq[*stripeLists] {
	return func(yield func(*stripeLists) bool) {
		for used, more := l.used.Load(), true; used != 0 && more; used &= used - 1 {
			i := bits.TrailingZeros64(used)
			lists := l.stripes.At(stripe.Index(i))
			lists.mu.Lock()
			if lists.of[all].count > 0 {
				more = yield(lists)
			} else {
				l.used.And(^(1 << i))
			}
			lists.mu.Unlock()
		}
	}
}

// oldest returns the oldest view of one kind of list, or nil.
func (l *viewLists) oldest(kind int) (oldest *View) {
	for lists := range l.inUse() {
		if first := lists.of[kind].first; first != nil && first.view.olderThan(oldest) {
			oldest = first.view
		}
	}
	return oldest
}

func (v *View) olderThan(other *View) bool {
	return other == nil || v.commit < other.commit || v.commit == other.commit && v.opened < other.opened
}

func (l *viewLists) count() (n int) {
	for lists := range l.inUse() {
		n += lists.of[all].count
	}
	return n
}

// A viewList holds views, oldest first. Its links lie in the views, so that a
// transaction's view takes one allocation. The zero value is empty.
type viewList struct {
	first, last *viewLink
	count       int
}

// A viewLink is a view's place in one list. view is nil while it has none.
type viewLink struct {
	view           *View
	previous, next *viewLink
}

func (l *viewList) add(link *viewLink, v *View) {
	*link = viewLink{view: v, previous: l.last}
	if l.last == nil {
		l.first = link
	} else {
		l.last.next = link
	}
	l.last = link
	l.count++
}

// remove does nothing to a link that is in no list.
func (l *viewList) remove(link *viewLink) {
	if link.view == nil {
		return
	}
	if link.previous == nil {
		l.first = link.next
	} else {
		link.previous.next = link.next
	}
	if link.next == nil {
		l.last = link.previous
	} else {
		link.next.previous = link.previous
	}
	*link = viewLink{}
	l.count--
}
