package untorn

import (
	"context"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/disk/volume"
	"github.com/untorn-kv/untorn/internal/engine/resize"
)

// Grow enlarges a volume that is not open. It extends a file, or makes the volume use the new space
// on a block device that has been enlarged. For an open volume, use [Engine.Grow]. After a crash at
// any point, the volume has either its old size or its new size. [Engine.Shrink] makes a volume
// smaller.
//
// The journal grows with the volume, which raises the size limit of a [Batch]. Once its journal has
// grown, the volume cannot be opened by a release that reads only format 1.
func Grow(ctx context.Context, path string, opts GrowOptions) error {
	return pathError("grow", path, volume.Grow(ctx, path, volume.GrowOptions(opts)))
}

// Grow enlarges the open volume, as the function [Grow] does for a closed one. Reads and writes
// continue meanwhile, and keep most of the device's bandwidth. The new size may exceed
// Options.MaxSize, which limits only automatic growth. While the engine stays open, the volume
// does not shrink below the new size by itself.
//
// If ctx is cancelled or the file system is full, the volume keeps its size and stays usable. The
// opts.Progress function must not write to the engine, grow it or close it.
func (e *Engine) Grow(ctx context.Context, opts GrowOptions) error {
	return pathError("grow", e.path, e.resizer.Grow(ctx, volume.GrowOptions(opts)))
}

// growth returns the policy for a volume that is opened to serve, or to be restored into.
// A restore is to end near the size of what it stores, and nobody minds if it waits.
func (o Options) growth(purpose superblock.State) resize.Policy {
	policy := resize.Policy{Limit: min(o.MaxSize/blockdev.BlockSize, superblock.MaxBlocks), Floor: o.Size / blockdev.BlockSize, Share: 4}
	if purpose == superblock.Restoring {
		policy.Share, policy.OnDemand = 16, true
	}
	return policy
}
