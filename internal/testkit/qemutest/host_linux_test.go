package qemutest

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// A disk is an emulated namespace. The guest finds it by its serial number.
type disk struct {
	serial     string
	blockBytes int
	cacheOn    bool
	bytes      int64    // if not diskBytes
	extra      string   // more properties of the controller
	partitions []uint32 // where they start, in blocks
}

var disks = []disk{
	{serial: "on512", blockBytes: 512, cacheOn: true},
	{serial: "on4k", blockBytes: 4096, cacheOn: true},
	{serial: "off512", blockBytes: 512, partitions: []uint32{2048, 65536 + 63}},
	{serial: "off4k", blockBytes: 4096},
	{serial: "spare4k", blockBytes: 4096},
	{serial: "failed", blockBytes: 4096, extra: ",smart_critical_warning=16"},
	{serial: "parts4k", blockBytes: 4096, partitions: []uint32{256}},
	{serial: "crypt4k", blockBytes: 4096, cacheOn: true, bytes: 34 << 20}, // LUKS takes 16 MiB
}

const (
	diskBytes = 320 << 20 // the smallest XFS is 300 MiB
	inGuest   = "UNTORN_QEMU_GUEST"

	// The guest's time limit is shorter than the host's, so that a hang prints its stacks and any request that the kernel timed out.
	initScript = `#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev
for module in /modules/*; do insmod $module 2>/dev/null; done
PATH=/tools:/bin DM_DISABLE_UDEV=1 MDADM_NO_UDEV=1 ` + inGuest + `=1 /tools/guest -test.v -test.timeout 6m -test.run "$(cat /run.txt)"
echo "guest exit status $?"
dmesg | grep -i timeout
poweroff -f
`
)

var tools = []string{"nvme", "mdadm", "dmsetup", "mkfs.ext4", "mkfs.xfs", "chattr", "cryptsetup"}

func TestQEMU(t *testing.T) {
	if os.Getenv(inGuest) != "" {
		guest(t)
		return
	}
	kernel := cmp.Or(os.Getenv("UNTORN_QEMU_DIR"), "/var/cache/untorn-qemu")
	_, err := os.Stat(filepath.Join(kernel, "package"))
	testenv.Need(t, err == nil && runtime.GOARCH == "amd64", "needs QEMU and a guest kernel on x86-64: run .ci/install-qemu")
	if testing.Short() {
		t.Skip("boots a virtual machine")
	}
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")

	dir := t.TempDir()
	args := []string{
		"-accel", "tcg", "-m", "1024", "-nographic", "-nic", "none", "-no-reboot",
		// If the machine can have only one processor, QEMU 7.2 leaves out the guest's memory barriers. The NVMe
		// controller runs on another thread, and then sometimes misses a request and never takes another.
		"-smp", "1,maxcpus=2",
		"-kernel", filepath.Join(kernel, "vmlinuz"), "-initrd", buildInitrd(t, dir, kernel),
		"-append", "console=ttyS0 loglevel=1 panic=-1",
	}
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, "qemu-system-x86_64", append(args, diskArgs(t, dir)...)...).CombinedOutput()
	console := strings.NewReplacer("\r", "", "\x1b", "").Replace(string(out))
	t.Log(console)
	if err != nil || !strings.Contains(console, "--- PASS: TestQEMU/") || !strings.Contains(console, "guest exit status 0\n") {
		t.Fatalf("the guest failed (QEMU: %v)", err)
	}
}

func diskArgs(t *testing.T, dir string) []string {
	var args []string
	drive := func(d disk) {
		image := filepath.Join(dir, d.serial+".img")
		must(t, os.WriteFile(image, partitionTable(d), 0o600))
		must(t, os.Truncate(image, cmp.Or(d.bytes, diskBytes)))
		// The guest counts its flushes; the host need not carry them out.
		args = append(args, "-drive", fmt.Sprintf("file=%s,if=none,id=%s,format=raw,cache=unsafe", image, d.serial))
	}
	format := func(d disk) string {
		cache := map[bool]string{true: "on", false: "off"}[d.cacheOn]
		return fmt.Sprintf("drive=%s,logical_block_size=%d,physical_block_size=%[2]d,write-cache=%s", d.serial, d.blockBytes, cache)
	}
	for _, d := range disks {
		drive(d)
		args = append(args, "-device", "nvme,serial="+d.serial+","+format(d)+d.extra)
	}
	shared := disk{serial: "twopaths", blockBytes: 4096}
	drive(shared)
	return append(args, "-device", "nvme-subsys,id=pair",
		"-device", "nvme,serial=twopaths,subsys=pair", "-device", "nvme,serial=twopaths,subsys=pair,id=second",
		"-device", "nvme-ns,bus=second,shared=on,"+format(shared))
}

// partitionTable returns an MBR with partitions of 16 MiB, if d has any.
func partitionTable(d disk) []byte {
	mbr := make([]byte, 512)
	for i, start := range d.partitions {
		entry := mbr[446+16*i:]
		entry[4] = 0x83
		binary.LittleEndian.PutUint32(entry[8:], start)
		binary.LittleEndian.PutUint32(entry[12:], uint32(16<<20/d.blockBytes))
		mbr[510], mbr[511] = 0x55, 0xAA
	}
	return mbr
}

func buildInitrd(t *testing.T, dir, kernel string) string {
	root := filepath.Join(dir, "root")
	for _, folder := range []string{"proc", "sys", "dev", "tmp", "mnt", "run/mdadm", "run/cryptsetup", "tools"} {
		must(t, os.MkdirAll(filepath.Join(root, folder), 0o755))
	}
	must(t, os.WriteFile(filepath.Join(root, "init"), []byte(initScript), 0o755))
	must(t, os.WriteFile(filepath.Join(root, "run.txt"), []byte("TestQEMU/"+os.Getenv("UNTORN_QEMU_RUN")), 0o644))
	must(t, os.CopyFS(filepath.Join(root, "modules"), os.DirFS(filepath.Join(kernel, "modules"))))
	install := func(from, to string) { run(t, "install", "-D", from, filepath.Join(root, to)) }
	install("../../../docs/erasure.md", "erasure.md")
	install(lookPath(t, "busybox"), "bin/busybox")
	library := regexp.MustCompile(`/\S+`)
	for _, tool := range tools {
		install(lookPath(t, tool), "tools/"+tool)
		for _, path := range library.FindAllString(run(t, "ldd", lookPath(t, tool)), -1) {
			install(path, path)
		}
	}
	t.Setenv("CGO_ENABLED", "0")
	run(t, "go", "test", "-c", "-race=false", "-ldflags=-s", "-o", filepath.Join(root, "tools/guest"), ".")
	run(t, "go", "build", "-race=false", "-ldflags=-s", "-o", filepath.Join(root, "tools/untorn"), "../../../cmd/untorn")
	initrd := filepath.Join(dir, "initrd")
	run(t, "sh", "-ec", `cd "$1"; chmod -R a+rX .; find . | cpio --quiet -o -H newc -R 0:0 >"$2"`, "sh", root, initrd)
	return initrd
}

func lookPath(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	must(t, err)
	return path
}

// run returns the standard output of a command that must succeed.
func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(name, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
