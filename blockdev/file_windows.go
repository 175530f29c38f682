package blockdev

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/windows"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

func openLocked(path string, flag int, _ bool) (*os.File, error) {
	f, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	how := uint32(windows.LOCKFILE_FAIL_IMMEDIATELY)
	if flag&os.O_RDWR != 0 {
		how |= windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	// Locks are mandatory here, so take a byte that no volume reaches.
	at := windows.Overlapped{OffsetHigh: 1<<31 - 1}
	if err = windows.LockFileEx(windows.Handle(f.Fd()), how, 0, 1, 0, &at); err == nil {
		return f, nil
	}
	_ = f.Close() // Nothing was written.
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return nil, fault.ErrLocked
	}
	return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
}

// closeWith closes the file, then renames or removes it. Windows refuses both
// while anyone has it open, which is the protection that the lock gave.
func (f *File) closeWith(change func() error) error {
	if err := f.Close(); err != nil {
		return err
	}
	return change()
}

// syncDir has no counterpart: flushing a file also commits NTFS's log.
func syncDir(string) error { return nil }

// nameless is never true: Windows does not delete a file that is open.
func nameless(fs.FileInfo) bool { return false }
