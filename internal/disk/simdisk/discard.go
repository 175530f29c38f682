package simdisk

import (
	"bytes"
	"errors"
)

// A discard is a write whose contents nobody chose. It is cached, torn, reordered and
// guarded like any other. Blocks that held something turn into this one.
var discarded = newBlock(bytes.Repeat([]byte("discard!"), blockSize/8))

func (h *handle) Discard(offset, length int64) error {
	if err := h.admit(Write, nil); err != nil {
		return err
	}
	switch {
	case h.d.file:
		return errors.Join(errors.ErrUnsupported, h.d.offence("a discard of a file, which would leave a hole"))
	case offset < 0 || length <= 0 || offset%blockSize != 0 || length%blockSize != 0 || length > h.Size()-offset:
		return h.d.offence("a discard of %d bytes at byte %d is misaligned or passes the end", length, offset)
	}
	return h.d.run([]request{{Op: Op{Kind: Write, Discard: true, Offset: offset, Length: length}}})
}

// blockOf returns what a request leaves in its i-th block.
func (d *Disk) blockOf(r *request, i int) block {
	switch {
	case !r.Discard:
		return newBlock(r.buf[i*blockSize:][:blockSize])
	case d.visible.get(r.Offset/blockSize+int64(i)) == nil:
		return nil
	}
	return discarded
}
