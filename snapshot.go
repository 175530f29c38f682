package untorn

import (
	"iter"
	"sync/atomic"
)

// A Snapshot is a read-only, point-in-time view of a volume, like a read-only transaction in bbolt.
// Get one from [Engine.Snapshot] or [Engine.View]. It is safe for concurrent use.
//
// A snapshot is cheap to take, and writers continue while it is open. However, old versions of keys
// use disk space until the snapshot is closed. If the volume is full and a write needs that space,
// the write waits until the snapshot is closed or is two seconds old. The snapshot then expires,
// and its reads return [ErrExpired].
//
// [Stats] reports the number of open snapshots, the age of the oldest, and the space that they
// hold.
type Snapshot struct {
	engine *Engine
	view   oneMoment
	closed atomic.Bool
}

// Snapshot returns a point-in-time view of the volume. The view includes every write that was
// acknowledged before the call, and never includes a write that is not yet durable. The caller must
// close the snapshot. [Engine.View] does that for you.
func (e *Engine) Snapshot() (*Snapshot, error) {
	view, err := e.store.View(false)
	if err != nil {
		return nil, pathError("snapshot", e.path, err)
	}
	return &Snapshot{engine: e, view: oneMoment{view}}, nil
}

// View calls fn with a snapshot, and closes the snapshot when fn returns or panics. It returns fn's error.
func (e *Engine) View(fn func(*Snapshot) error) error {
	s, err := e.Snapshot()
	if err != nil {
		return err
	}
	defer func() { _ = s.Close() }() // It fails only if fn has closed the snapshot.
	return fn(s)
}

// Get is like [Engine.Get], but reads from the snapshot.
func (s *Snapshot) Get(key []byte) ([]byte, error) { return s.GetInto(key, []byte{}) }

// GetInto is like [Engine.GetInto], but reads from the snapshot.
func (s *Snapshot) GetInto(key, buf []byte) ([]byte, error) { return s.engine.get(s.view, key, buf) }

// Stat is like [Engine.Stat], but reads from the snapshot.
func (s *Snapshot) Stat(key []byte) (Entry, error) { return s.engine.stat(s.view, key) }

// GetMany is like [Engine.GetMany], but reads from the snapshot.
func (s *Snapshot) GetMany(keys [][]byte) iter.Seq2[Item, error] {
	return s.engine.getMany(s.view, keys)
}

// Count is like [Engine.Count], but counts the keys in the snapshot.
func (s *Snapshot) Count(opts ScanOptions) (int64, error) { return s.engine.count(s.view, opts) }

// Cursor is like [Engine.Cursor], but reads from the snapshot. The cursor cannot be used after the
// snapshot is closed.
func (s *Snapshot) Cursor(opts ScanOptions) *Cursor { return s.engine.cursor(s.view, opts) }

// List is like [Engine.List], but lists the keys in the snapshot, so it is a point-in-time view.
func (s *Snapshot) List(opts ListOptions) iter.Seq2[Entry, error] { return s.engine.list(s.view, opts) }

// Scan is like [Engine.Scan], but reads from the snapshot.
func (s *Snapshot) Scan(opts ScanOptions) iter.Seq2[Item, error] { return s.engine.scan(s.view, opts) }

// Position names the state that the snapshot shows. Pass it to [Engine.Watch] to get the changes
// that come after the snapshot. It may also be called after the snapshot is closed.
func (s *Snapshot) Position() Position { return Position{s.view.Position()} }

// Close releases the snapshot and the disk space that it holds. Later calls on the snapshot,
// including a second Close, return [ErrEnded].
func (s *Snapshot) Close() error {
	if s.closed.Swap(true) {
		return pathError("close snapshot", s.engine.path, ErrEnded)
	}
	s.view.End(ErrEnded)
	return nil
}
