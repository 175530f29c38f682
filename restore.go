package untorn

import (
	"cmp"
	"context"
	"io"

	"github.com/untorn-kv/untorn/internal/archive"
	"github.com/untorn-kv/untorn/internal/base/progress"
	"github.com/untorn-kv/untorn/internal/engine/commit"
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
	return RestoreChain(ctx, path, []io.Reader{r}, opts)
}

// RestoreChain is like [Restore], but takes a full backup followed by its incremental backups, oldest
// first. The volume then holds the state of the last one.
//
// RestoreChain reads the header of every backup before it writes anything. It refuses a chain with
// a gap, a wrong order or a backup of another volume with [ErrBrokenChain]. Errors name a backup by
// its reader's Name method, as an [os.File] has one, or else by its number in the chain.
func RestoreChain(ctx context.Context, path string, backups []io.Reader, opts RestoreOptions) error {
	return pathError("restore", path, restore(ctx, path, backups, opts))
}

func restore(ctx context.Context, path string, backups []io.Reader, opts RestoreOptions) error {
	chain, err := archive.OpenChain(backups, MaxKeySize, MaxValueSize)
	if err != nil {
		return err
	}
	most := chain.MostTotals()
	l := &loader{path: path, upperBounds: true, overwrites: len(backups) > 1, LoadOptions: LoadOptions{
		Keys: most.Keys, KeyBytes: most.KeyBytes, ValueBytes: most.ValueBytes,
		Size: opts.Size, Mode: opts.Mode, Assume: opts.Assume, Logger: opts.Logger, IndexBytes: min(opts.IndexBytes, onePassIndexBytes),
	}}
	meter := progress.Meter{Report: opts.Progress, Total: chain.Links[0].Totals.KeyBytes + chain.Links[0].Totals.ValueBytes}
	l.fill = func(e *Engine) error {
		err := chain.Each(func(r archive.Record) error {
			if err := cmp.Or(ctx.Err(), e.submit("write", []commit.Write{writeOf(r)}, false).err); err != nil {
				return err
			}
			meter.Add(int64(len(r.Key) + len(r.Value)))
			return nil
		})
		return cmp.Or(ctx.Err(), err)
	}
	return l.load(ctx)
}

func writeOf(r archive.Record) commit.Write {
	if r.Kind == archive.Delete {
		return commit.Delete(r.Key)
	}
	if r.Kind == archive.DeleteRange {
		return commit.DeleteRange(r.Key, r.Value)
	}
	w := commit.Put(r.Key, r.Value)
	w.Expires = r.Expires
	return w
}
