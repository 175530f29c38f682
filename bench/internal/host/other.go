//go:build !linux

package host

import (
	"errors"
	"io/fs"
)

var errNotLinux = errors.New("the benchmark runs only on Linux")

// Direct is O_DIRECT on Linux.
const Direct = 0

// Describe refuses.
func Describe(string) (Machine, error) { return Machine{}, errNotLinux }

// Read has no counters to read.
func Read(string) Counters { return Counters{} }

// AllocatedBytes takes the file not to be sparse.
func AllocatedBytes(info fs.FileInfo) int64 { return info.Size() }

// Settle refuses.
func Settle(string) error { return errNotLinux }

// Evict refuses.
func Evict(string) error { return errNotLinux }

// NoReadahead refuses.
func NoReadahead(string) error { return errNotLinux }

// Unwrite refuses.
func Unwrite(string) error { return errNotLinux }

// Prewrite refuses.
func Prewrite(string, []byte, int64) error { return errNotLinux }

// MountNoFlush refuses.
func MountNoFlush(string, int64) (func() error, error) { return nil, errNotLinux }

// NewMemoryGroup refuses.
func NewMemoryGroup(int64) (string, error) { return "", errNotLinux }

// GroupPeak refuses.
func GroupPeak(string) (int64, error) { return 0, errNotLinux }

// HeldMemory refuses.
func HeldMemory() (int64, error) { return 0, errNotLinux }

// MapMemory refuses.
func MapMemory(int) ([]byte, error) { return nil, errNotLinux }

// Join refuses.
func Join(string) error { return errNotLinux }

// RefuseIOUring refuses.
func RefuseIOUring() error { return errNotLinux }

// Allocated returns a file's length, since only Linux is asked about holes.
func Allocated(info fs.FileInfo) int64 { return info.Size() }
