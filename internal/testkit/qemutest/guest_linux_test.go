package qemutest

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/untorn-kv/untorn/contract"
)

// guest runs inside the virtual machine. The checks share its disks, so each
// undoes what it set up.
func guest(t *testing.T) {
	t.Logf("Linux %s", readText(t, "/proc/sys/kernel/osrelease"))
	t.Run("DecodedFields", decodedFields)
	t.Run("RefusedCommands", refusedCommands)
	t.Run("Namespaces", namespaces)
	t.Run("CacheSwitches", cacheSwitches)
	t.Run("Partitions", partitions)
	t.Run("Multipath", multipath)
	t.Run("RAID", raid)
	t.Run("DeviceMapper", deviceMapper)
	t.Run("Encryption", encryption)
	t.Run("Files", files)
	t.Run("NotRoot", notRoot)
	t.Run("KernelsWord", kernelsWord)
	t.Run("Watching", watching)
	t.Run("Command", command)
	t.Run("DSync", dsync)
	t.Run("Powertest", powertest)
	t.Run("Engine", engine)
	t.Run("ForcedWrites", forcedWrites)
}

// node returns the namespace with the given serial number. Their numbers depend
// on which controller is ready first.
func node(t *testing.T, serial string) string {
	t.Helper()
	namespace := regexp.MustCompile(`^nvme\d+n\d+$`)
	for range 300 {
		entries, err := os.ReadDir("/sys/block")
		must(t, err)
		for _, e := range entries {
			got, _ := os.ReadFile(filepath.Join("/sys/block", e.Name(), "device/serial"))
			if namespace.MatchString(e.Name()) && strings.TrimSpace(string(got)) == serial {
				return "/dev/" + e.Name()
			}
		}
		time.Sleep(100 * time.Millisecond)
	}
	t.Fatalf("no namespace has the serial number %s", serial)
	return ""
}

func sysfs(device, attribute string) string {
	return filepath.Join("/sys/block", filepath.Base(device), attribute)
}

func readText(t *testing.T, path string) string {
	t.Helper()
	b, err := os.ReadFile(path)
	must(t, err)
	return strings.TrimSpace(string(b))
}

// flushesDuring returns how many flushes the kernel sent the device while work ran.
func flushesDuring(t *testing.T, device string, work func()) int {
	t.Helper()
	count := func() int {
		n, err := strconv.Atoi(strings.Fields(readText(t, sysfs(device, "stat")))[15])
		must(t, err)
		return n
	}
	before := count()
	work()
	return count() - before
}

func gather(t *testing.T, path string) contract.Facts {
	t.Helper()
	facts, err := contract.Gather(path)
	must(t, err)
	return facts
}

// disguise gives each controller under d a name that is not QEMU's, and an AWUPF
// of 7, which QEMU cannot be told to report. All else stays as the kernel and the
// device stated it, so this shows how a real drive in that place is judged.
func disguise(d contract.Device) {
	if d.Drive != nil && d.Drive.Controller != nil {
		c := d.Drive.Controller
		c.VID, c.MN, c.AWUPF = 0x144D, "Disguised", 7
	}
	for _, m := range d.Members {
		disguise(m)
	}
}

func asIs(t *testing.T, path string) contract.Report {
	t.Helper()
	return contract.Judge(gather(t, path), contract.Assumptions{})
}

func disguised(t *testing.T, path string) contract.Report {
	t.Helper()
	facts := gather(t, path)
	disguise(facts.Device)
	return contract.Judge(facts, contract.Assumptions{})
}

func mount(t *testing.T, device string, options ...string) {
	t.Helper()
	run(t, "mount", append(options, device, "/mnt")...)
	t.Cleanup(func() { run(t, "umount", "/mnt") })
}

func writeZeros(t *testing.T, path string) {
	t.Helper()
	run(t, "dd", "if=/dev/zero", "of="+path, "bs=1M", "count=1", "conv=fsync")
}
