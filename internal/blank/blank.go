// Package blank tells whether a target may be overwritten, and if not, what it holds.
package blank

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/fault"
	"github.com/untorn-kv/untorn/internal/superblock"
)

const (
	chunkBytes = 1 << 20
	// Of a device too large to read whole, Check reads this many chunks at each
	// end, where partition tables and arrays keep their marks, and samples between.
	edgeChunks = 8
	samples    = 128
)

// Check returns nil if dev is blank, or else an error that wraps
// [fault.ErrNotBlank] and says what it found. An interrupted format or restore
// counts as blank. With whole it reads every block, and otherwise a sample.
func Check(ctx context.Context, dev blockdev.Device, whole bool) error {
	header, err := superblock.ReadHeader(dev)
	if err != nil {
		return err
	}
	name, err := Foreign(dev)
	if err != nil {
		return err
	}
	sb, err := header.Newest()
	switch {
	case name != "" && (err != nil || !header.LabelOK):
		return notBlank(name)
	case err == nil && sb.State != superblock.Ready:
		return nil
	case err == nil:
		return notBlank("an untorn volume")
	case errors.Is(err, fault.ErrVersion):
		return notBlank("an untorn volume of a later format")
	}
	at, err := firstData(ctx, dev, whole)
	switch {
	case err != nil || at < 0:
		return err
	case header.Labelled:
		return notBlank("a damaged untorn volume")
	}
	return notBlank(fmt.Sprintf("unknown data, in the block at byte %d", at))
}

func notBlank(what string) error { return fmt.Errorf("%w: it holds %s", fault.ErrNotBlank, what) }

// firstData returns the offset of a block that is not blank, or -1.
func firstData(ctx context.Context, dev blockdev.Device, whole bool) (int64, error) {
	buf := blockdev.Alloc(chunkBytes)
	defer blockdev.Free(buf)
	size := dev.Size() / blockdev.BlockSize * blockdev.BlockSize
	chunks := (size + chunkBytes - 1) / chunkBytes
	for n := range chunks {
		if !whole && n >= edgeChunks && n < chunks-edgeChunks && n%max(1, chunks/samples) != 0 {
			continue
		}
		offset := n * chunkBytes
		part := buf[:min(chunkBytes, size-offset)]
		if err := errors.Join(ctx.Err(), dev.Read([]blockdev.Request{{Offset: offset, Buf: part}})); err != nil {
			return -1, err
		}
		for ; len(part) > 0; part, offset = part[blockdev.BlockSize:], offset+blockdev.BlockSize {
			// Format's first write goes to copy 1, and a power cut can leave anything there.
			if !erased(part[:blockdev.BlockSize]) && offset != superblock.CopyBlocks[1]*blockdev.BlockSize {
				return offset, nil
			}
		}
	}
	if file, ok := dev.(*blockdev.File); ok && dev.Size() > size {
		if tail, err := file.Tail(); err != nil || !erased(tail) {
			return size, err
		}
	}
	return -1, nil
}

// erased accepts all ones too, which is how some drives return unwritten blocks.
func erased(block []byte) bool {
	return (block[0] == 0 || block[0] == 0xFF) && bytes.Equal(block[1:], block[:len(block)-1])
}
