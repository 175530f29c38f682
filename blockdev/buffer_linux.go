package blockdev

import "golang.org/x/sys/unix"

const hugePageSize = 2 << 20

func mapBuffer(n int) []byte {
	buf, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return heapBuffer(n)
	}
	if n >= hugePageSize && idleLimit() == maxIdleBytes {
		// A huge page is pinned at once and travels as one segment. But all of it is resident however
		// little is used, so a process that is short of memory does without. It is only advice.
		_ = unix.Madvise(buf, unix.MADV_HUGEPAGE)
	}
	return buf
}

func unmapBuffer(buf []byte) {
	_ = unix.Munmap(buf) // It refuses only a heapBuffer, which the collector takes.
}
