package objects

import (
	"bytes"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/zeebo/xxh3"
)

var edgeSizes = []int{0, 1, 4096, inlineSize, inlineSize + 1, chunkSize - 1, chunkSize, chunkSize + 1, 2 * chunkSize, 3*chunkSize + 77}

func TestObjectsOfEverySizeComeBackWithTheirDescription(t *testing.T) {
	s := newStore(t)
	for i, size := range append(edgeSizes, (window+3)*chunkSize) {
		data := content(uint64(i), size)
		want := Info{
			Name: "a/\x00\xff b", Size: int64(size), ModTime: time.Date(1700, 1, 2, 3, 4, 5, 6, time.UTC),
			ContentType: "text/plain", Metadata: map[string]string{"\xff": "\x00", "": ""},
		}
		for _, useMD5 := range []bool{false, true} {
			want.ETag = fmt.Sprintf("%x", xxh3.Hash128(data).Bytes())
			r := iotest.HalfReader(bytes.NewReader(data))
			if useMD5 {
				want.ETag = fmt.Sprintf("%x", md5.Sum(data))
				r = iotest.DataErrReader(r)
			}
			info, err := s.Put(ctx, want.Name, r, PutOptions{ContentType: want.ContentType, Metadata: want.Metadata, ModTime: want.ModTime, MD5: useMD5})
			ok(t, err)
			if stat := must(s.Stat(want.Name)); !reflect.DeepEqual(info, want) || !reflect.DeepEqual(stat, want) {
				t.Fatalf("Put gives %+v and Stat %+v, want %+v", info, stat, want)
			}
			wantObject(t, s, want.Name, data)
			audit(t, s)
		}
	}
	before := time.Now()
	if at := put(t, s, "now", nil).ModTime; at.Before(before) || at.After(time.Now()) {
		t.Errorf("an object stored at %v has the time %v", before, at)
	}
}

func TestSmallObjectCostsOneCommitAndOneRead(t *testing.T) {
	disk := newDisk(t, simdisk.Conforming)
	s := storeOn(t, disk)
	for _, size := range []int{4096, inlineSize, chunkSize} {
		data := content(1, size)
		put(t, s, "small", []byte("old"))
		before, reads := s.engine.Stats(), disk.Counts().Reads
		put(t, s, "small", data)
		after := s.engine.Stats()
		// Only a commit that carries a write has a latency: an empty one may follow, to confirm the journal's tail.
		if commits := after.CommitLatency.Count - before.CommitLatency.Count; commits != 1 || disk.Counts().Reads != reads {
			t.Errorf("a put of %d bytes took %d commits and %d reads", size, commits, disk.Counts().Reads-reads)
		}
		wantObject(t, s, "small", data)
		if gets := s.engine.Stats().Gets - after.Gets; size <= inlineSize && gets != 1 {
			t.Errorf("reading %d bytes took %d gets", size, gets)
		}
	}
}

func TestFailedPutLeavesTheOldObjectAndNoSpace(t *testing.T) {
	s := newStore(t)
	old := content(1, mib)
	put(t, s, "a", old)
	for _, size := range []int{100, chunkSize + 1, 2 * mib} {
		// This is how net/http reports a request that was cut short.
		_, err := s.Put(ctx, "a", interrupted(content(2, size), func() error { return io.ErrUnexpectedEOF }), PutOptions{})
		wantError(t, err, io.ErrUnexpectedEOF)

		cancellable, cancel := context.WithCancel(ctx)
		_, err = s.Put(cancellable, "a", interrupted(content(2, size), func() error { cancel(); return nil }), PutOptions{})
		wantError(t, err, context.Canceled)

		func() {
			defer func() { _ = recover() }()
			_, _ = s.Put(ctx, "a", interrupted(content(2, size), func() error { panic("the reader") }), PutOptions{})
		}()
		wantObject(t, s, "a", old)
		audit(t, s)
	}
	_, err := s.Put(ctx, "a", bytes.NewReader(make([]byte, 20*mib)), PutOptions{})
	wantError(t, err, untorn.ErrFull)
	ok(t, s.engine.Sync()) // The refusal is no concern of the engine's other users.
	wantObject(t, s, "a", old)
	put(t, s, "b", make([]byte, 10*mib))
}

func TestFullVolumeStillDeletesAndAborts(t *testing.T) {
	s := newStore(t)
	put(t, s, "a", content(1, mib))
	put(t, s, "b", content(2, mib))
	u := must(s.StartUpload("c", UploadOptions{}))
	must(u.PutPart(ctx, 1, bytes.NewReader(content(3, mib))))
	open := must(s.Open("b"))
	var fillers int
	for _, free := range []func() error{func() error { return s.Delete("a") }, func() error { return s.Delete("b") }, open.Close, u.Abort} {
		for size := mib; size > 0; fillers++ {
			err := s.engine.Put(fmt.Append(nil, "filler", fillers), make([]byte, size))
			if err != nil {
				wantError(t, err, untorn.ErrFull)
				size /= 16
			}
		}
		ok(t, free())
	}
}

func TestConditionsAreDecidedInTheCommit(t *testing.T) {
	s := newStore(t)
	for _, size := range []int{10, 2 * chunkSize} {
		name := fmt.Sprint(size)
		mine, theirs := content(1, size), content(2, size)
		_, err := s.Put(ctx, name, bytes.NewReader(mine), PutOptions{IfMatch: "anything"})
		wantError(t, err, ErrCondition)

		var etag string
		_, err = s.Put(ctx, name, interrupted(mine, func() error { etag = put(t, s, name, theirs).ETag; return nil }), PutOptions{IfAbsent: true})
		wantError(t, err, ErrCondition)
		wantObject(t, s, name, theirs)

		_, err = s.Put(ctx, name, interrupted(mine, func() error { return s.Delete(name) }), PutOptions{IfMatch: etag})
		wantError(t, err, ErrCondition)

		must(s.Put(ctx, name, bytes.NewReader(theirs), PutOptions{IfAbsent: true}))
		must(s.Put(ctx, name, bytes.NewReader(mine), PutOptions{IfMatch: etag}))
		_, err = s.Put(ctx, name, then(func() error { return errors.New("it was read") }), PutOptions{IfMatch: etag})
		wantError(t, err, ErrCondition)
		wantObject(t, s, name, mine)
	}
}

func TestConditionalPutsLoseNoUpdate(t *testing.T) {
	s := newStore(t)
	put(t, s, "tally", nil)
	var wg sync.WaitGroup
	var done atomic.Int64
	for range 8 {
		wg.Add(1)
		go func() {
			defer wg.Done()
			for range 30 {
				info := must(s.Stat("tally"))
				_, err := s.Put(ctx, "tally", bytes.NewReader(make([]byte, info.Size+1)), PutOptions{IfMatch: info.ETag})
				if err == nil {
					done.Add(1)
				} else if !errors.Is(err, ErrCondition) {
					t.Error(err)
				}
			}
		}()
	}
	wg.Wait()
	if size := must(s.Stat("tally")).Size; size != done.Load() || size == 0 {
		t.Errorf("%d puts succeeded, and the tally is %d", done.Load(), size)
	}
}

// A small put that overlooked a blob which arrived beside it would leave that blob's chunks behind.
func TestSmallPutsBesideLargeOnesLeakNothing(t *testing.T) {
	s := newStore(t)
	large := content(1, inlineSize+1)
	for round := range 60 {
		name := fmt.Sprint(round)
		var wg sync.WaitGroup
		for _, data := range [][]byte{nil, large, nil, nil} {
			wg.Add(1)
			go func() {
				defer wg.Done()
				must(s.Put(ctx, name, bytes.NewReader(data), PutOptions{}))
			}()
		}
		wg.Wait()
		audit(t, s)
		ok(t, s.Delete(name))
	}
}

func TestRenameMovesNoData(t *testing.T) {
	s := newStore(t)
	data := content(1, 4*mib)
	want := put(t, s, "from", data)
	put(t, s, "to", content(2, mib))
	before := s.engine.Stats()
	ok(t, s.Rename("from", "to"))
	ok(t, s.Rename("to", "to"))
	if after := s.engine.Stats(); after.BytesWritten-before.BytesWritten >= chunkSize || after.BytesRead-before.BytesRead >= chunkSize {
		t.Errorf("it wrote %d bytes and read %d", after.BytesWritten-before.BytesWritten, after.BytesRead-before.BytesRead)
	}
	want.Name = "to"
	if got := must(s.Stat("to")); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	wantError(t, s.Rename("from", "to"), ErrNotFound)
	wantError(t, s.Rename("from", "from"), ErrNotFound)
	wantObject(t, s, "to", data)
}

func TestBadInputIsRefusedAtOnce(t *testing.T) {
	s := newStore(t)
	unread := then(func() error { return errors.New("it was read") })
	long := strings.Repeat("n", MaxNameSize)
	putError := func(name string, opts PutOptions) error { _, err := s.Put(ctx, name, unread, opts); return err }
	wantError(t, putError("", PutOptions{}), untorn.ErrEmptyKey)
	wantError(t, putError(long+"n", PutOptions{}), untorn.ErrTooLarge)
	wantError(t, putError("a", PutOptions{ContentType: "t", Metadata: map[string]string{"k": strings.Repeat("v", MaxMetadataSize-1)}}), untorn.ErrTooLarge)
	if err := putError("a", PutOptions{IfAbsent: true, IfMatch: "x"}); err == nil || !strings.Contains(err.Error(), "set one") {
		t.Errorf("two conditions give %v", err)
	}
	wantError(t, s.Delete(""), untorn.ErrEmptyKey)
	wantError(t, s.Rename("a", ""), untorn.ErrEmptyKey)
	_, err := New(s.engine, make([]byte, MaxPrefixSize+1))
	wantError(t, err, untorn.ErrTooLarge)
	put(t, must(New(s.engine, make([]byte, MaxPrefixSize))), long, content(1, mib))

	_, err = s.Open("missing\x1b[2J")
	for _, want := range []error{ErrNotFound, fs.ErrNotExist, untorn.ErrNotFound} {
		wantError(t, err, want)
	}
	if strings.Contains(err.Error(), "\x1b") {
		t.Errorf("the name is not quoted in %q", err)
	}
	ok(t, s.Delete("missing"))
}

func TestListFoldsAndPages(t *testing.T) {
	s := newStore(t)
	var many []string
	for i := range 3 * window {
		many = append(many, fmt.Sprintf("many/%03d", i))
	}
	for _, name := range append([]string{"a", "a/", "a/b", "a/c/d", "a0", "hat", "\xff"}, many...) {
		put(t, s, name, []byte(name))
	}
	for _, c := range []struct {
		opts ListOptions
		want []string
	}{
		{ListOptions{Delimiter: "/"}, []string{"a", "a/*", "a0", "hat", "many/*", "\xff"}},
		{ListOptions{Prefix: "a/", Delimiter: "/"}, []string{"a/", "a/b", "a/c/*"}},
		{ListOptions{Prefix: "a", After: "a/b"}, []string{"a/c/d", "a0"}},
		{ListOptions{Prefix: "many"}, many},
		{ListOptions{Delimiter: "h", After: "a0"}, slices.Concat([]string{"h*"}, many, []string{"\xff"})},
		{ListOptions{Prefix: "none"}, nil},
	} {
		for _, page := range []int{0, 1, window + 1} {
			var got []string
			opts := c.opts
			opts.Limit = page
			for more := true; more; {
				before := len(got)
				for info, err := range s.List(opts) {
					ok(t, err)
					if info.IsPrefix {
						got = append(got, info.Name+"*")
					} else if info.Size == int64(len(info.Name)) {
						got = append(got, info.Name)
					}
					opts.After = info.Name
				}
				more = len(got) > before
				if page > 0 && len(got) > before+page {
					t.Fatalf("a page of %d has %d entries", page, len(got)-before)
				}
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("%+v in pages of %d: got %q, want %q", c.opts, page, got, c.want)
			}
		}
	}
	for info, err := range s.List(ListOptions{}) {
		ok(t, errors.Join(err, s.Delete(info.Name)))
	}
	if keys := s.engine.Stats().Keys; keys != 1 {
		t.Errorf("deleting all that is listed leaves %d keys", keys)
	}
}

// The key that marks the blob as garbage is longer than both keys of so short a name.
func TestVolumeFilledToTheBrimDeletesAShortName(t *testing.T) {
	s := newStore(t)
	put(t, s, "a", content(1, mib))
	for size, n := mib, 0; size >= 0; n++ {
		// The last keys are as long as a mark, so that there is no room for one.
		err := s.engine.Put(fmt.Appendf(nil, "%0*d", len(s.keys)+1+blobIDSize, n), make([]byte, size))
		if err != nil {
			wantError(t, err, untorn.ErrFull)
			size = min(size/16, size-1)
		}
	}
	ok(t, s.Delete("a"))
	_, err := s.Stat("a")
	wantError(t, err, ErrNotFound)
}
