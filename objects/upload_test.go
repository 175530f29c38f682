package objects

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
)

func TestUploadIsTakenUpAfterAPowerCut(t *testing.T) {
	disk := newDisk(t, simdisk.Volatile)
	parts := [][]byte{content(1, 600_000), content(2, 5)}
	u := must(storeOn(t, disk).StartUpload("a", UploadOptions{MD5: true, ContentType: "x/y", Metadata: map[string]string{"k": "v"}}))
	must(u.PutPart(ctx, 7, bytes.NewReader(content(3, mib))))
	second := must(u.PutPart(ctx, 7, bytes.NewReader(parts[1])))
	must(u.PutPart(ctx, MaxParts, bytes.NewReader(content(4, mib))))

	s := storeOn(t, disk.Crash(1))
	u = must(s.Upload(u.ID()))
	if listed := must(u.Parts()); len(listed) != 2 || listed[0] != second {
		t.Fatalf("the parts are %+v, and the first should be %+v", listed, second)
	}
	first := must(u.PutPart(ctx, 2, bytes.NewReader(parts[0])))
	for _, wrong := range [][]Part{{}, {second, first}, {first, first}, {{Number: 3}}, {{Number: 2, ETag: second.ETag}}} {
		_, err := u.Complete(ctx, CompleteOptions{Parts: wrong})
		wantError(t, err, ErrPart)
	}
	put(t, s, "a", content(5, mib))
	_, err := u.Complete(ctx, CompleteOptions{IfAbsent: true})
	wantError(t, err, ErrCondition)

	info := must(u.Complete(ctx, CompleteOptions{Parts: []Part{first, {Number: 7}}}))
	one, two := md5.Sum(parts[0]), md5.Sum(parts[1])
	if want := fmt.Sprintf("%x-2", md5.Sum(append(one[:], two[:]...))); info.ETag != want || info.ContentType != "x/y" || info.Metadata["k"] != "v" {
		t.Errorf("got %+v, and want the ETag %s", info, want)
	}
	wantObject(t, s, "a", slices.Concat(parts...))

	_, err = u.Complete(ctx, CompleteOptions{})
	wantError(t, err, ErrNotFound)
	wantError(t, u.Abort(), ErrNotFound)
	wantObject(t, s, "a", slices.Concat(parts...))
	for _, id := range []string{u.ID(), "", "not hex"} {
		_, err = s.Upload(id)
		wantError(t, err, ErrNotFound)
	}
}

func TestPartThatOutlastsItsUploadLeavesNothing(t *testing.T) {
	s := newStore(t)
	for _, complete := range []bool{true, false} {
		u := must(s.StartUpload("a", UploadOptions{}))
		must(u.PutPart(ctx, 1, strings.NewReader("kept")))
		_, err := u.PutPart(ctx, 1, interrupted(content(1, mib), func() (err error) {
			if complete {
				_, err = u.Complete(ctx, CompleteOptions{})
				return err
			}
			return u.Abort()
		}))
		wantError(t, err, ErrNotFound)
		wantObject(t, s, "a", []byte("kept"))
		audit(t, s)
	}
}

func TestIdleUploadIsSweptByALaterWrite(t *testing.T) {
	s := newStore(t)
	lively := must(s.StartUpload("a", UploadOptions{MaxIdle: time.Hour}))
	s.clock.saved += 2 * time.Hour
	idle, young := must(s.StartUpload("b", UploadOptions{MaxIdle: 1})), must(s.StartUpload("c", UploadOptions{}))
	must(lively.PutPart(ctx, 1, strings.NewReader("just now")))
	must(idle.PutPart(ctx, 1, interrupted(content(1, mib), func() error { return s.Sweep(ctx) })))

	time.Sleep(time.Millisecond)
	s.nextSweep.Store(&time.Time{})
	put(t, s, "other", nil)
	_, err := idle.Parts()
	wantError(t, err, ErrNotFound)
	must(lively.Parts())
	must(young.Parts())
}

func TestOnlyTimeWithTheStoreOpenCountsAsIdle(t *testing.T) {
	disk := newDisk(t, simdisk.Conforming)
	s := storeOn(t, disk)
	u := must(s.StartUpload("a", UploadOptions{MaxIdle: time.Hour}))
	u.started = u.started.AddDate(-1, 0, 0) // By the date, the store has been closed for a year.
	ok(t, s.engine.Put(u.key(), u.encode()))

	// Each process is open for 40 minutes, so the second one expires the upload.
	for _, want := range []error{nil, ErrNotFound} {
		disk = disk.Crash(1)
		s = storeOn(t, disk)
		must(s.Upload(u.ID()))
		s.clock.saved += 40 * time.Minute
		ok(t, must(New(s.engine, []byte("files"))).Sweep(ctx))
		_, err := s.Upload(u.ID())
		wantError(t, err, want)
	}
}

func TestObjectOfTheMostPartsFitsTheSmallestVolume(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes too long under the race detector")
	}
	s := newStore(t)
	data := content(1, MaxParts)
	u := must(s.StartUpload("a", UploadOptions{}))
	var wg sync.WaitGroup
	for first := range 100 {
		wg.Add(1)
		go func() {
			defer wg.Done()
			for i := first; i < MaxParts; i += 100 {
				must(u.PutPart(ctx, i+1, bytes.NewReader(data[i:i+1])))
			}
		}()
	}
	wg.Wait()
	for _, number := range []int{0, MaxParts + 1} {
		_, err := u.PutPart(ctx, number, strings.NewReader(""))
		wantError(t, err, ErrPart)
	}
	must(u.Complete(ctx, CompleteOptions{}))
	wantObject(t, s, "a", data)
	ok(t, s.Delete("a"))
	for entry, err := range s.engine.List(untorn.ListOptions{Prefix: s.keys.key(kindChunk, "")}) {
		ok(t, err)
		t.Fatalf("%q is left", entry.Key)
	}
}
