package contract

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/untorn-kv/untorn/nvmeid"
)

// A node is a device number and the paths at which its node may be.
type node struct {
	number uint64
	paths  []string
	// partition is one of this device's, through which root may ask the drive.
	// A container is often given only that.
	partition *node
}

func (h host) nodeOf(dir sysDir) node {
	return node{number: dir.deviceNumber(), paths: []string{"/dev/" + dir.name(), h.given}}
}

// find checks the number, since a container may give a device another's name.
func (n node) find() (string, error) {
	for _, path := range n.paths {
		var st unix.Stat_t
		if unix.Stat(path, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFBLK && deviceNumber(st.Rdev) == n.number {
			return path, nil
		}
	}
	if n.partition != nil {
		return n.partition.find()
	}
	return "", &fs.PathError{Op: "find device " + majorMinor(n.number) + " at", Path: n.paths[0], Err: fs.ErrNotExist}
}

var namespaceSuffix = regexp.MustCompile(`n\d+$`)

// namespace describes an NVMe namespace. With multipath, a command sent to it
// goes to any one controller, while each has a cache setting of its own. So each
// is asked, and becomes a member.
func (h host) namespace(d *Device, dir sysDir) {
	d.Kind, d.What = NVMe, "an NVMe namespace"
	n := h.nodeOf(dir)
	if filepath.Dir(string(h.lastPartition)) == string(dir) {
		n.partition = new(h.nodeOf(h.lastPartition))
	}
	controllers := pathsTo(dir)
	if len(controllers) < 2 {
		d.Drive = h.askNVMe(n, "")
		return
	}
	head := *d
	d.Kind, d.What = Mapping, "an NVMe namespace with several paths"
	for _, controller := range controllers {
		member := head
		member.Name += " through " + controller
		member.Drive = h.askNVMe(n, "/dev/"+controller)
		d.Members = append(d.Members, member)
	}
}

// pathsTo names the controllers of a multipath namespace. Its parent in sysfs is
// the subsystem, and a controller that reaches nvmeSnN holds an nvmeScXnN.
func pathsTo(namespace sysDir) []string {
	path := regexp.MustCompile(`^nvme\d+c\d+` + namespaceSuffix.FindString(namespace.name()) + `$`)
	var names []string
	for _, controller := range namespace.list("device", controllerName) {
		if len(controller.list("", path)) > 0 {
			names = append(names, controller.name())
		}
	}
	return names
}

// askNVMe questions a namespace, through the given controller if there is one.
func askNVMe(namespace node, controller string) *Drive {
	drive := &Drive{Node: namespace.paths[0]}
	dev, id, err := openNVMe(namespace, controller)
	if err != nil {
		drive.IdentifyErr, drive.HealthErr = err, err
		return drive
	}
	defer func() { _ = dev.Close() }() // it was only read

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

func openNVMe(namespace node, controller string) (*nvmeid.Device, uint32, error) {
	path, err := namespace.find()
	if err != nil {
		return nil, 0, err
	}
	dev, err := nvmeid.Open(path)
	if err != nil {
		return nil, 0, err
	}
	id, err := dev.NamespaceID()
	if err == nil && controller == "" {
		return dev, id, nil
	}
	if err := errors.Join(err, dev.Close()); err != nil {
		return nil, 0, err
	}
	dev, err = nvmeid.Open(controller)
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
