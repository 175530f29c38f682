// Package blank tells whether a target may be overwritten, and if not, what it holds.
package blank

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

const (
	chunkBytes = 1 << 20
	// Of a device too large to read whole, Check reads this many chunks at each
	// end, where partition tables and arrays keep their marks, and samples between.
	edgeChunks = 8
	samples    = 128
)

// These say more of a target that is not blank. Each wraps [fault.ErrNotBlank].
var (
	// ErrRestoring is a volume that was to hold a backup's keys. A format would make
	// it an empty volume that opens, and so hide that the keys are missing.
	ErrRestoring = notBlank("a restore that was interrupted")
	// ErrRandom is a target that holds no known format, and whose blocks are all
	// either blank or random. A new dm-crypt device reads like that. So does data that
	// is encrypted and has no header, and nothing can tell the two apart.
	ErrRandom = notBlank("unknown data that looks random")
)

// Check returns nil if dev is blank, or else an error that wraps
// [fault.ErrNotBlank] and says what it found. An interrupted format counts as
// blank. With whole it reads every block, and otherwise a sample.
func Check(ctx context.Context, dev blockdev.Device, whole bool) error {
	header, err := superblock.ReadHeader(dev)
	if err != nil {
		return err
	}
	name, err := Foreign(dev, &header)
	if err != nil {
		return err
	}
	sb, err := header.Newest()
	switch {
	case name != "":
		return notBlank(name)
	case err == nil && sb.State == superblock.Formatting:
		return nil
	case err == nil && sb.State == superblock.Restoring:
		return ErrRestoring
	case err == nil:
		return notBlank("an untorn volume")
	case errors.Is(err, fault.ErrVersion):
		return notBlank("an untorn volume of a later format")
	}
	if _, found := superblock.ReadLast(dev); found || header.Labelled {
		return notBlank("a damaged untorn volume")
	}
	return checkContents(ctx, dev, whole)
}

func notBlank(what string) error { return fmt.Errorf("%w: it holds %s", fault.ErrNotBlank, what) }

// checkContents is Check for a target that holds no known format.
func checkContents(ctx context.Context, dev blockdev.Device, whole bool) error {
	buf := blockdev.Alloc(chunkBytes)
	defer blockdev.Free(buf)
	var verdict error
	size := dev.Size() / blockdev.BlockSize * blockdev.BlockSize
	chunks := (size + chunkBytes - 1) / chunkBytes
	for n := range chunks {
		if !whole && n >= edgeChunks && n < chunks-edgeChunks && n%max(1, chunks/samples) != 0 {
			continue
		}
		offset := n * chunkBytes
		part := buf[:min(chunkBytes, size-offset)]
		if err := errors.Join(ctx.Err(), dev.Read([]blockdev.Request{{Offset: offset, Buf: part}})); err != nil {
			return err
		}
		for ; len(part) > 0; part, offset = part[blockdev.BlockSize:], offset+blockdev.BlockSize {
			switch block := part[:blockdev.BlockSize]; {
			case erased(block):
			case offset == superblock.CopyBlocks[1]*blockdev.BlockSize:
				// Format's first write goes to copy 1, and a power cut can leave anything there.
			case random(block):
				verdict = ErrRandom
			default:
				return unknownData(offset)
			}
		}
	}
	if file, ok := dev.(*blockdev.File); ok && dev.Size() > size {
		tail, err := file.Tail()
		if err != nil {
			return err
		}
		if !erased(tail) {
			return unknownData(size)
		}
	}
	return verdict
}

func unknownData(offset int64) error {
	return notBlank(fmt.Sprintf("unknown data, in the block at byte %d", offset))
}

// random applies a chi-squared test to the counts of a block's bytes. Random blocks
// score 255 with a deviation of 23, so none reaches the limit in practice. The header
// of a format scores far more: about 80 zeros in a block are enough.
func random(block []byte) bool {
	const expected, limit = blockdev.BlockSize / 256, 512
	var counts [256]int
	for _, b := range block {
		counts[b]++
	}
	squares := 0
	for _, n := range counts {
		squares += (n - expected) * (n - expected)
	}
	return squares < limit*expected
}

// erased accepts all ones too, which is how some drives return unwritten blocks.
func erased(block []byte) bool {
	return (block[0] == 0 || block[0] == 0xFF) && bytes.Equal(block[1:], block[:len(block)-1])
}
