package untorn

import "context"

// ShrinkOptions configures [Engine.Shrink].
type ShrinkOptions struct {
	// Size is the new size in bytes, rounded down to a multiple of 4 KiB. Zero means as small as is
	// safe: enough for the data, the index, the journal and the reserve, and a few MiB more. A
	// volume that is already this small is left alone.
	Size int64
	// Progress, if set, is called repeatedly with the bytes of values moved so far and an estimate
	// of the total. It must not shrink the engine or close it.
	Progress func(done, total int64)
}

// Shrink makes the open volume smaller, and truncates its file. On a block device, the partition or
// logical volume can be reduced to Stats().Space.Total once Shrink has returned. A volume with
// Options.MaxSize also shrinks by itself, but never as far.
//
// Shrink moves the data out of the end of the volume while reads and writes continue. It needs no
// free space outside the volume, so it works when the file system is full. After a crash or a
// cancellation the volume has all of its data, and its old size, its new size, or one in between.
//
// If the data would not fit in opts.Size, Shrink returns [ErrFull] with the size that they need,
// and moves nothing. If a snapshot, a scan or a backup still uses the end of the volume five seconds
// after its data have moved, Shrink goes as far as it can, and returns an error that says so. It
// does not expire a snapshot for the space that it wants to give back.
//
// A journal that has grown with the volume becomes shorter again. Without Options.MaxSize, that
// lowers the size limit of a [Batch].
func (e *Engine) Shrink(ctx context.Context, opts ShrinkOptions) error {
	_ = e.reaper.Insist(ctx) // Expired keys that must stay are moved like any others.
	return pathError("shrink", e.path, e.resizer.Shrink(ctx, opts.Size, opts.Progress))
}
