package untorn_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// cachingLoop returns a loop device whose writes stay in the page cache until a flush.
func cachingLoop(t *testing.T) string {
	device := testenv.Loop(t, 64<<20, 512)
	contracttest.Run(t, "losetup", "--direct-io=off", device)
	return device
}

func TestRootNobarrierOverACacheTakesNoWrites(t *testing.T) {
	device := cachingLoop(t)
	contracttest.Run(t, "mkfs.ext4", "-q", "-b", "4096", device)
	dir := contracttest.Mount(t, device)
	wantWritesRefusedAfter(t, filepath.Join(dir, "volume"), untorn.ModeAuto, "nobarrier", func() {
		contracttest.Run(t, "mount", "-o", "remount,nobarrier", dir)
	})
}

func TestRootWriteThroughOverACacheTakesNoWrites(t *testing.T) {
	device := cachingLoop(t)
	must(t, untorn.Format(t.Context(), device, untorn.FormatOptions{Size: untorn.MinVolumeSize}))
	tellKernel := func(setting string) {
		must(t, os.WriteFile(filepath.Join("/sys/block", filepath.Base(device), "queue/write_cache"), []byte(setting), 0))
	}
	defer tellKernel("write back") // The setting would outlive the test, and reach the device's next user.
	wantWritesRefusedAfter(t, device, untorn.ModeSync, "write through", func() { tellKernel("write through") })
}

func TestRootTmpfsTakesWrites(t *testing.T) {
	path := filepath.Join(contracttest.Mount(t, "-t", "tmpfs", "-o", "size=32m", "tmpfs"), "volume")
	must(t, enginetest.Open(t, path, untorn.Options{}).Put([]byte("k"), []byte("v")))
}
