package blockdev

import (
	"os"
	"runtime"
	"sync"
	"time"
)

const (
	// soloLanes is enough for the commits in flight.
	soloLanes = 3
	soloDepth = 128
	pumpDepth = 256
	// busyRequests at the device end so often that the pump is never asleep for long.
	busyRequests = 8
)

// A queue lets any number of goroutines do I/O on a few threads.
//
// io_uring reports a completion only when the thread that sent the request next
// runs. Had that thread gone on to another goroutine, which then blocked it, the
// request's caller would wait as long. So a thread that sends a request does
// nothing else until it has completed, in one of two ways:
//
//   - The first few callers each take a lane of their own, and send and wait in one
//     system call. They pay for no hand-over.
//   - The rest park, and leave their calls to the pump: one goroutine that keeps its
//     thread while it has requests out. A crowd thus shares its system calls, and
//     however many wait, only one holds a thread. The pump ends when it has no work.
type queue struct {
	// aio says that the ports are contexts of Linux AIO.
	aio bool
	// soloReads is how many lanes may be in use before a read goes to the pump. A
	// goroutine in a system call keeps one of Go's processors from other work.
	soloReads int
	// mayPoll says that polling would leave a processor for the rest of the program.
	mayPoll bool
	all     []*lane
	bell    bell
	// shared is the pump's lane.
	shared *lane
	pumps  sync.WaitGroup
	// pumpFunc is pump as a value, so that starting it allocates nothing.
	pumpFunc func()

	mu sync.Mutex
	// solo holds the lanes that nobody is using.
	solo   []*lane
	streak streak
	// inbox holds the calls that the pump has yet to see, and unseen counts them.
	inbox  line
	unseen int
	// asleep says that the pump waits in the kernel for one of inFlight requests, or for the bell.
	pumping, asleep bool
	inFlight        int
}

var callPool = sync.Pool{New: func() any { return &call{done: make(chan struct{}, 1)} }}

func newQueue(f *os.File, aio bool) (*queue, error) {
	b, err := newBell()
	if err != nil {
		return nil, err
	}
	processors := runtime.GOMAXPROCS(0)
	q := &queue{aio: aio, bell: b, soloReads: max(1, processors/2), mayPoll: min(processors, runtime.NumCPU()) > 1}
	q.pumpFunc = q.pump
	for n := range soloLanes + 1 {
		depth, b := soloDepth, noBell
		if n == soloLanes {
			depth, b = pumpDepth, q.bell
		}
		var p port
		if aio {
			p, err = newAIO(int32(f.Fd()), depth, b)
		} else {
			p, err = newRing(int32(f.Fd()), depth)
		}
		if err != nil {
			q.close()
			return nil, err
		}
		q.all = append(q.all, newLane(p, depth))
	}
	q.solo, q.shared = append(q.solo, q.all[:soloLanes]...), q.all[soloLanes]
	return q, nil
}

// close closes the ports side by side, since each of AIO's takes the kernel some milliseconds.
func (q *queue) close() {
	q.pumps.Wait()
	var closing sync.WaitGroup
	for _, l := range q.all {
		closing.Add(1)
		go func() {
			defer closing.Done()
			l.port.close()
		}()
	}
	closing.Wait()
	q.bell.close()
}

// do returns when all of reqs have completed, with the first error.
func (q *queue) do(dir direction, reqs []Request) error {
	if len(reqs) == 0 {
		return nil
	}
	c := callPool.Get().(*call)
	defer callPool.Put(c)
	c.dir, c.waiting, c.left, c.err = dir, reqs, len(reqs), nil

	own, start, wake := q.place(c)
	switch {
	case own != nil:
		q.giveBack(own, c, own.run(c))
		return c.err
	case start:
		q.pumps.Add(1)
		go q.pumpFunc()
	case wake:
		q.bell.ring()
	}
	<-c.done
	return c.err
}

// place returns a lane for c. Or else it leaves c to the pump, and says whether
// that must be started or woken.
func (q *queue) place(c *call) (own *lane, start, wake bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	alone := len(q.solo) == soloLanes && !q.pumping
	if !alone {
		q.streak.note(false)
	}
	c.pollable = alone && q.mayPoll && c.smallWrite()
	c.polled = c.pollable && q.streak.polls()
	// A read joins a crowd where there is one, and leaves the lanes to the writes.
	if last := len(q.solo) - 1; last >= 0 && (c.dir != reading || !q.pumping && soloLanes-len(q.solo) < q.soloReads) {
		own, q.solo = q.solo[last], q.solo[:last]
		return own, false, false
	}
	q.inbox.add(c)
	q.unseen++
	// A busy pump is about to wake anyway, and a system call costs more than the rest of a Get.
	canWait := c.dir == reading && q.inFlight >= max(busyRequests, q.unseen+1)
	start, wake = !q.pumping, q.asleep && !canWait
	q.pumping = true
	if wake {
		q.asleep = false
	}
	return nil, start, wake
}

func (q *queue) giveBack(l *lane, c *call, took time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if c.pollable {
		q.streak.note(took < maxPoll)
	}
	q.solo = append(q.solo, l)
}

func (q *queue) pump() {
	defer q.pumps.Done()
	if !q.aio {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
	}
	l := q.shared
	for q.collect() {
		l.fill()
		progress := l.exchange(0)
		for c := l.finished.take(); c != nil; c = l.finished.take() {
			c.done <- struct{}{}
		}
		if !progress && q.fallAsleep() {
			l.port.sleep(q.bell)
		}
	}
}

// collect moves new calls to the pump's lane. If there is no work, it says that the pump must end.
func (q *queue) collect() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for c := q.inbox.take(); c != nil; c = q.inbox.take() {
		q.shared.starved.add(c)
	}
	q.unseen, q.asleep, q.pumping = 0, false, !q.shared.idle()
	return q.pumping
}

// fallAsleep says whether the pump may sleep, which it may not if a call has come meanwhile.
func (q *queue) fallAsleep() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.asleep, q.inFlight = q.unseen == 0, q.shared.inFlight()
	return q.asleep
}
