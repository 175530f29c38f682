package untorntest

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
)

// CutPower simulates a power cut. Writes on an engine that is open then fail with
// [untorn.ErrFailed]. Open the volume again to see what a restart would find: every acknowledged
// write is there, and each unacknowledged write is either complete or absent.
//
// A power cut also clears the simulated faults, so afterwards the disk works and the volume may
// grow again.
func (d *Disk) CutPower() { d.powered().Unplug() }

// CutPowerAfter lets the given number of disk writes through, and cuts the power while the next one
// is in flight. One put takes several disk writes, and the engine also writes in the background. To
// test a power cut at every step of an operation, repeat it with 0, 1, 2 and so on until it
// succeeds.
func (d *Disk) CutPowerAfter(writes int) {
	sim := d.powered()
	var sent atomic.Int64
	sim.Watch(func(op simdisk.Op) {
		if op.Kind != simdisk.Write || op.Done {
			return
		}
		n := sent.Add(1)
		if n > int64(writes) {
			sim.Unplug()
		}
	})
}

// Fail makes every read and write of the disk fail until [Disk.Repair] is called. A put then
// returns [untorn.ErrFailed]. A get returns the disk's error, unless it can be answered from
// memory.
func (d *Disk) Fail() {
	d.powered().Intercept(func(simdisk.Op) simdisk.Fault { return simdisk.Fault{Fail: true} })
}

// Repair undoes [Disk.Fail]. An engine that had a failed write can then read again but, as on a
// real disk, it must be closed and reopened before it can write.
func (d *Disk) Repair() { d.powered().Intercept(nil) }

// ballast starts the keys that fill a volume. It sorts after any text.
const ballast = "\xff\xffuntorntest/"

var ballastKeys atomic.Int64

// Fill makes the disk full, so that a put of a new key returns [untorn.ErrFull] until [Disk.Free]
// is called. Only a key with an empty value may still fit. e must be the engine that has this
// disk's volume open.
//
// Fill stops the volume from growing, and uses up its free space with keys that start with
// "\xff\xffuntorntest/". Those keys appear in scans and counts.
func (d *Disk) Fill(e *untorn.Engine) {
	d.t.Helper()
	d.mustHold(e)
	sim := d.powered()
	sim.SetRoom(sim.Size(), false)
	zeros := make([]byte, 1<<20) // These take none of the disk's memory.
	for size := len(zeros); ; {
		// A full volume would take a key that it has, so each is new.
		err := e.Put(fmt.Append([]byte(ballast), ballastKeys.Add(1)), zeros[:size])
		switch {
		case errors.Is(err, untorn.ErrFull) && size == 0:
			return
		case errors.Is(err, untorn.ErrFull):
			size /= 4
		case err != nil:
			d.t.Fatal(err)
		}
	}
}

// Free undoes [Disk.Fill]: it deletes the filler keys and lets the volume grow again.
func (d *Disk) Free(e *untorn.Engine) {
	d.t.Helper()
	d.mustHold(e)
	d.powered().SetRoom(0, false)
	if err := e.DeleteRange([]byte(ballast), []byte(ballast+"\xff")); err != nil {
		d.t.Fatal(err)
	}
}

// mustHold keeps a slip from filling a real disk.
func (d *Disk) mustHold(e *untorn.Engine) {
	d.t.Helper()
	if e.Path() != d.path {
		d.t.Fatalf("the engine has %s open, which is not on this disk", e.Path())
	}
}
