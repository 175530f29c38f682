//go:build !linux

package nvmeid

import (
	"errors"
	"os"
)

// Open fails with [errors.ErrUnsupported]: only on Linux can a device be asked.
func Open(path string) (*Device, error) {
	return nil, &os.PathError{Op: "open NVMe device", Path: path, Err: errors.ErrUnsupported}
}

// NamespaceID returns the id of the open namespace. A controller has none.
func (d *Device) NamespaceID() (uint32, error) {
	return 0, d.failed("namespace id", errors.ErrUnsupported)
}
