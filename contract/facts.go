package contract

import "github.com/untorn-kv/untorn/nvmeid"

// Facts are all that [Judge] goes by. The zero value knows nothing, and meets
// nothing.
type Facts struct {
	Path   string // absolute, with links resolved
	File   *File  // nil for a raw device
	Device Device // the block device at the path, or under its file system
	// Saved says that Device.Drive comes from saved output, so that nothing is
	// known of the drive's state or of how it would be used.
	Saved bool
}

// File describes a file volume, or one as it would be made.
type File struct {
	Exists     bool
	FileSystem string   // its type, as mount names it
	BlockBytes int64    // the file system's block size
	Options    []string // mount options
	NoDirectIO string   // why direct I/O would be refused or quietly buffered, if so
	Flaws      []Flaw   // in order of offset
	Err        error    // why the above is incomplete
}

// A Flaw is a range of a file where a write would change file-system metadata.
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

// DeviceKind sorts block devices by what can be known of them.
type DeviceKind int

// The kinds of [Device].
const (
	Unseen   DeviceKind = iota // could not be examined
	NVMe                       // a namespace, as one controller presents it
	Mapping                    // hands each write to one member: a partition, multipath, RAID 0, a linear table
	Opaque                     // promises nothing either way: SCSI, virtio, crypt, other RAID, a direct loop device
	Indirect                   // buffers writes or maps them through metadata: thin, cache, a buffered loop device
	Memory                     // keeps nothing without power: zram, a RAM disk, tmpfs
)

// A Device is a block device and all that lies beneath it.
type Device struct {
	Name string // the kernel's, such as nvme0n1p2
	Kind DeviceKind
	What string // such as "a partition", or for Unseen the whole reason
	// Offsets are the byte positions and chunk sizes by which a Mapping shifts or
	// divides its members.
	Offsets       []int64
	OffsetsUnseen bool   // the process may not read them
	BlockBytes    int64  // the kernel's logical block size
	WriteBack     bool   // the kernel passes flushes and forced writes on to it
	ReportsCache  bool   // its driver found a volatile cache, even if root has since turned WriteBack off
	ReadOnly      bool   // the kernel sends it no writes
	Zoned         bool   // it cannot be overwritten in place
	KernelAtomic  int64  // the kernel's atomic_write_unit_max_bytes, if it has one
	Drive         *Drive // set for NVMe
	Backing       *File  // a loop device's file, if it can be found
	Members       []Device
}

// Drive holds an NVMe namespace's answers. Each pointer is nil if its question
// was not asked or not answered.
type Drive struct {
	Node string // the namespace under /dev, for remedies

	Controller  *nvmeid.Controller
	Namespace   *nvmeid.Namespace
	IdentifyErr error
	// Missing names the Identify fields that saved text left out, as nvme-cli
	// spells them, or "id-ns" for all of the namespace's. Their zero values above
	// mean nothing.
	Missing []string

	Uncached bool // the namespace has no volatile cache, whatever its controller has
	CacheOn  *bool
	CacheErr error

	Health    *nvmeid.Health
	HealthErr error
	OCP       *nvmeid.OCP

	// Kernel stands in for Identify where the process may not ask for that.
	Kernel *KernelWord
}

// walk calls visit for d and everything beneath it, from the top down.
func (d Device) walk(visit func(d Device, depth int)) {
	visit(d, 0)
	for _, m := range d.Members {
		m.walk(func(d Device, depth int) { visit(d, depth+1) })
	}
}
