package volume

import (
	"fmt"
	"slices"
	"time"
)

// RecheckInterval is how often an open volume looks at its device and its place
// again. Only tests change it.
var RecheckInterval = 5 * time.Second

// Serve puts the mode in force and logs it. Unless the volume is read-only, it
// starts the recheck. It comes after Open's first checkpoint, since only a write
// shows whether direct I/O works.
func (v *Volume) Serve() error {
	now, info := v.verdict.Load(), v.target.Info()
	if v.wasDirect && info.NoDirect != nil {
		now = v.ask()
	}
	if err := now.refusal(v.opts); err != nil {
		return err
	}
	v.fua = info.FUA
	v.staysSync = v.opts.Mode == Sync || !now.Met && now.unasked == nil
	if !v.staysSync {
		if err := v.take(wayFor(now)); err != nil {
			return err
		}
	}
	v.logOpened(now)
	if v.opts.ReadOnly {
		return v.closeWatcher()
	}
	v.logWarnings(now)
	ticker := time.NewTicker(RecheckInterval)
	v.watching.Add(1)
	go v.watch(ticker)
	return nil
}

func (v *Volume) logOpened(now *verdict) {
	stats := v.Stats()
	mode, why, io := Sync, now.brief(), "io_uring"
	if stats.FsyncFree {
		mode = FsyncFree
	}
	if v.opts.Mode == Sync {
		why = "asked for"
	}
	if stats.Info.NoRing != nil {
		io = fmt.Sprintf("pread/pwrite (io_uring: %v)", stats.Info.NoRing)
	}
	if stats.Info.AIO {
		io = fmt.Sprintf("Linux AIO (io_uring: %v)", stats.Info.NoRing)
	}
	v.log.Info("volume opened", "mode", mode.String(), "why", why, "io", io, "direct", stats.Info.NoDirect == nil,
		"read_only", v.opts.ReadOnly)
	if v.opts.Size/blockSize > v.size/blockSize {
		v.log.Warn("the volume exists and keeps its size: enlarge it with Grow, or `untorn grow`",
			"size", v.size, "asked_for", v.opts.Size)
	}
}

// logWarnings logs those that the last answer did not have.
func (v *Volume) logWarnings(now *verdict) {
	for _, warning := range now.Warnings {
		if !slices.Contains(v.warned, warning) {
			v.log.Warn("device contract", "warning", warning)
		}
	}
	v.warned = now.Warnings
}

func (v *Volume) watch(ticker *time.Ticker) {
	defer v.watching.Done()
	defer ticker.Stop()
	for {
		select {
		case <-v.closing:
			return
		case <-ticker.C:
			v.recheck()
		}
	}
}

// recheck goes on asking after writing has stopped, so that Contract stays current.
func (v *Volume) recheck() {
	now := v.ask()
	if now.unasked == nil {
		v.logWarnings(now)
	}
	if v.opts.Health.Failure() != nil {
		return
	}
	err := v.followContract(now)
	if err == nil {
		err = v.place.check(v.log, v.meter.bytesWritten.Load())
	}
	if err != nil {
		v.opts.Health.Stop(err)
	}
}

// followContract changes the way of commits to suit a verdict, or says why writing must end.
//
//	verdict        Auto                  FsyncFree      Sync
//	met            fsync-free            fsync-free     sync
//	could not ask  sync, for now         sync, for now  sync
//	not met        sync, until reopened  writing stops  sync
//	not durable    writing stops         writing stops  writing stops
//
// A device that has once answered no deserves an operator's look.
func (v *Volume) followContract(now *verdict) error {
	if refusal := now.refusal(v.opts); refusal != nil && now.unasked == nil {
		v.opts.Health.Stop(refusal)
		// This also makes the commits in flight flush. The mode stays as it was.
		if err := v.dev.Distrust(); err != nil {
			v.log.Error("the last writes could not be flushed", "cause", err)
		}
		return nil
	}
	if v.staysSync {
		return nil
	}
	wasFree := v.Stats().FsyncFree
	if err := v.take(wayFor(now)); err != nil {
		return err
	}
	switch {
	case now.unasked == nil && !now.Met:
		v.staysSync = true
		v.log.Error("the device contract does not hold: going on in sync mode", "why", now.Reasons())
	case now.unasked != nil && wasFree:
		v.log.Warn("the device could not be examined: using sync mode until it can", "cause", now.unasked)
	case now.Met && !wasFree:
		v.log.Info("the device has answered: going on in fsync-free mode")
	}
	return nil
}

func (v *Volume) closeWatcher() error {
	watcher := v.watcher
	v.watcher = nil
	if watcher == nil {
		return nil
	}
	return watcher.Close()
}
