package untorn

import (
	"context"
	"io"

	"github.com/untorn-kv/untorn/internal/archive"
	"github.com/untorn-kv/untorn/internal/base/progress"
)

// Restore fills a volume from a backup that [Engine.Backup] wrote. If path does not exist, Restore
// creates a file volume. Otherwise path must be an empty volume, of any size that the data fits. A
// volume that holds keys is refused with [ErrNotBlank], and a damaged or truncated backup with
// [ErrCorrupt].
//
// If Restore fails, it removes a volume that it created, and empties one that already existed. The
// exceptions are that the process is killed, or that ctx is cancelled after Restore has begun to
// fill an existing volume. The volume then stays marked as unfinished: [Open] refuses it, and
// [Format] refuses it unless forced, until the restore has been run again. That prevents a service
// from starting with only part of the backup.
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
