package untorn

import (
	"iter"
	"sync/atomic"
)

// A Snapshot reads a volume as it was at one moment. It is safe for concurrent use.
//
// It costs little to take, and writers go on beside it. But what they overwrite or
// delete of its moment stays taken until it is closed. Should a write need that space,
// a snapshot that is more than two seconds old expires, and its reads give [ErrExpired].
// A younger one makes the write wait. [Stats] shows the open ones.
type Snapshot struct {
	engine *Engine
	view   oneMoment
	closed atomic.Bool
}

// Snapshot returns the present moment: every write that has been acknowledged, and
// none that is not yet durable. Close it when it has been read.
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
	defer s.view.End(ErrEnded)
	defer s.closed.Store(true)
	return fn(s)
}

// Get is [Engine.Get] at the snapshot's moment.
func (s *Snapshot) Get(key []byte) ([]byte, error) { return s.GetInto(key, []byte{}) }

// GetInto is [Engine.GetInto] at the snapshot's moment.
func (s *Snapshot) GetInto(key, buf []byte) ([]byte, error) { return s.engine.get(s.view, key, buf) }

// Stat is [Engine.Stat] at the snapshot's moment.
func (s *Snapshot) Stat(key []byte) (Entry, error) { return s.engine.stat(s.view, key) }

// GetMany is [Engine.GetMany] at the snapshot's moment.
func (s *Snapshot) GetMany(keys [][]byte) iter.Seq2[Item, error] {
	return s.engine.getMany(s.view, keys)
}

// Count is [Engine.Count] at the snapshot's moment.
func (s *Snapshot) Count(opts ScanOptions) (int64, error) { return s.engine.count(s.view, opts) }

// Cursor is [Engine.Cursor] at the snapshot's moment. Closing the snapshot ends the cursor too.
func (s *Snapshot) Cursor(opts ScanOptions) *Cursor { return s.engine.cursor(s.view, opts) }

// List is [Engine.List] at the snapshot's moment.
func (s *Snapshot) List(opts ListOptions) iter.Seq2[Entry, error] { return s.engine.list(s.view, opts) }

// Scan is [Engine.Scan] at the snapshot's moment.
func (s *Snapshot) Scan(opts ScanOptions) iter.Seq2[Item, error] { return s.engine.scan(s.view, opts) }

// Close gives back the space that the snapshot holds. Later calls, of Close too, give [ErrEnded].
func (s *Snapshot) Close() error {
	if s.closed.Swap(true) {
		return pathError("close snapshot", s.engine.path, ErrEnded)
	}
	s.view.End(ErrEnded)
	return nil
}
