package untorn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/fallback"
	"github.com/untorn-kv/untorn/internal/blank"
	"github.com/untorn-kv/untorn/internal/cache"
	"github.com/untorn-kv/untorn/internal/superblock"
	"github.com/untorn-kv/untorn/internal/target"
)

// Open opens the volume at path, a file or a block device, and recovers it if it
// was not closed. It creates a missing file if opts.Size is set, and never formats
// anything that exists. It asks the device whether fsync may be skipped, and logs
// the mode and why.
//
// A volume has one opener at a time, but for read-only openers of a file.
func Open(path string, opts Options) (*Engine, error) {
	e, err := open(path, opts, superblock.Ready)
	if errors.Is(err, fs.ErrNotExist) && opts.Size > 0 && !opts.ReadOnly {
		err = createFor(context.Background(), path, opts, superblock.Ready)
		if err == nil || errors.Is(err, fs.ErrExist) {
			e, err = open(path, opts, superblock.Ready)
		}
	}
	return e, pathError("open", path, err)
}

// createFor makes a file volume, unless it could not then be opened with opts.
func createFor(ctx context.Context, path string, opts Options, state superblock.State) error {
	if opts.Mode == ModeFsyncFree {
		report := checkContract(path, opts.Assume, nil)
		if _, err := chooseMode(opts.Mode, &report); err != nil {
			return err
		}
	}
	return create(ctx, path, FormatOptions{Size: opts.Size}, state)
}

// open accepts a volume that is ready, or in the given state.
func open(path string, opts Options, accept superblock.State) (*Engine, error) {
	e, err := newEngine(path, opts)
	if err != nil {
		return nil, err
	}
	mode, err := e.mount(accept)
	if err != nil {
		return nil, closing(err, e.release)
	}
	e.enterMode(mode)
	if opts.CacheBytes > 0 {
		e.cache = cache.New(opts.CacheBytes)
	}
	if !opts.ReadOnly {
		e.start()
	}
	return e, nil
}

// closing returns err, or if that is nil, what release returns.
func closing(err error, release func() error) error { return cmp.Or(err, release()) }

// newEngine locks the target. It reads nothing yet.
func newEngine(path string, opts Options) (*Engine, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	absPath, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	t, err := openTarget(path, blockdev.Options{ReadOnly: opts.ReadOnly, NoRing: opts.DisableIOUring})
	if err != nil {
		return nil, err
	}
	e := &Engine{
		path: path, absPath: absPath, opts: opts, target: t,
		log:      cmp.Or(opts.Logger, slog.Default()).With("volume", path),
		lifetime: lifetime{closing: make(chan struct{}), drained: make(chan struct{})},
	}
	e.dev = &fallback.Device{Device: meteredDevice{t, &e.counters}}
	e.checkpoints.wanted, e.mover.wanted = make(signal, 1), make(signal, 1)
	return e, nil
}

// openTarget adds the way out to the errors that have one.
func openTarget(path string, opts blockdev.Options) (target.Target, error) {
	if path == "" {
		return nil, errors.New("the path is empty: name a file or a block device")
	}
	t, err := target.Open(path, opts)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("%w: check the path, or create a volume there by giving a size", withoutPath(err, path))
	case errors.Is(err, fs.ErrPermission):
		err = fmt.Errorf("%w: run as its owner, or give this user access to it", withoutPath(err, path))
	}
	return t, err
}

// mount recovers the volume, and returns the mode to run in. A refusal comes before any write.
func (e *Engine) mount(accept superblock.State) (Mode, error) {
	header, err := e.readHeader()
	if err != nil {
		return 0, err
	}
	sb, err := identify(e.dev, &header, accept)
	if err != nil {
		return 0, err
	}
	direct := e.target.Info().NoDirect == nil
	mode, err := e.recheck()
	if err != nil {
		return 0, err
	}
	if err := e.recover(&sb, nil); err != nil {
		return 0, fmt.Errorf("%w%s", indexError(err), salvageHint(indexError(err)))
	}
	if e.opts.ReadOnly {
		return mode, nil
	}
	if err := e.beginGeneration(&header); err != nil {
		return 0, err
	}
	if direct && e.target.Info().NoDirect != nil {
		return e.recheck() // The first write has shown that direct I/O does not work after all.
	}
	return mode, nil
}

// readHeader first makes durable what a killed process left in a cache, since the
// engine is about to act on it, and makes sure that reads come from the device.
func (e *Engine) readHeader() (superblock.Header, error) {
	if err := e.dev.Flush(); err != nil {
		return superblock.Header{}, err
	}
	if err := e.target.DropCache(); err != nil {
		return superblock.Header{}, fmt.Errorf("drop the page cache: %w", err)
	}
	return superblock.ReadHeader(e.dev)
}

// identify returns the superblock of a whole volume, or says what is there instead.
func identify(dev blockdev.Device, header *superblock.Header, accept superblock.State) (superblock.Superblock, error) {
	sb, err := header.Newest()
	if !header.LabelOK {
		// A superblock can survive another program's format. An unreadable label is only damage.
		if name, _ := blank.Foreign(dev); name != "" {
			return sb, fmt.Errorf("%w: it holds %s; check the path", ErrNotFormatted, name)
		}
	}
	switch size := sb.Blocks * blockdev.BlockSize; {
	case errors.Is(err, ErrNotFormatted):
		return sb, fmt.Errorf("%w: check the path, or format it first", err)
	case errors.Is(err, ErrCorrupt) && dev.Size() < MinVolumeSize:
		return sb, fmt.Errorf("%w: the volume is truncated to %d bytes; copy it again, or restore a backup", ErrCorrupt, dev.Size())
	case err != nil:
		return sb, fmt.Errorf("%w%s", err, salvageHint(err))
	case sb.State == superblock.Formatting:
		return sb, fmt.Errorf("%w: its format was interrupted; format it again", ErrNotFormatted)
	case sb.State != superblock.Ready && sb.State != accept:
		return sb, fmt.Errorf("%w: a restore into it was interrupted; restore again, or format it", ErrNotFormatted)
	case dev.Size() < size:
		return sb, fmt.Errorf("%w: the volume is truncated: it has %d of its %d bytes%s",
			ErrCorrupt, dev.Size(), size, salvageHint(ErrCorrupt))
	}
	return sb, nil
}

func salvageHint(err error) string {
	if errors.Is(err, ErrCorrupt) {
		return "; restore a backup, or save what is intact with `untorn export --salvage`"
	}
	return ""
}
