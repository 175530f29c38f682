package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// killWhen runs a command, and kills it as soon as ready says so. It reports
// false if the command ended first.
func killWhen(t *testing.T, ready func() bool, args ...string) bool {
	t.Helper()
	p := newProcess(t, args...)
	noErr(t, p.Start())
	ended := make(chan struct{}, 1)
	go func() {
		_ = p.Wait() // ProcessState says how it ended.
		ended <- struct{}{}
	}()
	for len(ended) == 0 && !ready() {
		time.Sleep(100 * time.Microsecond)
	}
	_ = p.Process.Kill() // It may have ended.
	<-ended
	return !p.ProcessState.Exited()
}

// holdsPartOf reports whether some file under dir has fewer than size bytes.
func holdsPartOf(dir string, size int) (found bool) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		info, err := os.Lstat(path)
		found = found || err == nil && info.Mode().IsRegular() && info.Size() < int64(size)
		return nil
	})
	return found
}

// killMidFile kills a command while a file that it writes in dir is still short
// of size bytes. It starts again whenever the kill comes too late.
func killMidFile(t *testing.T, dir string, size int, args ...string) {
	t.Helper()
	partial := func() bool { return holdsPartOf(dir, size) }
	for range 200 {
		if killWhen(t, partial, args...) && partial() {
			return
		}
		noErr(t, os.RemoveAll(dir))
		noErr(t, os.Mkdir(dir, 0o777))
	}
	t.Fatalf("%s was never caught in the middle of a file", args[0])
}

const largeValueBytes = 4 << 20

func largeValues() map[string]string {
	return map[string]string{"a/b": strings.Repeat("1", largeValueBytes), "c": strings.Repeat("2", largeValueBytes)}
}

func TestKilledExportResumes(t *testing.T) {
	volume := volumeWith(t, largeValues())
	for _, flag := range []string{"--salvage=false", "--salvage"} {
		out := t.TempDir()
		killMidFile(t, out, largeValueBytes, "export", volume, out, flag)
		cli(t, exitYes, "export", volume, out, flag)
		wantEqual(t, filesIn(t, out), largeValues())
	}
}

func TestKilledBackupsDoNotPileUp(t *testing.T) {
	volume, dir := volumeWith(t, largeValues()), t.TempDir()
	killMidFile(t, dir, 2*largeValueBytes, "backup", volume, filepath.Join(dir, "monday"))
	cli(t, exitYes, "backup", volume, filepath.Join(dir, "tuesday"))
	wantEqual(t, namesIn(t, dir), "tuesday")
}

func TestKilledBenchIsClearedByTheNext(t *testing.T) {
	dir, volume := t.TempDir(), volumeWith(t, nil)
	for _, target := range []string{dir, volume} {
		p := newProcess(t, "bench", target, "--size", "16M", "--duration", "1h")
		screen, terminal := openTerminal(t)
		p.Stderr = terminal
		noErr(t, p.Start())
		readUntil(t, screen, "writing for")
		if target == dir { // A bench beside a running one leaves its files alone.
			running := namesIn(t, dir)
			cli(t, exitYes, "bench", dir, "--size", "16M", "--duration", "1ms")
			wantEqual(t, namesIn(t, dir), running)
		}
		noErr(t, p.Process.Kill())
		p.wantExit(t, -1)
	}
	// The kill may have come before the first put.
	engine := openVolume(t, volume)
	noErr(t, newWorkload(3, 100, 5).writers[2].write(engine.Put, stopped()))
	noErr(t, engine.Close())

	for _, target := range []string{dir, volume} {
		cli(t, exitYes, "bench", target, "--size", "16M", "--duration", "1ms")
	}
	wantEqual(t, namesIn(t, dir), "")
	wantEqual(t, len(contentsOf(t, volume)), 0)
}

func TestKilledCommandThatMakesAVolumeRunsAgain(t *testing.T) {
	source, backup := folderWith(t, largeValues()), filepath.Join(t.TempDir(), "backup")
	cli(t, exitYes, "backup", volumeWith(t, largeValues()), backup)
	for _, c := range []struct {
		command, last string
		killAt        string // the pattern of a file whose arrival brings the kill
		want          map[string]string
	}{
		{"format", "--size=32M", "*", map[string]string{}},
		{"import", source, "*", largeValues()},
		{"import", source, "v", largeValues()},
		{"restore", backup, "*", largeValues()},
		{"restore", backup, "v", largeValues()},
	} {
		t.Run(fmt.Sprint(c.command, " at ", c.killAt), func(t *testing.T) {
			dir := t.TempDir()
			volume := filepath.Join(dir, "v")
			killWhen(t, func() bool {
				found, _ := filepath.Glob(filepath.Join(dir, c.killAt))
				return len(found) > 0
			}, c.command, volume, c.last)
			// If the kill came after the work was done, the volume is whole already.
			if c.command == "import" || run(t.Context(), []string{"info", volume}, nil, new(strings.Builder), new(strings.Builder)) != exitYes {
				cli(t, exitYes, c.command, volume, c.last)
			}
			wantEqual(t, namesIn(t, dir), "v")
			wantEqual(t, contentsOf(t, volume), c.want)
		})
	}
}

func TestKilledGrowRunsAgain(t *testing.T) {
	volume := volumeWith(t, backedUp)
	killWhen(t, func() bool { return !holdsPartOf(volume, 48<<20) }, "grow", volume, "--size", "48M")
	wantText(t, cli(t, exitYes, "grow", volume, "--size", "48M").stderr, "is 48 MiB")
	wantEqual(t, contentsOf(t, volume), backedUp)
	wantEqual(t, namesIn(t, filepath.Dir(volume)), "volume")
}

// Like some network and FUSE file systems, /proc answers a folder's fsync with EINVAL.
func TestFolderThatCannotBeSyncedIsNoFailure(t *testing.T) {
	noErr(t, syncDir(os.Open, "/proc"))
	if syncDir(os.Open, filepath.Join(t.TempDir(), "missing")) == nil {
		t.Error("a missing folder was synced")
	}
}

func TestKilledImportFromBoltDoesNotOpenAndRunsAgain(t *testing.T) {
	file, volume := boltWith(t, largeValues()), filepath.Join(t.TempDir(), "v")
	// The volume is caught with a value in it. If the import ended first, it is tried again.
	hasValue := func() bool {
		content, _ := os.ReadFile(volume)
		return bytes.Contains(content, bytes.Repeat([]byte("1"), 4096))
	}
	var stderr strings.Builder
	for try := 0; !strings.Contains(stderr.String(), "run the import"); try++ {
		if try == 100 {
			t.Fatalf("the import was never caught unfinished: %s", &stderr)
		}
		noErr(t, os.RemoveAll(volume))
		killWhen(t, hasValue, "import", volume, "--from", "bbolt", file)
		if run(t.Context(), []string{"info", volume}, nil, new(strings.Builder), &stderr) == exitYes {
			wantEqual(t, len(contentsOf(t, volume)), 4)
		}
	}
	cli(t, exitFailed, "put", volume, "key", "--max-size", "1G")
	cli(t, exitFailed, "format", volume)
	cli(t, exitYes, "import", volume, "--from", "bbolt", file)
	wantEqual(t, cli(t, exitYes, "get", volume, "--namespace", "a\n", "--namespace", "b", "c").stdout, largeValues()["c"])
}
