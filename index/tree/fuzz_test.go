package tree_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/testkit/indextest"
)

// FuzzDecode reads any bytes as a root, a page and leaves. Every way of reading
// them must agree, and the tree must go on to take writes and save them.
func FuzzDecode(f *testing.F) {
	for _, n := range []int{2, 60} {
		s := tree.SeedBlobs(n)
		f.Add(s[0], s[1], s[2], s[3], []byte("b2"))
		f.Add([]byte("C\x01\x02\x03"), s[1], s[2], s[0], []byte("b2"))
	}
	s := tree.SeedBlobs(2)
	f.Add(bytes.Replace(s[0], []byte("\x03\x00\x11"), []byte("\x05\x03\x08\x00\x11"), 1), s[1], s[2], s[3], []byte("b2"))
	f.Fuzz(func(t *testing.T, root, b1, b2, b3, key []byte) {
		d := &indextest.FuzzDisk{root, b1, b2, b3}
		tr, err := tree.Open(d, []byte{0}, 0)
		if err != nil {
			if !errors.Is(err, core.ErrDamaged) {
				t.Fatal(err)
			}
			return
		}
		defer tr.Close()
		checkReadersAgree(t, d, []byte{0}, tr)
		indextest.CheckSelectionEnds(t, tr)

		key = append(key[:min(len(key), 100):min(len(key), 100)], 0)
		for i := range 6 {
			key[len(key)-1] = byte(i)
			indextest.Put(t, tr, key, make([]byte, 5000))
		}
		must(t, tr.DeleteRange(key[:len(key)/2], key, nil))
		if _, found, err := tr.Get(key, nil); !found {
			t.Fatalf("a new key is missing: %v", err)
		}
		saved, err := tr.Snapshot().Save(d)
		must(t, err)
		again, err := tree.Open(d, saved, 0)
		must(t, err)
		defer again.Close()
		if _, found, err := again.Get(key, nil); !found {
			t.Fatalf("a saved key is missing: %v", err)
		}
	})
}

func checkReadersAgree(t *testing.T, d tree.Loader, root []byte, tr indextest.Reader) {
	var walked []string
	must(t, walk(d, root, tree.Visitor{Entry: func(key, loc []byte) error {
		walked = append(walked, string(key))
		if got, found, err := tr.Get(key, nil); !found || !bytes.Equal(got, loc) {
			t.Fatalf("Walk has %q = %q, and Get %q, %v", key, loc, got, err)
		}
		return nil
	}}))
	forward, _ := indextest.Salvage(t, tr, tree.Query{})
	backward, _ := indextest.Salvage(t, tr, tree.Query{Reverse: true})
	if slices.Reverse(backward); !slices.IsSorted(walked) || !slices.Equal(walked, forward) || !slices.Equal(walked, backward) {
		t.Fatalf("Walk has %q, and Scan %q and %q", walked, forward, backward)
	}
}

// The seed also pins the format.
func TestFormat(t *testing.T) {
	want := [tree.SeedBlobCount]string{
		"P" + "\x00\x00\x03" + "\x00\x11\x03" + "\x00\x02\x08b1" + "\x04\x01\x02\xd9\x01\x00\x01\x01",
		"P" + "\x00\x02\x03b1" + "\x00\x11\x02" + "\x01\x01\x025" + "\x01\x00",
		"L" + "\x02\x04\x03/000loc" + "\x05\x01\x037loc",
		"L" + "\x00\x04\x03/000loc" + "\x03\x01\x037loc",
	}
	got := tree.SeedBlobs(2)
	for i := range want {
		if string(got[i]) != want[i] {
			t.Errorf("blob %d is %q, want %q", i, got[i], want[i])
		}
	}
	// Formats 1 and 2 do not say how many blocks the pages below take.
	const released = "P" + "\x00\x00\x03" + "\x00\x11\x03" + "\x00\x02\x07b1" + "\x02\x01\x02\xd9\x01\x00\x01"
	for top, wantPath := range map[string]int64{want[0]: 1, released: 2} {
		d := indextest.FuzzDisk(slices.Clone(got[:]))
		d[0] = []byte(top)
		tr, err := tree.Open(&d, []byte{0}, 0)
		must(t, err)
		if keys, damage := indextest.Salvage(t, tr, tree.Query{}); !slices.Equal(keys, []string{"/000", "/007", "b1/000", "b1/007"}) || len(damage) != 1 || !damage[0].Recorded {
			t.Errorf("read %q and %v", keys, damage)
		}
		if _, path := tr.Pages(); path != wantPath {
			t.Errorf("the pages above a leaf take %d blocks, want %d", path, wantPath)
		}
		tr.Close()
	}
}

func TestMalformedBlobsAreDamage(t *testing.T) {
	sound := tree.SeedBlobs(2)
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
		{"page is part of a subtree", 0, "\x00\x02\x08b1", "\x00\x01\x02b\x00\x00\x01\x01\x081"},
	} {
		d := indextest.FuzzDisk(slices.Clone(sound[:]))
		d[c.blob] = bytes.Replace(d[c.blob], []byte(c.from), []byte(c.to), 1)
		var unreadable error
		must(t, walk(&d, []byte{0}, tree.Visitor{Damage: func(e *core.DamageError) error {
			if !e.Recorded {
				unreadable = e
			}
			return nil
		}}))
		if !errors.Is(unreadable, core.ErrDamaged) || !strings.Contains(unreadable.Error(), "may be lost") {
			t.Errorf("%s: got %v", c.name, unreadable)
		}
	}
}
