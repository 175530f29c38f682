// Package fallback is the sync-based journal path: a device whose commits end in
// a flush. The journal is the same in both modes, so this one flush is all that
// sets sync mode apart.
//
// It is a building block of package untorn, imports only blockdev, and has no lock.
package fallback

import (
	"sync/atomic"

	"github.com/untorn-kv/untorn/blockdev"
)

// A Device adds [Device.Commit] to the device that it wraps. It starts out
// flushing, which is safe on any disk.
type Device struct {
	blockdev.Device
	trusted atomic.Bool
}

// Commit writes reqs and returns once they are durable.
func (d *Device) Commit(reqs []blockdev.Request) error {
	if err := d.Write(reqs); err != nil {
		return err
	}
	// Asking after the write leaves no gap against Distrust: either this sees
	// the change, or Distrust's flush comes after this write.
	if d.trusted.Load() {
		return nil
	}
	return d.Flush()
}

// Trust drops the flush: from now on a completed write counts as durable.
func (d *Device) Trust() { d.trusted.Store(true) }

// Distrust brings the flush back, and flushes what was committed without one.
func (d *Device) Distrust() error {
	d.trusted.Store(false)
	return d.Flush()
}

// Trusted says whether commits go without a flush.
func (d *Device) Trusted() bool { return d.trusted.Load() }
