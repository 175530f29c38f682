package objects

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// version1 is a store at the prefix "p", spelled out from docs/objects.md. Every release must read it.
var version1 = map[string]string{
	"p\x00v1":     "",
	"p\x00hsmall": "\x14\x07\x03a/b\x01\x01k\x01v" + "\x03tag" + "\x00" + "bytes",
	"p\x00hlarge": "\x14\x00\x00\x00" + "\x05tag-2" + "\x02" + "BLOB-OF-LARGE..." + "SEGMENT1\x05\x03" + "SEGMENT2\x01\x80\x80\x10",
	"p\x00llarge": "BLOB-OF-LARGE...",
	"p\x00cBLOB-OF-LARGE...SEGMENT1\x00\x00\x00\x00\x00\x00\x00\x00": "abc",
	"p\x00cBLOB-OF-LARGE...SEGMENT1\x00\x00\x00\x00\x00\x00\x00\x01": "de",
	"p\x00cBLOB-OF-LARGE...SEGMENT2\x00\x00\x00\x00\x00\x00\x00\x00": "f",

	"p\x00uBLOB-OF-UPLOAD..":                                         "\x14\x00\x00\x00" + "\x05later" + "\xff\xff\xff\xff\xff\xff\xff\xff\x7f" + "\x01",
	"p\x00pBLOB-OF-UPLOAD..\x01\x02":                                 "\x14\x00" + "0123456789abcdef" + "SEGMENT3\x04\x04",
	"p\x00cBLOB-OF-UPLOAD..SEGMENT3\x00\x00\x00\x00\x00\x00\x00\x00": "part",

	"p\x00wBLOB-OF-UPLOAD..SEGMENT4":                                       "",
	"p\x00cBLOB-OF-UPLOAD..SEGMENT4\x00\x00\x00\x00\x00\x00\x00\x00":       "killed",
	"p\x00gBLOB-OF-NOBODY\xff\xff":                                         "",
	"p\x00cBLOB-OF-NOBODY\xff\xffSEGMENT5\x00\x00\x00\x00\x00\x00\x00\x00": "deleted",
}

func TestVersion1IsReadAndUpgraded(t *testing.T) {
	e := enginetest.Open(t, newDisk(t, simdisk.Conforming).Path(), untorn.Options{})
	for key, value := range version1 {
		ok(t, e.Put([]byte(key), []byte(value)))
	}
	s := must(New(e, []byte("p")))
	audit(t, s)
	wantObject(t, s, "small", []byte("bytes"))
	wantObject(t, s, "large", []byte("abcdef"))
	want := Info{Name: "small", Size: 5, ModTime: time.Unix(10, 7).UTC(), ContentType: "a/b", Metadata: map[string]string{"k": "v"}, ETag: "tag"}
	if got := must(s.Stat("small")); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}

	u := must(s.readUpload(e, "BLOB-OF-UPLOAD.."))
	if parts := must(u.Parts()); len(parts) != 1 || parts[0].Number != 258 || parts[0].Size != 4 || !u.opts.MD5 {
		t.Errorf("the upload is %+v, with the parts %+v", u, parts)
	}
	large := must(s.Open("large"))
	if want := []Part{{Number: 1, Size: 5}, {Number: 2, Size: 1}}; !slices.Equal(large.Parts(), want) {
		t.Errorf("got the parts %+v, want %+v", large.Parts(), want)
	}
	ok(t, large.Close())
	must(u.Complete(ctx, CompleteOptions{}))
	wantObject(t, s, "later", []byte("part"))
}

// version2 has each kind of record that version 2 changes or adds.
var version2 = map[string]string{
	"p\x00v2":     "\x80\x01",
	"p\x00hsmall": "\x14\x07\x03a/b\x00" + "\x07tag sum" + "\x00" + strings.Repeat("x", 300),
	"p\x00ssmall": "\x14\x07\x03a/b\x00" + "\x07tag sum" + "\xac\x02",
	"p\x00hlarge": "\x14\x00\x00\x00" + "\x05tag-2" + "\x01" + "BLOB-OF-LARGE..." + "SEGMENT1\x03\x03" + "\x02" + "\x01\x03\x03one" + "\x07\x00\x00",
	"p\x00llarge": "BLOB-OF-LARGE...",
	"p\x00cBLOB-OF-LARGE...SEGMENT1\x00\x00\x00\x00\x00\x00\x00\x00": "abc",

	"p\x00uBLOB-OF-UPLOAD..":         "\x14\x00\x00\x00" + "\x05later" + "\xff\xff\xff\xff\xff\xff\xff\xff\x7f" + "\x01" + "\x09",
	"p\x00pBLOB-OF-UPLOAD..\x01\x02": "\x14\x00" + "0123456789abcdef" + "SEGMENT3\x00\x04" + "\x0a" + "\x03sum",
}

func TestVersion2IsReadAndWrittenAsDescribed(t *testing.T) {
	e := enginetest.Open(t, newDisk(t, simdisk.Conforming).Path(), untorn.Options{})
	for key, value := range version2 {
		ok(t, e.Put([]byte(key), []byte(value)))
	}
	s := must(New(e, []byte("p")))
	audit(t, s)
	u := must(s.readUpload(e, "BLOB-OF-UPLOAD.."))
	partKey := s.keys.part(u.blob, 258)
	part := must(decodePart(partKey, must(e.Get(partKey))))
	small, large := must(s.readHead(e, "small")), must(s.readHead(e, "large"))
	if info := must(s.Stat("small")); info.Size != 300 || info.ETag != "tag" || info.Checksum != "sum" || s.clock.saved != 128 ||
		u.began != 9 || part.arrived != 10 || part.Checksum != "sum" || !slices.Equal(large.parts, []Part{{Number: 1, Size: 3, Checksum: "one"}, {Number: 7}}) {
		t.Errorf("got %+v, %+v, %+v, %+v and %+v", info, s.clock, u, part, large.parts)
	}
	for key, encoded := range map[string][]byte{
		"p\x00hsmall": small.entry(nil).head, "p\x00ssmall": small.entry(nil).summary, "p\x00hlarge": large.entry(nil).head,
		string(u.key()): u.encode(), string(partKey): part.encode(),
	} {
		if string(encoded) != version2[key] {
			t.Errorf("%q is written as %q, want %q", key, encoded, version2[key])
		}
	}
}

func TestNewLeavesOtherKeysAlone(t *testing.T) {
	e := newStore(t).engine
	ok(t, e.Put([]byte("later\x00v3"), nil))
	_, err := New(e, []byte("later"))
	wantError(t, err, untorn.ErrVersion)
	ok(t, e.Put([]byte("mine\x00g"), nil))
	_, err = New(e, []byte("mine"))
	wantError(t, err, untorn.ErrNotBlank)

	prefixes := []string{"", "a", "ah", "a\x00"}
	for _, prefix := range prefixes {
		put(t, must(New(e, []byte(prefix))), "own", []byte(prefix))
	}
	for _, prefix := range prefixes {
		s := must(New(e, []byte(prefix)))
		wantObject(t, s, "own", []byte(prefix))
		for info, err := range s.List(ListOptions{}) {
			ok(t, err)
			if info.Name != "own" {
				t.Errorf("the store %q lists %q", prefix, info.Name)
			}
		}
	}
}

func TestReadOnlyEngineServesWhatACrashLeft(t *testing.T) {
	disk := newDisk(t, simdisk.Conforming)
	s, data := storeOn(t, disk), content(1, mib)
	put(t, s, "a", data)
	id := must(s.StartUpload("b", UploadOptions{})).ID()
	var crashed *simdisk.Disk
	must(s.Put(ctx, "a", interrupted(content(2, mib), func() error { crashed = disk.Crash(1); return nil }), PutOptions{}))

	e := enginetest.Open(t, crashed.Path(), untorn.Options{ReadOnly: true})
	s = must(New(e, []byte("files")))
	wantObject(t, s, "a", data)
	must(must(s.Upload(id)).Parts())
	ok(t, s.Sweep(ctx))
	_, err := s.Put(ctx, "a", strings.NewReader("new"), PutOptions{})
	wantError(t, err, untorn.ErrReadOnly)
	_, err = must(New(e, []byte("none"))).Stat("a")
	wantError(t, err, ErrNotFound)
}

func FuzzRecordsDecodeOrAreRefused(f *testing.F) {
	for _, value := range slices.AppendSeq(slices.Collect(maps.Values(version1)), maps.Values(version2)) {
		for cut := range len(value) + 1 {
			f.Add([]byte(value[:cut]))
		}
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		_, _ = decodePart([]byte("key"), value)
		_, _ = decodeSummary("a", value)
		_, _ = new(Store).decodeUpload("", value)
		h, err := decodeHead("a", value)
		if err != nil {
			wantError(t, err, untorn.ErrCorrupt)
			return
		}
		again := must(decodeHead("a", h.append(nil)))
		if !reflect.DeepEqual(again.info, h.info) || !bytes.Equal(again.inline, h.inline) {
			t.Errorf("%+v comes back as %+v", h, again)
		}
	})
}
