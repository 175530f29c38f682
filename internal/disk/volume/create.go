package volume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/blank"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/disk/target"
)

// errVacant refuses a file that counts as missing: it has no bytes, or only those
// that a killed Create left in such a file.
var errVacant = fmt.Errorf("%w: the file is empty, or its format was interrupted; give a size, or format it", fault.ErrNotFormatted)

// stubSize is the length of a file from when Create takes it until it is marked as unfinished.
const stubSize = superblock.JournalStart * blockSize

// Missing says, of an error from [Open] or [Volume.Mount], whether a volume may be
// created at path.
func Missing(path string, err error) bool {
	return errors.Is(err, errVacant) || errors.Is(err, fs.ErrNotExist) && brokenLink(path) == nil
}

// vacant says whether t counts as missing.
func vacant(t target.Target, header *superblock.Header) bool {
	if t.Info().Raw {
		return false
	}
	if sb, err := header.Newest(); err == nil {
		return sb.State == superblock.Formatting && (header.LabelOK || isBlank(t))
	}
	return t.Size() == 0 || t.Size() == stubSize && isBlank(t)
}

func isBlank(t target.Target) bool { return blank.Check(context.Background(), t, true) == nil }

// Create makes a file volume where [Missing] allows it, unless it could not then
// be opened with opts. If someone else makes one first, the error wraps [fs.ErrExist].
func Create(ctx context.Context, path string, size int64, state superblock.State, opts Options) (err error) {
	if err := checkOnce(path, opts); err != nil {
		return err
	}
	sizes := FormatOptions{Size: size, JournalSize: firstJournalSize(size, opts.MaxSize), Progress: opts.Progress}
	t, err := openTarget(path, blockdev.Options{LockWait: opts.LockWait})
	if Missing(path, err) {
		return create(ctx, path, sizes, state, opts.LockWait)
	}
	if err != nil {
		return err
	}
	defer closeInto(&err, t)
	header, err := superblock.ReadHeader(t)
	if err != nil {
		return err
	}
	if !vacant(t, &header) {
		return fs.ErrExist
	}
	return fillVacant(ctx, t, sizes, state)
}

// firstJournalSize returns the journal of a volume of maxSize if size is at least half of
// that, and otherwise zero, for the default. The blocks of the first journal are never used
// again once it has moved, and a volume that starts near maxSize has no room to move it at all.
func firstJournalSize(size, maxSize int64) int64 {
	if size < maxSize/2 || size >= maxSize {
		return 0
	}
	return superblock.DefaultJournalBlocks(maxSize/blockSize) * blockSize
}

// fillVacant formats a file in place, so that it keeps its owner, its permissions
// and any mount on it. Each step leaves it vacant, and a failure leaves it empty.
func fillVacant(ctx context.Context, t target.Target, opts FormatOptions, state superblock.State) (err error) {
	sb, err := unfinished(opts.Size, opts.JournalSize)
	if err != nil {
		return err
	}
	done := false
	defer func() {
		if !done {
			err = errors.Join(err, t.Resize(0))
		}
	}()
	if err := writeStub(t, &sb); err != nil {
		return err
	}
	opts.Force = true
	err = format(ctx, t, opts, state)
	done = err == nil
	return err
}

// writeStub marks a file as unfinished before it gets its length. A long file of
// zeros with no mark could be anyone's, and would block the next try.
func writeStub(t target.Target, sb *superblock.Superblock) error {
	if t.Size() > stubSize {
		return nil // An earlier try has marked it.
	}
	if err := t.Resize(stubSize); err != nil {
		return err
	}
	buf := blockdev.Alloc(blockSize)
	defer blockdev.Free(buf)
	sb.Encode(buf)
	if err := t.Write([]blockdev.Request{{Offset: superblock.CopyBlocks[1] * blockSize, Buf: buf}}); err != nil {
		return err
	}
	return t.Flush()
}

// create makes a new file volume, which appears at path only when it is complete.
func create(ctx context.Context, path string, opts FormatOptions, state superblock.State, lockWait time.Duration) error {
	if _, err := unfinished(opts.Size, opts.JournalSize); err != nil {
		return err
	}
	if dir := filepath.Dir(filepath.Clean(path)); dir == "/dev" || dir == "/dev/mapper" || filepath.Dir(dir) == "/dev/disk" {
		return errors.New("there is no such device, and a file there would live in memory: check the path")
	}
	fill := func(f *blockdev.File) error { return format(ctx, f, opts, state) }
	err := blockdev.Create(path, blockdev.Options{LockWait: lockWait}, fill)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: check the path, or make its folder first", withoutPath(err, path))
	}
	return err
}
