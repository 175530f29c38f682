package blank

import (
	"errors"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/testkit/memdisk"
)

func volume(t *testing.T) *memdisk.Disk {
	t.Helper()
	disk := memdisk.New(superblock.MinBlocks)
	sb := superblock.Superblock{State: superblock.Ready, Blocks: superblock.MinBlocks, JournalBlocks: superblock.MinJournalBlocks, JournalSeq: 1}
	if err := errors.Join(superblock.WriteLabel(disk), superblock.Write(disk, &sb, 0)); err != nil {
		t.Fatal(err)
	}
	return disk
}

func foreign(t *testing.T, disk *memdisk.Disk) string {
	t.Helper()
	header, err := superblock.ReadHeader(disk)
	if err != nil {
		t.Fatal(err)
	}
	name, err := Foreign(disk, &header)
	if err != nil {
		t.Fatal(err)
	}
	return name
}

func TestRotInTheLabelIsNoOtherFormat(t *testing.T) {
	disk := volume(t)
	disk.Edit(superblock.JournalStart, func(b []byte) { copy(b[64:], "_BHRfS_M") }) // A key spells the mark of btrfs.
	for bit := 440 * 8; bit < 512*8; bit++ {
		flip := func(b []byte) { b[bit/8] ^= 1 << (bit % 8) }
		disk.Edit(0, flip)
		if name := foreign(t, disk); name != "" {
			t.Fatalf("with bit %d flipped, it passes for %s", bit, name)
		}
		disk.Edit(0, flip)
	}
}

func TestFormatThatSparesPartOfTheHeaderIsSeen(t *testing.T) {
	for want, c := range map[string]struct {
		block  int64
		offset int
		mark   string
	}{
		"DOS":     {0, 446, "\x00\x20\x21\x00\x83\x00\x00\x00\x00\x08\x00\x00\x00\x10\x00\x00"},
		"md RAID": {1, 0, "\xfc\x4e\x2b\xa9"},
	} {
		disk := volume(t)
		disk.Edit(c.block, func(b []byte) { copy(b[c.offset:], c.mark) })
		if name := foreign(t, disk); !strings.Contains(name, want) {
			t.Errorf("got %q, want %s", name, want)
		}
	}
}
