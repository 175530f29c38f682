package main

import (
	"os"

	"golang.org/x/sys/windows"
)

// lockFile locks file until it is closed. Without wait, it fails if another has the lock.
func lockFile(file *os.File, wait bool) error {
	var how uint32 = windows.LOCKFILE_EXCLUSIVE_LOCK
	if !wait {
		how |= windows.LOCKFILE_FAIL_IMMEDIATELY
	}
	return windows.LockFileEx(windows.Handle(file.Fd()), how, 0, 1, 0, new(windows.Overlapped))
}
