package refit

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func unshare(path string, offset, length int64) error {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_UNSHARE_RANGE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
	}
	return errors.Join(os.NewSyscallError("unshare extents", err), f.Close())
}
