//go:build (linux || darwin) && !race

package tree

import "golang.org/x/sys/unix"

// mapRegion returns memory that the collector does not count, and so does not
// double, or nil if there is none.
func mapRegion(huge bool) []byte {
	mem, err := unix.Mmap(-1, 0, regionBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil
	}
	if huge {
		adviseHugePages(mem)
	}
	return mem
}

func unmapRegion(mem []byte) {
	_ = unix.Munmap(mem) // a failure only leaves the region mapped
}
