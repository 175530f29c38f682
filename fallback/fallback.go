// Package fallback is the sync-based journal path: a device whose commits end in
// a flush. The journal is the same in both modes, so this one flush is all that
// sets sync mode apart.
//
// This package is not for users of untorn. Its API may change freely between releases.
//
// It is a building block of package untorn, and imports only blockdev. Its one
// lock makes flushes take turns.
package fallback

import (
	"sync"
	"sync/atomic"

	"github.com/untorn-kv/untorn/blockdev"
)

// A Device adds [Device.Commit] to the device that it wraps. It starts out
// flushing, which is safe on any disk.
//
// Once a write or flush has failed, every later one fails unsent. A failed flush
// may have dropped what it could not write, so a later success would prove nothing.
type Device struct {
	blockdev.Device
	trusted atomic.Bool
	flushMu sync.Mutex
	failure atomic.Pointer[error]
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

// CommitForced is Commit with no flush of its own, for a device with the method
// [blockdev.File.WriteDurable]. It makes only reqs durable, and no earlier write.
// On any other device it is Commit.
func (d *Device) CommitForced(reqs []blockdev.Request) error {
	forcer, ok := d.Device.(interface {
		WriteDurable([]blockdev.Request) error
	})
	if !ok {
		return d.Commit(reqs)
	}
	return d.write(forcer.WriteDurable, reqs)
}

// Write implements [blockdev.Device].
func (d *Device) Write(reqs []blockdev.Request) error { return d.write(d.Device.Write, reqs) }

func (d *Device) write(send func([]blockdev.Request) error, reqs []blockdev.Request) error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	if err := send(reqs); err != nil {
		return d.fail(err)
	}
	return nil
}

// Flush implements [blockdev.Device]. Flushes take turns because the kernel
// reports a lost write to just one of those that run together.
func (d *Device) Flush() error {
	d.flushMu.Lock()
	defer d.flushMu.Unlock()
	if err := d.failure.Load(); err != nil {
		return *err
	}
	if err := d.Device.Flush(); err != nil {
		return d.fail(err)
	}
	return nil
}

func (d *Device) fail(err error) error {
	d.failure.CompareAndSwap(nil, &err)
	return err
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
