// Package blockdev does aligned I/O on a raw block device or a preallocated
// file: direct where that is allowed, through io_uring, or else Linux AIO, or else
// pread and pwrite, and under a lock that keeps other openers out.
//
// This package is not for users of untorn. Its API may change freely between releases.
//
// It is a building block of package untorn, and imports nothing of the module
// but its errors. Calls block, and concurrency comes from making several at once.
// One lock guards each size of idle buffer and one a file's queue, and they never nest.
package blockdev

// BlockSize is the unit of all I/O: every offset, length and buffer address is
// a multiple of it.
const BlockSize = 4096

// A Request is one transfer between Buf and the device at byte Offset. Buf
// comes from [Alloc].
type Request struct {
	Offset int64
	Buf    []byte
}

// A Device is storage addressed in blocks. Its methods are safe for concurrent
// use, and none keeps a Request or its buffer after it returns.
type Device interface {
	// Size returns the device's length in bytes.
	Size() int64
	// Read fills every request's buffer.
	Read(reqs []Request) error
	// Write sends the requests, which must not overlap, and returns once all
	// have completed. They may land in any order. After an error, any part of
	// them may have been written.
	Write(reqs []Request) error
	// Flush makes every write that has completed durable.
	Flush() error
	// Close releases the device and its lock. No other call may be running.
	Close() error
}
