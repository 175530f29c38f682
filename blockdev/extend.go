package blockdev

import (
	"errors"
	"fmt"
	"io"
)

// These calls change the length of a file that is in use. Unlike [File.Resize], they
// need no path and no new descriptor, and never leave a block within the file's length
// unwritten. One goroutine at a time may make them, beside any reads and writes.

var errNotAFile = errors.New("a block device cannot be resized from here")

// Remeasure makes [File.Size] the length that the system reports now, if someone else
// has made a file longer, or has resized a device.
func (f *File) Remeasure() error {
	size, err := f.f.Seek(0, io.SeekEnd)
	if err != nil {
		return fmt.Errorf("ask for the size: %w", err)
	}
	if !f.Info().Raw {
		size = max(size, f.Size())
	}
	f.size.Store(size)
	return nil
}

// SetAside has the file system keep room for a regular file's bytes from one offset up
// to size, and leaves its length as it is. If there is no room, the error wraps ENOSPC.
func (f *File) SetAside(from, size int64) error {
	if f.raw {
		return errNotAFile
	}
	if err := preallocate(f.f, from, size, true); err != nil {
		return fmt.Errorf("set aside %d bytes: %w", size-from, err)
	}
	return nil
}

// Extend writes whole, aligned blocks that start within a regular file or at its
// end, and may pass that end. The new length is durable after a flush.
func (f *File) Extend(r Request) error {
	switch {
	case f.raw:
		return errNotAFile
	case r.Offset < 0 || r.Offset > f.Size() || r.Offset%BlockSize != 0 || len(r.Buf)%BlockSize != 0:
		return writing.failed(r.Offset, fmt.Errorf("%d bytes are not whole, aligned blocks that join the file", len(r.Buf)))
	}
	// Writing past the end of a file that was cut short would hide the cut.
	if err := f.Intact(r.Offset); err != nil {
		return err
	}
	if err := transferAt(f.f, writing, r.Buf, r.Offset); err != nil {
		return writing.failed(r.Offset, err)
	}
	f.size.Store(max(f.Size(), r.Offset+int64(len(r.Buf))))
	return nil
}

// Shorten cuts a regular file to size bytes, and gives back the room that was set
// aside past them. It never makes the file longer.
func (f *File) Shorten(size int64) error {
	if f.raw {
		return errNotAFile
	}
	if err := f.Intact(size); err != nil {
		return err
	}
	f.size.Store(min(size, f.Size()))
	return f.f.Truncate(size)
}
