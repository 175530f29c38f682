// Package contracttest makes up the facts of drives, for tests that have no drive.
// Each call returns a fresh copy that the caller may change. It also checks
// reports, and mounts scratch file systems.
package contracttest

import (
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
)

// Conforming returns a raw namespace that meets every clause: no volatile cache,
// 4 KiB blocks and a clean SMART log.
func Conforming() contract.Facts { return simdisk.Conforming.Facts() }

// Volatile returns a raw namespace whose volatile cache is on, so that cache
// alone is not met.
func Volatile() contract.Facts { return simdisk.Volatile.Facts() }

// BackupFailed returns a conforming namespace after its power-loss backup has
// failed, so that health alone is not met.
func BackupFailed() contract.Facts {
	f := Conforming()
	f.Device.Drive.Health.CriticalWarning = 1 << 4
	return f
}
