package frombolt

import (
	"slices"
	"unsafe"
)

// The mapping is released in regions, once a pass has touched maxRegions of them.
const (
	regionBytes = 2 << 20
	maxRegions  = 8
)

// A mapping is bbolt's map of its file. Each page of it that has been read counts as the process's resident
// memory, so a pass tells the mapping what it reads, and the mapping hands those pages back to the page cache.
type mapping struct {
	data []byte
	// touched has the regions that have been read since the last release.
	touched []uintptr
	// released counts the regions that have been released since all of the mapping was.
	released int
}

func newMapping(data []byte) mapping {
	readAhead(data)
	return mapping{data: data}
}

// touch notes that part is about to be read. It may lie outside the mapping, since bbolt copies some small buckets.
func (m *mapping) touch(part []byte) {
	offset := uintptr(unsafe.Pointer(unsafe.SliceData(part))) - uintptr(unsafe.Pointer(unsafe.SliceData(m.data)))
	if offset >= uintptr(len(m.data)) {
		return
	}
	for region := offset / regionBytes; region*regionBytes < offset+uintptr(len(part)); region++ {
		if slices.Contains(m.touched, region) {
			continue
		}
		if len(m.touched) == maxRegions {
			m.release()
		}
		m.touched = append(m.touched, region)
	}
}

func (m *mapping) release() {
	for _, region := range m.touched {
		rest := m.data[region*regionBytes:]
		unmapPages(rest[:min(len(rest), regionBytes)])
	}
	m.released += len(m.touched)
	m.touched = m.touched[:0]
	// bbolt also reads branch pages that no pass sees. Releasing everything takes time in
	// proportion to the file's size, so it is done less often for a larger file.
	if m.released > len(m.data)/regionBytes/32 {
		unmapPages(m.data)
		m.released = 0
	}
}
