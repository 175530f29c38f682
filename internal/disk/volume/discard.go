package volume

import (
	"context"

	"github.com/untorn-kv/untorn/internal/disk/target"
)

// Discard tells a raw device that it need not keep some blocks. A failure stops nothing.
func (v *Volume) Discard(first, blocks int64) error {
	return v.meter.Discard(first*blockSize, blocks*blockSize)
}

// discardAll is for Format, and goes in steps so that it can be cancelled. It stops
// quietly where the device refuses, since nothing relies on it.
func discardAll(ctx context.Context, t target.Target, s span) error {
	const step = 1 << 30
	for offset, end := s.from*blockSize, s.to*blockSize; offset < end && ctx.Err() == nil; offset += step {
		if t.Discard(offset, min(step, end-offset)) != nil {
			break
		}
	}
	return ctx.Err()
}
