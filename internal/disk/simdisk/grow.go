package simdisk

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/untorn-kv/untorn/blockdev"
)

var errNotAFile = errors.New("a block device cannot be resized from here")

// SetRoom makes a file's file system full once the file has this many bytes. Zero is
// no limit. With late, that shows only when the bytes are written, as on a file system
// that cannot set room aside. A clone has no limit.
func (d *Disk) SetRoom(size int64, late bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.room, d.roomShowsLate = size, late
}

func (h *handle) Remeasure() error { return nil }

func (h *handle) Room() blockdev.Room { return blockdev.Room{} }

func (h *handle) SetAside(from, size int64) error {
	h.d.mu.Lock()
	defer h.d.mu.Unlock()
	switch {
	case !h.d.file:
		return errNotAFile
	case h.d.room > 0 && size > h.d.room && !h.d.roomShowsLate:
		return fmt.Errorf("set aside %d bytes: %w", size-from, syscall.ENOSPC)
	}
	return nil
}

// Extend makes the new length durable only after a flush, as Resize does.
func (h *handle) Extend(r blockdev.Request) error {
	d, end := h.d, r.Offset+int64(len(r.Buf))
	d.mu.Lock()
	size, room := d.size, d.room
	d.mu.Unlock()
	switch {
	case r.Offset > size:
		return fmt.Errorf("the file has been truncated from %d to %d bytes", r.Offset, size)
	case room > 0 && end > room:
		return fmt.Errorf("write at byte %d: %w", r.Offset, syscall.ENOSPC)
	case end > size:
		if err := h.Resize(end); err != nil {
			return err
		}
	}
	return h.Write([]blockdev.Request{r})
}

func (h *handle) Shorten(size int64) error { return h.Resize(min(size, h.Size())) }
