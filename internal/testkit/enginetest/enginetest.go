// Package enginetest opens engines for tests, and verifies each when its test ends.
package enginetest

import (
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/disk/target"
)

// AssumeAll lets a test run in fsync-free mode on a disk that reports nothing.
var AssumeAll = contract.Assumptions{ProtectedCache: true, AtomicWrites: true}

// Quiet discards the engine's log.
var Quiet = slog.New(slog.DiscardHandler)

// Path names a file that does not exist yet, in the test's own folder.
func Path(tb testing.TB) string { return filepath.Join(tb.TempDir(), "test.untorn") }

// Open opens a volume, by default quietly and creating the smallest. If the engine
// is still open when the test ends, it goes through [Close].
func Open(tb testing.TB, path string, opts untorn.Options) *untorn.Engine {
	tb.Helper()
	if opts.Size == 0 {
		opts.Size = untorn.MinVolumeSize
	}
	if opts.Logger == nil {
		opts.Logger = Quiet
	}
	e, err := untorn.Open(path, opts)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if _, err := e.Get([]byte{0}); !errors.Is(err, untorn.ErrClosed) {
			Close(tb, e)
		}
	})
	return e
}

// Close fails the test unless the engine verifies and closes.
func Close(tb testing.TB, e *untorn.Engine) {
	tb.Helper()
	Verify(tb, e)
	if err := e.Close(); err != nil {
		tb.Error(err)
	}
}

// Verify fails the test for any damage or leaked space.
func Verify(tb testing.TB, e *untorn.Engine) {
	tb.Helper()
	report, err := e.Verify(context.Background(), untorn.VerifyOptions{})
	if err != nil {
		tb.Error(err)
	}
	for _, d := range report.Damage {
		tb.Errorf("%s damage: %s", d.Kind, d.Detail)
	}
}

// Value returns size incompressible bytes that depend only on seed.
func Value(seed uint64, size int) []byte {
	value := make([]byte, size+8)
	source := rand.NewPCG(seed, 0)
	for i := 0; i < size; i += 8 {
		binary.LittleEndian.PutUint64(value[i:], source.Uint64())
	}
	return value[:size]
}

// RefuseIOUring has engines at path use Linux AIO where they can, until the test ends.
func RefuseIOUring(tb testing.TB, path string) {
	tb.Cleanup(target.Simulate(path, target.Simulation{Open: func(opts blockdev.Options) (target.Target, error) {
		opts.SkipRing = true
		f, err := blockdev.Open(path, opts)
		if err != nil {
			return nil, err
		}
		return f, nil
	}}))
}
