package untorn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/untorn-kv/untorn/internal/archive"
	"github.com/untorn-kv/untorn/internal/progress"
	"github.com/untorn-kv/untorn/internal/superblock"
	"github.com/untorn-kv/untorn/internal/volume"
)

// Restore fills a volume from a backup. It creates a missing file volume, or uses
// an empty volume of any size that fits, and refuses one that holds keys with
// [ErrNotBlank]. A backup that is damaged or cut short is [ErrCorrupt].
//
// If it fails, the path is left as it was, unless it was interrupted: killed, or
// cancelled after it began to fill a volume that existed. That volume then does not
// open, and [Format] refuses it unless forced, until the restore has been run again.
// So no service starts without the backup's keys.
func Restore(ctx context.Context, path string, r io.Reader, opts RestoreOptions) error {
	return pathError("restore", path, restore(ctx, path, r, opts))
}

func restore(ctx context.Context, path string, r io.Reader, opts RestoreOptions) error {
	in, err := archive.NewReader(r, MaxKeySize, MaxValueSize)
	if err != nil {
		return err
	}
	indexBytes := min(cmp.Or(opts.IndexBytes, onePassIndexBytes), onePassIndexBytes)
	openOpts := Options{Size: opts.Size, Mode: opts.Mode, Assume: opts.Assume, Logger: opts.Logger, IndexBytes: indexBytes}
	err = checkTarget(ctx, path, in.Totals, indexBytes)
	if volume.Missing(path, err) {
		if opts.Size == 0 {
			// What the keys take shows only as they are stored, so the volume grows to fit them.
			openOpts.Size, openOpts.MaxSize = leastSizeFor(in.Totals), sizeForTotals(in.Totals)
		}
		return restoreIntoNew(ctx, path, in, openOpts, opts.Progress)
	}
	if err != nil {
		return err
	}
	e, err := open(path, openOpts, superblock.Restoring)
	if err != nil {
		return err
	}
	defer e.Close() //nolint:errcheck // it matters only after success, where it is checked
	wasReady := e.volumeState() == superblock.Ready
	defer func() {
		// Hand back the empty volume after a refusal. Should that fail too, it stays marked as unfinished.
		if wasReady && ctx.Err() == nil && e.volumeState() == superblock.Restoring && e.DeleteRange(nil, nil) == nil {
			_ = e.setVolumeState(superblock.Ready)
		}
	}()
	if err := e.fill(ctx, in, opts.Progress); err != nil {
		return err
	}
	return e.Close()
}

// checkTarget refuses a volume without changing it. A writable Open would already
// change it, and would upgrade one of an earlier format.
func checkTarget(ctx context.Context, path string, backup superblock.Totals, indexBytes int64) error {
	e, err := open(path, Options{ReadOnly: true, Logger: slog.New(slog.DiscardHandler), IndexBytes: indexBytes}, superblock.Restoring)
	if err != nil {
		return err
	}
	return cmp.Or(e.checkFits(backup), e.Close(), ctx.Err())
}

// restoreIntoNew makes a file volume, and removes it again after an error or a panic.
func restoreIntoNew(ctx context.Context, path string, in *archive.Reader, opts Options, onProgress func(done, total int64)) (err error) {
	undo := os.Remove
	if _, err := os.Stat(path); err == nil {
		undo = func(path string) error { return os.Truncate(path, 0) } // It was there, and empty.
	}
	if err := volume.Create(ctx, path, opts.Size, superblock.Restoring, opts.forVolume()); err != nil {
		return err
	}
	done := false
	defer func() {
		// With these two errors, the file is someone else's by now.
		if !done && !errors.Is(err, ErrLocked) && !errors.Is(err, ErrNotBlank) {
			err = errors.Join(err, undo(path))
		}
	}()
	e, err := open(path, opts, superblock.Restoring)
	if err != nil {
		return err
	}
	defer e.Close() //nolint:errcheck // it matters only after success, where it is checked
	err = e.fill(ctx, in, onProgress)
	if err == nil {
		e.grower.KeepHeadroom()
		err = e.Close()
	}
	done = err == nil
	return err
}

func sizeForTotals(t superblock.Totals) int64 { return SizeFor(t.Keys, t.KeyBytes, t.ValueBytes) }

// fill stores a backup, with the volume marked as unfinished until all of it has been checked.
func (e *Engine) fill(ctx context.Context, in *archive.Reader, onProgress func(done, total int64)) error {
	if err := e.checkFits(in.Totals); err != nil {
		return err
	}
	if e.volumeState() == superblock.Restoring { // It may hold what an interrupted restore left.
		if err := e.DeleteRange(nil, nil); err != nil {
			return err
		}
	}
	if err := e.setVolumeState(superblock.Restoring); err != nil {
		return err
	}
	meter := progress.Meter{Report: onProgress, Total: in.Totals.KeyBytes + in.Totals.ValueBytes}
	var last Pending
	for {
		key, value, err := in.Next()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return err
		}
		if key == nil {
			break
		}
		// A put that was admitted fails only if all later ones do.
		last = e.PutAsync(key, value)
		if errors.Is(last.err, ErrFull) && !volume.NoRoom(last.err) {
			return errTooSmall(in.Totals)
		}
		if last.err != nil {
			return last.err
		}
		meter.Add(int64(len(key) + len(value)))
	}
	if err := last.Wait(); err != nil {
		return err
	}
	return e.setVolumeState(superblock.Ready)
}

// checkFits refuses a volume that is plainly too small, or that holds keys other
// than those of an interrupted restore.
func (e *Engine) checkFits(backup superblock.Totals) error {
	if e.volumeState() == superblock.Ready {
		for _, err := range e.List(ListOptions{Limit: 1}) {
			if err != nil {
				return withoutPath(err, e.path)
			}
			return fmt.Errorf("%w: it holds keys, and a restore never merges; use a new path, or an empty volume", ErrNotBlank)
		}
	}
	if backup.ValueBytes > e.Stats().Space.Total {
		return errTooSmall(backup)
	}
	return nil
}

func errTooSmall(backup superblock.Totals) error {
	return fmt.Errorf("%w: the backup has %d bytes of values, and fits a volume of %d MiB", ErrFull, backup.ValueBytes, sizeForTotals(backup)>>20)
}

func (e *Engine) volumeState() superblock.State { return e.store.Superblock().State }

func (e *Engine) setVolumeState(state superblock.State) error {
	return e.checkpoints.Save(func(sb *superblock.Superblock) { sb.State = state })
}
