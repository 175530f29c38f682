// Package remote lets the commands treat a volume alike, whether they have opened it
// themselves or a service has. [Volume] is what they need of one. [Local] does that on
// an engine, [Serve] offers a Local on a socket, and [Client] is the other end. So each
// operation is written once, in Local, and the rest only carries it.
//
// The package reaches the engine only through its public API, and has no lock. protocol.go draws
// what goes over the socket.
package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
)

// A Volume is used by one goroutine. Where [untorn.Engine] has a method of the same
// name, that documents it.
type Volume interface {
	keyPreserving

	// PutUntil copies the value and returns. It may not take effect until wait is called.
	PutUntil(ctx context.Context, key, value []byte, expires time.Time) (wait func() error)
	// Delete returns once all keys are durably gone. After an error, some may be.
	Delete(ctx context.Context, keys [][]byte) error
	// DeletePrefix deletes all keys that start with prefix, at once. It refuses an empty prefix.
	DeletePrefix(ctx context.Context, prefix []byte) error
}

// keyPreserving has the methods of a [Volume] that change no key. A read-only socket serves these, and no others.
type keyPreserving interface {
	// Path names the file or device, never a socket.
	Path() string
	// Info divides the data zone into this many slices.
	Info(ctx context.Context, slices int) (Info, error)

	Get(ctx context.Context, key []byte) ([]byte, error)
	// List holds nothing while the loop's body runs, so that may take any time.
	List(ctx context.Context, opts untorn.ListOptions) iter.Seq2[untorn.Entry, error]
	// Scan yields every key.
	Scan(ctx context.Context) iter.Seq2[untorn.Item, error]
	// Usage yields each prefix after those under it, and the total last. Its errors are List's.
	Usage(ctx context.Context, opts UsageOptions) iter.Seq2[Usage, error]
	// Position is that of a snapshot taken now.
	Position(ctx context.Context) (untorn.Position, error)
	Watch(ctx context.Context, opts untorn.WatchOptions) iter.Seq2[untorn.Change, error]

	Verify(ctx context.Context, opts untorn.VerifyOptions) (untorn.Report, error)
	// Backup is [untorn.Engine.BackupWith].
	Backup(ctx context.Context, w io.Writer, opts untorn.BackupOptions) (untorn.BackupResult, error)
	Grow(ctx context.Context, opts untorn.GrowOptions) error
	Shrink(ctx context.Context, opts untorn.ShrinkOptions) error
	Scrub(ctx context.Context, opts untorn.ScrubOptions) error
}

// Info is what can be said of a volume with no I/O.
type Info struct {
	Stats     untorn.Stats
	Occupancy []float64
}

// Local is a [Volume] that this process has open.
type Local struct{ Engine *untorn.Engine }

// Path implements [Volume].
func (l Local) Path() string { return l.Engine.Path() }

// Info implements [Volume].
func (l Local) Info(_ context.Context, slices int) (Info, error) {
	return Info{l.Engine.Stats(), l.Engine.Occupancy(slices)}, nil
}

// Get implements [Volume].
func (l Local) Get(_ context.Context, key []byte) ([]byte, error) { return l.Engine.Get(key) }

// PutUntil implements [Volume].
func (l Local) PutUntil(ctx context.Context, key, value []byte, expires time.Time) (wait func() error) {
	if ctx.Err() != nil {
		return ctx.Err
	}
	// The group keeps a refusal out of the Sync of the service that owns the engine.
	return l.Engine.NewWriteGroup().PutUntilAsync(key, value, expires).Wait
}

// Delete implements [Volume]. It uses one batch, or halves where the journal cannot hold it.
func (l Local) Delete(ctx context.Context, keys [][]byte) error {
	var batch untorn.Batch
	for _, key := range keys {
		batch.Delete(key)
	}
	err := l.Engine.Apply(&batch)
	if !errors.Is(err, untorn.ErrTooLarge) || len(keys) == 1 {
		return err
	}
	if err := l.Delete(ctx, keys[:len(keys)/2]); err != nil {
		return err
	}
	return l.Delete(ctx, keys[len(keys)/2:])
}

// DeletePrefix implements [Volume].
func (l Local) DeletePrefix(ctx context.Context, prefix []byte) error {
	if len(prefix) == 0 {
		return fmt.Errorf("%w: an empty prefix would delete every key", untorn.ErrEmptyKey)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	keys := keyrange.Prefixed(prefix)
	return l.Engine.DeleteRange(keys.Start, keys.End)
}

// List implements [Volume].
func (l Local) List(ctx context.Context, opts untorn.ListOptions) iter.Seq2[untorn.Entry, error] {
	return until(ctx, l.Engine.List(opts))
}

// Scan implements [Volume].
func (l Local) Scan(ctx context.Context) iter.Seq2[untorn.Item, error] {
	return until(ctx, l.Engine.Scan(untorn.ScanOptions{}))
}

// until ends a sequence with the error of ctx, once it has one.
func until[T any](ctx context.Context, all iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for found, err := range all {
			if ctx.Err() != nil {
				yield(*new(T), ctx.Err())
				return
			}
			if !yield(found, err) {
				return
			}
		}
	}
}

// Verify implements [Volume].
func (l Local) Verify(ctx context.Context, opts untorn.VerifyOptions) (untorn.Report, error) {
	return l.Engine.Verify(ctx, opts)
}

// Backup implements [Volume].
func (l Local) Backup(ctx context.Context, w io.Writer, opts untorn.BackupOptions) (untorn.BackupResult, error) {
	return l.Engine.BackupWith(ctx, w, opts)
}

// Grow implements [Volume].
func (l Local) Grow(ctx context.Context, opts untorn.GrowOptions) error {
	return l.Engine.Grow(ctx, opts)
}

// Shrink implements [Volume].
func (l Local) Shrink(ctx context.Context, opts untorn.ShrinkOptions) error {
	return l.Engine.Shrink(ctx, opts)
}
