package objects

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/fstest"
	"testing/iotest"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// putInParts stores data in parts of these sizes, and one for the rest.
func putInParts(s *Store, name string, data []byte, sizes ...int) {
	u := must(s.StartUpload(name, UploadOptions{}))
	r := bytes.NewReader(data)
	for i, size := range append(sizes, len(data)) {
		must(u.PutPart(ctx, i+1, io.LimitReader(r, int64(size))))
	}
	must(u.Complete(ctx, CompleteOptions{}))
}

func TestObjectKeepsTheRulesOfPackageIO(t *testing.T) {
	s := newStore(t)
	data := content(1, 3000)
	put(t, s, "inline", data)
	putInParts(s, "parts", data, 1, 0, 1000)
	for _, name := range []string{"inline", "parts"} {
		o := must(s.Open(name))
		ok(t, iotest.TestReader(o, data))
		_, err := o.Seek(-1, io.SeekStart)
		wantError(t, err, fs.ErrInvalid)
		_, err = o.ReadAt(make([]byte, 1), -1)
		wantError(t, err, fs.ErrInvalid)
		ok(t, o.Close())
		_, err = o.ReadAt(make([]byte, 1), 0)
		wantError(t, err, fs.ErrClosed)
		wantError(t, o.Close(), fs.ErrClosed)
	}
}

func TestReadsAtAnyOffsetSideBySide(t *testing.T) {
	s, seed := newStore(t), testenv.Seed(t)
	data := content(1, 3*mib)
	putInParts(s, "a", data, edgeSizes...)
	o := must(s.Open("a"))
	defer o.Close()
	var wg sync.WaitGroup
	for i := range uint64(4) {
		wg.Add(1)
		go func() {
			defer wg.Done()
			random, offset := rand.New(rand.NewPCG(seed, i)), 0
			for range 40 {
				if random.IntN(2) == 0 {
					offset = random.IntN(len(data))
				}
				p := make([]byte, 1+random.IntN(1<<random.IntN(21)))
				n, err := o.ReadAt(p, int64(offset))
				want := data[offset:min(offset+len(p), len(data))]
				if !bytes.Equal(p[:n], want) || (err == io.EOF) != (n < len(p)) { //nolint:errorlint // package io wants the very value
					t.Errorf("%d bytes at %d: got %d, %v", len(p), offset, n, err)
				}
				offset += n
			}
		}()
	}
	wg.Wait()
}

func TestShortReadOfALargeObjectReadsAtMostOneMiB(t *testing.T) {
	s := newStore(t)
	data := content(1, 8*mib)
	put(t, s, "large", data)
	server := http.FileServerFS(s.FS())
	for _, offset := range []int{0, 4*mib - 500, len(data) - 1000} {
		before := s.engine.Stats().BytesRead
		request, response := httptest.NewRequest("GET", "/large", nil), httptest.NewRecorder()
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+999))
		server.ServeHTTP(response, request)
		if response.Code != http.StatusPartialContent || !bytes.Equal(response.Body.Bytes(), data[offset:offset+1000]) {
			t.Errorf("at %d: status %d, and %d bytes", offset, response.Code, response.Body.Len())
		}
		if read := s.engine.Stats().BytesRead - before; read > mib {
			t.Errorf("1,000 bytes at %d cost %d", offset, read)
		}
	}
}

func TestOpenObjectOutlivesItsNameAndHoldsOnlyItsOwnSpace(t *testing.T) {
	s := newStore(t)
	other := must(New(s.engine, []byte("files")))
	data := content(1, 2*mib)
	for _, remove := range []func() error{
		func() error { return other.Delete("a") },
		func() error { put(t, other, "a", nil); return nil },
		func() error { put(t, other, "b", nil); return other.Rename("b", "a") },
		func() error { return errors.Join(other.Rename("a", "b"), other.Delete("b")) },
	} {
		put(t, s, "a", data)
		put(t, s, "bystander", content(2, 4*mib))
		first, second := must(s.Open("a")), must(other.Open("a"))
		ok(t, remove())
		ok(t, first.Close())
		ok(t, s.Delete("bystander"))
		ok(t, must(New(s.engine, []byte("files"))).Sweep(ctx))
		if stats := s.engine.Stats(); stats.ValueBytes > 2*mib+1000 || stats.Snapshots > 0 {
			t.Errorf("%d bytes and %d snapshots are kept", stats.ValueBytes, stats.Snapshots)
		}
		if !bytes.Equal(must(io.ReadAll(second)), data) {
			t.Error("the open object has changed")
		}
		ok(t, second.Close())
		audit(t, s)
	}
}

func TestDamageIsReportedAndTheObjectCanBeDeleted(t *testing.T) {
	disk := newDisk(t, simdisk.Conforming)
	s := storeOn(t, disk)
	rot := func(stored []byte) {
		image := disk.Peek(0, int(disk.Size()))
		disk.FlipBit(int64(bytes.LastIndex(image, stored)), 0)
	}
	data := content(1, mib)
	put(t, s, "chunk", data)
	rot(data[600_000:600_032])
	got, err := get(s, "chunk")
	wantError(t, err, untorn.ErrCorrupt)
	if !bytes.Equal(got, data[:2*chunkSize]) {
		t.Errorf("got %d bytes before the damage", len(got))
	}

	put(t, s, "gap", data)
	h := must(s.readHead(s.engine, "gap"))
	for _, index := range []int64{2, 0} {
		ok(t, s.engine.Delete(s.keys.chunk(h.blob, h.segments[0].id, index)))
		_, err = get(s, "gap")
		wantError(t, err, untorn.ErrCorrupt)
	}

	put(t, s, "head", data)
	ok(t, s.engine.Put(s.keys.key(kindHead, "head"), []byte("junk")))
	put(t, s, "link", data)
	ok(t, s.engine.Put(s.keys.key(kindLink, "link"), []byte("junk")))
	var names []string
	for info, err := range s.List(ListOptions{}) {
		if errors.Is(err, untorn.ErrCorrupt) != (info.Name == "head") {
			t.Errorf("%q is listed with %v", info.Name, err)
		}
		names = append(names, info.Name)
		ok(t, s.Delete(info.Name))
	}
	if want := []string{"chunk", "gap", "head", "link"}; !slices.Equal(names, want) {
		t.Errorf("listed %q, want %q", names, want)
	}
}

func TestFSPassesFstest(t *testing.T) {
	s := newStore(t)
	ok(t, fstest.TestFS(s.FS()))
	shown := []string{"a.txt", "a/b", "a/c/d", "a-b", "both", "empty", "é/ü"}
	for _, name := range append(shown, "/root", "a//x", "a/../y", "a/./z", ".", "folder/", "both/hidden", "\xff") {
		put(t, s, name, []byte(name))
	}
	put(t, s, "empty", nil)
	putInParts(s, "a/parts", content(1, 2000), 700)
	ok(t, fstest.TestFS(s.FS(), append(shown, "a/parts", "folder")...))

	var walked []string
	ok(t, fs.WalkDir(s.FS(), ".", func(path string, _ fs.DirEntry, err error) error {
		walked = append(walked, path)
		return err
	}))
	if want := []string{".", "a", "a/b", "a/c", "a/c/d", "a/parts", "a-b", "a.txt", "both", "empty", "folder", "é", "é/ü"}; !slices.Equal(walked, want) {
		t.Errorf("walked %q, want %q", walked, want)
	}
	if _, err := s.FS().Open("a/missing"); !os.IsNotExist(err) {
		t.Errorf("a missing file gives %v", err)
	}
}
