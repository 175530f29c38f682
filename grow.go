package untorn

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/superblock"
)

// Grow makes a closed volume larger: it extends a file, or takes up the new end
// of an enlarged device. A crash at any point leaves the old size or the new. The
// journal keeps its size. A volume cannot shrink: back it up, and restore it into
// a smaller one.
func Grow(ctx context.Context, path string, opts GrowOptions) error {
	e, err := newEngine(path, Options{})
	if err == nil {
		err = closing(e.grow(ctx, opts), e.release)
	}
	return pathError("grow", path, err)
}

// grow changes only the size in the superblock. The space map takes blocks that it
// does not mention as free, so even an unreplayed journal can stay as it is.
func (e *Engine) grow(ctx context.Context, opts GrowOptions) error {
	header, err := e.readHeader()
	if err != nil {
		return err
	}
	sb, err := identify(e.dev, &header, superblock.Ready)
	if err != nil {
		return err
	}
	length := e.target.Size()
	blocks := cmp.Or(opts.Size, length) / blockdev.BlockSize
	switch size := sb.Blocks * blockdev.BlockSize; {
	case blocks < sb.Blocks:
		return fmt.Errorf("the volume has %d bytes and cannot shrink to %d: back it up, and restore into a smaller one",
			size, opts.Size)
	case blocks == sb.Blocks && opts.Size == 0:
		return fmt.Errorf("the volume already fills its %d bytes: give a larger size, or enlarge the device first", size)
	case blocks == sb.Blocks:
		return nil
	}
	if err := superblock.CheckLayout(blocks, sb.JournalBlocks); err != nil {
		return err
	}
	if err := makeRoomFor(e.target, blocks*blockdev.BlockSize); err != nil {
		return err
	}
	if !e.target.Info().Raw {
		if err := writeZeros(ctx, e.dev, []span{{sb.Blocks, blocks}}, opts.Progress); err != nil {
			return errors.Join(err, e.target.Resize(length))
		}
	}
	sb.Blocks = blocks
	sb.Epoch++
	return superblock.Write(e.dev, &sb, header.Stale())
}
