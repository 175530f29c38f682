package qemutest

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
)

const allMet = contracttest.AllMet

var (
	expect = contracttest.Expect
	both   = contract.Assumptions{ProtectedCache: true, AtomicWrites: true}
)

func namespaces(t *testing.T) {
	small := node(t, "on512")
	expect(t, asIs(t, small), "not-met not-met met met", "QEMU NVMe Ctrl", "that is on", "nvme format "+small+" --lbaf=4")
	expect(t, asIs(t, node(t, "on4k")), "not-met met met met", "writes 4096 bytes atomically")
	expect(t, asIs(t, node(t, "off512")), "unknown not-met met met", "emulated")
	expect(t, asIs(t, node(t, "off4k")), "unknown met met met", "is off", "emulated")
	expect(t, disguised(t, node(t, "off4k")), allMet)
	expect(t, contract.Judge(gather(t, node(t, "failed")), both), "assumed assumed not-met met", "backup has failed")

	// A container may show the namespace under any name.
	must(t, os.Rename(small, "/dev/xvda"))
	expect(t, asIs(t, "/dev/xvda"), "not-met not-met met met", "QEMU NVMe Ctrl")
	must(t, os.Rename("/dev/xvda", small))

	// The remedy does what it says.
	run(t, "nvme", "format", small, "--lbaf=4", "--force")
	expect(t, asIs(t, small), "not-met met met met")

	run(t, "umount", "/sys")
	noSysfs := contract.Judge(gather(t, small), both)
	run(t, "mount", "-t", "sysfs", "sysfs", "/sys")
	expect(t, noSysfs, "assumed assumed not-read unknown", "not in sysfs")
}

func setCache(t *testing.T, device, value string) {
	t.Helper()
	controller, err := os.Readlink(sysfs(device, "device"))
	must(t, err)
	run(t, "nvme", "set-feature", "/dev/"+filepath.Base(controller), "--feature-id=6", "--value="+value)
}

func cacheSwitches(t *testing.T) {
	device := node(t, "off4k")
	tellKernel := func(mode string) { must(t, os.WriteFile(sysfs(device, "queue/write_cache"), []byte(mode), 0)) }
	tellKernel("write through")
	expect(t, disguised(t, device), "not-met met met met", "write through")
	setCache(t, device, "1")
	expect(t, disguised(t, device), "not-met met met met", "refused: ", "sync mode is unsafe too")
	tellKernel("write back")
	expect(t, disguised(t, device), "not-met met met met", "that is on")
	setCache(t, device, "0")
	expect(t, disguised(t, device), allMet)
}

func partitions(t *testing.T) {
	expect(t, asIs(t, node(t, "parts4k")+"p1"), "unknown met met met", "is a partition")
	disk := node(t, "off512")
	expect(t, disguised(t, disk+"p1"), allMet)
	expect(t, disguised(t, disk+"p2"), "met not-met met met", "33586688 bytes, which is no multiple of 4 KiB")

	// A container may be given the partition and not the namespace.
	must(t, os.Rename(disk, "/dev/hidden"))
	expect(t, disguised(t, disk+"p1"), allMet)
	must(t, os.Rename(disk+"p1", "/dev/xvda1"))
	expect(t, disguised(t, "/dev/xvda1"), allMet)
	must(t, os.Rename("/dev/xvda1", disk+"p1"))
	must(t, os.Rename("/dev/hidden", disk))
}

func multipath(t *testing.T) {
	device := node(t, "twopaths")
	// The second controller may still be scanning.
	for i := 0; i < 100 && len(gather(t, device).Device.Members) < 2; i++ {
		time.Sleep(100 * time.Millisecond)
	}
	if paths := gather(t, device).Device.Members; len(paths) != 2 {
		t.Fatalf("found %d paths, want 2", len(paths))
	}
	expect(t, disguised(t, device), allMet, "several paths", filepath.Base(device)+" through nvme")
}

func raid(t *testing.T) {
	array := func(level, second, statuses string, phrases ...string) {
		t.Helper()
		first := node(t, "off4k")
		run(t, "mdadm", "--create", "/dev/md0", "--run", "--assume-clean", "--metadata=1.2", "--level="+level, "--raid-devices=2", first, second)
		expect(t, disguised(t, "/dev/md0"), statuses, phrases...)
		run(t, "mdadm", "--stop", "/dev/md0")
		run(t, "mdadm", "--zero-superblock", first, second)
	}
	array("0", node(t, "spare4k"), allMet, "md raid0")
	array("0", node(t, "on4k"), "not-met met met met")
	array("0", node(t, "off512")+"p2", "met not-met met met")
	array("1", node(t, "failed"), "unknown unknown not-met met", "md raid1")
}

// mapped makes a device-mapper device for as long as use runs.
func mapped(t *testing.T, table string, use func(device string)) {
	t.Helper()
	must(t, os.WriteFile("/tmp/table", []byte(table+"\n"), 0o600))
	run(t, "dmsetup", "create", "test", "/tmp/table")
	defer run(t, "dmsetup", "remove", "--retry", "test")
	use("/dev/dm-0")
}

func deviceMapper(t *testing.T) {
	good, spare, small := node(t, "off4k"), node(t, "spare4k"), node(t, "off512")
	for _, c := range []struct{ table, statuses, phrase string }{
		{"0 8192 linear " + good + " 2048\n8192 8192 linear " + spare + " 8", allMet, `linear table "test"`},
		{"0 8192 linear " + good + " 0\n8192 8192 linear " + node(t, "on4k") + " 0", "not-met met met met", "that is on"},
		{"0 8192 linear " + small + " 8\n8192 8 linear " + small + " 9000\n8200 8 linear " + small + " 10001", "met not-met met met", "5120512 bytes"},
		{"0 9 linear " + small + " 8\n9 7 linear " + small + " 800", "met not-met met met", "4608 bytes"},
		{"0 8192 striped 2 128 " + good + " 0 " + spare + " 2048", allMet, "striped"},
		{"0 8192 snapshot-origin " + good, "unknown unknown met not-met", "snapshot-origin"},
		{"0 8192 zero", "unknown unknown not-read unknown", `"zero"`},
	} {
		mapped(t, c.table, func(device string) { expect(t, disguised(t, device), c.statuses, c.phrase) })
	}
}

func files(t *testing.T) {
	device := node(t, "spare4k")
	t.Run("ext4", func(t *testing.T) {
		makeExt4(t, device)
		mount(t, device, "-t", "ext4")
		writeZeros(t, "/mnt/full")
		expect(t, asIs(t, "/mnt/full"), "unknown met met met", "on ext4", "QEMU NVMe Ctrl")
		expect(t, disguised(t, "/mnt/full"), allMet)
		expect(t, disguised(t, "/mnt/not/yet"), allMet, "yet to be made")
		must(t, os.Truncate("/mnt/full", 2<<20))
		expect(t, disguised(t, "/mnt/full"), "met met met not-met", "1048576 bytes of holes")
	})
	t.Run("journalled", func(t *testing.T) {
		makeExt4(t, device)
		mount(t, device, "-t", "ext4", "-o", "data=journal")
		writeZeros(t, "/mnt/full")
		expect(t, disguised(t, "/mnt/full"), "met met met not-met", "data=journal")
		if gather(t, "/mnt/full").File.NoDirectIO == "" {
			t.Error("statx offers direct I/O under data=journal")
		}
	})
	// This needs CAP_SYS_RESOURCE, which root in a container lacks.
	t.Run("chattr", func(t *testing.T) {
		makeExt4(t, device)
		mount(t, device, "-t", "ext4")
		must(t, os.Mkdir("/mnt/journalled", 0o700))
		run(t, "chattr", "+j", "/mnt/journalled")
		expect(t, disguised(t, "/mnt/journalled/new"), "met met met not-met", "chattr +j")
		writeZeros(t, "/mnt/journalled/full")
		expect(t, disguised(t, "/mnt/journalled/full"), "met met met not-met", "chattr +j")
	})
}

func makeExt4(t *testing.T, device string) {
	t.Helper()
	run(t, "mkfs.ext4", "-qF", "-b", "4096", "-E", "lazy_itable_init=0", device, "64M")
}
