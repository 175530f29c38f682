package check

import (
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// A probe tells a bad sector, which is a finding, from a device that has stopped reading,
// which says nothing about the data on it.
type probe struct {
	dev blockdev.Device
	// block could be read when the probe was made. It is negative if none of those tried could.
	block int64
}

func newProbe(dev blockdev.Device) probe {
	for _, block := range append(superblock.CopyBlocks[:], dev.Size()/blockdev.BlockSize-1) {
		if p := (probe{dev, block}); p.failure() == nil {
			return p
		}
	}
	return probe{dev, -1}
}

// failure returns the device's error if it no longer reads a block that it did.
func (p probe) failure() error {
	if p.block < 0 {
		return nil
	}
	buf := blockdev.Alloc(blockdev.BlockSize)
	defer blockdev.Free(buf)
	return p.dev.Read([]blockdev.Request{{Offset: p.block * blockdev.BlockSize, Buf: buf}})
}
