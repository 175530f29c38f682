package untorn

import (
	"context"

	"github.com/untorn-kv/untorn/internal/disk/volume"
)

// Format creates an empty volume on a block device or in a file, and creates the file if it does
// not exist. A file is filled with zeros from end to end, so that later writes change no
// file-system metadata. On a block device, Format writes only a small part and discards (TRIMs) the
// rest.
//
// Unless opts.Force is set, Format refuses a target that holds any data, including the remains of
// an interrupted [Restore] or [Load]. The error wraps [ErrNotBlank] and says what was found. An
// interrupted Format leaves no volume, and can simply be run again.
func Format(ctx context.Context, path string, opts FormatOptions) error {
	return pathError("format", path, volume.Format(ctx, path, volume.FormatOptions(opts)))
}
