package contract

import (
	"fmt"
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

// A host is where facts come from. Tests make one up.
type host struct {
	sysfs   string
	askNVMe func(namespace node, controller string) *Drive
	dmTable func(number uint64) ([]dmTarget, error)
	// given is the device node that the caller named. In a container it may be
	// the only one there is.
	given string

	// These follow the walk down the stack of devices.
	depth         int
	lastPartition sysDir
}

func gather(path string, info fs.FileInfo) Facts {
	return host{sysfs: "/sys", askNVMe: askNVMe, dmTable: dmTable}.gather(path, info)
}

func (h host) gather(path string, info fs.FileInfo) Facts {
	stat := info.Sys().(*syscall.Stat_t)
	if info.Mode().Type() == fs.ModeDevice {
		h.given = path
		return Facts{Path: path, Device: h.numbered(deviceNumber(stat.Rdev))}
	}
	number := deviceNumber(stat.Dev)
	f := Facts{Path: path, File: h.file(path, info.IsDir(), number)}
	switch system := f.File.FileSystem; {
	case system == "tmpfs" || system == "ramfs" || system == "devtmpfs" || system == "rootfs":
		f.Device = Device{Kind: Memory, What: "the file system is " + system}
	case unix.Major(number) == 0:
		f.Device = Device{What: fmt.Sprintf("%s does not show which device holds a file", system)}
	default:
		f.Device = h.numbered(number)
	}
	return f
}

// deviceNumber widens a dev_t, which has 32 bits on some processors.
func deviceNumber[T uint32 | uint64](n T) uint64 { return uint64(n) }

func majorMinor(number uint64) string {
	return fmt.Sprintf("%d:%d", unix.Major(number), unix.Minor(number))
}
