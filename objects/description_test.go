package objects

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
)

type summed struct {
	io.Reader
	checksum string
}

func (s summed) Checksum() string { return s.checksum }

func TestListingReadsNoContents(t *testing.T) {
	const count, size = 50, 60 << 10
	disk := newDisk(t, simdisk.Conforming)
	s := storeOn(t, disk)
	for i := range count {
		put(t, s, fmt.Sprint(i), content(uint64(i), size))
	}
	s = storeOn(t, disk.Crash(1))
	before, listed := s.engine.Stats().BytesRead, 0
	for info, err := range s.List(ListOptions{}) {
		ok(t, err)
		listed += int(info.Size)
	}
	if read := s.engine.Stats().BytesRead - before; listed != count*size || read > count*8<<10 {
		t.Errorf("listing objects of %d bytes read %d", listed, read)
	}
}

func TestChecksumsAreKeptWithObjectsAndParts(t *testing.T) {
	s := newStore(t)
	for _, size := range []int{0, 4096, mib} {
		must(s.Put(ctx, "a", summed{bytes.NewReader(content(1, size)), "a sum"}, PutOptions{}))
		if info := must(s.Stat("a")); info.Checksum != "a sum" || len(info.ETag) != 32 {
			t.Errorf("%d bytes: got %+v", size, info)
		}
	}
	_, err := s.Put(ctx, "a", summed{strings.NewReader(""), strings.Repeat("x", MaxChecksumSize+1)}, PutOptions{})
	wantError(t, err, untorn.ErrTooLarge)

	u := must(s.StartUpload("b", UploadOptions{}))
	must(u.PutPart(ctx, 2, summed{strings.NewReader("abc"), "two"}))
	must(u.PutPart(ctx, 5, summed{strings.NewReader(""), "five"}))
	_, err = u.Complete(ctx, CompleteOptions{Check: func([]Part) (string, error) { return "", io.ErrClosedPipe }})
	wantError(t, err, io.ErrClosedPipe)
	must(u.Complete(ctx, CompleteOptions{Check: func(parts []Part) (string, error) { return parts[0].Checksum + parts[1].Checksum, nil }}))
	o := must(s.Open("b"))
	defer o.Close()
	want := []Part{{Number: 2, Size: 3, Checksum: "two"}, {Number: 5, Checksum: "five"}}
	if o.Info().Checksum != "twofive" || !slices.Equal(o.Parts(), want) || o.UploadID() != u.ID() {
		t.Errorf("got %+v, with the parts %+v and the ID %s", o.Info(), o.Parts(), o.UploadID())
	}
}

func TestEditRewritesNoChunk(t *testing.T) {
	s, data := newStore(t), content(1, 2*mib)
	old := put(t, s, "a", data)
	before := s.engine.Stats().BytesWritten
	must(s.Edit("a", func(info *Info) error {
		info.Metadata, info.Size, info.ETag = map[string]string{"k": "v"}, 1, "ignored"
		return nil
	}))
	if written := s.engine.Stats().BytesWritten - before; written >= chunkSize {
		t.Errorf("the edit wrote %d bytes", written)
	}
	_, err := s.Edit("a", func(info *Info) error { info.ContentType = strings.Repeat("x", MaxMetadataSize); return nil })
	wantError(t, err, untorn.ErrTooLarge)
	if info := must(s.Stat("a")); info.Metadata["k"] != "v" || info.ETag != old.ETag || info.ModTime != old.ModTime {
		t.Errorf("got %+v", info)
	}
	wantObject(t, s, "a", data)
	_, err = s.Edit("missing", func(*Info) error { return nil })
	wantError(t, err, ErrNotFound)
}

func TestDeleteIfKeepsAnObjectThatFailsTheCheck(t *testing.T) {
	s := newStore(t)
	put(t, s, "a", []byte("kept"))
	keep := errors.New("keep it")
	wantError(t, s.DeleteIf("a", func(Info) error { return keep }), keep)
	wantObject(t, s, "a", []byte("kept"))
	wantError(t, s.DeleteIf("missing", func(Info) error { return nil }), ErrNotFound)
}
