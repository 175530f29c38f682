package contract

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/untorn-kv/untorn/nvmeid"
)

// KernelWord holds what the Linux NVMe driver publishes in sysfs about one path to a namespace. The
// driver derives it from the drive's Identify data. Any user can read sysfs, so these values are
// used when the process has no permission to query the drive. A field that could not be read is
// left zero, and a zero never counts in the drive's favour.
type KernelWord struct {
	Controller string // the kernel's name for it, such as nvme0
	Transport  string // such as "pcie" or "tcp"
	VID        uint16 // PCI vendor

	Model, Serial, Firmware string

	// The driver turns on both queue/write_cache and queue/fua if the drive reports
	// a volatile cache, and neither otherwise. Root can change only the first.
	WriteThrough bool // write_cache is "write through"
	NoFUA        bool // fua is 0

	BlockBytes int64 // queue/logical_block_size
	// These are queue/atomic_write_unit_max_bytes and atomic_write_boundary_bytes,
	// which Linux has had since 6.11. The unit is 0 unless both were read.
	AtomicBytes, BoundaryBytes int64
}

// sameDrive reports whether nothing differs that comes from Identify.
func (k KernelWord) sameDrive(other KernelWord) bool {
	other.WriteThrough = k.WriteThrough
	return k == other
}

// outOfReach reports whether a question failed because this process may not ask
// it, and not because the drive failed to answer.
func outOfReach(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist)
}

// onKernelsWord reports whether the kernel's word stands in for Identify. It does
// not for a drive that was asked and gave no valid answer.
func (d *Drive) onKernelsWord() bool {
	return d.Controller == nil && d.Kernel != nil && outOfReach(d.IdentifyErr)
}

// kernelCache judges the cache clause on the kernel's word.
func kernelCache(d Device) finding {
	switch k := d.Drive.Kernel; {
	case k.Transport != "pcie":
		return notLocal(d)
	case emulated(nvmeid.Controller{VID: k.VID, MN: k.Model}):
		return kernelDoubt(d, "it is an emulated controller, whose answers say nothing of the host's disks").fix(useNVMe)
	case !k.WriteThrough || !k.NoFUA:
		return kernelDoubt(d, "the kernel's word does not rule out a volatile write cache")
	case k.VID == 0 || k.Model == "":
		return kernelDoubt(d, "sysfs lacks the vendor or the model, which tell a real drive from an emulated one")
	default:
		return found(Met, "%s has no volatile write cache, on the kernel's word (write through, fua 0, pcie)", d.Name)
	}
}

// kernelAtomic judges the atomic clause on the kernel's word. It never says no,
// since the kernel ignores some of the ways in which a drive can promise more.
func kernelAtomic(d Device) finding {
	if d.Drive.Kernel.Transport != "pcie" {
		return notLocal(d)
	}
	p := kernelPromise(d)
	if p.flaw() != "" {
		return kernelDoubt(d, fmt.Sprintf("the kernel, which sees %d-byte blocks, does not promise that 4 KiB is written atomically", p.granularity))
	}
	return found(Met, "%s writes %d bytes atomically, on the kernel's word (%s, %d-byte blocks)", d.Name, p.unit, p.source, p.granularity)
}

// kernelPromise has no unit if the kernel's word does not count.
func kernelPromise(d Device) promise {
	k := d.Drive.Kernel
	switch {
	case k.Transport != "pcie" || k.BlockBytes <= 0 || k.BlockBytes != d.BlockBytes:
		return promise{granularity: k.BlockBytes}
	case k.AtomicBytes > k.BlockBytes:
		return promise{source: "atomic_write_unit_max_bytes", unit: k.AtomicBytes, granularity: k.BlockBytes, boundary: k.BoundaryBytes}
	default:
		return promise{source: "NVMe never tears one block", unit: k.BlockBytes, granularity: k.BlockBytes}
	}
}

// notLocal refuses the kernel's word for a drive across a network, where whoever
// runs the target can set what it reports.
func notLocal(d Device) finding {
	return kernelDoubt(d, fmt.Sprintf("the kernel's word counts only for the transport pcie, not for %q", d.Drive.Kernel.Transport))
}

func kernelDoubt(d Device, why string) finding {
	f := unidentified(d)
	f.evidence += ", and " + why
	return f
}
