package untorn_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func discardedIn(log []simdisk.Op) (bytes int64) {
	for _, op := range log {
		if op.Discard {
			bytes += op.Length
		}
	}
	return bytes
}

func TestFormatDiscardsADeviceAndNeverAFile(t *testing.T) {
	for name, c := range map[string]struct {
		file, noDiscard, refuses bool
		want                     int64
	}{
		"a device":            {want: 28 << 20},
		"one that refuses":    {refuses: true, want: 28 << 20},
		"a device, on demand": {noDiscard: true},
		"a file":              {file: true},
	} {
		disk := simdisk.New(t, simdisk.Config{Size: 48 << 20, File: c.file})
		log := disk.LogWrites()
		disk.Intercept(func(op simdisk.Op) simdisk.Fault { return simdisk.Fault{Fail: op.Discard && c.refuses} })
		must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{Size: 32 << 20, NoDiscard: c.noDiscard}))
		past := slices.ContainsFunc(log(), func(op simdisk.Op) bool { return op.Offset+op.Length > 32<<20 })
		if got := discardedIn(log()); got>>20 != c.want>>20 || past {
			t.Errorf("%s: %d bytes are discarded, and some past the volume: %v", name, got, past)
		}
		must(t, enginetest.Open(t, disk.Path(), untorn.Options{}).Put([]byte("key"), nil))
	}
}

// putAndDelete frees a run of 16 MiB between two values that stay.
func putAndDelete(t *testing.T, e *untorn.Engine) (kept []byte) {
	kept = enginetest.Value(1, 100_000)
	must(t, e.Put([]byte("before"), kept))
	must(t, e.Put([]byte("large"), bytes.Repeat([]byte{1}, 16<<20)))
	must(t, e.Put([]byte("after"), kept))
	must(t, e.Delete([]byte("large")))
	return kept
}

func TestFreedRunsAreDiscardedOnlyOnADeviceAndOnRequest(t *testing.T) {
	for _, c := range []struct{ file, asked bool }{{false, true}, {false, false}, {true, true}} {
		disk := simdisk.New(t, simdisk.Config{Size: 64 << 20, File: c.file})
		must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{}))
		disk.Guard()
		log, e := disk.LogWrites(), enginetest.Open(t, disk.Path(), untorn.Options{Discard: c.asked})
		kept, expected := putAndDelete(t, e), c.asked && !c.file
		eventually(t, "the space to come back", func() bool {
			s := e.Stats()
			return s.Space.Reclaimable < 1<<20 && (!expected || s.DiscardedBytes >= 14<<20)
		})
		wantValue(t, e, []byte("before"), kept)
		wantValue(t, e, []byte("after"), kept)
		enginetest.Close(t, e)
		if got := discardedIn(log()); got != int64(e.Stats().DiscardedBytes) || (got > 0) != expected || got > 16<<20 {
			t.Errorf("%+v: %d bytes are discarded, and %d counted", c, got, e.Stats().DiscardedBytes)
		}
	}
}

func TestWhatASnapshotReadsIsDiscardedOnlyOnceItCloses(t *testing.T) {
	disk := simdisk.New(t, simdisk.Config{Size: 64 << 20})
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{}))
	e, value := enginetest.Open(t, disk.Path(), untorn.Options{Discard: true}), enginetest.Value(1, 8<<20)
	must(t, e.Put([]byte("held"), value))
	snapshot, err := e.Snapshot()
	must(t, err)
	must(t, e.Delete([]byte("held")))
	putAndDelete(t, e)
	eventually(t, "the discards", func() bool { return e.Stats().DiscardedBytes >= 14<<20 })
	if got, err := snapshot.Get([]byte("held")); err != nil || !bytes.Equal(got, value) {
		t.Fatalf("the snapshot reads %d bytes, %v", len(got), err)
	}
	must(t, snapshot.Close())
	eventually(t, "the rest", func() bool { return e.Stats().DiscardedBytes >= 22<<20 })
}

func TestARefusedDiscardCostsNoSpaceAndStopsNoWrite(t *testing.T) {
	disk := simdisk.New(t, simdisk.Config{Size: 32 << 20})
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{}))
	disk.Intercept(func(op simdisk.Op) simdisk.Fault { return simdisk.Fault{Fail: op.Discard} })
	log, e := disk.LogWrites(), enginetest.Open(t, disk.Path(), untorn.Options{Discard: true})
	putAndDelete(t, e)
	eventually(t, "a discard", func() bool { return discardedIn(log()) > 0 })
	wantError(t, putUntilRefused(e, 1<<20), untorn.ErrFull)
	if s := e.Stats(); s.ValueBytes < 28<<20 || s.DiscardedBytes > 0 {
		t.Errorf("it is full with %d bytes, and counts %d as discarded", s.ValueBytes, s.DiscardedBytes)
	}
}
