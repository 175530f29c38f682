package tiers

import (
	"errors"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/testkit/indextest"
)

// The blobs of a small sound index with tiers, which also pin the format. Blob 0 is the root.
const (
	seedRoot = "T" + "\x01\x01" + "\x01\x01" + "\x01\x02" + "\x02"
	seedTop  = "P" + "\x00\x00\x03" + "\x00\x10\x03"
	// One partition from "a" on, with no filter of its leaves, and one run of two entries.
	seedDirectory = "D" + "\x01a" + "\x00" + "\x10" + "\x00\x00" + "\x01" +
		"\x02\x01\x05" + "\x40\x01\x05" + "\x05" + "\x01\x00\x02" + "\x0b\x04"
	seedLeaf  = "L" + "\x00\x02\x03a1old" + "\x00\x02\x03b1old"
	seedChunk = "L" + "\x01\x01\x031new" + "\x00\x01\x00b"
)

func seedFilter() []byte {
	return encodeFilter(nil, []uint64{hashKey([]byte("a1")), hashKey([]byte("b"))}, 14)
}

func TestTieredFormat(t *testing.T) {
	wantFilter := append([]byte{'F', 8}, make([]byte, lineBytes)...)
	for _, hash := range []uint64{hashKey([]byte("a1")), hashKey([]byte("b"))} {
		for x, probe := uint32(hash), 0; probe < 8; x, probe = x*0x9e3779b9, probe+1 {
			wantFilter[2+x>>23/8] |= 1 << (x >> 23 % 8)
		}
	}
	if !slices.Equal(seedFilter(), wantFilter) || hashKey([]byte("b")) != 0x575a0b1c44d8843f {
		t.Errorf("the filter is %x, and a key's hash %#x", seedFilter(), hashKey([]byte("b")))
	}
	d := indextest.FuzzDisk{[]byte(seedRoot), []byte(seedTop), []byte(seedDirectory), []byte(seedLeaf), []byte(seedChunk), wantFilter}
	x, err := OpenTiered(&d, []byte{0}, TieredOptions{})
	must(t, err)
	defer x.Close()
	indextest.CheckScan(t, x.Scan, indextest.SortedMap{{Key: "a1", Loc: "new"}, {Key: "b1", Loc: "old"}}, tree.Query{}, 1)
	if again := appendPartition([]byte{'D'}, x.now.Load().runSet.partitions[0], new(core.Encoder)); string(again) != seedDirectory {
		t.Errorf("the directory is written as %q", again)
	}
}

// FuzzTiers reads any bytes as a root, a directory, a chunk and a filter. Scans must
// agree with each other, and the index must go on to take writes and save them.
func FuzzTiers(f *testing.F) {
	f.Add([]byte(seedRoot), []byte(seedDirectory), []byte(seedChunk), seedFilter(), []byte("a2"), false)
	f.Add([]byte(seedRoot), []byte(seedDirectory), []byte(seedChunk[:5]), []byte("F"), []byte("b"), true)
	f.Add([]byte(seedRoot), []byte(seedStampedDirectory), []byte(seedStampedChunk), seedFilter(), []byte("a2"), false)
	f.Fuzz(func(t *testing.T, root, directory, chunk, filter, key []byte, flatten bool) {
		d := &indextest.FuzzDisk{root, []byte(seedTop), directory, []byte(seedLeaf), chunk, filter}
		must(t, Walk(d, []byte{0}, tree.Visitor{BadFilter: func(error) error { return nil }}))
		x, err := OpenTiered(d, []byte{0}, TieredOptions{RewriteBytes: 1})
		if err != nil {
			if !errors.Is(err, core.ErrDamaged) {
				t.Fatal(err)
			}
			return
		}
		defer x.Close()
		forward, _ := indextest.Salvage(t, x, tree.Query{})
		backward, _ := indextest.Salvage(t, x, tree.Query{Reverse: true})
		slices.Reverse(backward)
		if !slices.IsSorted(forward) || !slices.Equal(forward, backward) {
			t.Fatalf("Scan has %q, and in reverse %q", forward, backward)
		}
		indextest.CheckSelectionEnds(t, x)

		key = append(key[:min(len(key), 100):min(len(key), 100)], 0)
		_, _, err = x.Put(key, []byte("loc"), nil)
		must(t, err)
		c, opts := x.Checkpoint(), SaveOptions{RoomBlocks: ampleRoom, Drain: func() error { return nil }}
		defer c.Release()
		if flatten {
			opts.RoomBlocks = 0
		}
		saved, err := c.Save(d, opts)
		must(t, err)
		again, err := OpenTiered(d, saved, TieredOptions{})
		must(t, err)
		defer again.Close()
		if keys, _ := indextest.Salvage(t, again, indextest.Prefixed(key)); !slices.Contains(keys, string(key)) {
			t.Fatalf("a saved key is missing from %q", keys)
		}
	})
}
