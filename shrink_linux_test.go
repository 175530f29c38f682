package untorn_test

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// leaveTheLastTenth stores 40 MiB, and deletes all but the values that were written last.
func leaveTheLastTenth(t *testing.T, e *untorn.Engine) (want map[string]string) {
	enginetest.PutNumbered(t, e, 640, 64<<10, 0)
	must(t, e.DeleteRange(nil, numbered(576)))
	return enginetest.Everything(t, e)
}

func TestRootShrinkGivesSpaceBackToAFullFileSystem(t *testing.T) {
	for name, mkfs := range map[string]string{"ext4": contracttest.Ext4, "xfs": contracttest.XFS} {
		t.Run(name, func(t *testing.T) {
			dir := contracttest.FileSystem(t, mkfs, "defaults")
			path := filepath.Join(dir, "volume")
			e := enginetest.Open(t, path, untorn.Options{Size: 56 << 20, Assume: enginetest.AssumeAll})
			want, mode := leaveTheLastTenth(t, e), e.Mode()
			other := crowd(t, dir, 0)
			_, err := other.Seek(0, io.SeekEnd)
			for chunk := make([]byte, 64<<10); err == nil; {
				_, err = other.Write(chunk)
			}
			_ = other.Sync() // It may find the file system full too.

			must(t, e.Shrink(t.Context(), untorn.ShrinkOptions{}))
			wantFileSize(t, path, untorn.MinVolumeSize)
			if free, _ := roomIn(t, dir); allocatedBytes(t, path) > 17<<20 || e.Mode() != mode {
				t.Errorf("the file takes %d bytes, with %d free, in mode %v after %v", allocatedBytes(t, path), free, e.Mode(), mode)
			}
			must(t, noFlaws(path))
			enginetest.WantEverything(t, e, want)
		})
	}
}

func TestRootReduceADeviceWhileItsShrunkVolumeIsOpen(t *testing.T) {
	device := testenv.Loop(t, 64<<20, 4096)
	must(t, untorn.Format(t.Context(), device, untorn.FormatOptions{}))
	e := enginetest.Open(t, device, untorn.Options{})
	want := leaveTheLastTenth(t, e)
	must(t, e.Shrink(t.Context(), untorn.ShrinkOptions{Size: 20 << 20}))
	must(t, os.Truncate(backingOf(t, device), 20<<20))
	contracttest.Run(t, "losetup", "--set-capacity", device)

	must(t, e.Scrub(t.Context(), untorn.ScrubOptions{}))
	wantError(t, e.Grow(t.Context(), untorn.GrowOptions{}), nil, "enlarge the device first")
	enginetest.Close(t, e)
	enginetest.WantEverything(t, enginetest.Open(t, device, untorn.Options{}), want)
}
