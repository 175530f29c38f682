package contracttest

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// Run runs a command that must succeed, and returns its output.
func Run(tb testing.TB, words ...string) string {
	tb.Helper()
	_, err := exec.LookPath(words[0])
	testenv.Need(tb, err == nil, "needs "+words[0])
	out, err := exec.Command(words[0], words[1:]...).CombinedOutput()
	if err != nil {
		tb.Fatalf("%q: %v: %s", words, err, out)
	}
	return strings.TrimSpace(string(out))
}

// Mount mounts on a new folder until the test ends, and returns the folder.
func Mount(tb testing.TB, args ...string) string {
	tb.Helper()
	testenv.NeedRoot(tb)
	dir := tb.TempDir()
	Run(tb, append(append([]string{"mount"}, args...), dir)...)
	tb.Cleanup(func() { Run(tb, "umount", dir) })
	return dir
}

// These make a file system, for [FileSystem].
const (
	Ext4  = "mkfs.ext4 -q -b 4096"
	XFS   = "mkfs.xfs -q -m reflink=1"
	Btrfs = "mkfs.btrfs -q"
)

// FileSystem runs mkfs on a direct-I/O loop device, and mounts it with options.
func FileSystem(tb testing.TB, mkfs, options string) string {
	tb.Helper()
	device := testenv.Loop(tb, 320<<20, 512) // the smallest XFS is 300 MiB
	Run(tb, append(strings.Fields(mkfs), device)...)
	return Mount(tb, "-o", options, device)
}
