package untorn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/disk/volume"
)

// A Primary is the volume that a [Standby] follows. An [Engine] is one, and admin.Primary returns
// one for the admin socket of a service.
type Primary interface {
	// Watch is as [Engine.Watch].
	Watch(ctx context.Context, opts WatchOptions) iter.Seq2[Change, error]
	// Position is as [Engine.Position]. It is called while a watch runs.
	Position(ctx context.Context) (Position, error)
}

// StandbyOptions configures [NewStandby].
type StandbyOptions struct {
	// Size is the initial size in bytes of the file to create if the path does not exist. Zero
	// means [MinVolumeSize].
	Size int64
	// MaxSize is as in [Options], but zero means that a file grows as far as its file system allows.
	MaxSize int64
	// Mode, Assume, Discard, IndexBytes and Logger are as in [Options].
	Mode       Mode
	Assume     contract.Assumptions
	Discard    bool
	IndexBytes int64
	Logger     *slog.Logger
	// Recopy replaces the standby's contents with a new copy where Follow would otherwise fail with
	// [ErrDiverged]. Do not leave Recopy on: a primary that has lost its data would then empty the standby.
	Recopy bool
}

// A Standby keeps a second volume up to date with a primary. Replication is asynchronous: the
// primary does not wait for the standby, so the standby may lack the latest acknowledged writes.
//
// Once the first copy is complete, the standby's volume always opens as a state that the primary
// once had, whenever its process is killed or its power fails. To promote it, end
// [Standby.Follow] and call [Open].
type Standby struct {
	path    string
	primary Primary
	opts    StandbyOptions
	log     *slog.Logger
	status  statusKeeper
}

// NewStandby returns a standby at path. It does nothing until [Standby.Follow] is called.
func NewStandby(path string, primary Primary, opts StandbyOptions) *Standby {
	opts.MaxSize = cmp.Or(opts.MaxSize, superblock.MaxBlocks*blockdev.BlockSize)
	return &Standby{path: path, primary: primary, opts: opts, log: cmp.Or(opts.Logger, slog.Default()).With("volume", path)}
}

// Status says how far the standby has come. It may be called from any goroutine.
func (s *Standby) Status() StandbyStatus { return s.status.read(time.Now()) }

// Follow applies the primary's changes to the volume until ctx ends, and then returns the error of
// ctx. The volume is locked meanwhile.
//
// If the path does not exist or is an empty volume, Follow starts with a copy of all that the
// primary holds. As with [Load], the volume does not open until that copy is complete. Otherwise
// Follow resumes where the volume stopped. It waits for a primary that cannot be reached, and tries
// again, except that it creates no new standby of a primary that has never answered.
//
// If the primary has forgotten some of the deletes since the standby's position, Follow copies all
// that it holds again. The old contents stay until that copy is complete, so the volume needs room
// for both.
//
// These errors end Follow, and leave the volume's contents as they were:
//
//   - [ErrNotBlank]: the volume holds keys and is no standby, or has been written to since it was one.
//   - [ErrDiverged]: the primary is another volume, or has been put back to a state that is older
//     than the standby's. See [StandbyOptions.Recopy].
//   - [ErrFull]: the volume has no room for the changes.
func (s *Standby) Follow(ctx context.Context) error {
	err := s.follow(ctx)
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return ctx.Err()
	}
	if errors.Is(err, ErrFull) { // The engine's own advice is to delete keys.
		err = fmt.Errorf("%w; delete keys only on the primary, because a standby that is written to cannot follow again", withoutPath(err, s.path))
	}
	return pathError("follow into", s.path, err)
}

func (s *Standby) follow(ctx context.Context) error {
	if s.primary == nil {
		return errors.New("the primary is nil: pass an engine, or the result of admin.Primary")
	}
	if err := s.options().validate(); err != nil {
		return err
	}
	position, err := s.storedPosition()
	if err == nil && position.IsZero() {
		_, err = s.primary.Position(ctx)
	}
	if err != nil {
		return err
	}
	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	probes.Go(func() { s.status.probe(ctx, s.primary) })

	if position.IsZero() {
		s.log.Info("copying all that the primary holds")
		if err := s.retry(ctx, s.copyAll); err != nil {
			return err
		}
	}
	return s.keepUp(ctx)
}

func (s *Standby) options() Options {
	o := s.opts
	return Options{
		Size: o.Size, MaxSize: o.MaxSize, Mode: o.Mode, Assume: o.Assume, Discard: o.Discard, Logger: o.Logger,
		IndexBytes: o.IndexBytes, CacheBytes: -1,
	}
}

// storedPosition returns the zero position if the first copy has yet to be made. It changes nothing.
func (s *Standby) storedPosition() (Position, error) {
	e, err := open(s.path, Options{ReadOnly: true, Logger: slog.New(slog.DiscardHandler), IndexBytes: s.opts.IndexBytes}, superblock.Restoring)
	if volume.Missing(s.path, err) {
		return Position{}, nil
	}
	if err != nil {
		return Position{}, err
	}
	defer e.Close() //nolint:errcheck // nothing was written
	if e.volumeState() == superblock.Restoring {
		return Position{}, nil
	}
	if position := (Position{e.store.Followed()}); !position.IsZero() {
		return position, nil
	}
	for _, err := range e.List(ListOptions{Limit: 1}) {
		return Position{}, cmp.Or(err, errNoStandby)
	}
	return Position{}, nil
}

var errNoStandby = fmt.Errorf("%w: it is no standby, or it has been written to since it was one, "+
	"and following would overwrite its keys; use a new path, or an empty volume", ErrNotBlank)

// copyAll makes the first copy.
func (s *Standby) copyAll(ctx context.Context) error {
	o := s.opts
	l := &loader{path: s.path, LoadOptions: LoadOptions{
		Size: o.Size, MaxSize: o.MaxSize, Mode: o.Mode, Assume: o.Assume, Discard: o.Discard, Logger: o.Logger, IndexBytes: o.IndexBytes,
	}}
	l.fill = func(e *Engine) error {
		a := applier{engine: e, firstCopy: true}
		return s.watch(ctx, Position{}, func(c Change) (more bool, err error) { return c.Kind != ChangeMark, a.apply(ctx, c) })
	}
	return l.load(ctx)
}

// keepUp applies changes to a standby whose first copy is complete.
func (s *Standby) keepUp(ctx context.Context) (err error) {
	a, err := s.open()
	if err != nil {
		return err
	}
	defer func() {
		if a != nil {
			err = cmp.Or(a.close(), err)
		}
	}()
	return s.retry(ctx, func(ctx context.Context) error {
		err := s.resume(ctx, a, false)
		if _, refused := errors.AsType[refusedError](err); refused && (s.opts.Recopy || !errors.Is(err, ErrDiverged)) {
			s.log.Warn("copying all that the primary holds again", "cause", err)
			err = s.copyAgain(ctx, a)
		}
		if _, lost := errors.AsType[lostError](err); lost && a.inSavepoint {
			// Reopening undoes the part of the catch-up that was applied.
			_ = a.close()
			var openErr error
			a, openErr = s.open()
			err = cmp.Or(openErr, err)
		}
		return err
	})
}

func (s *Standby) open() (*applier, error) {
	e, err := open(s.path, s.options(), superblock.Ready)
	if err != nil {
		return nil, err
	}
	a := &applier{engine: e, position: Position{e.store.Followed()}}
	if a.position.IsZero() { // Someone has written to it since it was last open.
		return nil, errors.Join(errNoStandby, e.Close())
	}
	s.status.reached(a.position)
	return a, nil
}

// resume applies the changes of one watch, for as long as that lasts. With fromStart, they replace all that the volume holds.
func (s *Standby) resume(ctx context.Context, a *applier, fromStart bool) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer a.report(s.status.reached, fail)()
	after := a.restart(fromStart)
	return s.watch(ctx, after, func(c Change) (more bool, err error) { return true, a.apply(ctx, c) })
}

// copyAgain replaces all that the volume holds, and then goes on as resume does. If the copy is cut
// off, the volume still opens as its earlier state, and the status says so again.
func (s *Standby) copyAgain(ctx context.Context, a *applier) error {
	earlier := s.Status().Position
	s.status.reached(Position{})
	err := s.resume(ctx, a, true)
	if s.Status().Position.IsZero() {
		s.status.reached(earlier)
	}
	return err
}

// A lostError is a failure to hear from the primary, which may pass.
type lostError struct{ error }

func (e lostError) Unwrap() error { return e.error }

// A refusedError is the primary's refusal of the standby's position.
type refusedError struct{ error }

func (e refusedError) Unwrap() error { return e.error }

// watch passes the primary's changes to apply until that wants no more, or fails.
func (s *Standby) watch(ctx context.Context, after Position, apply func(Change) (more bool, err error)) error {
	defer s.status.setConnected(false)
	heard := false
	for change, err := range s.primary.Watch(ctx, WatchOptions{After: after}) {
		switch _, local := s.primary.(*Engine); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, ErrExpired) && !after.IsZero(): // Some changes may have come before a damaged part of the log.
			return refusedError{fmt.Errorf("the primary refuses the standby's position: %w", err)}
		case errors.Is(err, ErrCorrupt), errors.Is(err, ErrClosed) && local:
			return fmt.Errorf("the primary: %w", err)
		case err != nil:
			return lostError{err}
		case !heard:
			heard = true
			s.status.setConnected(true)
			s.log.Info("following the primary", "after", after)
		}
		if more, err := apply(change); err != nil || !more {
			return err
		}
	}
	return cmp.Or(context.Cause(ctx), error(lostError{errors.New("the primary ended the watch")}))
}

// The pause between two tries to reach the primary doubles, from the first of these to the second.
const minRetryPause, maxRetryPause = 50 * time.Millisecond, time.Second

// retry calls try again for as long as it loses the primary. It logs each cause once.
func (s *Standby) retry(ctx context.Context, try func(context.Context) error) error {
	for logged, pause := "", minRetryPause; ; pause = min(2*pause, maxRetryPause) {
		connections := s.Status().Connections
		err := try(ctx)
		lost, ok := errors.AsType[lostError](err)
		if !ok {
			return err
		}
		if s.Status().Connections > connections {
			logged, pause = "", minRetryPause
		}
		if lost.Error() != logged {
			logged = lost.Error()
			s.log.Warn("lost the primary, and will keep trying to reach it", "cause", lost.error)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
