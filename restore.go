package untorn

import (
	"context"
	"io"

	"github.com/untorn-kv/untorn/internal/archive"
	"github.com/untorn-kv/untorn/internal/progress"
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
	loadOpts := LoadOptions{
		Keys: in.Totals.Keys, KeyBytes: in.Totals.KeyBytes, ValueBytes: in.Totals.ValueBytes,
		Size: opts.Size, Mode: opts.Mode, Assume: opts.Assume, Logger: opts.Logger, IndexBytes: min(opts.IndexBytes, onePassIndexBytes),
	}
	meter := progress.Meter{Report: opts.Progress, Total: in.Totals.KeyBytes + in.Totals.ValueBytes}
	return load(ctx, path, loadOpts, func(e *Engine) error {
		for {
			key, value, err := in.Next()
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if err != nil || key == nil {
				return err
			}
			if refused := e.PutAsync(key, value).err; refused != nil {
				return refused
			}
			meter.Add(int64(len(key) + len(value)))
		}
	})
}
