package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// mountWithPowerCut returns a new ext4 file system, and a function that mounts a copy of
// its device. The copy lacks all that is still in the page cache, as after a power cut.
func mountWithPowerCut(t *testing.T) (dir string, cut func() string) {
	device := testenv.Loop(t, 16<<20, 512)
	contracttest.Run(t, append(strings.Fields(contracttest.Ext4), device)...)
	return contracttest.Mount(t, "-o", "commit=600", device), func() string {
		copied := testenv.Loop(t, 16<<20, 512)
		contracttest.Run(t, "dd", "if="+device, "of="+copied, "bs=1M", "iflag=direct", "conv=fsync")
		return contracttest.Mount(t, copied)
	}
}

func TestRootWhatACommandHasWrittenSurvivesAPowerCut(t *testing.T) {
	contents := map[string]string{"empty": ""}
	for n := range 100 {
		contents[fmt.Sprintf("a/%d/b/%d", n%7, n)] = strings.Repeat("v", 100*n)
	}
	volume := volumeWith(t, contents)

	for _, flag := range []string{"--salvage=false", "--salvage"} {
		t.Run("export "+flag, func(t *testing.T) {
			dir, cut := mountWithPowerCut(t)
			cli(t, exitYes, "export", volume, filepath.Join(dir, "new/out"), flag)
			wantEqual(t, filesIn(t, filepath.Join(cut(), "new/out")), contents)
		})
	}
	t.Run("export over a file that was never synced", func(t *testing.T) {
		dir, cut := mountWithPowerCut(t)
		noErr(t, os.WriteFile(filepath.Join(dir, "key"), []byte("value"), 0o600))
		cli(t, exitYes, "export", volumeWith(t, map[string]string{"key": "value"}), dir)
		wantEqual(t, filesIn(t, cut()), map[string]string{"key": "value"})
	})
	t.Run("get", func(t *testing.T) {
		dir, cut := mountWithPowerCut(t)
		file, err := os.Create(filepath.Join(dir, "got"))
		noErr(t, err)
		defer file.Close()
		wantEqual(t, run(t.Context(), []string{"get", volume, "a/1/b/1"}, nil, file, os.Stderr), exitYes)
		wantEqual(t, filesIn(t, cut()), map[string]string{"got": contents["a/1/b/1"]})
	})
	t.Run("backup", func(t *testing.T) {
		dir, cut := mountWithPowerCut(t)
		cli(t, exitYes, "backup", volume, filepath.Join(dir, "backup"))
		restored := filepath.Join(t.TempDir(), "restored")
		cli(t, exitYes, "restore", restored, filepath.Join(cut(), "backup"))
		wantEqual(t, contentsOf(t, restored), contents)
	})
}

func TestExportIsAsPrivateAsTheVolume(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	out := filepath.Join(t.TempDir(), "out")
	cli(t, exitFailed, "export", volumeWith(t, map[string]string{"a/b": "secret", "../c": "secret"}), out)
	noErr(t, filepath.Walk(out, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}
