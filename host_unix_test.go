//go:build unix

package untorn_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// openExposed opens a volume that holds the key "k", for a test that takes it away from the engine.
func openExposed(t *testing.T, path string, opts untorn.Options) (*untorn.Engine, *logBuffer) {
	t.Helper()
	log := &logBuffer{}
	opts.Size, opts.Logger = untorn.MinVolumeSize, log.Logger()
	e, err := untorn.Open(path, opts)
	must(t, err)
	t.Cleanup(func() { _ = e.Close() })
	must(t, e.Put([]byte("k"), []byte("v")))
	return e, log
}

func wantBackupToSave(t *testing.T, e *untorn.Engine) {
	t.Helper()
	wantValue(t, e, []byte("k"), []byte("v"))
	var saved bytes.Buffer
	must(t, e.Backup(t.Context(), &saved))
	path := enginetest.Path(t)
	must(t, untorn.Restore(t.Context(), path, &saved, untorn.RestoreOptions{Logger: enginetest.Quiet}))
	wantValue(t, enginetest.Open(t, path, untorn.Options{}), []byte("k"), []byte("v"))
}

func TestNoWriteIsAcknowledgedIntoALostFile(t *testing.T) {
	for name, c := range map[string]struct {
		lose  func(path string) error
		cause string
	}{
		"deleted":        {os.Remove, "deleted"},
		"folder removed": {func(path string) error { return os.RemoveAll(filepath.Dir(path)) }, "deleted"},
		"replaced": {func(path string) error {
			return errors.Join(os.WriteFile(path+".new", nil, 0o600), os.Rename(path+".new", path))
		}, "replaced"},
		"truncated": {func(path string) error { return os.Truncate(path, untorn.MinVolumeSize-1<<20) }, "truncated"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, opts := range []untorn.Options{{}, {Assume: enginetest.AssumeAll}} {
				path := enginetest.Path(t)
				e, _ := openExposed(t, path, opts)
				must(t, c.lose(path))
				wantError(t, e.Put([]byte("next"), nil), untorn.ErrFailed, c.cause, "backup")
				wantBackupToSave(t, e)
				wantError(t, e.Close(), untorn.ErrFailed)
			}
		})
	}
}

func TestIdleEngineSaysThatItsFileIsLost(t *testing.T) {
	untorn.RecheckOften(t)
	for cause, lose := range map[string]func(path string) error{
		"deleted": os.Remove,
		"another has taken its path": func(path string) error {
			return errors.Join(os.Rename(path, path+".old"), os.WriteFile(path, nil, 0o600))
		},
	} {
		// The path is relative, and the process moves on.
		dir := t.TempDir()
		t.Chdir(dir)
		e, log := openExposed(t, "volume", untorn.Options{})
		t.Chdir(t.TempDir())
		must(t, lose(filepath.Join(dir, "volume")))
		eventually(t, "a logged cause", func() bool { return log.Count(cause) > 0 })
		wantError(t, e.Put([]byte("next"), nil), untorn.ErrFailed, cause)
		wantBackupToSave(t, e)
	}
}

func TestWritesStopOnceTheVolumeIsWrittenOver(t *testing.T) {
	untorn.RecheckOften(t)
	path := enginetest.Path(t)
	enginetest.Close(t, enginetest.Open(t, path, untorn.Options{}))
	older, err := os.ReadFile(path)
	must(t, err)
	for name, data := range map[string][]byte{"an older copy": older, "another volume": volumeBytes(t), "zeros": make([]byte, 1<<20)} {
		t.Run(name, func(t *testing.T) {
			path := enginetest.Path(t)
			must(t, os.WriteFile(path, older, 0o600))
			e, _ := openExposed(t, path, untorn.Options{})
			f, err := os.OpenFile(path, os.O_WRONLY, 0)
			must(t, err)
			_, err = f.Write(data[:1<<20])
			must(t, errors.Join(err, f.Close()))
			eventually(t, "a refused put", func() bool {
				err = e.Put([]byte("next"), nil)
				return err != nil
			})
			wantError(t, err, untorn.ErrFailed, "written over")
		})
	}
}

func TestMovedVolumeKeepsServing(t *testing.T) {
	untorn.RecheckOften(t)
	for _, moved := range []string{"folder", "folder/volume"} {
		dir := t.TempDir()
		must(t, os.Mkdir(filepath.Join(dir, "folder"), 0o700))
		e, log := openExposed(t, filepath.Join(dir, "folder/volume"), untorn.Options{Assume: enginetest.AssumeAll})
		mode := e.Mode()
		must(t, os.Rename(filepath.Join(dir, moved), filepath.Join(dir, "new")))
		eventually(t, "a warning", func() bool { return log.Count("needs its new path") > 0 })
		must(t, e.Put([]byte("next"), []byte("w")))
		if e.Mode() != mode {
			t.Errorf("the mode went from %v to %v", mode, e.Mode())
		}
		enginetest.Close(t, e)
		if log.Count("needs its new path") != 1 {
			t.Errorf("the log is:\n%s", log.String())
		}
		now := filepath.Join(dir, "new", "folder/volume"[len(moved):])
		wantValue(t, enginetest.Open(t, now, untorn.Options{}), []byte("next"), []byte("w"))
	}
}

func TestBrokenLinkIsNamedWithItsTarget(t *testing.T) {
	dir := t.TempDir()
	link, to := filepath.Join(dir, "link"), filepath.Join(dir, "unmounted")
	must(t, os.Symlink(to, link))
	for _, path := range []string{link, filepath.Join(link, "volume")} {
		for _, size := range []int64{0, untorn.MinVolumeSize} {
			_, err := untorn.Open(path, untorn.Options{Size: size})
			wantError(t, err, fs.ErrNotExist, "symbolic link", link, to)
			wantError(t, untorn.Format(t.Context(), path, untorn.FormatOptions{Size: size}), fs.ErrNotExist, "symbolic link", to)
		}
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the folder now holds %v", entries)
	}
}
