// Package stall makes a device that hangs visible while it hangs. A histogram of
// latency cannot: it learns of a request only when that ends.
//
// A [Watch] knows when each request in flight began. It has no goroutine, and its one
// timer runs only while there are requests, so an idle engine is never woken for it.
//
// It imports only the module's clock. One lock guards each stripe of requests and one
// the timer. They never nest, and none is held while it logs.
package stall

import (
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/internal/base/meter"
)

// Limit is the age at which a request is logged. Only tests change it.
var Limit = 5 * time.Second

// The line is repeated at first after one Limit, then ever more rarely, down to once
// in this many.
const rarest = 12

// A Watch is safe for concurrent use.
type Watch struct {
	log     *slog.Logger
	limit   time.Duration
	stripes [16]stripe

	// armed says that a look is due or under way, so there is never more than one.
	armed atomic.Bool
	// hung is the age that was last logged, or zero if all is well. It belongs to the look.
	hung time.Duration

	mu     sync.Mutex
	timer  *time.Timer
	closed bool
	looks  sync.WaitGroup
}

// A stripe holds some of the requests, so that many cores do not queue for one lock.
type stripe struct {
	mu sync.Mutex
	// began has a place for each request. Those in free hold never.
	began []time.Duration
	free  []int
	_     [72]byte // Two stripes share no cache line.
}

const never = time.Duration(1<<63 - 1)

// New returns a watch with no requests.
func New(log *slog.Logger) *Watch { return &Watch{log: log, limit: Limit} }

// A Request is in flight until its End.
type Request struct {
	stripe *stripe
	place  int
}

// Begin notes a request. It allocates only when more are in flight than ever before.
func (w *Watch) Begin() Request {
	r := w.stripes[rand.N(len(w.stripes))].add(meter.Now())
	if !w.armed.Load() {
		w.arm()
	}
	return r
}

func (s *stripe) add(now time.Duration) Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.free) == 0 {
		s.began = append(s.began, now)
		return Request{s, len(s.began) - 1}
	}
	place := s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	s.began[place] = now
	return Request{s, place}
}

// End notes that the device has answered.
func (r Request) End() {
	r.stripe.mu.Lock()
	defer r.stripe.mu.Unlock()
	r.stripe.began[r.place] = never
	r.stripe.free = append(r.stripe.free, r.place)
}

// Oldest returns the age of the oldest request in flight. It is zero only if there is none.
func (w *Watch) Oldest() time.Duration {
	first := never
	for i := range w.stripes {
		first = min(first, w.stripes[i].first())
	}
	if first == never {
		return 0
	}
	return max(1, meter.Now()-first)
}

func (s *stripe) first() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	first := never
	for _, began := range s.began {
		first = min(first, began)
	}
	return first
}

func (w *Watch) arm() {
	wasArmed := w.armed.Swap(true)
	if !wasArmed {
		w.lookIn(w.limit)
	}
}

func (w *Watch) lookIn(wait time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.closed {
		w.looks.Add(1)
		w.timer = time.AfterFunc(wait, w.look)
	}
}

func (w *Watch) look() {
	defer w.looks.Done()
	age := w.Oldest()
	w.report(age)
	switch {
	case age >= w.limit:
		w.lookIn(w.limit)
	case age > 0:
		w.lookIn(w.limit - age)
	default:
		w.armed.Store(false)
		// A request that began just now may have found the watch still armed.
		if w.Oldest() > 0 {
			w.arm()
		}
	}
}

func (w *Watch) report(age time.Duration) {
	switch {
	case age < w.limit && w.hung > 0:
		w.hung = 0
		w.log.Warn("the device answers again")
	case age >= w.limit && age >= w.hung+min(w.hung, rarest*w.limit):
		w.hung = age
		w.log.Error("the device does not answer: see the kernel's log", "oldest_request", age.Round(time.Millisecond))
	}
}

// Close stops the timer. Nothing is logged once it has returned.
func (w *Watch) Close() {
	w.mu.Lock()
	w.closed = true
	stopped := w.timer != nil && w.timer.Stop()
	w.mu.Unlock()
	if stopped {
		w.looks.Done()
	}
	w.looks.Wait()
}
