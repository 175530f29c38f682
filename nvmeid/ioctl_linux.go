package nvmeid

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	ioctlID       = 0x4E40     // NVME_IOCTL_ID
	ioctlAdminCmd = 0xC0484E41 // NVME_IOCTL_ADMIN_CMD
)

// passthru is struct nvme_passthru_cmd of linux/nvme_ioctl.h.
type passthru struct {
	opcode  uint8
	_       [3]byte // flags, reserved
	nsid    uint32
	_       [16]byte // cdw2, cdw3, metadata
	addr    uint64
	_       uint32 // metadata_len
	dataLen uint32
	cdw10   uint32
	_       [24]byte // cdw11 to cdw15, timeout_ms
	result  uint32
}

// Open opens a namespace, such as /dev/nvme0n1, or a controller, such as
// /dev/nvme0. It opens it read-only and takes no lock, so the device may be in use.
func Open(path string) (*Device, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	d := &Device{file: file}
	d.send = d.admin
	return d, nil
}

// NamespaceID returns the id of the open namespace. A controller has none.
func (d *Device) NamespaceID() (uint32, error) {
	id, err := d.ioctl(ioctlID, nil)
	if err != nil {
		return 0, d.failed("namespace id", err)
	}
	return uint32(id), nil
}

func (d *Device) admin(c command) (uint32, error) {
	p := passthru{opcode: c.opcode, nsid: c.nsid, cdw10: c.cdw10, dataLen: uint32(len(c.data))}
	if len(c.data) > 0 {
		// The kernel gets the address as an integer, which the runtime would not
		// keep alive or keep in place.
		var pin runtime.Pinner
		pin.Pin(&c.data[0])
		defer pin.Unpin()
		p.addr = uint64(uintptr(unsafe.Pointer(&c.data[0])))
	}
	status, err := d.ioctl(ioctlAdminCmd, &p)
	if err != nil {
		return 0, err
	}
	// A refusal by the device leaves errno at 0 and the buffer as it was.
	if status != 0 {
		return 0, StatusError(status)
	}
	return p.result, nil
}

func (d *Device) ioctl(request uintptr, arg *passthru) (uintptr, error) {
	r, _, errno := unix.Syscall(unix.SYS_IOCTL, d.file.Fd(), request, uintptr(unsafe.Pointer(arg)))
	runtime.KeepAlive(d.file)
	if errno != 0 {
		return 0, errno
	}
	return r, nil
}
