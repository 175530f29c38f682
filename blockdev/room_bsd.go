//go:build darwin || freebsd

package blockdev

import (
	"os"

	"golang.org/x/sys/unix"
)

func roomOf(f *os.File) Room {
	var system unix.Statfs_t
	if unix.Fstatfs(int(f.Fd()), &system) != nil {
		return Room{}
	}
	return Room{Total: int64(system.Blocks) * int64(system.Bsize), Free: int64(system.Bavail) * int64(system.Bsize)}
}
