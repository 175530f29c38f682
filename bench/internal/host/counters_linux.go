package host

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Describe says what dir is on, and refuses a file system that has no disk.
func Describe(dir string) (Machine, error) {
	var (
		fs     unix.Statfs_t
		name   unix.Utsname
		memory unix.Sysinfo_t
	)
	if err := unix.Statfs(dir, &fs); err != nil {
		return Machine{}, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	m := Machine{CPU: cpuModel(), Cores: runtime.NumCPU(), Go: runtime.Version()}
	switch kind := uint32(fs.Type); kind {
	case unix.TMPFS_MAGIC, unix.RAMFS_MAGIC:
		return Machine{}, fmt.Errorf("%s is in memory, where a sync does nothing: name a folder on a disk", dir)
	case unix.EXT4_SUPER_MAGIC:
		m.FileSystem = "ext4"
	case unix.XFS_SUPER_MAGIC:
		m.FileSystem = "XFS"
	default:
		m.FileSystem = fmt.Sprintf("file system %#x", kind)
	}
	if unix.Uname(&name) == nil {
		m.Kernel = "Linux " + unix.ByteSliceToString(name.Release[:])
	}
	if unix.Sysinfo(&memory) == nil {
		m.MemoryBytes = int64(memory.Totalram) * int64(memory.Unit)
	}
	if device, err := filepath.EvalSymlinks(sysfsDevice(dir)); err == nil {
		m.Disk = filepath.Base(device)
	}
	return m, nil
}

func cpuModel() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // the architecture will do without it
	for line := range strings.Lines(string(info)) {
		if name, model, ok := strings.Cut(line, ":"); ok && strings.TrimSpace(name) == "model name" {
			return strings.TrimSpace(model)
		}
	}
	return runtime.GOARCH
}

// sysfsDevice returns a path that does not exist if dir has no device.
func sysfsDevice(dir string) string {
	var stat unix.Stat_t
	_ = unix.Stat(dir, &stat) // leaves 0:0, which is no device
	return fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev))
}

// Read reads the counters of this process and of the device under dir. The
// device's are used because a process is not charged for the file system's
// journal. They stay zero where there is no device.
func Read(dir string) Counters {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // fails only for a bad argument
	stat, _ := os.ReadFile(sysfsDevice(dir) + "/stat")
	return Counters{time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), parseDiskStat(string(stat))}
}

func parseDiskStat(stat string) DiskCounters {
	const sectorBytes, sectorsRead, sectorsWritten = 512, 2, 6
	fields := strings.Fields(stat)
	if len(fields) <= sectorsWritten {
		return DiskCounters{}
	}
	read, _ := strconv.ParseInt(fields[sectorsRead], 10, 64)
	written, _ := strconv.ParseInt(fields[sectorsWritten], 10, 64)
	return DiskCounters{read * sectorBytes, written * sectorBytes}
}
