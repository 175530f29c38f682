package enginetest

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
)

// A Mirror is what a watcher's changes add up to. The zero value is empty, and watches every key.
type Mirror struct {
	Prefix []byte
	// At is the position of the last mark.
	At   untorn.Position
	keys map[string]mirrored
}

type mirrored struct {
	value   string
	expires time.Time
}

// Clone returns an independent copy.
func (m *Mirror) Clone() *Mirror {
	return &Mirror{Prefix: m.Prefix, At: m.At, keys: maps.Clone(m.keys)}
}

// Apply makes one change, and then overwrites its slices, which a watcher owns. It fails for a
// change outside the prefix, and for a mark that goes back.
func (m *Mirror) Apply(c untorn.Change) error {
	defer func() {
		clear(c.Key)
		clear(c.End)
		clear(c.Value)
	}()
	watched, changed := keyrange.Prefixed(m.Prefix), keyrange.Only(c.Key)
	switch c.Kind {
	case untorn.ChangeMark:
		if c.Position.IsZero() || c.Position.Compare(m.At) < 0 {
			return fmt.Errorf("the mark %v follows %v", c.Position, m.At)
		}
		m.At = c.Position
		return nil
	case untorn.ChangePut:
		if m.keys == nil {
			m.keys = map[string]mirrored{}
		}
		m.keys[string(c.Key)] = mirrored{string(c.Value), c.Expires}
	case untorn.ChangeDelete:
		delete(m.keys, string(c.Key))
	case untorn.ChangeDeleteRange:
		changed = keyrange.Range{Start: c.Key, End: c.End}
		maps.DeleteFunc(m.keys, func(key string, _ mirrored) bool { return changed.Has([]byte(key)) })
	}
	if within := changed.Within(watched); changed.Empty() || !bytes.Equal(within.Start, changed.Start) || !bytes.Equal(within.End, changed.End) {
		return fmt.Errorf("a watcher of %q got a %v from %.40q to %.40q", m.Prefix, c.Kind, c.Key, c.End)
	}
	return nil
}

// Follow watches e from the mirror's position, until done returns true at a mark.
func (m *Mirror) Follow(ctx context.Context, e *untorn.Engine, done func() bool) error {
	for change, err := range e.Watch(ctx, untorn.WatchOptions{Prefix: m.Prefix, After: m.At}) {
		if err == nil {
			err = m.Apply(change)
		}
		if err != nil || change.Kind == untorn.ChangeMark && done() {
			return err
		}
	}
	panic("a watch ended without an error")
}

// CatchUp watches e up to the first mark.
func (m *Mirror) CatchUp(e *untorn.Engine) error {
	return m.Follow(context.Background(), e, func() bool { return true })
}

// Contents returns the keys that have not expired at a time.
func (m *Mirror) Contents(now time.Time) map[string]string {
	contents := map[string]string{}
	for key, entry := range m.keys {
		if entry.expires.IsZero() || entry.expires.After(now) {
			contents[key] = entry.value
		}
	}
	return contents
}

// PositionOf returns the position of e's latest state.
func PositionOf(tb testing.TB, e *untorn.Engine) untorn.Position {
	tb.Helper()
	s, err := e.Snapshot()
	Must(tb, err)
	Must(tb, s.Close())
	return s.Position()
}
