package blockdev

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"unsafe"
)

// maxIdleBytes bounds what the process keeps mapped for reuse.
const maxIdleBytes = 64 << 20

var (
	idleBytes atomic.Int64
	// idle[n] holds buffers whose capacity is 1<<n.
	idle [bits.UintSize]struct {
		sync.Mutex
		bufs [][]byte
	}
)

// Alloc returns an aligned buffer of n bytes with arbitrary contents. It lies
// outside Go's heap, because the kernel holds its address as an integer, and
// must go back through [Free].
func Alloc(n int) []byte {
	shift := bits.Len(uint(max(n, BlockSize) - 1))
	class := &idle[shift]
	class.Lock()
	if last := len(class.bufs) - 1; last >= 0 {
		buf := class.bufs[last]
		class.bufs = class.bufs[:last]
		class.Unlock()
		idleBytes.Add(-int64(cap(buf)))
		return buf[:n]
	}
	class.Unlock()
	return mapBuffer(1 << shift)[:n]
}

// Free takes back a buffer from [Alloc], which may have been cut shorter.
func Free(buf []byte) {
	buf = buf[:cap(buf)]
	if idleBytes.Add(int64(len(buf))) > maxIdleBytes {
		idleBytes.Add(-int64(len(buf)))
		unmapBuffer(buf)
		return
	}
	class := &idle[bits.Len(uint(len(buf)-1))]
	class.Lock()
	class.bufs = append(class.bufs, buf)
	class.Unlock()
}

// heapBuffer serves where memory cannot be mapped.
func heapBuffer(n int) []byte {
	buf := make([]byte, n+BlockSize)
	skip := int(-uintptr(unsafe.Pointer(&buf[0])) % BlockSize)
	return buf[skip : skip+n : skip+n]
}
