package untorn

import (
	"errors"

	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// Close finishes the writes that have already been accepted, saves a checkpoint so that the next
// Open needs no recovery, and unlocks the volume.
//
// Close may be called while other calls are running. Those calls either finish or return
// [ErrClosed], and later calls, including a second Close, return ErrClosed. If an I/O failure had
// stopped the engine from writing, Close still unlocks the volume, and returns that [ErrFailed].
func (e *Engine) Close() error {
	err := ErrClosed
	e.closed.Do(func() { err = e.close() })
	return pathError("close", e.path, err)
}

// close stops each part before those that it needs.
func (e *Engine) close() (err error) {
	defer func() { err = errors.Join(err, e.release()) }()
	e.health.Drain()
	e.intake.Close()
	e.scrubber.Wait()
	e.mover.Wait()
	e.reaper.Wait()
	e.resizer.Wait()
	e.discarder.Wait()
	e.checkpoints.Stop()
	if e.readOnly {
		return nil
	}
	return e.checkpoints.Save(func(sb *superblock.Superblock) { sb.Clean = true })
}

// release gives back what Open took, however far that got.
func (e *Engine) release() error {
	e.health.Close()
	if e.feed != nil {
		e.feed.Close()
	}
	if e.memory != nil {
		e.memory.Close()
	}
	if e.store != nil {
		e.store.Close()
	}
	return e.volume.Close()
}
