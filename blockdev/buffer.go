package blockdev

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"unsafe"
)

// LimitIdle bounds what the process keeps mapped for reuse, from 8 to 64 MiB. Past the bound, the buffers
// that have been idle longest go, so the pool follows the sizes that are in use now.
func LimitIdle(bytes int64) {
	idleCut.Store(maxIdleBytes - min(max(bytes, minIdleBytes), maxIdleBytes))
}

const minIdleBytes, maxIdleBytes = 8 << 20, 64 << 20

func idleLimit() int64 { return maxIdleBytes - idleCut.Load() }

var (
	// idleCut is how far [LimitIdle] has lowered the bound on idleBytes.
	idleBytes, idleCut atomic.Int64
	// mapped counts the buffers ever mapped. It is the clock by which idle ones age.
	mapped atomic.Uint64
	// idle[n] holds buffers whose capacity is 1<<n.
	idle [bits.UintSize]shelf
)

// A shelf holds idle buffers of one size, the oldest first.
type shelf struct {
	mu   sync.Mutex
	bufs []idleBuffer
}

type idleBuffer struct {
	buf   []byte
	since uint64
}

// Alloc returns an aligned buffer of n bytes with arbitrary contents. It lies
// outside Go's heap, because the kernel holds its address as an integer, and
// must go back through [Free].
func Alloc(n int) []byte {
	shift := bits.Len(uint(max(n, BlockSize) - 1))
	if buf := idle[shift].takeNewest(); buf != nil {
		idleBytes.Add(-int64(len(buf)))
		return buf[:n]
	}
	mapped.Add(1)
	return mapBuffer(1 << shift)[:n]
}

// Free takes back a buffer from [Alloc], which may have been cut shorter.
func Free(buf []byte) {
	buf = buf[:cap(buf)]
	if int64(len(buf)) > idleLimit()/2 {
		unmapBuffer(buf)
		return
	}
	idle[bits.Len(uint(len(buf)-1))].put(idleBuffer{buf, mapped.Load()})
	for total := idleBytes.Add(int64(len(buf))); total > idleLimit(); {
		old := stalest().takeOldest()
		if old == nil {
			return // Another goroutine has just taken it, which makes room as well.
		}
		total = idleBytes.Add(-int64(len(old)))
		unmapBuffer(old)
	}
}

// stalest returns the shelf with the oldest buffer, and of several, that of the largest size.
func stalest() *shelf {
	found, oldest := &idle[0], ^uint64(0)
	for n := range idle {
		if since, ok := idle[n].oldest(); ok && since <= oldest {
			found, oldest = &idle[n], since
		}
	}
	return found
}

func (s *shelf) put(b idleBuffer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bufs = append(s.bufs, b)
}

func (s *shelf) oldest() (since uint64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.bufs) == 0 {
		return 0, false
	}
	return s.bufs[0].since, true
}

func (s *shelf) takeNewest() (buf []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.bufs) - 1; last >= 0 {
		buf = s.bufs[last].buf
		s.bufs[last], s.bufs = idleBuffer{}, s.bufs[:last]
	}
	return buf
}

func (s *shelf) takeOldest() (buf []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.bufs) > 0 {
		buf = s.bufs[0].buf
		s.bufs[0], s.bufs = idleBuffer{}, s.bufs[1:]
	}
	return buf
}

// heapBuffer serves where memory cannot be mapped.
func heapBuffer(n int) []byte {
	buf := make([]byte, n+BlockSize)
	skip := int(-uintptr(unsafe.Pointer(&buf[0])) % BlockSize)
	return buf[skip : skip+n : skip+n]
}
