package untorn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/disk/volume"
)

// LoadOptions configures [Load].
type LoadOptions struct {
	// Keys, KeyBytes and ValueBytes give the amount of data to be stored, as for [SizeFor]. Load
	// uses them to size a new volume. They may be left zero if the volume exists, or if Size or
	// MaxSize is set.
	Keys, KeyBytes, ValueBytes int64
	// Size is the size in bytes of the file to create if the path does not exist. Zero means large
	// enough for the data, with a little room to spare.
	Size int64
	// MaxSize, Mode, Assume, Discard and Logger are as in [Options].
	MaxSize int64
	Mode    Mode
	Assume  contract.Assumptions
	Discard bool
	Logger  *slog.Logger
	// IndexBytes is as in [Options], but zero means 64 MiB, which is enough when the keys are
	// written in sorted order.
	IndexBytes int64
	// CreateProgress, if set, is called repeatedly while a new file is filled with zeros, with the
	// bytes written so far and the total.
	CreateProgress func(done, total int64)
	// Check, if set, is called after the filled volume has been closed and reopened, so everything
	// that it reads comes from the device. If Check returns an error, the load fails.
	Check func(Reader) error
}

// Load fills a new or empty volume with its initial data, and either stores all of the data or none
// of it, however much there is. Use it to migrate from another store. If path does not exist, Load
// creates a file volume. A volume that holds keys is refused with [ErrNotBlank].
//
// Load calls fill with an engine on the volume. The function writes the data, and must not close
// the engine. When it returns, Load waits for its asynchronous writes, as [Engine.Sync] does. The
// engine's value cache is turned off.
//
// If Load fails, it removes a volume that it created, and empties one that already existed. The
// exceptions are that the process is killed, or that ctx is cancelled while Load is filling an
// existing volume. The volume then stays marked as unfinished: [Open] refuses it with
// [ErrNotFormatted], and [Format] refuses it unless forced, until Load has been run again. That
// prevents a program from starting with only part of its data.
func Load(ctx context.Context, path string, opts LoadOptions, fill func(*Engine) error) error {
	return pathError("load", path, (&loader{LoadOptions: opts, path: path, fill: fill}).load(ctx))
}

// A loader is one call of [Load].
type loader struct {
	// trims says that the volume is a new one, whose size the caller has not chosen.
	trims bool
	LoadOptions
	path string
	fill func(*Engine) error
	// upperBounds says that the data may be much less than the options count, so only trying shows whether it fits.
	upperBounds bool
	// overwrites says that fill replaces some of what it has stored. Values that grow may then
	// be replaced before those that shrink, so for a while the data can take twice its size.
	overwrites bool
	// engine is nil until the volume has been opened for writing.
	engine *Engine
}

func (l *loader) load(ctx context.Context) error {
	l.IndexBytes = cmp.Or(l.IndexBytes, onePassIndexBytes)
	if err := l.options().validate(); err != nil {
		return err
	}
	err := l.checkTarget(ctx)
	switch {
	case volume.Missing(l.path, err):
		return l.intoNew(ctx)
	case err != nil:
		return err
	}
	return l.intoExisting(ctx)
}

func (l *loader) options() Options {
	return Options{
		Size: l.Size, MaxSize: l.MaxSize, Mode: l.Mode, Assume: l.Assume, Discard: l.Discard, Logger: l.Logger,
		IndexBytes: l.IndexBytes, CacheBytes: -1,
	}
}

// enough returns a size that is sure to hold all the keys.
func (l *loader) enough() int64 {
	size := SizeFor(l.Keys, l.KeyBytes, l.ValueBytes)
	if l.overwrites {
		return 2 * size
	}
	return size
}

// growToFit lets the volume grow, unless the caller has chosen a size. What keys take shows only as they are stored.
func (l *loader) growToFit() {
	if l.Size == 0 && l.MaxSize == 0 {
		l.MaxSize = l.enough()
	}
}

// checkTarget refuses a volume without changing it. A writable Open would already
// change it, and would upgrade one of an earlier format.
func (l *loader) checkTarget(ctx context.Context) error {
	e, err := open(l.path, Options{ReadOnly: true, Logger: slog.New(slog.DiscardHandler), IndexBytes: l.IndexBytes}, superblock.Restoring)
	if err != nil {
		return err
	}
	if e.volumeState() == superblock.Restoring {
		l.growToFit() // The interrupted load may have created it, and not yet have grown it.
	}
	return cmp.Or(l.checkFits(ctx, e), e.Close(), ctx.Err())
}

// checkFits refuses a volume that is plainly too small, or that holds keys other
// than those of an interrupted load.
func (l *loader) checkFits(ctx context.Context, e *Engine) error {
	if e.volumeState() == superblock.Ready {
		if err := checkEmpty(ctx, e); err != nil {
			return withoutPath(err, e.path)
		}
	}
	return l.checkSize(e.Stats().Space.Total)
}

// checkEmpty refuses a volume that holds keys. Those include the keys that have expired by the system
// clock but not yet by the trusted time, which come back if the clock is corrected.
func checkEmpty(ctx context.Context, e *Engine) error {
	const advice = "filling a volume never merges; use a new path, or an empty volume"
	for _, err := range e.List(ListOptions{Limit: 1}) {
		return cmp.Or(err, fmt.Errorf("%w: it holds keys, and %s", ErrNotBlank, advice))
	}
	for change, err := range e.Watch(ctx, WatchOptions{Borrow: true}) { // Unlike List, a watch goes by the trusted time.
		if err != nil || change.Kind == ChangeMark {
			return err
		}
		break
	}
	return fmt.Errorf("%w: it holds keys that have expired only if the system clock is right, and %s", ErrNotBlank, advice)
}

// checkSize refuses a volume of this size if it is sure to be too small.
func (l *loader) checkSize(size int64) error {
	if l.exceeds(size) && !l.upperBounds {
		return l.errTooSmall()
	}
	return nil
}

func (l *loader) exceeds(size int64) bool { return l.ValueBytes > max(size, l.MaxSize) }

func (l *loader) errTooSmall() error {
	return fmt.Errorf("%w: there are up to %d bytes of keys and values to store, which fit a volume of %d MiB",
		ErrFull, l.KeyBytes+l.ValueBytes, l.enough()>>20)
}

// intoNew makes a file volume, and removes it again after an error or a panic.
func (l *loader) intoNew(ctx context.Context) (err error) {
	l.trims = l.Size == 0
	l.growToFit()
	l.Size = cmp.Or(l.Size, min(leastSizeFor(l.ValueBytes), l.MaxSize))
	if err := l.checkSize(l.Size); err != nil {
		return err
	}
	undo := os.Remove
	if _, err := os.Stat(l.path); err == nil {
		undo = func(path string) error { return os.Truncate(path, 0) } // It was there, and empty.
	}
	createOpts := l.options().forVolume()
	createOpts.Progress = l.CreateProgress
	if err := volume.Create(ctx, l.path, l.Size, superblock.Restoring, createOpts); err != nil {
		return err
	}
	done := false
	defer func() {
		// With these two errors, the file is someone else's by now.
		if done || errors.Is(err, ErrLocked) || errors.Is(err, ErrNotBlank) {
			return
		}
		// The error is joined only if need be, because pathError would then name the path a second time.
		if undoErr := undo(l.path); undoErr != nil {
			err = errors.Join(err, undoErr)
		}
	}()
	if err := l.open(); err != nil {
		return err
	}
	defer l.abandon()
	err = l.run(ctx)
	done = err == nil
	return err
}

func (l *loader) intoExisting(ctx context.Context) error {
	if err := l.open(); err != nil {
		return err
	}
	defer l.abandon()
	wasReady := l.engine.volumeState() == superblock.Ready
	defer func() {
		// Hand back the empty volume after a refusal. Should that fail too, it stays marked as unfinished.
		e := l.engine
		if wasReady && ctx.Err() == nil && e.volumeState() == superblock.Restoring && e.DeleteRange(nil, nil) == nil {
			_ = e.setVolumeState(superblock.Ready)
		}
	}()
	return l.run(ctx)
}

func (l *loader) open() error {
	e, err := open(l.path, l.options(), superblock.Restoring)
	if err == nil {
		l.engine = e
	}
	return err
}

// abandon closes the engine if run has not. What went wrong first is what matters.
func (l *loader) abandon() { _ = l.engine.Close() }

// run fills and closes the volume, which is marked as unfinished until all of it is durable and has been checked.
func (l *loader) run(ctx context.Context) error {
	if err := l.begin(ctx); err != nil {
		return err
	}
	err := l.fill(l.engine)
	if err == nil {
		err = l.engine.Sync()
	}
	if errors.Is(err, ErrFull) && !volume.NoRoom(err) && l.Keys > 0 {
		return l.errTooSmall()
	}
	if err == nil && l.Check != nil {
		err = l.check()
	}
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	if err := l.trim(ctx); err != nil {
		return err
	}
	l.engine.resizer.KeepHeadroom()
	if err := l.engine.setVolumeState(superblock.Ready); err != nil {
		return err
	}
	return l.engine.Close()
}

// trim gives back the room that a new volume took only for the load, if that is much. Values
// in the index need such room, because the reserve covers them twice until they have been saved.
func (l *loader) trim(ctx context.Context) error {
	space := l.engine.Stats().Space
	spare := space.Free + space.Reclaimable
	if !l.trims || spare <= space.Total/5 {
		return nil
	}
	const mib = 1 << 20
	size := max(MinVolumeSize, (space.Total-spare)*8/7/mib*mib)
	if size >= space.Total {
		return nil
	}
	if err := l.engine.resizer.Shrink(ctx, size, nil); !errors.Is(err, ErrFull) {
		return err
	}
	return nil // The volume needs its room after all.
}

// begin leaves the volume empty, and marked as unfinished.
func (l *loader) begin(ctx context.Context) error {
	e := l.engine
	if err := l.checkFits(ctx, e); err != nil { // Someone may have written to it since checkTarget.
		return err
	}
	if size := e.Stats().Space.Total; l.exceeds(size) {
		cmp.Or(l.Logger, slog.Default()).Warn("the volume is too small, unless much of the backed-up data had expired or been replaced",
			"volume", l.path, "size", size, "enough", l.enough())
	}
	// It may hold what an interrupted load left, or expired keys that have not been reclaimed.
	if err := e.DeleteRange(nil, nil); err != nil {
		return err
	}
	return e.setVolumeState(superblock.Restoring)
}

func (l *loader) check() error {
	if err := l.engine.Close(); err != nil {
		return err
	}
	if err := l.open(); err != nil {
		return err
	}
	return l.Check(l.engine)
}

func (e *Engine) volumeState() superblock.State { return e.store.Superblock().State }

func (e *Engine) setVolumeState(state superblock.State) error {
	return e.checkpoints.Save(func(sb *superblock.Superblock) { sb.State = state })
}
