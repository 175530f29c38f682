package contract

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	sectorBytes = 512 // the unit of sysfs and device-mapper, whatever the block size
	maxDepth    = 16  // ends a circle, which a loop device's stale file name can make
)

func (h host) numbered(number uint64) Device {
	return h.device(h.sysfs.sub("dev/block/" + majorMinor(number)))
}

// device describes the block device that link leads to, and all beneath it.
func (h host) device(link sysDir) Device {
	dir, err := link.resolve()
	if err != nil {
		return Device{Name: "device " + link.name(), What: fmt.Sprintf("not in sysfs (%v)", err)}
	}
	d := Device{Name: dir.name()}
	if h.depth++; h.depth > maxDepth {
		d.What = "stacked too deep to follow"
		return d
	}
	if dir.has("partition") {
		err = h.partition(&d, dir)
	} else {
		err = h.disk(&d, dir)
	}
	if err != nil {
		d.Kind, d.What = Unseen, fmt.Sprintf("a device that could not be examined (%v)", err)
	}
	return d
}

func (h host) partition(d *Device, dir sysDir) error {
	h.lastPartition = dir
	disk := h.device(dir.sub(".."))
	start, err := dir.number("start")
	d.Kind, d.What = Mapping, "a partition"
	d.Offsets, d.WriteBack, d.Members = []int64{start * sectorBytes}, disk.WriteBack, []Device{disk}
	return err
}

var (
	namespaceName  = regexp.MustCompile(`^nvme\d+n\d+$`)
	controllerName = regexp.MustCompile(`^nvme\d+$`)
	memoryName     = regexp.MustCompile(`^z?ram\d+$`)
	cachingName    = regexp.MustCompile(`^(bcache|zd|cas\d+-)\d+$`) // bcache, a ZFS volume, Open CAS
)

func (h host) disk(d *Device, dir sysDir) (err error) {
	if d.BlockBytes, err = dir.number("queue/logical_block_size"); err != nil {
		return err
	}
	// Before Linux 4.7 the attribute does not exist, and nothing can turn the flushes off.
	d.WriteBack = dir.text("queue/write_cache") != "write through"
	d.ReportsCache, d.ReadOnly = reportsCache(dir), dir.text("ro") == "1"
	d.Zoned = strings.HasPrefix(dir.text("queue/zoned"), "host-")
	d.KernelAtomic, _ = dir.number("queue/atomic_write_unit_max_bytes") // since Linux 6.11
	if namespaceName.MatchString(d.Name) {
		h.namespace(d, dir)
		return nil
	}
	for _, slave := range dir.list("slaves", nil) {
		d.Members = append(d.Members, h.device(slave))
	}
	switch {
	case dir.has("md"):
		return raid(d, dir)
	case dir.has("dm"):
		return h.mapper(d, dir)
	case strings.HasPrefix(d.Name, "loop"):
		h.loop(d, dir)
	case memoryName.MatchString(d.Name):
		d.Kind, d.What = Memory, "a RAM disk"
	case cachingName.MatchString(d.Name):
		d.Kind, d.What = Indirect, "a caching device"
	case strings.HasPrefix(d.Name, "vd"):
		d.Kind, d.What = Opaque, "a virtio disk"
	case strings.HasPrefix(d.Name, "sd"):
		d.Kind, d.What = Opaque, "a SCSI or SATA disk"
	default:
		d.Kind, d.What = Opaque, "a block device other than NVMe"
	}
	return nil
}

// reportsCache looks for the signs of a cache that stay when root writes "write
// through" to queue/write_cache, which stops the flushes and leaves the cache on.
func reportsCache(dir sysDir) bool {
	// A driver offers forced writes only past a cache, and a loop device always takes flushes.
	if dir.text("queue/fua") == "1" || dir.has("loop") {
		return true
	}
	// A virtio disk has the attribute cache_type itself, and a SCSI disk has it further down.
	holders := append(dir.list("device/scsi_disk", nil), dir)
	return slices.ContainsFunc(holders, func(s sysDir) bool { return strings.HasPrefix(s.text("cache_type"), "write back") })
}

var raidMemberName = regexp.MustCompile(`^dev-`)

func raid(d *Device, dir sysDir) error {
	level := dir.text("md/level")
	d.Kind, d.What = Opaque, "an md "+level+" array"
	if level != "raid0" {
		return nil
	}
	chunk, err := dir.number("md/chunk_size")
	if err != nil {
		return err
	}
	d.Kind, d.Offsets = Mapping, []int64{chunk}
	members := dir.list("md", raidMemberName)
	if len(members) != len(d.Members) {
		return fmt.Errorf("it lists %d members, but %d devices lie beneath it", len(members), len(d.Members))
	}
	for _, member := range members {
		offset, err := member.number("offset")
		if err != nil {
			return err
		}
		d.Offsets = append(d.Offsets, offset*sectorBytes)
	}
	return nil
}

func (h host) loop(d *Device, dir sysDir) {
	d.Kind, d.What = Indirect, "a loop device without direct I/O"
	if dir.text("loop/dio") == "1" {
		d.Kind, d.What = Opaque, "a loop device"
	}
	// The file may be deleted, or in another mount namespace.
	file, err := keep(h.kept, "behind "+dir.path, func() (*subject, error) { return openSubject(dir.text("loop/backing_file")) })
	if err == nil {
		backing := h.gather(file)
		d.Backing = backing.File
		if backing.Device.Name != "" || backing.Device.Kind == Memory {
			d.Members = []Device{backing.Device}
		}
	}
}
