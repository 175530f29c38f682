package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// GroupPeak returns the most bytes that were ever charged to a cgroup. That
// includes memory which the kernel could have taken back.
func GroupPeak(dir string) (int64, error) {
	text, err := os.ReadFile(path.Join(dir, "memory.peak"))
	if errors.Is(err, fs.ErrNotExist) {
		text, err = os.ReadFile(path.Join(dir, "memory.max_usage_in_bytes")) // cgroup version 1
	}
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
}

// HeldMemory returns the bytes of this process that the kernel cannot take back
// without swap: its anonymous pages, less those that are marked with MADV_FREE.
func HeldMemory() (int64, error) {
	text, err := os.ReadFile("/proc/self/smaps_rollup")
	if err != nil {
		return 0, err
	}
	kib := map[string]int64{}
	for line := range strings.Lines(string(text)) {
		var (
			name string
			size int64
		)
		if _, err := fmt.Sscanf(line, "%s %d kB", &name, &size); err == nil {
			kib[name] = size
		}
	}
	return (kib["Anonymous:"] - kib["LazyFree:"]) << 10, nil
}

// MapMemory returns memory outside Go's heap, which lasts as long as the process.
func MapMemory(sizeBytes int) ([]byte, error) {
	memory, err := unix.Mmap(-1, 0, sizeBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	return memory, os.NewSyscallError("mmap", err)
}
