package superblock

import (
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/fault"
)

// A Header is what the label and the two copies were found to hold.
type Header struct {
	// Labelled says that block 0 starts as the label does, and LabelOK that all of it is right.
	Labelled, LabelOK bool
	// Signed says that the label is right and has the signature that other tools
	// know, which the first two releases left out.
	Signed bool
	Copies [2]Superblock
	// Errs says why a copy is of no use.
	Errs [2]error
}

// ReadHeader reads the label and both copies, each twice if it looks wrong. A
// block that cannot be read is bad like any other, but if no copy is left, the
// read error is returned: nothing is known of the target then.
func ReadHeader(dev blockdev.Device) (Header, error) {
	h := Header{Errs: [2]error{fault.ErrNotFormatted, fault.ErrNotFormatted}}
	buf := blockdev.Alloc(blockdev.BlockSize)
	defer blockdev.Free(buf)
	read := func(block int64, accept func() bool) (err error) {
		for try := 0; try < 2 && (block+1)*blockdev.BlockSize <= dev.Size(); try++ {
			err = dev.Read([]blockdev.Request{{Offset: block * blockdev.BlockSize, Buf: buf}})
			if err == nil && accept() {
				break
			}
		}
		return err
	}
	unread := read(0, func() bool {
		h.readLabel(buf)
		return h.LabelOK
	})
	for i, block := range CopyBlocks {
		err := read(block, func() bool {
			h.Copies[i], h.Errs[i] = Decode(buf)
			return h.Errs[i] == nil
		})
		if err != nil {
			h.Errs[i], unread = err, err
		}
	}
	if h.Errs[0] != nil && h.Errs[1] != nil {
		return h, unread
	}
	return h, nil
}

// Agree says that both copies are valid and from one update.
func (h *Header) Agree() bool {
	a, b := &h.Copies[0], &h.Copies[1]
	return h.Errs[0] == nil && h.Errs[1] == nil && a.VolumeID == b.VolumeID && a.Epoch == b.Epoch
}

// Newest returns the copy that counts, in whatever state.
func (h *Header) Newest() (Superblock, error) {
	for _, err := range h.Errs {
		if errors.Is(err, fault.ErrVersion) {
			return Superblock{}, err // The other copy may be from before the upgrade.
		}
	}
	if h.Errs[0] != nil && h.Errs[1] != nil {
		if h.Labelled || errors.Is(errors.Join(h.Errs[:]...), fault.ErrCorrupt) {
			return Superblock{}, fault.Corrupt("both superblock copies are bad")
		}
		return Superblock{}, fault.ErrNotFormatted
	}
	newest, other := h.Copies[1-h.Stale()], h.Copies[h.Stale()]
	if h.Errs[h.Stale()] == nil && newest.State == Ready && other.State == Ready && newest.VolumeID != other.VolumeID {
		return Superblock{}, fault.Corrupt("the two superblock copies belong to different volumes")
	}
	return newest, nil
}

// Stale returns the copy to write first: the invalid or older one.
func (h *Header) Stale() int {
	a, b := &h.Copies[0], &h.Copies[1]
	switch {
	case h.Errs[1] != nil:
		return 1
	case h.Errs[0] != nil:
		return 0
	case a.VolumeID != b.VolumeID: // A format has begun over an old volume.
		if a.State != Ready {
			return 1
		}
		return 0
	case a.Epoch < b.Epoch:
		return 0
	}
	return 1
}

// Write updates both copies, starting with first. All that was written before is
// flushed first, and one copy is durable before the other is touched, so a crash
// leaves a valid copy whose checkpoint is whole.
func Write(dev blockdev.Device, s *Superblock, first int) error {
	buf := blockdev.Alloc(blockdev.BlockSize)
	defer blockdev.Free(buf)
	s.Encode(buf)
	if err := dev.Flush(); err != nil {
		return err
	}
	if err := writeDurably(dev, buf, CopyBlocks[first]); err != nil {
		return fmt.Errorf("superblock copy %d: %w", first, err)
	}
	if err := writeDurably(dev, buf, CopyBlocks[1-first], s.Blocks-1); err != nil {
		return fmt.Errorf("superblock copy %d: %w", 1-first, err)
	}
	return nil
}

// ReadLast returns the third copy, if dev ends where its volume did.
func ReadLast(dev blockdev.Device) (s Superblock, found bool) {
	buf := blockdev.Alloc(blockdev.BlockSize)
	defer blockdev.Free(buf)
	blocks := dev.Size() / blockdev.BlockSize
	if blocks < MinBlocks || dev.Read([]blockdev.Request{{Offset: (blocks - 1) * blockdev.BlockSize, Buf: buf}}) != nil {
		return s, false
	}
	s, err := Decode(buf)
	return s, err == nil && s.Blocks == blocks && s.State == Ready
}

func writeDurably(dev blockdev.Device, buf []byte, blocks ...int64) error {
	var reqs []blockdev.Request
	for _, block := range blocks {
		reqs = append(reqs, blockdev.Request{Offset: block * blockdev.BlockSize, Buf: buf})
	}
	if err := dev.Write(reqs); err != nil {
		return err
	}
	return dev.Flush()
}
