//go:build !linux

package blockdev

import (
	"errors"
	"io"
	"os"
	"runtime"
)

// Away from Linux a volume is a regular file, with buffered I/O.

func mapBuffer(n int) []byte { return heapBuffer(n) }

func unmapBuffer([]byte) {}

func measure(f *os.File, raw bool) (int64, error) {
	if raw {
		return 0, errors.New("block devices are supported on Linux only: use a file")
	}
	return f.Seek(0, io.SeekEnd)
}

func setDirect(*os.File, bool) error { return errors.New("direct I/O is used on Linux only") }

func transferAt(f *os.File, dir direction, buf []byte, offset int64) (err error) {
	if dir == reading {
		_, err = f.ReadAt(buf, offset)
	} else {
		_, err = f.WriteAt(buf, offset)
	}
	return err
}

// flush is F_FULLFSYNC on macOS, and FlushFileBuffers on Windows, which refuses
// a read-only handle.
func flush(f *os.File, readOnly bool) error {
	if readOnly && runtime.GOOS == "windows" {
		return nil
	}
	return f.Sync()
}

func dropCache(*os.File) error { return nil }

// preallocate leaves it to the writing of zeros to take the space.
func preallocate(*os.File, int64, int64, bool) error { return nil }

func overwriteInPlace(*os.File) {}

func countAllocations(*os.File) {}

func discard(*os.File, int64, int64) error { return errors.ErrUnsupported }

// queue is never made here.
type queue struct{}

func newQueue(*os.File, bool) (*queue, error) { return nil, errors.New("io_uring is part of Linux") }

func (*queue) do(direction, []Request) error { return errors.ErrUnsupported }

func (*queue) close() {}
