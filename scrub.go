package untorn

import "context"

// ScrubOptions configures [Engine.Scrub].
type ScrubOptions struct {
	// Progress, if set, is called repeatedly with the bytes that have been dealt with, and the total.
	// The total may rise once, when Scrub knows how many values it must move.
	Progress func(done, total int64)
}

// Scrub erases old data from the volume. When it returns nil, no byte of any key or value that was
// deleted, overwritten or expired before the call can be read from the file or device. Scrub cannot
// reach backups, copies, or the spare flash of a drive: docs/erasure.md has the full list.
//
// Scrub rewrites the index, moves the values that share a block with dead bytes, and overwrites all
// unused blocks with zeros. Reads and writes continue meanwhile, and it works on a full volume. If ctx
// is cancelled or the process dies, nothing is lost, but old data may remain until a Scrub finishes.
//
// An open [Snapshot], cursor, transaction or backup may still need old data, so Scrub waits for those
// that do. Do not call it from a goroutine that has one open. Scrub also empties the log of deletes, so
// a [Position] from before the last delete gets [ErrExpired] afterwards.
//
// If a value or a part of the index is damaged, Scrub erases what it can, and returns [ErrCorrupt]. The
// opts.Progress function must not scrub the engine or close it.
func (e *Engine) Scrub(ctx context.Context, opts ScrubOptions) error {
	return pathError("scrub", e.path, e.scrubber.Scrub(ctx, opts.Progress))
}
