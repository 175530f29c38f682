package changes

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/engine/history"
	"github.com/untorn-kv/untorn/internal/engine/state"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/engine/view"
)

// Between yields the changes that turn the state at a position into that of an audit. First come the
// deletes since the position, oldest first. Then comes, in key order, each key that has been put since:
// as a put, or as a delete if its value has expired. That order is right because a key which exists
// after it was deleted has been put again, and so has a newer version.
//
// With the zero position, Between yields a put for every key. It reads the values from the device, and
// ends with the first error, including one from yield. The change is valid during the call.
func Between(ctx context.Context, audit *store.Audit, after history.Position, yield func(*Change) error) error {
	w := newWalk(ctx, keyrange.Range{}, after, yield)
	w.cursor = view.CursorOptions{Values: true, Uncached: true}
	return w.advance(audit)
}

// A walk yields the changes since a position. If its view expires, it can go on with a later one.
type walk struct {
	ctx    context.Context
	keys   keyrange.Range
	cursor view.CursorOptions
	yield  func(*Change) error
	change Change

	// unchecked is the position, until a view has accepted it.
	unchecked history.Position
	// empty says that the receiver has no keys, so that deletes mean nothing to it.
	empty bool
	// deleted is the version up to which all deletes have been yielded.
	deleted uint64
	// The pass under way yields the keys of rest whose versions are at least minVersion. It began
	// with the view of version began, if started is set.
	rest       keyrange.Range
	minVersion uint64
	started    bool
	began      uint64
	// lastKey holds the start of rest.
	lastKey []byte
}

func newWalk(ctx context.Context, keys keyrange.Range, after history.Position, yield func(*Change) error) *walk {
	w := &walk{ctx: ctx, keys: keys, yield: yield, unchecked: after, empty: after == history.Position{}, rest: keys}
	if !w.empty {
		w.deleted, w.minVersion = after.Version, after.Version+1
	}
	return w
}

// advance yields the deletes up to an audit, and finishes the pass. If the pass began with the same
// state, the receiver now has that state.
func (w *walk) advance(audit *store.Audit) error {
	err := w.yieldDeletes(audit)
	if cause := audit.Err(); cause != nil && history.Refused(err) {
		return cause // The log looks unreadable once the view has ended.
	}
	if err != nil {
		return err
	}
	if !w.started {
		w.started, w.began = true, audit.Seq()
	}
	return w.yieldPuts(audit.View)
}

// repeat starts another pass, after one that has used several views. It covers what has been put since the first of them.
func (w *walk) repeat() { w.rest, w.minVersion, w.started = w.keys, w.began+1, false }

func (w *walk) send(change Change) error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	w.change = change
	return w.yield(&w.change)
}

func (w *walk) yieldDeletes(audit *store.Audit) (err error) {
	if w.empty {
		w.empty, w.deleted = false, audit.Seq()
		return nil
	}
	if audit.History.Version() < audit.Seq() {
		return fmt.Errorf("%w: the latest commits could not be applied to the index; reopen the volume", fault.ErrFailed)
	}
	if w.unchecked != (history.Position{}) {
		if err := audit.History.Check(audit.Reader, w.unchecked); err != nil {
			return err
		}
		w.unchecked = history.Position{}
	}
	logErr := audit.History.DeletesSince(audit.Reader, w.deleted, func(r *history.Record) bool {
		w.deleted = r.Version - 1
		audit.Moving()
		if !r.IsRange() && w.keys.Has(r.Key) {
			err = w.send(Change{Kind: Delete, Key: bytes.Clone(r.Key)})
		} else if part := w.keys.Within(keyrange.Range{Start: r.Key, End: keyrange.End(r.End)}); r.IsRange() && !part.Empty() {
			err = w.send(rangeChange(part))
		}
		return err == nil
	})
	if err == nil && logErr == nil {
		w.deleted = audit.Seq()
	}
	return cmp.Or(err, logErr)
}

func (w *walk) yieldPuts(v *view.View) error {
	opts := w.cursor
	// The receiver may have an older value of a key whose new value has expired.
	opts.MinVersion, opts.Expired = w.minVersion, w.minVersion > 0
	c := v.Cursor(opts)
	defer c.Close()
	for ok := c.Seek(w.rest, false); ok; ok = c.Step() {
		if c.Key() == nil {
			return fmt.Errorf("%w; `untorn verify` names the keys that are lost", state.IndexError(c.Damage()))
		}
		change := Change{Kind: Delete, Key: bytes.Clone(c.Key())}
		if st := stamp.Of(c.Pointer()); !st.ExpiredAt(v.Now()) {
			value, err := c.Value()
			if err != nil {
				return fmt.Errorf("key %s: %w", fault.QuoteKey(c.Key()), err)
			}
			change.Kind, change.Value, change.Expires = Put, value, st.Expires
		}
		w.rest, w.lastKey = w.rest.Past(c.Key(), false, w.lastKey)
		if err := w.send(change); err != nil {
			return err
		}
	}
	return c.Err()
}
