package blockdev

import (
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	queueDepth = 256
	// maxResends bounds how often a request that the kernel turned away, without
	// the device having failed it, is sent again.
	maxResends = 100
	// busyReads at the device end so often that the reaper is never asleep for long.
	busyReads = 8
)

// A queue lets any number of goroutines share one ring, with no goroutine of its
// own. One caller at a time is the reaper: it enters the kernel for all, wakes
// those whose requests are done, and passes the role on when its own are. So a
// lone caller pays for no hand-over, a crowd shares its system calls, and however
// many wait, only one holds a thread.
type queue struct {
	ring *ring
	fd   int32

	mu    sync.Mutex
	slots [queueDepth]slot
	free  []uint16
	reads int // the slots that hold a read, sent or not
	// calls are those under way, oldest first. From starved on, they have
	// requests that are still waiting for a slot.
	calls   call
	starved *call
	reaping bool
	// asleep says that the reaper is waiting in the kernel, and will not see new requests.
	asleep bool
	broken error
}

// A slot is a request that the kernel has. Its number is the request's user data.
type slot struct {
	Request
	call    *call
	resends int
}

// A call is one Read or Write.
type call struct {
	prev, next *call
	dir        direction
	waiting    []Request // not yet in a slot
	left       int       // not yet completed
	err        error
	parked     bool
	// wake says true to make the caller the reaper, and false when it is done.
	wake chan bool
}

var callPool = sync.Pool{New: func() any { return &call{wake: make(chan bool, 1)} }}

func newQueue(f *os.File) (*queue, error) {
	r, err := newRing(queueDepth)
	if err != nil {
		return nil, err
	}
	q := &queue{ring: r, fd: int32(f.Fd())}
	q.calls.prev, q.calls.next, q.starved = &q.calls, &q.calls, &q.calls
	for i := range uint16(queueDepth) {
		q.free = append(q.free, i)
	}
	return q, nil
}

func (q *queue) close() { q.ring.close() }

// do returns when all of reqs have completed, with the first error.
func (q *queue) do(dir direction, reqs []Request) error {
	if len(reqs) == 0 {
		return nil
	}
	c := callPool.Get().(*call)
	defer callPool.Put(c)
	c.dir, c.waiting, c.left, c.err = dir, reqs, len(reqs), nil

	q.mu.Lock()
	if q.broken != nil {
		defer q.mu.Unlock()
		return q.broken
	}
	q.add(c)
	if q.reaping {
		c.parked = true
		if q.asleep && (dir != reading || !q.readCanWait()) {
			q.send()
		}
		q.mu.Unlock()
		if reaper := <-c.wake; !reaper {
			return c.err
		}
		q.mu.Lock()
	}
	q.reapUntilDone(c)
	q.mu.Unlock()
	return c.err
}

// readCanWait leaves a read for the reaper to send with others, while the device
// has more to do than that. A system call costs more than the rest of a Get.
func (q *queue) readCanWait() bool {
	unsent := int(q.ring.unsent())
	return q.reads-unsent >= max(busyReads, unsent+1)
}

func (q *queue) add(c *call) {
	c.prev, c.next = q.calls.prev, &q.calls
	c.prev.next, c.next.prev = c, c
	if q.starved == &q.calls {
		q.starved = c
	}
	q.fillSlots()
}

func (q *queue) fillSlots() {
	for q.starved != &q.calls && len(q.free) > 0 {
		c, n := q.starved, q.free[len(q.free)-1]
		q.free = q.free[:len(q.free)-1]
		q.slots[n] = slot{Request: c.waiting[0], call: c}
		q.push(n)
		if c.dir == reading {
			q.reads++
		}
		if c.waiting = c.waiting[1:]; len(c.waiting) == 0 {
			c.waiting, q.starved = nil, c.next
		}
	}
}

func (q *queue) push(n uint16) {
	s := &q.slots[n]
	sqe := submission{
		opcode: opWrite, fd: q.fd, offset: uint64(s.Offset), userData: uint64(n),
		addr: uint64(uintptr(unsafe.Pointer(&s.Buf[0]))), length: uint32(min(len(s.Buf), 1<<30)),
	}
	switch s.call.dir {
	case reading:
		sqe.opcode = opRead
	case writingDSync:
		sqe.rwFlags = unix.RWF_DSYNC
	}
	q.ring.push(sqe)
}

func (q *queue) reapUntilDone(c *call) {
	q.reaping = true
	for c.left > 0 {
		q.send()
		if q.broken == nil && !q.ring.hasCompletion() {
			q.asleep = true
			q.enter(0, 1)
			q.asleep = false
		}
		for q.broken == nil && q.ring.hasCompletion() {
			q.complete(q.ring.pop())
		}
		q.fillSlots()
	}
	q.send()
	// The newest call is likely to be done last, so the role changes hands least.
	heir := q.calls.prev
	if q.reaping = heir != &q.calls; q.reaping {
		heir.parked = false
		heir.wake <- true
	}
}

// send hands every queued request to the kernel.
func (q *queue) send() {
	for q.broken == nil && q.ring.unsent() > 0 {
		q.enter(q.ring.unsent(), 0)
	}
}

// enter makes the system call with the lock released.
func (q *queue) enter(submit, wait uint32) {
	q.mu.Unlock()
	errno := q.ring.enter(submit, wait)
	shortage := errno == unix.EAGAIN || errno == unix.EBUSY || errno == unix.ENOMEM
	if shortage {
		time.Sleep(time.Millisecond)
	}
	q.mu.Lock()
	if errno != 0 && errno != unix.EINTR && !shortage {
		q.fail(fmt.Errorf("io_uring_enter: %w", errno))
	}
}

// fail ends every call: the ring's descriptor was closed or forbidden under us.
func (q *queue) fail(err error) {
	q.broken, q.starved = err, &q.calls
	for c := q.calls.next; c != &q.calls; c = q.calls.next {
		c.err, c.left = err, 0
		c.finish()
	}
}

func (q *queue) complete(done completion) {
	n := uint16(done.userData)
	s := &q.slots[n]
	c := s.call
	again, err := s.advance(done.result)
	if again {
		q.push(n)
		return
	}
	if err != nil && c.err == nil {
		c.err = c.dir.failed(s.Offset, err)
	}
	if c.dir == reading {
		q.reads--
	}
	*s = slot{}
	q.free = append(q.free, n)
	if c.left--; c.left == 0 {
		c.finish()
	}
}

// advance takes in the kernel's result, and says whether to send what is left.
// That is no retry of a failed write: these errors mean that the request never
// reached the device, as when the thread that sent it has exited.
func (s *slot) advance(result int32) (again bool, err error) {
	switch errno := syscall.Errno(-result); {
	case result > 0:
		s.Buf, s.Offset = s.Buf[result:], s.Offset+int64(result)
		return len(s.Buf) > 0, nil
	case result == 0:
		return false, io.ErrUnexpectedEOF
	case errno == unix.ECANCELED, errno == unix.EINTR, errno == unix.EAGAIN, errno == unix.EFAULT:
		s.resends++
		return s.resends <= maxResends, errno
	default:
		return false, errno
	}
}

func (c *call) finish() {
	c.prev.next, c.next.prev = c.next, c.prev
	if c.parked {
		c.parked = false
		c.wake <- false
	}
}
