package cache

import (
	"os"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mapPages returns zeros outside Go's heap, or nil if the system has none to give. With huge,
// the memory is aligned to huge pages and asks for them.
func mapPages(bytes int64, huge bool) (mem []byte, unmap func()) {
	slack := int64(0)
	if huge {
		slack = hugePageBytes
	}
	all, err := unix.Mmap(-1, 0, int(bytes+slack), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		return nil, nil
	}
	// All advice is optional. The first keeps the users' values, and gigabytes of them, out of core dumps.
	_ = unix.Madvise(all, unix.MADV_DONTDUMP)
	skip := int64(0)
	if huge {
		_ = unix.Madvise(all, unix.MADV_HUGEPAGE)
		skip = int64(-uintptr(unsafe.Pointer(&all[0])) % hugePageBytes)
	} else {
		_ = unix.Madvise(all, unix.MADV_NOHUGEPAGE)
	}
	return all[skip:][:bytes], func() { _ = unix.Munmap(all) }
}

// offerPages lets the kernel take pages back whenever it needs them. A page that was taken
// reads as zeros. A write to a page withdraws the offer. It says whether the kernel accepted.
func offerPages(mem []byte) bool { return unix.Madvise(mem, unix.MADV_FREE) == nil }

// dropPages gives pages back at once. They stay mapped, and read as zeros.
func dropPages(mem []byte) { _ = unix.Madvise(mem, unix.MADV_DONTNEED) }

// Reclaimable says whether the kernel can take the cache's memory back. It cannot if it lacks MADV_FREE
// or the process has locked its memory. Where a limit counts what is mapped, and not what is in use,
// taking pages back would not help a program that runs into that limit.
func Reclaimable() bool {
	for _, resource := range []int{unix.RLIMIT_AS, unix.RLIMIT_DATA} {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil && limit.Cur != unix.RLIM_INFINITY {
			return false
		}
	}
	page, unmap := mapPages(int64(os.Getpagesize()), false)
	if page == nil {
		return false
	}
	defer unmap()
	return offerPages(page) && !strictOvercommit()
}

var strictOvercommit = sync.OnceValue(func() bool {
	mode, _ := os.ReadFile("/proc/sys/vm/overcommit_memory")
	return strings.TrimSpace(string(mode)) == "2"
})
