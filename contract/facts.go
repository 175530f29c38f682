package contract

import "github.com/untorn-kv/untorn/nvmeid"

// Facts describe the storage under a path, and are the only evidence that [Judge] uses. The zero
// value means that nothing is known, so it does not meet the contract.
type Facts struct {
	Path   string // absolute, with symbolic links resolved
	File   *File  // nil for a raw device
	Device Device // the block device at the path, or under its file system
	// Saved is true if Device.Drive was parsed from saved nvme-cli output. Nothing is then known
	// about the drive's current state or about how it would be used.
	Saved bool
}

// File describes a file volume. If the file does not exist yet, it describes the file that would be
// created.
type File struct {
	Exists     bool
	FileSystem string   // its type, as mount names it
	BlockBytes int64    // the file system's block size
	Options    []string // mount options
	NoDirectIO string   // the reason, if direct I/O would be refused or silently buffered
	Flaws      []Flaw   // in order of offset
	Err        error    // the error, if these fields could not all be determined
}

// A Flaw is a byte range of a file in which a write would change file-system metadata.
type Flaw struct {
	Kind           FlawKind
	Offset, Length int64
}

// FlawKind says what is wrong with a range of a file.
type FlawKind string

// The kinds of [Flaw].
const (
	Hole      FlawKind = "holes"
	Unwritten FlawKind = "unwritten extents"
	Shared    FlawKind = "shared extents"
	Unsettled FlawKind = "extents with no fixed place on disk" // not yet written back, inline or encoded
)

// DeviceKind classifies block devices by what can be known about their durability.
type DeviceKind int

// The kinds of [Device].
const (
	Unseen   DeviceKind = iota // could not be examined
	NVMe                       // a namespace, as one controller presents it
	Mapping                    // passes each write to one member: a partition, multipath, RAID 0, a linear table
	Opaque                     // durability cannot be determined: SCSI, virtio, crypt, other RAID, a direct loop device
	Indirect                   // buffers writes or maps them through metadata: thin, cache, a buffered loop device
	Memory                     // loses everything without power: zram, a RAM disk, tmpfs
)

// A Device describes a block device and the devices beneath it.
type Device struct {
	Name string // the kernel's name, such as nvme0n1p2
	Kind DeviceKind
	What string // a description such as "a partition"; for Unseen, why it could not be examined
	// Offsets holds the start offsets and chunk sizes, in bytes, with which a Mapping lays out data
	// on its members.
	Offsets       []int64
	OffsetsUnseen bool   // the process has no permission to read the offsets
	BlockBytes    int64  // the kernel's logical block size
	WriteBack     bool   // the kernel sends it flushes and FUA writes
	ReportsCache  bool   // its driver found a volatile cache, even if root has since turned WriteBack off
	ReadOnly      bool   // the kernel sends it no writes
	Zoned         bool   // it cannot be overwritten in place
	KernelAtomic  int64  // the kernel's atomic_write_unit_max_bytes, if it has one
	Drive         *Drive // set for NVMe
	Backing       *File  // a loop device's file, if it can be found
	Members       []Device
}

// Drive holds what an NVMe namespace reported about itself. A pointer field is nil if the
// corresponding command was not sent or was not answered.
type Drive struct {
	Node string // the namespace's path under /dev, for use in remedies

	Controller  *nvmeid.Controller
	Namespace   *nvmeid.Namespace
	IdentifyErr error
	// Missing lists the Identify fields that were absent from saved output, by their nvme-cli
	// names. It contains "id-ns" if all the namespace's fields were absent. The zero values of
	// those fields in Controller and Namespace must be ignored.
	Missing []string

	Uncached bool // the namespace has no volatile cache, even if its controller has one
	CacheOn  *bool
	CacheErr error

	Health    *nvmeid.Health
	HealthErr error
	OCP       *nvmeid.OCP

	// Kernel is used instead of the Identify data when the process has no permission to send that
	// command.
	Kernel *KernelWord
}

// walk calls visit for d and everything beneath it, from the top down.
func (d Device) walk(visit func(d Device, depth int)) {
	visit(d, 0)
	for _, m := range d.Members {
		m.walk(func(d Device, depth int) { visit(d, depth+1) })
	}
}
