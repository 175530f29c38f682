package qemutest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
)

// metButUnread is the best that a process gets which may not read the SMART log.
const metButUnread = "met met not-read met"

// cover mounts a file with the given text over one in sysfs, until the test ends.
func cover(t *testing.T, attribute, text string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "attribute")
	must(t, os.WriteFile(file, []byte(text+"\n"), 0o644))
	must(t, syscall.Mount(file, attribute, "", syscall.MS_BIND, ""))
	t.Cleanup(func() { must(t, syscall.Unmount(attribute, syscall.MNT_DETACH)) })
}

// coverCache shows a disk as one that reported no cache, which QEMU's controller
// cannot be told to do.
func coverCache(t *testing.T, disk string) {
	cover(t, sysfs(disk, "queue/write_cache"), "write through")
	cover(t, sysfs(disk, "queue/fua"), "0")
}

// coverMaker shows the controller of a disk as one that is not emulated.
func coverMaker(t *testing.T, disk string) {
	cover(t, sysfs(disk, "device/model"), "Disguised")
	cover(t, sysfs(disk, "device/device/vendor"), "0x144d")
}

// writeThrough is root telling the kernel to send no flushes, until the test ends.
func writeThrough(t *testing.T, disk string) {
	tellKernel := func(mode string) { must(t, os.WriteFile(sysfs(disk, "queue/write_cache"), []byte(mode), 0)) }
	tellKernel("write through")
	t.Cleanup(func() { tellKernel("write back") })
}

// anyoneMayIdentify reports whether this is Linux 6.2 or later.
func anyoneMayIdentify(t *testing.T) bool {
	var major, minor int
	_, err := fmt.Sscanf(readText(t, "/proc/sys/kernel/osrelease"), "%d.%d", &major, &minor)
	must(t, err)
	return major*100+minor >= 602
}

func readable(t *testing.T, device string) {
	must(t, os.Chmod(device, 0o644))
	t.Cleanup(func() { must(t, os.Chmod(device, 0o600)) })
}

// asNobody runs work with no privilege, in this process.
func asNobody(t *testing.T, work func()) {
	must(t, syscall.Setresuid(nobody, nobody, root))
	defer func() { must(t, syscall.Setresuid(root, root, root)) }()
	work()
}

func checkAsNobody(t *testing.T, path string) (r contract.Report) {
	t.Helper()
	asNobody(t, func() { r = asIs(t, path) })
	return r
}

func notRoot(t *testing.T) {
	device := node(t, "off4k")
	expect(t, checkAs(t, nobody, 1, device), "unknown met not-read met", "permission denied", "run as root", "would go unnoticed", "emulated")

	// Get Features is never allowed. The whole drive's node is out of reach of a
	// user who was given a partition.
	for _, path := range []string{device, node(t, "parts4k") + "p1"} {
		readable(t, path)
		source := "on the kernel's word"
		if anyoneMayIdentify(t) {
			source = "AWUPF 0"
		}
		expect(t, checkAsNobody(t, path), "unknown met not-read met", source, "permission denied", "would go unnoticed")
	}

	// A table that cannot be read may be a thin one, whatever is assumed.
	mapped(t, "0 8192 linear "+device+" 0", func(device string) {
		expect(t, checkAs(t, nobody, 1, device, "--assume", "cache,atomic"), "assumed assumed not-read unknown", "device-mapper table")
	})
}

func kernelsWord(t *testing.T) {
	const onItsWord = "no volatile write cache, on the kernel's word"
	t.Run("partition", func(t *testing.T) {
		disk := node(t, "parts4k")
		coverMaker(t, disk)
		expect(t, checkAsNobody(t, disk+"p1"), "unknown met not-read met", "does not rule out")
		writeThrough(t, disk)
		expect(t, checkAsNobody(t, disk+"p1"), "unknown met not-read met", "does not rule out", "refused: ", "sync mode is unsafe too")
		coverCache(t, disk)
		expect(t, checkAs(t, nobody, 0, disk+"p1"), metButUnread, onItsWord, "serial parts4k")
		expect(t, asIs(t, disk+"p1"), "not-met met met met", "emulated") // root has Identify, which decides
		cover(t, sysfs(disk, "device/transport"), "tcp")
		expect(t, checkAsNobody(t, disk+"p1"), "unknown unknown not-read met", "only for the transport pcie")
	})
	t.Run("small blocks", func(t *testing.T) {
		disk := node(t, "off512")
		coverCache(t, disk)
		coverMaker(t, disk)
		expect(t, checkAsNobody(t, disk+"p1"), "met unknown not-read met", "pass --assume atomic")
		if unit := sysfs(disk, "queue/atomic_write_unit_max_bytes"); exists(unit) {
			cover(t, unit, "4096")
			expect(t, checkAsNobody(t, disk+"p1"), metButUnread, "atomic_write_unit_max_bytes")
			expect(t, checkAsNobody(t, disk+"p2"), "met not-met not-read met")
		}
	})
	t.Run("file", func(t *testing.T) {
		disk := node(t, "spare4k")
		makeExt4(t, disk)
		mount(t, disk, "-t", "ext4")
		writeZeros(t, "/mnt/full")
		coverCache(t, disk)
		cover(t, sysfs(disk, "device/model"), "Disguised")
		expect(t, checkAsNobody(t, "/mnt/full"), "unknown met not-read met", "emulated")
		cover(t, sysfs(disk, "device/device/vendor"), "0x144d")
		expect(t, checkAs(t, nobody, 0, "/mnt/full"), metButUnread, onItsWord, "on ext4")
	})
	t.Run("every path", func(t *testing.T) {
		disk := node(t, "twopaths")
		paths, err := filepath.Glob("/sys/block/" + hiddenDisks(disk))
		if err != nil || len(paths) != 2 {
			t.Fatalf("the paths are %q (%v), want two", paths, err)
		}
		coverCache(t, disk)
		for _, path := range paths {
			coverMaker(t, path)
			expect(t, checkAsNobody(t, disk), "unknown met not-read met", "does not rule out")
			coverCache(t, path)
		}
		expect(t, checkAsNobody(t, disk), metButUnread, onItsWord, "several paths")
	})
	t.Run("logical volume", func(t *testing.T) {
		disk := node(t, "off4k")
		coverCache(t, disk)
		coverMaker(t, disk)
		mapped(t, "0 8192 linear "+disk+" 2048", func(volume string) {
			t.Run("linear", func(t *testing.T) {
				cover(t, sysfs(volume, "dm/uuid"), "LVM-test")
				expect(t, checkAsNobody(t, volume), "unknown unknown not-read unknown") // it still asks for flushes
				coverCache(t, volume)
				expect(t, checkAsNobody(t, volume), metButUnread, onItsWord, "plain logical volume")
			})
		})
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// hiddenDisks turns /dev/nvme7n1 into the pattern nvme7c*n1.
func hiddenDisks(namespace string) string {
	return strings.TrimSuffix(filepath.Base(namespace), "n1") + "c*n1"
}

// confined runs work as a service that has locked itself in: in an empty root,
// with no privilege and no free descriptor.
func confined(t *testing.T, work func()) {
	top, err := os.Open("/")
	must(t, err)
	must(t, syscall.Chroot(t.TempDir()))
	defer func() { must(t, errors.Join(top.Chdir(), syscall.Chroot("."), top.Close())) }()
	must(t, os.Chdir("/"))
	asNobody(t, func() { contracttest.WithoutDescriptors(t, work) })
}

func watching(t *testing.T) {
	watch := func(t *testing.T, path string) func() contract.Facts {
		w, err := contract.Watch(path)
		must(t, err)
		t.Cleanup(func() { must(t, w.Close()) })
		return func() contract.Facts {
			facts, err := w.Gather()
			must(t, err)
			return facts
		}
	}
	t.Run("file", func(t *testing.T) {
		disk := node(t, "spare4k")
		makeExt4(t, disk)
		mount(t, disk, "-t", "ext4")
		writeZeros(t, "/mnt/full")
		recheck := watch(t, "/mnt/full")
		assumeCache := contract.Assumptions{ProtectedCache: true}
		confined(t, func() {
			expect(t, contract.Judge(recheck(), assumeCache), "assumed met not-read met", "AWUPF 0", "on ext4", "would go unnoticed")
		})
		must(t, os.Truncate("/mnt/full", 2<<20))
		confined(t, func() { expect(t, contract.Judge(recheck(), assumeCache), "assumed met not-read not-met", "holes") })
	})
	t.Run("failed backup", func(t *testing.T) {
		recheck := watch(t, node(t, "failed"))
		confined(t, func() { expect(t, contract.Judge(recheck(), both), "assumed assumed not-met met") })
	})
	t.Run("two paths", func(t *testing.T) {
		recheck := watch(t, node(t, "twopaths"))
		contracttest.WithoutDescriptors(t, func() {
			facts := recheck()
			disguise(facts.Device)
			expect(t, contract.Judge(facts, contract.Assumptions{}), allMet, "several paths", "is off")
		})
	})
	t.Run("table", func(t *testing.T) {
		mapped(t, "0 8192 linear "+node(t, "off4k")+" 0", func(volume string) {
			w, err := contract.Watch(volume)
			must(t, err)
			defer func() { must(t, w.Close()) }()
			ask := func() { _, err = w.Gather() }
			confined(t, ask)
			if err == nil {
				t.Error("a table that may no longer be read gave an answer")
			}
			contracttest.WithoutDescriptors(t, ask)
			must(t, err)

			// The table moves to a drive whose files are not open yet.
			run(t, "dmsetup", "reload", "test", "--table", "0 8192 linear "+node(t, "failed")+" 0")
			run(t, "dmsetup", "resume", "test")
			contracttest.WithoutDescriptors(t, ask)
			if !errors.Is(err, syscall.EMFILE) {
				t.Errorf("with a new drive and no descriptors: got %v, want EMFILE", err)
			}
			facts, err := w.Gather()
			must(t, err)
			expect(t, contract.Judge(facts, both), "assumed assumed not-met met")
		})
	})
}
