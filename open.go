package untorn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/untorn-kv/untorn/internal/base/clock"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/cache"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/disk/volume"
	"github.com/untorn-kv/untorn/internal/engine/changes"
	"github.com/untorn-kv/untorn/internal/engine/checkpoint"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/discard"
	"github.com/untorn-kv/untorn/internal/engine/expire"
	"github.com/untorn-kv/untorn/internal/engine/mover"
	"github.com/untorn-kv/untorn/internal/engine/resize"
	"github.com/untorn-kv/untorn/internal/engine/scrub"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/engine/txn"
	"github.com/untorn-kv/untorn/internal/memory"
)

// Open opens the volume at path, which is a file or a block device. If the volume was not closed
// cleanly, Open recovers it. Open also checks whether the device is safe without flushes, and logs
// the [Mode] that it chose and the reason.
//
// If opts.MaxSize or opts.Size is set, and the path does not exist or is an empty file, Open
// creates a new volume there. It never formats anything else: use [Format] for a block device.
//
// A volume can be open in only one engine at a time, except that several read-only engines may
// share a file. If the volume is in use, Open waits for opts.LockWait and then returns [ErrLocked].
func Open(path string, opts Options) (*Engine, error) {
	e, err := open(path, opts, superblock.Ready)
	if volume.Missing(path, err) && max(opts.Size, opts.MaxSize) > 0 && !opts.ReadOnly {
		err = volume.Create(context.Background(), path, cmp.Or(opts.Size, MinVolumeSize), superblock.Ready, opts.forVolume())
		if err == nil || errors.Is(err, fs.ErrExist) {
			e, err = open(path, opts, superblock.Ready)
		}
	}
	return e, pathError("open", path, err)
}

func (o Options) forVolume() volume.Options {
	return volume.Options{
		ReadOnly: o.ReadOnly, NoRing: o.DisableIOUring, Mode: volume.Mode(o.Mode), Assume: o.Assume, Size: o.Size,
		MaxSize: o.MaxSize, LockWait: o.LockWait,
	}
}

func (o Options) forMemory() memory.Wishes {
	return memory.Wishes{MemoryBytes: o.MemoryBytes, CacheBytes: o.CacheBytes, IndexBytes: o.IndexBytes}
}

// open accepts a volume that is ready, or in the given state.
func open(path string, opts Options, accept superblock.State) (_ *Engine, err error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	log, state := cmp.Or(opts.Logger, slog.Default()).With("volume", path), health.Serving
	if opts.ReadOnly {
		state = health.ReadOnly
	}
	e := &Engine{path: path, readOnly: opts.ReadOnly, health: health.New(state, log)}
	volumeOpts := opts.forVolume()
	volumeOpts.Log, volumeOpts.Health = log, e.health
	e.volume, err = volume.Open(path, volumeOpts)
	if err != nil {
		return nil, err
	}
	mounted := false
	defer func() {
		if !mounted { // The logger may have panicked, too.
			_ = e.release() // What went wrong first is what matters.
		}
	}()
	if err := e.mount(opts, log, accept); err != nil {
		return nil, err
	}
	mounted = true
	if !opts.ReadOnly {
		e.store.Start()
		e.intake.Start()
		e.checkpoints.Start()
		e.mover.Start()
		e.reaper.Start()
		e.resizer.Start()
	}
	if opts.Discard && !opts.ReadOnly {
		e.discarder.Start()
	}
	return e, nil
}

// mount recovers the volume and wires the parts together. A refusal comes before any write.
func (e *Engine) mount(opts Options, log *slog.Logger, accept superblock.State) error {
	sb, err := e.volume.Mount(accept)
	if err != nil {
		return err
	}
	e.volumeID = sb.VolumeID
	e.memory = memory.Join(opts.forMemory())
	reclaimable := cache.Reclaimable()
	e.store, err = store.Open(e.volume, sb, store.Options{
		Health: e.health, Log: log, IndexBytes: e.memory.Shares().Index, Time: clock.For(e.path),
		Cache: cache.Config{MaxBytes: e.memory.MaxCacheBytes(reclaimable), Reclaimable: reclaimable, Room: e.memory.CacheRoom},
	})
	if err != nil {
		return fmt.Errorf("%w%s", err, volume.SalvageHint(err))
	}

	// Commits belong to a new generation, so that nothing now in the ring can ever replay again.
	ring := sb.Ring()
	ring.Generation++
	e.intake = commit.Intake{Store: e.store, Pipeline: commit.New(commit.Config{
		Health: e.health, Space: e.store.Space(), Device: e.volume, Store: e.store,
		Ring: ring, Seq: e.store.Seq(), Epoch: sb.Epoch, Checkpointed: sb.JournalSeq - 1,
		CheckpointDue: checkpoint.Due,
	})}
	e.checkpoints = checkpoint.New(e.health, e.volume, e.store, e.intake)
	e.mover = &mover.Mover{Health: e.health, Log: log, Store: e.store, Checkpoint: e.checkpoints.MakeRoom}
	e.resizer = resize.New(resize.Config{
		Health: e.health, Log: log, Volume: e.volume, Store: e.store, Pipeline: e.intake.Pipeline, Checkpoints: e.checkpoints,
		Mover: e.mover, Policy: opts.growth(accept), MaxSize: opts.MaxSize,
	})
	e.intake.Journal = e.resizer
	e.intake.Loading = accept == superblock.Restoring
	e.txns = txn.New(e.intake, e.health, log)
	e.feed = changes.NewFeed(e.store)
	e.memory.Follow(func(shares memory.Shares) {
		e.store.Resize(shares)
		e.intake.Resize(shares)
		e.feed.Resize(shares)
		e.txns.Resize(shares.Conflicts)
	})
	e.discarder = &discard.Discarder{Health: e.health, Log: log, Volume: e.volume, Space: e.store.Space(), ZoneStart: sb.DataStart()}
	e.reaper = expire.New(e.health, log, e.store, e.txns, e.checkpoints.MakeRoom)
	e.mover.Intake, e.mover.Grow, e.mover.Reaper = e.intake, e.resizer.MakeRoom, e.reaper
	e.scrubber = scrub.New(scrub.Config{
		Health: e.health, Log: log, Volume: e.volume, Store: e.store, Pipeline: e.intake.Pipeline, Checkpoints: e.checkpoints, Mover: e.mover,
		Reaper: e.reaper,
	})
	if !opts.ReadOnly {
		if err := e.beginGeneration(ring.Generation); err != nil {
			return err
		}
	}
	return e.volume.Serve()
}

// beginGeneration saves what recovery found. Until that is durable, a crash changes nothing.
// The same superblock upgrades a volume of format 1, before any commit needs that.
func (e *Engine) beginGeneration(generation uint64) error {
	if err := e.volume.MendHeader(); err != nil {
		return err
	}
	if err := e.store.MendTwins(); err != nil {
		return fmt.Errorf("%w%s", err, volume.SalvageHint(err))
	}
	e.store.StartBranch()
	return e.checkpoints.Save(func(sb *superblock.Superblock) {
		sb.Generation, sb.Clean = generation, false
		sb.Features |= superblock.Written
	})
}
