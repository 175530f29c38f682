package untorn_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

func backingOf(t *testing.T, loop string) string {
	name, err := os.ReadFile(filepath.Join("/sys/block", filepath.Base(loop), "loop/backing_file"))
	must(t, err)
	return strings.TrimSuffix(string(name), "\n")
}

func allocatedBytes(t *testing.T, path string) int64 {
	var stat syscall.Stat_t
	must(t, syscall.Stat(path, &stat))
	return stat.Blocks * 512
}

func TestRootGrowAnEnlargedDevice(t *testing.T) {
	device := testenv.Loop(t, untorn.MinVolumeSize, 4096)
	must(t, untorn.Format(t.Context(), device, untorn.FormatOptions{}))
	e := enginetest.Open(t, device, untorn.Options{})
	want := fillToGrow(t, e)
	enginetest.Close(t, e)

	must(t, os.Truncate(backingOf(t, device), 24<<20))
	contracttest.Run(t, "losetup", "--set-capacity", device)
	must(t, untorn.Grow(t.Context(), device, untorn.GrowOptions{}))
	wantGrown(t, device, 24<<20, want)
}

func TestRootGrowADeviceThatWasEnlargedWhileOpen(t *testing.T) {
	device := testenv.Loop(t, untorn.MinVolumeSize, 4096)
	must(t, untorn.Format(t.Context(), device, untorn.FormatOptions{}))
	e := enginetest.Open(t, device, untorn.Options{})
	want := fillToGrow(t, e)
	wantError(t, e.Grow(t.Context(), untorn.GrowOptions{}), nil, "enlarge the device first")
	must(t, os.Truncate(backingOf(t, device), 64<<20))
	contracttest.Run(t, "losetup", "--set-capacity", device)
	wantError(t, e.Grow(t.Context(), untorn.GrowOptions{Size: 65 << 20}), nil, "the device has only")
	must(t, e.Grow(t.Context(), untorn.GrowOptions{}))
	enginetest.Close(t, e)
	wantGrown(t, device, 64<<20, want)
}

// A loop device turns discards into holes in its file.
func TestRootDiscardsReachTheDevice(t *testing.T) {
	device := testenv.Loop(t, 64<<20, 4096)
	backing := backingOf(t, device)
	must(t, untorn.Format(t.Context(), device, untorn.FormatOptions{}))
	e := enginetest.Open(t, device, untorn.Options{Discard: true})
	kept := putAndDelete(t, e)
	eventually(t, "holes", func() bool { return allocatedBytes(t, backing) < 10<<20 })
	wantValue(t, e, []byte("after"), kept)
	must(t, e.Put([]byte("large"), make([]byte, 16<<20)))
	enginetest.Close(t, e)

	must(t, untorn.Format(t.Context(), device, untorn.FormatOptions{Force: true}))
	if got := allocatedBytes(t, backing); got > 6<<20 {
		t.Errorf("%d bytes outlive a format", got)
	}
}

func TestGrowthNeedsNoPathAndNoNewDescriptor(t *testing.T) {
	path := enginetest.Path(t)
	e := enginetest.Open(t, path, untorn.Options{MaxSize: 24 << 20})
	must(t, os.Rename(path, path+".moved"))
	var err error
	contracttest.WithoutDescriptors(t, func() { err = putUntilRefused(e, 1<<20) })
	wantError(t, err, untorn.ErrFull, "MaxSize")
	wantFileSize(t, path+".moved", 24<<20)
}

func TestAGrownFileThatIsCutBackStopsWriting(t *testing.T) {
	path := enginetest.Path(t)
	e, err := untorn.Open(path, untorn.Options{Size: untorn.MinVolumeSize, Logger: enginetest.Quiet})
	must(t, err)
	defer e.Close()
	must(t, e.Grow(t.Context(), untorn.GrowOptions{Size: 20 << 20}))
	must(t, os.Truncate(path, 18<<20))
	wantError(t, e.Put([]byte("key"), nil), untorn.ErrFailed, "truncated")
}
