// Package discard tells a raw device which long runs of blocks have become free, so
// that it need not keep what they hold.
//
// Invariants:
//
//   - Only blocks that a commit could have overwritten are discarded.
//   - No write goes to a run until its discard is durable, so a power cut cannot reorder the two.
//   - Nothing relies on a discard: not that it happens, and not on what the blocks then read as.
//   - With nothing to discard, nothing runs and no timer is set.
//
// The package imports space and volume. It has no lock: one goroutine does all its work.
package discard

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/disk/volume"
	"github.com/untorn-kv/untorn/internal/engine/space"
)

// A Discarder works from Start until the health refuses writes, or the device a discard.
type Discarder struct {
	Health *health.Health
	Log    *slog.Logger
	Volume *volume.Volume
	Space  *space.Manager
	// ZoneStart is the data zone's first block.
	ZoneStart int64

	bytes   atomic.Uint64
	running sync.WaitGroup
}

// Start runs the discarder, unless the volume is a file. There a discard would
// make holes, and a write to a hole changes the file system's metadata.
func (d *Discarder) Start() {
	if d.Volume.Stats().Info.Raw {
		d.running.Add(1)
		go d.run()
	}
}

// Wait returns when the discarder has ended.
func (d *Discarder) Wait() { d.running.Wait() }

// Bytes counts what has been discarded.
func (d *Discarder) Bytes() uint64 { return d.bytes.Load() }

func (d *Discarder) run() {
	defer d.running.Done()
	for d.Health.Admit() == nil {
		select {
		case <-d.Space.Emptied():
		case <-d.Health.Refusing():
			return
		}
		start := time.Now()
		if err := d.step(); err != nil {
			d.Log.Warn("the device does not take discards: none is sent until the volume is reopened", "cause", err)
			return
		}
		select {
		case <-time.After(rest(time.Since(start))):
		case <-d.Health.Refusing():
		}
	}
}

// rest is the pause after a step that took so long. A drive may go on working after it
// has answered, so even a quick step has one.
func rest(took time.Duration) time.Duration { return max(9*took, 10*time.Millisecond) }

// step returns the device's refusal. A failed flush stops all writing instead.
func (d *Discarder) step() error {
	run := d.Space.BeginDiscard()
	defer d.Space.EndDiscard()
	if run.Blocks == 0 {
		return nil
	}
	refusal := d.Volume.Discard(d.ZoneStart+run.Start, run.Blocks)
	if err := d.Volume.Flush(); err != nil {
		d.Health.Stop(err)
	}
	if refusal == nil {
		d.bytes.Add(uint64(run.Blocks) * blockdev.BlockSize)
	}
	return refusal
}
