//go:build unix

package blockdev

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

// openLocked takes the lock on the descriptor that does the I/O, so that neither
// outlives the other. On a block device that is O_EXCL, which holds across
// device nodes and against mounts.
func openLocked(path string, flag int, raw bool) (*os.File, error) {
	if raw {
		flag |= os.O_EXCL
	}
	f, err := os.OpenFile(path, flag, 0o600)
	if raw && errors.Is(err, unix.EBUSY) {
		return nil, fault.ErrLocked
	}
	if raw && errors.Is(err, unix.EROFS) {
		return nil, errReadOnly
	}
	if err != nil || raw {
		return f, err
	}
	how := unix.LOCK_SH
	if flag&os.O_RDWR != 0 {
		how = unix.LOCK_EX
	}
	err = ignoringEINTR(func() error { return unix.Flock(int(f.Fd()), how|unix.LOCK_NB) })
	if err == nil {
		return f, nil
	}
	_ = f.Close() // Nothing was written.
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fault.ErrLocked
	}
	return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
}

func ignoringEINTR(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// closeWith renames or removes the file while it is still locked, then closes it.
func (f *File) closeWith(change func() error) error {
	return errors.Join(change(), f.Close())
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	if err = dir.Sync(); errors.Is(err, unix.EINVAL) {
		err = nil // This file system has no such call, so there is nothing more to do.
	}
	return errors.Join(err, dir.Close())
}
