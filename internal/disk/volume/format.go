package volume

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/progress"
	"github.com/untorn-kv/untorn/internal/disk/blank"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/disk/target"
)

// MinSize is the size in bytes of the smallest volume.
const MinSize = 16 << 20

// FormatOptions is package untorn's type of that name, which documents it.
type FormatOptions struct {
	Size, JournalSize int64
	Force             bool
	Progress          func(done, total int64)
	NoDiscard         bool
	AllowRandom       bool
}

// Format makes an empty volume at path, and creates the file if need be.
func Format(ctx context.Context, path string, opts FormatOptions) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	t, err := openTarget(path, blockdev.Options{})
	if Missing(path, err) && opts.Size != 0 {
		return create(ctx, path, opts, superblock.Ready, 0)
	}
	if err != nil {
		return err
	}
	defer closeInto(&err, t)
	return format(ctx, t, opts, superblock.Ready)
}

// unfinished returns the first superblock of a new volume, given sizes in bytes.
func unfinished(size, journalSize int64) (superblock.Superblock, error) {
	sb := superblock.Superblock{
		State: superblock.Formatting, Clean: true, JournalSeq: 1,
		Blocks: size / blockSize, JournalBlocks: journalSize / blockSize,
	}
	if size < MinSize {
		return sb, fmt.Errorf("a size of %d bytes is too small: give at least 16 MiB", size)
	}
	if journalSize == 0 {
		sb.JournalBlocks = superblock.DefaultJournalBlocks(sb.Blocks)
	}
	rand.Read(sb.VolumeID[:]) //nolint:errcheck // it cannot fail
	return sb, superblock.CheckSizes(size, cmp.Or(journalSize, sb.JournalBlocks*blockSize))
}

func format(ctx context.Context, t target.Target, opts FormatOptions, state superblock.State) error {
	raw := t.Info().Raw
	if err := mayOverwrite(ctx, t, opts); err != nil {
		return err
	}
	sb, err := unfinished(cmp.Or(opts.Size, t.Size()), opts.JournalSize)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	size := sb.Blocks * blockSize
	if err := makeRoomFor(t, size); err != nil {
		return err
	}
	if err := markFormatting(t, &sb); err != nil {
		return err
	}
	if !raw && t.Size() > size {
		if err := t.Resize(size); err != nil {
			return err
		}
	}
	if raw && !opts.NoDiscard {
		if err := discardAll(ctx, t, span{sb.DataStart() + edge, sb.Blocks - edge}); err != nil {
			return err
		}
	}
	if err := writeZeros(ctx, t, toZero(&sb, raw), opts.Progress); err != nil {
		return err
	}
	sb.State, sb.Epoch = state, 1
	return superblock.Write(t, &sb, 0)
}

// mayOverwrite says why t may not be formatted, or returns nil.
func mayOverwrite(ctx context.Context, t target.Target, opts FormatOptions) error {
	if opts.Force {
		return nil
	}
	switch err := blank.Check(ctx, t, !t.Info().Raw); {
	case errors.Is(err, blank.ErrRandom) && opts.AllowRandom:
		return nil
	case errors.Is(err, blank.ErrRandom):
		return fmt.Errorf("%w; check the path. A new encrypted device reads like that too, "+
			"and --allow-random or FormatOptions.AllowRandom is for one that you know to be new", err)
	case errors.Is(err, blank.ErrRestoring):
		return fmt.Errorf("%w; %s", err, finishRestore)
	case errors.Is(err, fault.ErrNotBlank):
		return fmt.Errorf("%w; check the path, since a format with --force or FormatOptions.Force would destroy that", err)
	default:
		return err
	}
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

// edge is how many blocks at each end of a raw device's data zone get zeros.
const edge = 1 << 20 / blockSize

// toZero is all but the label and the superblocks. Of a raw device's data zone it
// is only the ends, where other formats keep marks that would mislead a probe.
func toZero(sb *superblock.Superblock, raw bool) []span {
	first, second := superblock.CopyBlocks[0], superblock.CopyBlocks[1]
	if raw {
		return []span{{first + 1, second}, {second + 1, sb.DataStart() + edge}, {sb.Blocks - edge, sb.Blocks}}
	}
	return []span{{first + 1, second}, {second + 1, sb.Blocks}}
}

func writeZeros(ctx context.Context, dev blockdev.Device, spans []span, report func(done, total int64)) error {
	const step = 8 << 20
	zeros := blockdev.Alloc(step)
	defer blockdev.Free(zeros)
	clear(zeros)
	meter := progress.Meter{Report: report}
	for _, s := range spans {
		meter.Total += (s.to - s.from) * blockSize
	}
	for _, s := range spans {
		for offset, end := s.from*blockSize, s.to*blockSize; offset < end; offset += step {
			if err := ctx.Err(); err != nil {
				return err
			}
			n := min(step, end-offset)
			if err := dev.Write([]blockdev.Request{{Offset: offset, Buf: zeros[:n]}}); err != nil {
				return err
			}
			meter.Add(n)
		}
	}
	return nil
}
