package contract

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are from linux/fiemap.h.
const (
	ioctlFiemap = 0xC020660B

	extentLast      = 0x1
	extentUnwritten = 0x800
	extentMerged    = 0x1000
	extentShared    = 0x2000
)

type fiemap struct {
	start, length           uint64
	flags, mapped, capacity uint32
	_                       uint32
	extents                 [256]extent
}

type extent struct {
	logical, _, length uint64
	_                  [2]uint64
	flags              uint32
	_                  [3]uint32
}

// mapFlaws finds the flaws in the file's whole blocks: a volume uses no part of
// a last partial one. It does not ask for a sync first, which would be a write.
func mapFlaws(file *os.File) ([]Flaw, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	scan := flawScan{size: info.Size() / blockBytes * blockBytes}
	m := new(fiemap)
	for scan.next < scan.size {
		from := scan.next
		m.start, m.length, m.capacity = uint64(from), uint64(scan.size-from), uint32(len(m.extents))
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), ioctlFiemap, uintptr(unsafe.Pointer(m))); errno != 0 {
			return nil, fmt.Errorf("map extents: %w", errno)
		}
		if m.mapped == 0 {
			scan.advance(scan.size, Hole)
		}
		for _, e := range m.extents[:m.mapped] {
			scan.advance(int64(e.logical), Hole)
			scan.advance(int64(e.logical+e.length), flawOf(e.flags))
		}
		if scan.next == from {
			return nil, errors.New("map extents: the file system makes no progress")
		}
	}
	// A volume that has shrunk meanwhile seems to have a hole where its end was.
	if len(scan.flaws) > 0 {
		if now, err := file.Stat(); err == nil && now.Size() < scan.size {
			return mapFlaws(file)
		}
	}
	return scan.flaws, nil
}

// flawOf returns "" for a plain extent. A flag that is new to it is a flaw.
func flawOf(flags uint32) FlawKind {
	switch flags &^ (extentLast | extentMerged) {
	case 0:
		return ""
	case extentUnwritten:
		return Unwritten
	case extentShared, extentShared | extentUnwritten:
		return Shared
	default:
		return Unsettled
	}
}

// A flawScan collects the flaws of a file's first size bytes, from the front.
type flawScan struct {
	size, next int64
	flaws      []Flaw
}

// advance records that the bytes not yet seen, up to end, are of the given kind.
func (s *flawScan) advance(end int64, kind FlawKind) {
	end = min(end, s.size)
	if end <= s.next {
		return
	}
	if kind != "" {
		s.flaws = append(s.flaws, Flaw{Kind: kind, Offset: s.next, Length: end - s.next})
	}
	s.next = end
}
