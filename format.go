package untorn

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/blank"
	"github.com/untorn-kv/untorn/internal/superblock"
	"github.com/untorn-kv/untorn/internal/target"
)

// Format makes an empty volume on a block device or in a file, which it creates
// if need be. It writes zeros to all of a file, so that later writes change no
// file-system metadata, and to little of a device.
//
// It refuses a target that holds anything, with [ErrNotBlank] and what it found,
// unless opts.Force is set. An interrupted Format leaves no volume, and can simply
// be run again.
func Format(ctx context.Context, path string, opts FormatOptions) error {
	t, err := openTarget(path, blockdev.Options{})
	switch {
	case errors.Is(err, fs.ErrNotExist) && opts.Size != 0:
		err = create(ctx, path, opts, superblock.Ready)
	case err == nil:
		err = closing(format(ctx, t, opts, superblock.Ready), t.Close)
	}
	return pathError("format", path, err)
}

// create makes a new file volume, which appears at path only when it is complete.
func create(ctx context.Context, path string, opts FormatOptions, state superblock.State) error {
	if _, _, err := layout(opts.Size, opts.JournalSize); err != nil {
		return err
	}
	if dir := filepath.Dir(filepath.Clean(path)); dir == "/dev" || dir == "/dev/mapper" || filepath.Dir(dir) == "/dev/disk" {
		return errors.New("there is no such device, and a file there would live in memory: check the path")
	}
	return blockdev.Create(path, blockdev.Options{}, func(f *blockdev.File) error { return format(ctx, f, opts, state) })
}

// layout turns sizes in bytes into a valid volume's and journal's blocks.
func layout(size, journalSize int64) (blocks, journalBlocks int64, err error) {
	if size < MinVolumeSize {
		return 0, 0, fmt.Errorf("a size of %d bytes is too small: give at least 16 MiB", size)
	}
	blocks, journalBlocks = size/blockdev.BlockSize, journalSize/blockdev.BlockSize
	if journalSize == 0 {
		journalBlocks = superblock.DefaultJournalBlocks(blocks)
	}
	return blocks, journalBlocks, superblock.CheckLayout(blocks, journalBlocks)
}

func format(ctx context.Context, t target.Target, opts FormatOptions, state superblock.State) error {
	raw := t.Info().Raw
	if !opts.Force {
		if err := blank.Check(ctx, t, !raw); errors.Is(err, ErrNotBlank) {
			return fmt.Errorf("%w; check the path, or force the format to destroy that", err)
		} else if err != nil {
			return err
		}
	}
	sb := superblock.Superblock{State: superblock.Formatting, Clean: true, JournalSeq: 1}
	var err error
	if sb.Blocks, sb.JournalBlocks, err = layout(cmp.Or(opts.Size, t.Size()), opts.JournalSize); err != nil {
		return err
	}
	size := sb.Blocks * blockdev.BlockSize
	if err := cmp.Or(ctx.Err(), makeRoomFor(t, size)); err != nil {
		return err
	}
	rand.Read(sb.VolumeID[:]) //nolint:errcheck // it cannot fail
	if err := markFormatting(t, &sb); err != nil {
		return err
	}
	if !raw && t.Size() > size {
		if err := t.Resize(size); err != nil {
			return err
		}
	}
	if err := writeZeros(ctx, t, toZero(&sb, raw), opts.Progress); err != nil {
		return err
	}
	sb.State, sb.Epoch = state, 1
	return superblock.Write(t, &sb, 0)
}

// makeRoomFor sees that t has at least size bytes, or changes nothing.
func makeRoomFor(t target.Target, size int64) error {
	switch raw := t.Info().Raw; {
	case raw && size > t.Size():
		return fmt.Errorf("the device has only %d bytes, not %d: leave the size out to use all of it", t.Size(), size)
	case !raw && size >= t.Size():
		return t.Resize(size)
	}
	return nil
}

// markFormatting is Format's first write. From then on the target counts as blank.
func markFormatting(dev blockdev.Device, sb *superblock.Superblock) error {
	old, _ := superblock.ReadHeader(dev) // Unreadable copies are as good as invalid ones.
	if err := superblock.Write(dev, sb, old.Stale()); err != nil {
		return err
	}
	return superblock.WriteLabel(dev)
}

// A span is a range of a device's blocks.
type span struct{ from, to int64 }

// toZero is all but the label and the superblocks. Of a raw device's data zone it
// is only the ends, where other formats keep marks that would mislead a probe.
func toZero(sb *superblock.Superblock, raw bool) []span {
	const edge = 1 << 20 / blockdev.BlockSize
	first, second := superblock.CopyBlocks[0], superblock.CopyBlocks[1]
	if raw {
		return []span{{first + 1, second}, {second + 1, sb.DataStart() + edge}, {sb.Blocks - edge, sb.Blocks}}
	}
	return []span{{first + 1, second}, {second + 1, sb.Blocks}}
}

func writeZeros(ctx context.Context, dev blockdev.Device, spans []span, progress func(done, total int64)) error {
	const step = 8 << 20
	zeros := blockdev.Alloc(step)
	defer blockdev.Free(zeros)
	clear(zeros)
	meter := progressMeter{report: progress}
	for _, s := range spans {
		meter.total += (s.to - s.from) * blockdev.BlockSize
	}
	for _, s := range spans {
		for offset, end := s.from*blockdev.BlockSize, s.to*blockdev.BlockSize; offset < end; offset += step {
			if err := ctx.Err(); err != nil {
				return err
			}
			n := min(step, end-offset)
			if err := dev.Write([]blockdev.Request{{Offset: offset, Buf: zeros[:n]}}); err != nil {
				return err
			}
			meter.add(n)
		}
	}
	return nil
}

// A progressMeter drives a Progress option, which may be nil.
type progressMeter struct {
	report      func(done, total int64)
	done, total int64
}

func (m *progressMeter) add(n int64) {
	if m.done += n; m.report != nil {
		m.report(m.done, max(m.done, m.total))
	}
}
