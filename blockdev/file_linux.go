package blockdev

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func measure(f *os.File, raw bool) (int64, error) {
	if raw {
		sector, err := unix.IoctlGetUint32(int(f.Fd()), unix.BLKSSZGET)
		if err != nil {
			return 0, fmt.Errorf("ask for the sector size: %w", err)
		}
		if sector > BlockSize {
			return 0, fmt.Errorf("its sectors have %d bytes, so writing one %d-byte block would rewrite others: "+
				"format the device with smaller sectors", sector, BlockSize)
		}
	}
	return f.Seek(0, io.SeekEnd)
}

func setDirect(f *os.File, on bool) error {
	flags, err := unix.FcntlInt(f.Fd(), unix.F_GETFL, 0)
	if err == nil {
		if flags &^= unix.O_DIRECT; on {
			flags |= unix.O_DIRECT
		}
		_, err = unix.FcntlInt(f.Fd(), unix.F_SETFL, flags)
	}
	if err != nil {
		return fmt.Errorf("O_DIRECT was refused: %w", err)
	}
	return nil
}

// transferAt moves all of buf with pread or pwrite.
func transferAt(f *os.File, dir direction, buf []byte, offset int64) error {
	fd := int(f.Fd())
	for len(buf) > 0 {
		var n int
		var err error
		switch dir {
		case reading:
			n, err = unix.Pread(fd, buf, offset)
		case writing:
			n, err = unix.Pwrite(fd, buf, offset)
		case writingDSync:
			n, err = unix.Pwritev2(fd, [][]byte{buf}, offset, unix.RWF_DSYNC)
		}
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case n == 0:
			return io.ErrUnexpectedEOF
		default:
			buf, offset = buf[n:], offset+int64(n)
		}
	}
	return nil
}

func flush(f *os.File, readOnly bool) error {
	err := unix.Fdatasync(int(f.Fd()))
	for errors.Is(err, unix.EINTR) {
		err = unix.Fdatasync(int(f.Fd()))
	}
	if readOnly && (errors.Is(err, unix.EROFS) || errors.Is(err, unix.EINVAL)) {
		return nil // Read-only media have nothing to flush.
	}
	return err
}

func dropCache(f *os.File) error {
	return unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED)
}

func preallocate(f *os.File, from, size int64, keepLength bool) error {
	// Look first: a doomed fallocate fills the file system for everyone before it fails.
	var fsStat unix.Statfs_t
	var stat unix.Stat_t
	if unix.Fstatfs(int(f.Fd()), &fsStat) == nil && unix.Fstat(int(f.Fd()), &stat) == nil && fsStat.Blocks > 0 {
		free := int64(fsStat.Bavail) * int64(fsStat.Frsize) //nolint:unconvert // its type depends on the architecture
		if need := size - stat.Blocks*512; need > free {
			return fmt.Errorf("%w: the file system has %d bytes free; make room or choose a smaller size",
				syscall.ENOSPC, free)
		}
	}
	var mode uint32
	if keepLength {
		mode = unix.FALLOC_FL_KEEP_SIZE
	}
	err := ignoringEINTR(func() error { return unix.Fallocate(int(f.Fd()), mode, from, size-from) })
	if errors.Is(err, unix.EOPNOTSUPP) {
		return nil // Writing the zeros takes the space instead.
	}
	return err
}
