package untorn_test

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// fillToGrow returns the full volume's contents.
func fillToGrow(t *testing.T, e *untorn.Engine) map[string]string {
	fill(t, e, enginetest.Value(1, 50000))
	return everything(t, e)
}

// wantGrown checks that nothing is lost, and that the new end takes values.
func wantGrown(t *testing.T, path string, size int64, want map[string]string) {
	t.Helper()
	e := enginetest.Open(t, path, untorn.Options{Assume: enginetest.AssumeAll})
	wantEverything(t, e, want)
	if total := e.Stats().Space.Total; total != size {
		t.Fatalf("the volume has %d bytes, want %d", total, size)
	}
	must(t, e.Put([]byte("more"), make([]byte, 7<<20)))
	enginetest.Close(t, e)
	wantValue(t, enginetest.Open(t, path, untorn.Options{ReadOnly: true}), []byte("more"), make([]byte, 7<<20))
}

func TestGrowAFile(t *testing.T) {
	path := enginetest.Path(t)
	e := enginetest.Open(t, path, untorn.Options{})
	want := fillToGrow(t, e)
	grow := func(size int64) error { return untorn.Grow(t.Context(), path, untorn.GrowOptions{Size: size}) }
	wantError(t, grow(24<<20), untorn.ErrLocked)
	enginetest.Close(t, e)

	before := fingerprint(t, filepath.Dir(path))
	wantError(t, grow(untorn.MinVolumeSize-4096), nil, "cannot shrink", "untorn shrink")
	wantError(t, grow(0), nil, "already fills")
	wantError(t, grow(1<<62), nil, "128 TiB")
	must(t, grow(untorn.MinVolumeSize))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	wantError(t, untorn.Grow(ctx, path, untorn.GrowOptions{Size: 40 << 20, Progress: func(_, _ int64) { cancel() }}), context.Canceled)
	if fingerprint(t, filepath.Dir(path)) != before {
		t.Fatal("a refused or cancelled Grow changed the file")
	}
	must(t, grow(24<<20+100))
	wantGrown(t, path, 24<<20, want)
}

func TestGrowACrashedVolume(t *testing.T) {
	const size = 80 << 20 // It needs a second page of the space map.
	disk := simdisk.New(t, simdisk.Config{Character: simdisk.Volatile})
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{}))
	e := enginetest.Open(t, disk.Path(), untorn.Options{})
	want := fillToGrow(t, e)
	must(t, e.Checkpoint())
	must(t, e.Delete(numbered(3)))
	delete(want, string(numbered(3)))

	cut := disk.Crash(testenv.Seed(t))
	wantError(t, untorn.Grow(t.Context(), cut.Path(), untorn.GrowOptions{Size: size}), nil, "the device has only")
	cut.SetSize(size)
	must(t, untorn.Grow(t.Context(), cut.Path(), untorn.GrowOptions{}))
	wantGrown(t, cut.Path(), size, want)
}
