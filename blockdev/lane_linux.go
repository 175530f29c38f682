package blockdev

import (
	"errors"
	"io"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxResends bounds how often a request that the kernel turned away, without
	// the device having failed it, is sent again.
	maxResends = 100
	// maxTransfer is the most bytes of a request that are sent at once.
	maxTransfer = 1 << 30
)

// errShortage says that the kernel can take no requests for the moment.
var errShortage = errors.New("the kernel is short of resources")

// A port is one of the kernel's two ways to take many requests at once: an
// io_uring, or a context of Linux AIO. One goroutine uses it at a time, and keeps
// no more requests in it than its depth.
type port interface {
	// push queues a request for the next enter. Its completion will bear the id.
	push(id int, dir direction, r Request)
	// enter sends what is queued, then sleeps until there are wait completions.
	// Any error but errShortage is final.
	enter(wait int) error
	// pop takes a completion, if enter has seen one. The result is a count of bytes, or minus an errno.
	pop() (id int, result int32, ok bool)
	// sleep returns once there may be a completion, or the bell has been rung.
	// It is for a port that was made with that bell.
	sleep(b bell)
	close()
}

// A call is one Read or Write.
type call struct {
	dir     direction
	waiting []Request // not yet in a slot
	left    int       // not yet completed
	err     error
	// pollable says that it is a small write with the queue to itself. See [streak].
	pollable, polled bool
	// next links the calls that wait in line.
	next *call
	// done is signalled if the call went through the pump.
	done chan struct{}
}

// A line is a queue of calls.
type line struct{ first, last *call }

func (l *line) add(c *call) {
	if l.first == nil {
		l.first = c
	} else {
		l.last.next = c
	}
	l.last = c
}

func (l *line) take() *call {
	c := l.first
	if c != nil {
		l.first, c.next = c.next, nil
	}
	return c
}

// A slot is a request that the kernel has. Its index is the request's id.
type slot struct {
	Request
	call    *call
	resends int
}

// A lane carries calls through a port. One goroutine uses it at a time.
type lane struct {
	port  port
	slots []slot
	free  []int
	// starved calls have requests that still wait for a slot, and finished ones have no more to wait for.
	starved, finished line
	broken            error
}

func newLane(p port, depth int) *lane {
	l := &lane{port: p, slots: make([]slot, depth), free: make([]int, depth)}
	for id := range l.free {
		l.free[id] = id
	}
	return l
}

func (l *lane) inFlight() int { return len(l.slots) - len(l.free) }

func (l *lane) idle() bool { return l.inFlight() == 0 && l.starved.first == nil }

// run carries out one call, and says how long that took. Its thread does nothing else meanwhile.
func (l *lane) run(c *call) time.Duration {
	start := time.Now()
	l.starved.add(c)
	if c.polled {
		// Outside a system call, the thread could be given to another goroutine.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
	}
	for l.finished.take() == nil {
		l.fill()
		if c.polled && time.Since(start) < maxPoll {
			l.exchange(0)
		} else {
			l.exchange(l.inFlight())
		}
	}
	return time.Since(start)
}

// fill gives the free slots to the oldest calls.
func (l *lane) fill() {
	for c := l.starved.first; c != nil && len(l.free) > 0; c = l.starved.first {
		id := l.free[len(l.free)-1]
		l.free = l.free[:len(l.free)-1]
		l.slots[id] = slot{Request: c.waiting[0], call: c}
		if l.broken == nil {
			l.port.push(id, c.dir, c.waiting[0])
		}
		c.waiting = c.waiting[1:]
		if len(c.waiting) == 0 {
			c.waiting = nil
			l.starved.take()
		}
	}
}

// exchange sends what is queued, waits for that many completions, and takes in all
// that there are. It says whether there were any.
func (l *lane) exchange(wait int) (progress bool) {
	if l.broken == nil {
		l.enter(wait)
	}
	if l.broken != nil {
		// The port was closed or forbidden under us, and will report nothing more.
		for id := range l.slots {
			if l.slots[id].call != nil {
				l.release(id, l.broken)
			}
		}
		return true
	}
	for id, result, ok := l.port.pop(); ok; id, result, ok = l.port.pop() {
		progress = true
		s := &l.slots[id]
		if again, err := s.advance(result); again {
			l.port.push(id, s.call.dir, s.Request)
		} else {
			l.release(id, err)
		}
	}
	return progress
}

func (l *lane) enter(wait int) {
	err := l.port.enter(wait)
	for errors.Is(err, errShortage) {
		time.Sleep(time.Millisecond)
		err = l.port.enter(wait)
	}
	l.broken = err
}

func (l *lane) release(id int, err error) {
	s := &l.slots[id]
	c := s.call
	if err != nil && c.err == nil {
		c.err = c.dir.failed(s.Offset, err)
	}
	*s = slot{}
	l.free = append(l.free, id)
	c.left--
	if c.left == 0 {
		l.finished.add(c)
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
