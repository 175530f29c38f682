package contract

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/untorn-kv/untorn/nvmeid"
)

// A node is a device number and the paths at which its node may be.
type node struct {
	number uint64
	paths  []string
	// partition is one of this device's, through which the drive can be asked too.
	// A container or a user is often given only that.
	partition *node
}

func (h host) nodeOf(dir sysDir) node {
	return node{number: dir.deviceNumber(), paths: []string{"/dev/" + dir.name(), h.given}}
}

// open opens the first node of the device, or of its partition, that the process
// may open. It checks the number, since a container may give a device another's name.
func (n node) open() (*nvmeid.Device, error) {
	var refusal error = &fs.PathError{Op: "find device " + majorMinor(n.number) + " at", Path: n.paths[0], Err: fs.ErrNotExist}
	for at := &n; at != nil; at = at.partition {
		for _, path := range at.paths {
			var st unix.Stat_t
			if unix.Stat(path, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFBLK || deviceNumber(st.Rdev) != at.number {
				continue
			}
			dev, err := nvmeid.Open(path)
			if !outOfReach(err) {
				return dev, err
			}
			refusal = err
		}
	}
	return nil, refusal
}

var namespaceSuffix = regexp.MustCompile(`n\d+$`)

// namespace describes an NVMe namespace. With multipath, a command sent to it
// goes to any one controller, while each has a cache setting of its own. So each
// is asked, and becomes a member.
func (h host) namespace(d *Device, dir sysDir) {
	d.Kind, d.What = NVMe, "an NVMe namespace"
	n := h.nodeOf(dir)
	if filepath.Dir(h.lastPartition.path) == dir.path {
		n.partition = new(h.nodeOf(h.lastPartition))
	}
	paths := pathsTo(dir)
	if len(paths) == 1 {
		d.Drive = h.askNVMe(n, "")
		d.Drive.Kernel = paths[0].kernelWord()
		return
	}
	head := *d
	d.Kind, d.What = Mapping, "an NVMe namespace with several paths"
	for _, path := range paths {
		member := head
		member.Name += " through " + path.controller.name()
		member.Drive = h.askNVMe(n, "/dev/"+path.controller.name())
		member.Drive.Kernel = path.kernelWord()
		d.Members = append(d.Members, member)
	}
}

// An nvmePath is a controller, and the disk as which it presents a namespace.
type nvmePath struct{ controller, disk sysDir }

// pathsTo returns at least one path. The parent of a multipath namespace in sysfs
// is the subsystem, and a controller that reaches nvmeSnN holds a hidden disk
// nvmeScXnN. Only those disks tell the truth about each path: Linux 6.1 gives the
// namespace the flags of whichever came first.
func pathsTo(namespace sysDir) []nvmePath {
	hidden := regexp.MustCompile(`^nvme\d+c\d+` + namespaceSuffix.FindString(namespace.name()) + `$`)
	parent, _ := namespace.sub("device").resolve() // without one, nothing is read from it
	var paths []nvmePath
	for _, controller := range parent.list("", controllerName) {
		for _, disk := range controller.list("", hidden) {
			paths = append(paths, nvmePath{controller, disk})
		}
	}
	if paths == nil {
		return []nvmePath{{parent, namespace}}
	}
	return paths
}

func (p nvmePath) kernelWord() *KernelWord {
	identity := func(name string) string { return strings.TrimSpace(p.controller.text(name)) }
	k := &KernelWord{
		Controller: p.controller.name(), Transport: identity("transport"),
		Model: identity("model"), Serial: identity("serial"), Firmware: identity("firmware_rev"),
		WriteThrough: p.disk.text("queue/write_cache") == "write through", NoFUA: p.disk.text("queue/fua") == "0",
	}
	_, _ = fmt.Sscanf(identity("device/vendor"), "0x%x", &k.VID) // a fabric has none
	k.BlockBytes, _ = p.disk.number("queue/logical_block_size")
	if boundary, err := p.disk.number("queue/atomic_write_boundary_bytes"); err == nil {
		k.BoundaryBytes = boundary
		k.AtomicBytes, _ = p.disk.number("queue/atomic_write_unit_max_bytes")
	}
	return k
}

// askNVMe questions a namespace, through the given controller if there is one.
func (k *keeper) askNVMe(namespace node, controller string) *Drive {
	drive := &Drive{Node: namespace.paths[0]}
	dev, id, err := k.openNVMe(namespace, controller)
	if err != nil {
		drive.IdentifyErr, drive.HealthErr = err, err
		return drive
	}

	drive.Health, drive.HealthErr = answer(dev.Health())
	if drive.Controller, drive.IdentifyErr = answer(dev.Controller()); drive.IdentifyErr != nil {
		return drive
	}
	drive.Namespace, drive.IdentifyErr = answer(dev.Namespace(id))
	c := *drive.Controller
	if c.HasVolatileCache() {
		drive.CacheOn, drive.CacheErr = answer(dev.WriteCacheOn())
		if c.VER>>16 >= 2 {
			uncached := askOptional(c, "uncached", func() (bool, error) { return dev.NamespaceUncached(id) })
			drive.Uncached = uncached != nil && *uncached
		}
	}
	drive.OCP = askOptional(c, "ocp", dev.OCP)
	return drive
}

func (k *keeper) openNVMe(namespace node, controller string) (*nvmeid.Device, uint32, error) {
	dev, err := keep(k, "namespace "+majorMinor(namespace.number), namespace.open)
	if err != nil {
		return nil, 0, err
	}
	id, err := dev.NamespaceID()
	if err == nil && controller != "" {
		dev, err = keep(k, controller, func() (*nvmeid.Device, error) { return nvmeid.Open(controller) })
	}
	return dev, id, err
}

// refused holds the optional questions that a drive has turned down. Drives count
// each refusal in their error log, which monitoring watches, and the engine asks
// every few seconds.
var refused sync.Map

func askOptional[T any](c nvmeid.Controller, question string, ask func() (T, error)) *T {
	key := fmt.Sprint(question, c.MN, c.SN, c.FR)
	if _, ok := refused.Load(key); ok {
		return nil
	}
	v, err := answer(ask())
	if errors.As(err, new(nvmeid.StatusError)) || errors.Is(err, nvmeid.ErrBadPage) {
		refused.Store(key, true)
	}
	return v
}

// answer keeps a failed question's zero value from passing for an answer.
func answer[T any](v T, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	return &v, nil
}
