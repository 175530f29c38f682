package contract_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

const (
	mib   = 1 << 20
	fit   = "assumed assumed met met"
	unfit = "assumed assumed met not-met"
)

var run = contracttest.Run

// assuming checks path with both assumptions, which leaves direct to decide.
func assuming(t *testing.T, path string) contract.Report {
	t.Helper()
	r, err := contract.Check(path, both)
	must(t, err)
	return r
}

// written makes a fully written file of 4 MiB in dir, and then lets change at it.
func written(t *testing.T, dir string, change func(fd int) error) string {
	t.Helper()
	f, err := os.CreateTemp(dir, "volume")
	must(t, err)
	_, err = f.Write(bytes.Repeat([]byte{1}, 4*mib))
	must(t, err)
	must(t, f.Sync())
	if change != nil {
		must(t, change(int(f.Fd())))
		must(t, f.Sync())
	}
	must(t, f.Close())
	return f.Name()
}

func punch(fd int, offset, length int64) error {
	return unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
}

func expectFlaws(t *testing.T, path string, want ...contract.Flaw) {
	t.Helper()
	facts, err := contract.Gather(path)
	must(t, err)
	if diff := cmp.Diff(want, facts.File.Flaws); diff != "" {
		t.Errorf("flaws (-want +got):\n%s", diff)
	}
	if len(want) == 0 {
		expect(t, contract.Judge(facts, both), fit)
	} else {
		expect(t, contract.Judge(facts, both), unfit, string(want[0].Kind), "untorn contract refit")
	}
}

func TestRootExtents(t *testing.T) {
	for name, mkfs := range map[string]string{"ext4": contracttest.Ext4, "xfs": contracttest.XFS} {
		t.Run(name, func(t *testing.T) {
			dir := contracttest.FileSystem(t, mkfs, "rw")
			expect(t, assuming(t, dir), fit, "yet to be made on "+name)
			expectFlaws(t, written(t, dir, nil))
			// Neither space set aside past the end nor a last partial block is used.
			expectFlaws(t, written(t, dir, func(fd int) error { return unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 4*mib, mib) }))
			expectFlaws(t, written(t, dir, func(fd int) error { return unix.Ftruncate(fd, 4*mib+100) }))

			for _, at := range []int64{0, mib, 4*mib - 4096} {
				expectFlaws(t, written(t, dir, func(fd int) error { return punch(fd, at, 4096) }),
					contract.Flaw{Kind: contract.Hole, Offset: at, Length: 4096})
			}
			expectFlaws(t, written(t, dir, func(fd int) error { return unix.Fallocate(fd, 0, 4*mib, mib) }),
				contract.Flaw{Kind: contract.Unwritten, Offset: 4 * mib, Length: mib})

			// More extents than one call returns.
			var holes []contract.Flaw
			expectFlaws(t, written(t, dir, func(fd int) (err error) {
				for at := int64(4096); at < 4*mib && err == nil; at += 8192 {
					holes, err = append(holes, contract.Flaw{Kind: contract.Hole, Offset: at, Length: 4096}), punch(fd, at, 4096)
				}
				return err
			}), holes...)
		})
	}
}

func TestRootReflink(t *testing.T) {
	original := written(t, contracttest.FileSystem(t, contracttest.XFS, "rw"), nil)
	run(t, "cp", "--reflink=always", original, original+".copy")
	shared := contract.Flaw{Kind: contract.Shared, Length: 4 * mib}
	expectFlaws(t, original, shared)
	expectFlaws(t, original+".copy", shared)
}

func TestRootUnfitFileSystems(t *testing.T) {
	for name, c := range map[string]struct{ mkfs, options, phrase string }{
		"ext4 1 KiB":            {"mkfs.ext4 -q -b 1024", "rw", "1024-byte blocks"},
		"XFS 1 KiB":             {"mkfs.xfs -q -b size=1024", "rw", "1024-byte blocks"},
		"data=journal":          {contracttest.Ext4, "data=journal", "data=journal"},
		"without extents, ext3": {"mkfs.ext3 -q -b 4096", "rw", "ext3"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := contracttest.FileSystem(t, c.mkfs, c.options)
			expect(t, assuming(t, dir), unfit, c.phrase)
			expect(t, assuming(t, written(t, dir, nil)), unfit, c.phrase)
		})
	}
}

// A default in the superblock need not show in the list of mounts.
func TestRootHiddenJournalling(t *testing.T) {
	device := testenv.Loop(t, 64*mib, 512)
	run(t, "mkfs.ext4", "-q", "-b", "4096", device)
	run(t, "tune2fs", "-o", "journal_data", device)
	expect(t, assuming(t, contracttest.Mount(t, device)), unfit, "data=journal")
}

func TestRootSyncIsUnsafeToo(t *testing.T) {
	const warning = "warning: sync mode is unsafe too: "
	memory := contracttest.Mount(t, "-t", "tmpfs", "tmpfs")
	expect(t, assuming(t, memory), unfit, warning+"the file system is tmpfs")
	expect(t, assuming(t, written(t, memory, nil)), unfit, warning)

	dir := contracttest.FileSystem(t, contracttest.Ext4, "nobarrier")
	expect(t, assuming(t, dir), fit, warning+"ext4 is mounted with nobarrier")

	t.Chdir(dir)
	run(t, "mkdir", "lower", "upper", "work")
	overlay := contracttest.Mount(t, "-t", "overlay", "-o", "volatile,lowerdir=lower,upperdir=upper,workdir=work", "overlay")
	expect(t, assuming(t, written(t, overlay, nil)), "assumed assumed not-read not-met", warning+"overlay is mounted with")
}

func TestRootLoopDevices(t *testing.T) {
	device := testenv.Loop(t, 16*mib, 4096)
	held, err := os.OpenFile(device, os.O_RDWR|os.O_EXCL, 0) // as the engine holds it
	must(t, err)
	defer func() { must(t, held.Close()) }()
	r, err := contract.Check(device, none)
	must(t, err)
	expect(t, r, "unknown unknown met met", "is a loop device")
	expect(t, assuming(t, device), fit, "warning: do not assume cache for real data")

	must(t, unix.IoctlSetInt(int(held.Fd()), unix.LOOP_SET_DIRECT_IO, 0))
	expect(t, assuming(t, device), unfit, "without direct I/O")
}
