package untorn_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"
	"testing/iotest"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

const callersPanic = "the caller's own"

func panickingProgress(_, _ int64) { panic(callersPanic) }

func wantCallersPanic(t *testing.T, do func() error) {
	t.Helper()
	defer func() {
		if got := recover(); got != callersPanic {
			t.Fatalf("recovered %v, want the caller's panic", got)
		}
	}()
	t.Errorf("no panic, but %v", do())
}

type panickingReader struct{}

func (panickingReader) Read([]byte) (int, error) { panic(callersPanic) }

func TestPanicInRestoreLeavesThePathAsItWas(t *testing.T) {
	backup := madeUpBackup(t, 3000, 20, 1000)
	for name, restore := range map[string]func(path string) error{
		"Progress": func(path string) error {
			opts := untorn.RestoreOptions{Assume: enginetest.AssumeAll, Logger: enginetest.Quiet, Progress: panickingProgress}
			return untorn.Restore(t.Context(), path, bytes.NewReader(backup), opts)
		},
		"Read": func(path string) error {
			return restoreQuietly(t.Context(), path, io.MultiReader(iotest.HalfReader(bytes.NewReader(backup[:len(backup)/2])), panickingReader{}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			missing := enginetest.Path(t)
			wantCallersPanic(t, func() error { return restore(missing) })
			if left, _ := os.ReadDir(filepath.Dir(missing)); len(left) > 0 {
				t.Errorf("left behind: %v", left)
			}
			empty := simulatedVolume(t, 0).Path()
			wantCallersPanic(t, func() error { return restore(empty) })
			wantEverything(t, enginetest.Open(t, empty, untorn.Options{}), nil)
		})
	}
}

func TestPanicInSalvageLeavesTheVolumeUnlocked(t *testing.T) {
	path := simulatedVolume(t, 0).Path()
	e := enginetest.Open(t, path, untorn.Options{})
	putNumbered(t, e, 3000, 1000, 0)
	must(t, e.Close())
	for _, opts := range []untorn.SalvageOptions{{}, {Progress: panickingProgress}} {
		wantCallersPanic(t, func() error {
			_, err := untorn.Salvage(t.Context(), path, opts, func(key, _ []byte) error {
				if opts.Progress == nil && bytes.Equal(key, numbered(1000)) { // Reads are running ahead by now.
					panic(callersPanic)
				}
				return nil
			})
			return err
		})
		enginetest.Close(t, enginetest.Open(t, path, untorn.Options{}))
	}
}

func TestPanicInVerifyOrBackupHoldsNoSpace(t *testing.T) {
	for name, read := range map[string]func(*untorn.Engine) error{
		"Verify": func(e *untorn.Engine) error {
			_, err := e.Verify(t.Context(), untorn.VerifyOptions{Progress: panickingProgress})
			return err
		},
		"Backup": func(e *untorn.Engine) error {
			return e.Backup(t.Context(), writerFunc(func([]byte) (int, error) { panic(callersPanic) }))
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := enginetest.Open(t, simulatedVolume(t, 0).Path(), untorn.Options{})
			fill(t, e, make([]byte, 4096))
			wantCallersPanic(t, func() error { return read(e) })
			must(t, e.DeleteRange(nil, nil))
			must(t, e.Put([]byte("large"), make([]byte, 13<<20)))
			if s := e.Stats(); s.Snapshots != 0 || s.ExpiredSnapshots != 0 {
				t.Errorf("%d readers are still open, and %d had to expire", s.Snapshots, s.ExpiredSnapshots)
			}
		})
	}
}
