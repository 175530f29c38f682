package changes

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/history"
	"github.com/untorn-kv/untorn/internal/engine/view"
)

// viewLifetime is how long a catch-up keeps its view while its receiver takes no change. A view keeps
// the blocks of old values, and a volume that can grow would grow for them.
const viewLifetime = 10 * time.Second

// Options selects the changes of a watch.
type Options struct {
	Prefix []byte
	After  history.Position
	// Borrow lends each change's slices for the call of yield. Otherwise the receiver owns them.
	Borrow bool
}

// Watch yields the changes since a position, and then those of each commit. It returns the first
// error, including one from yield.
func (f *Feed) Watch(ctx context.Context, opts Options, yield func(*Change) error) error {
	s := f.subscribe(opts.Prefix)
	defer f.unsubscribe(s)
	// Waiting on the context too would take the lock of its channel for each commit, and many watchers may share it.
	defer context.AfterFunc(ctx, s.wake.Raise)()
	for at := opts.After; ; {
		version, err := f.catchUp(ctx, s.keys, at, opts.Borrow, yield)
		if err == nil {
			err = yield(&Change{Kind: Mark, Position: f.store.PositionAt(version)})
		}
		if err == nil {
			version, err = f.follow(ctx, s, version, opts.Borrow, yield)
		}
		if err != nil {
			return err
		}
		at = f.store.PositionAt(version)
	}
}

// catchUp brings the receiver from a position to a state that is no older than the call, and returns the version of that state.
func (f *Feed) catchUp(ctx context.Context, keys keyrange.Range, after history.Position, borrow bool, yield func(*Change) error) (uint64, error) {
	if now, err := f.store.Position(); err != nil || now == after {
		return now.Version, cmp.Or(err, ctx.Err())
	}
	w := newWalk(ctx, keys, after, yield)
	w.cursor = view.CursorOptions{Values: true, Keep: !borrow}
	for {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		version, err := f.advanceWithView(w)
		switch {
		case err == nil && version == w.began:
			return version, nil
		case err == nil:
			w.repeat()
		case !errors.Is(err, fault.ErrExpired) || history.Refused(err):
			return 0, err
		}
	}
}

// advanceWithView takes a walk as far as one view allows, and returns the version of that view.
func (f *Feed) advanceWithView(w *walk) (uint64, error) {
	audit, err := f.store.AuditToCopy()
	if err != nil {
		return 0, err
	}
	defer audit.End(fault.ErrEnded)
	audit.GiveWay()
	defer audit.EndIfStill(viewLifetime)()
	return audit.Seq(), w.advance(audit)
}

// follow yields the commits after a version as they come, until the watcher falls behind. It returns the version that it has reached.
func (f *Feed) follow(ctx context.Context, s *subscription, version uint64, borrow bool, yield func(*Change) error) (uint64, error) {
	var next news
	var change Change
	for {
		next = f.take(s, next.entries)
		if next.behind {
			return max(version, next.through), nil
		}
		if next.through > version {
			version = next.through
			for _, e := range next.entries {
				change = e.forReader(s.keys, borrow)
				if err := ctx.Err(); err != nil {
					return 0, err
				}
				if err := yield(&change); err != nil {
					return 0, err
				}
			}
			change = Change{Kind: Mark, Position: f.store.PositionAt(version)}
			if err := yield(&change); err != nil {
				return 0, err
			}
		}
		if next.closed {
			return 0, fault.ErrClosed
		}
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		if !next.more {
			<-s.wake
		}
	}
}
