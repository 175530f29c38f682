package untorn

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/untorn-kv/untorn/internal/engine/changes"
	"github.com/untorn-kv/untorn/internal/namespace"
)

// WatchOptions selects the changes for [Engine.Watch].
type WatchOptions struct {
	// Prefix selects the keys that start with it. An empty prefix selects every key.
	Prefix []byte
	// After is the state that the caller already has. With the zero value, the watch starts with a
	// put for each key that is stored.
	After Position
	// Borrow saves a copy of each key and value, which matters at high rates. The slices of a change
	// are then valid only until the loop's next iteration, and must not be modified.
	Borrow bool
}

// A ChangeKind says what a [Change] does.
type ChangeKind uint8

// The kinds of change.
const (
	// ChangePut stores Value under Key, until Expires if that is set.
	ChangePut ChangeKind = 1 + iota
	// ChangeDelete removes Key, which need not exist.
	ChangeDelete
	// ChangeDeleteRange removes the keys from Key up to, but not including, End. A nil Key or End
	// means no bound on that side.
	ChangeDeleteRange
	// ChangeMark says that the changes so far add up to the volume's state at Position.
	ChangeMark
)

// String returns "put", "delete", "delete-range" or "mark".
func (k ChangeKind) String() string {
	if k < ChangePut || k > ChangeMark {
		return fmt.Sprintf("ChangeKind(%d)", uint8(k))
	}
	return [...]string{ChangePut: "put", ChangeDelete: "delete", ChangeDeleteRange: "delete-range", ChangeMark: "mark"}[k]
}

// A Change is one step of [Engine.Watch]. The caller owns its slices and may keep them, unless
// WatchOptions.Borrow is set.
type Change struct {
	Kind ChangeKind
	// Key is set for every kind but a mark, End for a range delete, and Value for a put.
	Key, End, Value []byte
	// Expires is when the value of a put expires, or the zero time if it never does.
	Expires time.Time
	// Position is set for a mark.
	Position Position
}

// Watch iterates over the changes to the keys with a prefix. It first yields what has changed since
// opts.After, and then waits for each new commit. It yields a change only once it is durable.
//
// The changes come in groups, each of which ends with a [ChangeMark]. Apply them in order. At each
// mark, they add up to a state that the volume really had, so a transaction is never split. To resume
// after a restart, store the mark's Position and pass it as opts.After. The first mark comes as soon as
// the watch has caught up, even if nothing has changed. While only other keys change, a mark still
// comes about five times a second, so that the latest position stays recent.
//
// A watcher that keeps up gets every commit. A watcher never makes a writer wait. If it falls behind,
// it gets the deletes that it missed and then only the latest value of each key, as one group. The
// loop's body may take any time, and may write to the engine.
//
// The loop runs until you break out of it, or until an error, which is always the last thing yielded:
//
//   - The context's error, or [ErrClosed] once the engine has been closed.
//   - [ErrExpired], if the volume no longer knows all that was deleted since the position, or if
//     the position is from another history (see [ErrDiverged]). Discard what you have, and start
//     again with the zero Position.
//   - [ErrCorrupt], if a value or a part of the index that the watcher needs is damaged.
func (e *Engine) Watch(ctx context.Context, opts WatchOptions) iter.Seq2[Change, error] {
	selected := changes.Options{Prefix: bytes.Clone(opts.Prefix), After: opts.After.at, Borrow: opts.Borrow}
	return func(yield func(Change, error) bool) {
		err := e.feed.Watch(ctx, selected, func(c *changes.Change) error {
			change := Change{
				Kind: ChangeKind(c.Kind), Key: c.Key, End: c.End, Value: c.Value, Expires: expiryTime(c.Expires), Position: Position{c.Position},
			}
			if !yield(change, nil) {
				return errLoopEnded
			}
			return nil
		})
		if !errors.Is(err, errLoopEnded) {
			yield(Change{}, pathError("watch", e.path, err))
		}
	}
}

// errLoopEnded says that the caller has left the loop over a watch.
var errLoopEnded = errors.New("the loop has ended")

// Watch is like [Engine.Watch], but yields the changes to the namespace's own keys, and not those of
// its children. Dropping the namespace is a [ChangeDeleteRange] with no bounds. The namespace must
// have come from an [Engine]. To start from a [Snapshot], pass its position as opts.After.
func (n *Namespace) Watch(ctx context.Context, opts WatchOptions) iter.Seq2[Change, error] {
	e, ok := n.from.(*Engine)
	if !ok {
		return func(yield func(Change, error) bool) {
			yield(Change{}, errors.New("watch: only a namespace that was taken from an Engine can be watched"))
		}
	}
	opts.Prefix = n.prefixed(opts.Prefix)
	all := e.Watch(ctx, opts)
	return func(yield func(Change, error) bool) {
		all(func(change Change, err error) bool {
			change.Key, change.End = namespace.Bare(n.prefix, change.Key), namespace.Bare(n.prefix, change.End)
			return yield(change, err)
		})
	}
}
