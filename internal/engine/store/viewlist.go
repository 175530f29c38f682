package store

import (
	"iter"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/untorn-kv/untorn/internal/base/stripe"
)

// The two lists that a view can be in.
const (
	all = iota
	young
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

// add lists v at a moment, unless there is none. It loads the moment only once inUse would find v's stripe. So a
// commit that withdraws the moment and then looks for views cannot overlook one that got it.
func (l *viewLists) add(v *View, from *atomic.Pointer[moment]) bool {
	v.stripe = stripe.Mine()
	lists := l.stripes.At(v.stripe)
	lists.mu.Lock()
	defer lists.mu.Unlock()
	if bit := uint64(1) << v.stripe; l.used.Load()&bit == 0 {
		l.used.Or(bit)
	}
	m := from.Load()
	if m == nil {
		return false
	}
	v.moment = *m
	lists.of[all].add(&v.links[all], v)
	lists.of[young].add(&v.links[young], v)
	return true
}

// remove takes v off the young list and, if it has ended, off the other.
func (l *viewLists) remove(v *View, ended bool) {
	lists := l.stripes.At(v.stripe)
	lists.mu.Lock()
	defer lists.mu.Unlock()
	lists.of[young].remove(&v.links[young])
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
	return other == nil || v.at.commit < other.at.commit || v.at.commit == other.at.commit && v.opened < other.opened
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
