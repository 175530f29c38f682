// Package volume is the open target: its label and superblocks, its format and
// growth, the mode that makes its commits durable, and the recheck of the device
// contract. It knows nothing of keys, and imports no part of the engine but health.
//
// A [Volume] goes through [Open], [Volume.Mount], [Volume.MendHeader] and
// [Volume.Serve], in that order and on one goroutine. Its invariants:
//
//   - A refusal comes before any write, and a call that fails or panics leaves
//     the target unlocked.
//   - When Commit returns nil, its requests are durable, in a file or device that
//     was still whole and had a name after they were written.
//   - A commit goes without the kernel's sync only while the last check of the
//     contract said yes. Whatever ends that also flushes what rested on it.
//   - Fsync-free mode never asks more of the kernel than sync mode would.
//   - After a failed write or flush, nothing more is sent.
//   - After Serve, nothing needs the path, the working folder or a new descriptor.
//   - The recheck is the only goroutine, and the only timer while no request is in
//     flight. It alone changes the mode.
//
// The only locks are those of the gate and of an [Erasure], which order zeros against other writes.
package volume

import (
	"cmp"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/fallback"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/disk/stall"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/disk/target"
)

const blockSize = blockdev.BlockSize

// Options configures [Open] and [Create].
type Options struct {
	ReadOnly, NoRing bool
	Mode             Mode
	Assume           contract.Assumptions
	// Size is what the caller would have created. Serve logs it if the volume is smaller.
	Size int64
	// MaxSize is what a new volume may grow to. [Create] chooses the journal's size by it.
	MaxSize int64
	// Progress, if set, is called as [Create] writes zeros.
	Progress func(done, total int64)
	// LockWait is as in [blockdev.Options].
	LockWait time.Duration
	// Log should already name the volume. Nil means [slog.Default].
	Log *slog.Logger
	// Health is told when writing must end. Only [Volume.Serve] needs it.
	Health *health.Health
}

// A Volume is a locked target. It is a [blockdev.Device] that counts what it is sent.
type Volume struct {
	path   string
	opts   Options
	log    *slog.Logger
	target target.Target
	gate   gate
	meter  meter
	dev    *fallback.Device

	// Mount and Serve set these.
	header         superblock.Header
	size           int64
	wasDirect, fua bool
	place          place

	// After Serve, these belong to the recheck.
	watcher   target.Watcher
	staysSync bool
	warned    []string

	verdict atomic.Pointer[verdict]
	way     atomic.Int32

	closing  chan struct{}
	watching sync.WaitGroup
}

// Open locks the target. It reads nothing yet.
func Open(path string, opts Options) (*Volume, error) {
	t, err := openTarget(path, blockdev.Options{ReadOnly: opts.ReadOnly, LockWait: opts.LockWait, NoRing: opts.NoRing})
	if err != nil {
		return nil, err
	}
	v := &Volume{path: path, opts: opts, log: cmp.Or(opts.Log, slog.Default()), closing: make(chan struct{})}
	v.gate.Target, v.target = t, &v.gate
	v.meter.Target, v.meter.requests = v.target, stall.New(v.log)
	v.dev = &fallback.Device{Device: &v.meter}
	return v, nil
}

// Size implements [blockdev.Device].
func (v *Volume) Size() int64 { return v.target.Size() }

// Read implements [blockdev.Device].
func (v *Volume) Read(reqs []blockdev.Request) error { return v.meter.Read(reqs) }

// Write implements [blockdev.Device]. After a failed write or flush, every later one fails unsent.
func (v *Volume) Write(reqs []blockdev.Request) error { return v.dev.Write(reqs) }

// Flush implements [blockdev.Device]. Like Commit, it fails if the file has been
// deleted or cut short.
func (v *Volume) Flush() error {
	if err := v.dev.Flush(); err != nil {
		return err
	}
	return v.place.intact()
}

// Close stops the recheck, and releases the target.
func (v *Volume) Close() error {
	close(v.closing)
	v.watching.Wait()
	v.meter.requests.Close()
	return errors.Join(v.closeWatcher(), v.target.Close())
}
