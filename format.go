package untorn

import (
	"context"

	"github.com/untorn-kv/untorn/internal/volume"
)

// Format makes an empty volume on a block device or in a file, which it creates
// if need be. It writes zeros to all of a file, so that later writes change no
// file-system metadata, and to little of a device, whose other blocks it discards.
//
// It refuses a target that holds anything, with [ErrNotBlank] and what it found,
// unless opts.Force is set. That includes what an interrupted [Restore] left. An
// interrupted Format leaves no volume, and can simply be run again.
func Format(ctx context.Context, path string, opts FormatOptions) error {
	return pathError("format", path, volume.Format(ctx, path, volume.FormatOptions(opts)))
}
