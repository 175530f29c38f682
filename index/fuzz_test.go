package index

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// fuzzDisk vouches for whatever bytes it holds. A reference is a blob's number.
type fuzzDisk [][]byte

func (d *fuzzDisk) Load(ref, buf []byte) ([]byte, error) {
	if i, n := binary.Uvarint(ref); n > 0 && i < uint64(len(*d)) {
		return append(buf[:0], (*d)[i]...), nil
	}
	return nil, ErrDamaged
}

func (d *fuzzDisk) Save(blob []byte) ([]byte, error) {
	*d = append(*d, slices.Clone(blob))
	return binary.AppendUvarint(nil, uint64(len(*d)-1)), nil
}

func (*fuzzDisk) Drop([]byte) {}

const fuzzBlobs = 4

// FuzzDecode reads any bytes as a root, a page and leaves. Every way of reading
// them must agree, and the tree must go on to take writes and save them.
func FuzzDecode(f *testing.F) {
	for _, n := range []int{2, 60} {
		s := fuzzSeed(n)
		f.Add(s[0], s[1], s[2], s[3], []byte("b2"))
		f.Add([]byte("C\x01\x02\x03"), s[1], s[2], s[0], []byte("b2"))
	}
	s := fuzzSeed(2)
	f.Add(bytes.Replace(s[0], []byte("\x03\x00\x11"), []byte("\x05\x03\x08\x00\x11"), 1), s[1], s[2], s[3], []byte("b2"))
	f.Fuzz(func(t *testing.T, root, b1, b2, b3, key []byte) {
		d := &fuzzDisk{root, b1, b2, b3}
		tree, err := Open(d, []byte{0}, 0)
		if err != nil {
			if !errors.Is(err, ErrDamaged) {
				t.Fatal(err)
			}
			return
		}
		defer tree.Close()
		checkReadersAgree(t, d, []byte{0}, tree)
		checkSelectionEnds(t, tree)

		key = append(key[:min(len(key), 100):min(len(key), 100)], 0)
		for i := range 6 {
			key[len(key)-1] = byte(i)
			put(t, tree, key, make([]byte, 5000))
		}
		must(t, tree.DeleteRange(key[:len(key)/2], key, nil))
		if _, found, err := tree.Get(key, nil); !found {
			t.Fatalf("a new key is missing: %v", err)
		}
		saved, err := tree.Snapshot().Save(d)
		must(t, err)
		again, err := Open(d, saved, 0)
		must(t, err)
		defer again.Close()
		if _, found, err := again.Get(key, nil); !found {
			t.Fatalf("a saved key is missing: %v", err)
		}
	})
}

func checkReadersAgree(t *testing.T, d Loader, root []byte, tree reader) {
	var walked []string
	must(t, Walk(d, root, Visitor{Entry: func(key, loc []byte) error {
		walked = append(walked, string(key))
		if got, found, err := tree.Get(key, nil); !found || !bytes.Equal(got, loc) {
			t.Fatalf("Walk has %q = %q, and Get %q, %v", key, loc, got, err)
		}
		return nil
	}}))
	forward, _ := salvage(t, tree, Query{})
	backward, _ := salvage(t, tree, Query{Reverse: true})
	if slices.Reverse(backward); !slices.IsSorted(walked) || !slices.Equal(walked, forward) || !slices.Equal(walked, backward) {
		t.Fatalf("Walk has %q, and Scan %q and %q", walked, forward, backward)
	}
}

// fuzzSeed returns a small sound tree whose leaves have n keys.
func fuzzSeed(n int) (blobs [fuzzBlobs][]byte) {
	w := new(encoder)
	leaf := func(fence string, ref byte) pageEntry {
		w.reset(fence)
		for i := range n {
			w.add(fmt.Appendf(nil, "%s/%03d", fence, i*7), []byte("loc"))
		}
		blobs[ref] = append([]byte{tagLeaf}, w.out...)
		return pageEntry{span: span{lo: fence}, size: len(w.out), totals: leafTotals(fence, len(w.out)), ref: string(rune(ref))}
	}
	page := func(ref byte, entries ...pageEntry) {
		w.reset("")
		for _, e := range entries {
			w.add([]byte(e.lo), e.appendValue(nil))
		}
		blobs[ref] = append([]byte{tagPage}, w.out...)
	}
	inner := []pageEntry{leaf("b1", 2), {span: span{lo: "b5"}, kind: kindLossy, totals: leafTotals("b5", 0)}}
	page(1, inner...)
	page(0, leaf("", 3), pageEntry{span: span{lo: "b1"}, kind: kindPage, depth: 1, totals: sumTotals(inner), ref: "\x01"})
	return blobs
}

// The seed also pins the format.
func TestFormat(t *testing.T) {
	want := [fuzzBlobs]string{
		"P" + "\x00\x00\x03" + "\x00\x11\x03" + "\x00\x02\x07b1" + "\x02\x01\x02\xd9\x01\x00\x01",
		"P" + "\x00\x02\x03b1" + "\x00\x11\x02" + "\x01\x01\x025" + "\x01\x00",
		"L" + "\x02\x04\x03/000loc" + "\x05\x01\x037loc",
		"L" + "\x00\x04\x03/000loc" + "\x03\x01\x037loc",
	}
	got := fuzzSeed(2)
	for i := range want {
		if string(got[i]) != want[i] {
			t.Errorf("blob %d is %q, want %q", i, got[i], want[i])
		}
	}
	d := fuzzDisk(got[:])
	tree, err := Open(&d, []byte{0}, 0)
	must(t, err)
	defer tree.Close()
	if keys, damage := salvage(t, tree, Query{}); !slices.Equal(keys, []string{"/000", "/007", "b1/000", "b1/007"}) || len(damage) != 1 || !damage[0].Recorded {
		t.Errorf("read %q and %v", keys, damage)
	}
}

func TestMalformedBlobsAreDamage(t *testing.T) {
	sound := fuzzSeed(2)
	for _, c := range []struct {
		name     string
		blob     int
		from, to string
	}{
		{"wrong tag", 2, "L", "P"},
		{"key repeated", 2, "\x037", "\x030"},
		{"shares too much", 2, "\x05\x01", "\x07\x01"},
		{"runs past the end", 2, "\x01\x037", "\x7f\x037"},
		{"key past the next fence", 3, "/000", "z000"},
		{"page holds itself", 1, "\x01\x025\x01\x00", "\x01\x065\x02\x01\x01\x01\x01\x01"},
		{"page in the wrong place", 1, "b1", "b2"},
		{"wrong totals", 0, "\xd9", "\xda"},
		{"unknown kind", 1, "5\x01", "5\x03"},
		{"page is part of a subtree", 0, "\x00\x02\x07b1", "\x00\x01\x02b\x00\x00\x01\x01\x071"},
	} {
		d := fuzzDisk(slices.Clone(sound[:]))
		d[c.blob] = bytes.Replace(d[c.blob], []byte(c.from), []byte(c.to), 1)
		var unreadable error
		must(t, Walk(&d, []byte{0}, Visitor{Damage: func(e *DamageError) error {
			if !e.Recorded {
				unreadable = e
			}
			return nil
		}}))
		if !errors.Is(unreadable, ErrDamaged) || !strings.Contains(unreadable.Error(), "may be lost") {
			t.Errorf("%s: got %v", c.name, unreadable)
		}
	}
}
