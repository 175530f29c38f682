package enginetest

import (
	"testing"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// Superblock returns the newest superblock of a volume.
func Superblock(tb testing.TB, dev blockdev.Device) superblock.Superblock {
	tb.Helper()
	header, err := superblock.ReadHeader(dev)
	if err != nil {
		tb.Fatal(err)
	}
	sb, err := header.Newest()
	if err != nil {
		tb.Fatal(err)
	}
	return sb
}
