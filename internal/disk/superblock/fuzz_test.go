package superblock

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/testkit/memdisk"
)

func sample() Superblock {
	return Superblock{
		State: Ready, Clean: true, VolumeID: [16]byte{1, 2, 3}, Epoch: 9, Generation: 4,
		Blocks: MinBlocks, JournalBlocks: MinJournalBlocks, JournalSeq: 77, Totals: Totals{3, 30, 300},
		IndexRoot: []byte("index"), SpareRoot: []byte("spare"), MapRoot: []byte("map"),
	}
}

func encoded(s Superblock) []byte {
	block := bytes.Repeat([]byte{0xEE}, blockdev.BlockSize)
	s.Encode(block)
	return block
}

// FuzzHeader reads a label and two copies that start with arbitrary bytes.
func FuzzHeader(f *testing.F) {
	older, other := sample(), sample()
	older.Epoch--
	other.VolumeID[0], other.State = 9, Formatting
	for _, s := range []Superblock{sample(), older, other, older.Grown(8 * MinBlocks)} {
		f.Add([]byte(Label), encoded(sample())[:128], encoded(s)[:144], true)
	}
	grown := sample()
	f.Add([]byte(Label), []byte{}, encoded(grown.Grown(8 * MinBlocks))[:144], true)
	f.Add([]byte{}, []byte(magic), []byte{}, false)
	f.Fuzz(func(t *testing.T, label, first, second []byte, reseal bool) {
		disk := memdisk.New(MinBlocks)
		disk.SetBlock(0, label)
		for i, data := range [][]byte{first, second} {
			if _, err := Decode(data); err == nil && len(data) != blockdev.BlockSize {
				t.Fatalf("decoded %d bytes", len(data))
			}
			disk.SetBlock(CopyBlocks[i], data)
			if reseal {
				disk.Edit(CopyBlocks[i], Seal)
			}
		}
		h, err := ReadHeader(disk)
		if err != nil {
			t.Fatal(err)
		}
		s, err := h.Newest()
		if errors.Is(err, fault.ErrCorrupt) || errors.Is(err, fault.ErrVersion) || errors.Is(err, fault.ErrNotFormatted) {
			return
		}
		if err != nil || s.JournalSeq == 0 || s.JournalBlocks <= 0 || s.DataStart() >= s.Blocks || s.Blocks*blockdev.BlockSize <= 0 {
			t.Fatalf("accepted %+v, %v", s, err)
		}
		s.Blocks, s.JournalBlocks = MinBlocks, min(s.JournalBlocks, MinBlocks/4) // The third copy must lie on this disk.
		s.Moved = Moved{DataStart: min(s.Moved.DataStart, MinBlocks/4), JournalStart: min(s.Moved.JournalStart, MinBlocks/2)}
		if err := Write(disk, &s, h.Stale()); err != nil {
			t.Fatal(err)
		}
		h, err = ReadHeader(disk)
		if err != nil || !h.Agree() || !reflect.DeepEqual(h.Copies[0], s) {
			t.Fatalf("%+v came back as %+v, %v", s, h, err)
		}
	})
}
