package frombolt

import "golang.org/x/sys/unix"

// Advice changes only speed and memory, so its errors are dropped.

// readAhead undoes bbolt's MADV_RANDOM, with which each page of a file that is not cached is a read of its own.
func readAhead(data []byte) { _ = unix.Madvise(data, unix.MADV_NORMAL) }

// unmapPages leaves data readable: a later read maps the file's pages again.
func unmapPages(data []byte) { _ = unix.Madvise(data, unix.MADV_DONTNEED) }
