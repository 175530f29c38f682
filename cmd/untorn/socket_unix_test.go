//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/admin"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

func socketFor(t *testing.T, engine *untorn.Engine) string {
	t.Helper()
	socket := testenv.Socket(t)
	server, err := admin.Listen(engine, socket)
	noErr(t, err)
	t.Cleanup(func() { noErr(t, server.Close()) })
	return socket
}

// A transcript is all that a script of commands shows.
type transcript struct {
	Lines []string
	Files map[string]string
}

// play runs each line of a script. VOLUME stands for target, and OUT for a new folder.
func play(t *testing.T, target string, script []string) (shown transcript) {
	out := t.TempDir()
	for _, line := range script {
		args := strings.Fields(strings.NewReplacer("VOLUME", target, "OUT", out).Replace(line))
		var stdout, stderr bytes.Buffer
		status := run(t.Context(), args, strings.NewReader("from a pipe"), &stdout, &stderr)
		// The engine's own log goes to whoever has the volume open.
		var messages []string
		for _, message := range strings.Split(strings.ReplaceAll(stderr.String(), out, "OUT"), "\n") {
			if !strings.HasPrefix(message, "level=") {
				messages = append(messages, message)
			}
		}
		shown.Lines = append(shown.Lines, fmt.Sprintf("%s: status %d, %q, %q", line, status, &stdout, messages))
	}
	shown.Files = filesIn(t, out)
	return shown
}

// wantSameOnASocket plays a script on a volume, puts that back as it was, and plays it on a service's socket.
func wantSameOnASocket(t *testing.T, volume string, opts untorn.Options, script ...string) transcript {
	t.Helper()
	before, err := os.ReadFile(volume)
	noErr(t, err)
	want := play(t, volume, script)
	noErr(t, os.WriteFile(volume, before, 0o600))
	opts.Logger = enginetest.Quiet
	engine, err := untorn.Open(volume, opts)
	noErr(t, err)
	t.Cleanup(func() { noErr(t, engine.Close()) })
	wantEqual(t, play(t, socketFor(t, engine), script), want)
	return want
}

func statuses(shown transcript) (all string) {
	for _, line := range shown.Lines {
		_, status, _ := strings.Cut(line, ": status ")
		all += status[:1]
	}
	return all
}

func TestASocketShowsWhatAPathDoes(t *testing.T) {
	volume := volumeWith(t, map[string]string{"a/1": "one", "a/b/2": "", "odd\xff\n": "\x00\xff", "../out": "x", "z": strings.Repeat("z", 70000)})
	t.Run("reading", func(t *testing.T) {
		shown := wantSameOnASocket(t, volume, readOnly,
			"info VOLUME", "info VOLUME --json", "verify VOLUME", "verify VOLUME --json", "du VOLUME -d 2", "du VOLUME --json --prefix a/",
			"list VOLUME --long", "list VOLUME --json --delimiter / --reverse --limit 3", "list VOLUME --prefix a/ --after a/1",
			"get VOLUME z", "get VOLUME a/b/2", "backup VOLUME -", "backup VOLUME OUT/backup",
			"get VOLUME missing", "export VOLUME OUT/files", "backup VOLUME "+volume)
		wantEqual(t, statuses(shown), "0000000000000122")
	})
	t.Run("writing", func(t *testing.T) {
		// The volume lies in the folder that is imported.
		folder := filepath.Dir(volume)
		noErr(t, os.WriteFile(filepath.Join(folder, "file"), []byte("imported"), 0o600))
		shown := wantSameOnASocket(t, volume, untorn.Options{},
			"put VOLUME new", "delete VOLUME z ../out missing", "put VOLUME tmp/1", "put VOLUME --namespace n tmp/2", "delete VOLUME --prefix tmp/", "delete VOLUME --prefix=",
			"list VOLUME --namespaces", "list VOLUME --namespace n", "delete VOLUME --namespace n --prefix t", "list VOLUME",
			"import VOLUME "+folder, "export VOLUME OUT/files",
			"backup VOLUME - --format 1", // The later format has the position, which differs with each writable Open.
			"grow VOLUME --size 1M", "grow VOLUME")
		wantEqual(t, statuses(shown), "000002000000022")
		wantEqual(t, shown.Files["files/new"]+shown.Files["files/file"], "from a pipeimported")
	})
}

func TestASocketShowsDamageAsAPathDoes(t *testing.T) {
	contents := map[string]string{"a": "a value with a block of its own, about to rot", "m/a key whose part of the index rots": "x"}
	for i := range 200 {
		contents[fmt.Sprint("b/", i, strings.Repeat("-", 200))], contents[fmt.Sprint("z/", i, strings.Repeat("-", 200))] = "first", "last"
	}
	volume := volumeWith(t, contents)
	spoil(t, volume, "about to rot")
	spoil(t, volume, "part of the index rots")
	shown := wantSameOnASocket(t, volume, readOnly,
		"verify VOLUME", "verify VOLUME --json", "list VOLUME", "du VOLUME", "export VOLUME OUT", "backup VOLUME OUT/backup", "get VOLUME a")
	wantEqual(t, statuses(shown), "1111112")
}

func TestAFullVolumeGrowsThroughItsSocket(t *testing.T) {
	socket, value := socketFor(t, openVolume(t, volumeWith(t, nil))), strings.Repeat("x", untorn.MaxValueSize)
	wantText(t, cliFed(t, value, exitFailed, "put", socket, "k").stderr, "volume is full", "'untorn grow'")
	wantText(t, cli(t, exitYes, "grow", socket, "--size", "24M").stderr, "volume is 24 MiB, with")
	wantText(t, cliFed(t, value, exitYes, "put", socket, "k", "--mode", "sync").stderr, "--mode is not used")
}

func TestWhatASocketCannotDoNamesTheWayOut(t *testing.T) {
	volume := volumeWith(t, nil)
	socket := socketFor(t, openVolume(t, volume))
	for _, args := range [][]string{{"format", socket, "--force"}, {"restore", socket, "-"}, {"bench", socket}, {"export", socket, t.TempDir(), "--salvage"}} {
		wantText(t, cli(t, exitFailed, args...).stderr, "needs a volume that no service has open")
	}
	stale := testenv.Socket(t)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: stale})
	noErr(t, err)
	listener.SetUnlinkOnClose(false)
	noErr(t, listener.Close())
	wantText(t, cli(t, exitFailed, "get", stale, "k").stderr, "no service listens", "name the volume itself")
}

func TestAServiceWhoseFileIsDeletedSaysSoAndCanBeSaved(t *testing.T) {
	volume := volumeWith(t, map[string]string{"k": "v"})
	engine := openVolume(t, volume)
	socket := socketFor(t, engine)
	noErr(t, os.Remove(volume))
	cli(t, exitFailed, "put", socket, "late")
	wantText(t, cli(t, exitYes, "info", socket).stdout, "writing has stopped")
	cliFed(t, cli(t, exitYes, "backup", socket, "-").stdout, exitYes, "restore", volume, "-")
	wantEqual(t, contentsOf(t, volume)["k"], "v")
}

// Each writer stores its values in order, and with each a count of them. So a copy of one
// moment has just as many of a writer's values as its count says.
func TestAServiceIsLookedAfterWhileItGrowsUnderFiftyWriters(t *testing.T) {
	const writers, valueBytes, growths = 50, 16 << 10, 4
	folder := t.TempDir()
	engine := enginetest.Open(t, filepath.Join(folder, "missing"), untorn.Options{MaxSize: 1 << 30})
	socket := socketFor(t, engine)
	keyOf := func(w, i int) string { return fmt.Sprintf("values/%02d/%06d", w, i) }
	valueOf := func(w, i int) []byte { return enginetest.Value(uint64(w<<20|i), valueBytes) }
	put := func(w, i int) error {
		var batch untorn.Batch
		batch.Put([]byte(keyOf(w, i)), valueOf(w, i))
		batch.Put(fmt.Append(nil, "counts/", w), fmt.Append(nil, i+1))
		return engine.Apply(&batch)
	}
	noErr(t, put(0, 0))

	// The writers never rest, but only so many of their writes add a value. The others
	// store the last one again, so a slow machine does not make the volume any larger.
	var allowed atomic.Int64
	var stop atomic.Bool
	var running sync.WaitGroup
	defer running.Wait()
	defer stop.Store(true)
	for w := range writers {
		running.Go(func() {
			for i := 0; !stop.Load(); {
				if err := put(w, i); err != nil {
					t.Error(err)
					return
				}
				if engine.Stats().ValueBytes < allowed.Load() {
					i++
				}
			}
		})
	}

	backup, sizes := filepath.Join(folder, "backup"), map[int64]bool{}
	for len(sizes) <= growths && !t.Failed() {
		var info volumeInfo
		noErr(t, json.Unmarshal([]byte(cli(t, exitYes, "info", socket, "--json").stdout), &info))
		sizes[info.Space.Total] = true
		allowed.Store(info.Space.Total * 3 / 4)

		cli(t, exitYes, "backup", socket, backup)
		wantText(t, cli(t, exitYes, "verify", socket).stdout, "ok: ")
		wantText(t, cli(t, exitYes, "verify", backup).stdout, "ok: ")
		wantText(t, cli(t, exitYes, "du", socket).stdout, "counts/\n", "values/\n")
		last := strings.TrimSpace(cli(t, exitYes, "list", socket, "--prefix", "values/00/", "--reverse", "--limit", "1").stdout)
		var i int
		_, err := fmt.Sscanf(last, "values/00/%d", &i)
		noErr(t, err)
		if cli(t, exitYes, "get", socket, last).stdout != string(valueOf(0, i)) {
			t.Errorf("%s has another value", last)
		}
	}

	restored := filepath.Join(folder, "restored")
	cli(t, exitYes, "restore", restored, backup)
	stop.Store(true)
	contents, keys := contentsOf(t, restored), 0
	for w := range writers {
		var count int
		_, err := fmt.Sscan(contents[fmt.Sprint("counts/", w)], &count)
		for i := range count {
			if contents[keyOf(w, i)] != string(valueOf(w, i)) {
				err = errors.New(keyOf(w, i) + " is missing or wrong")
			}
		}
		noErr(t, err)
		keys += 1 + count
	}
	wantEqual(t, len(contents), keys)
}

func TestReadOnlySocketRefusesWritesAndServesTheRest(t *testing.T) {
	contents := map[string]string{"key": "value"}
	volume, socket := volumeWith(t, contents), testenv.Socket(t)
	engine := openVolume(t, volume)
	server, err := admin.ListenReadOnly(engine, socket)
	noErr(t, err)
	for _, args := range [][]string{
		{"put", socket, "key"}, {"delete", socket, "key"}, {"delete", socket, "--prefix", "k"}, {"import", socket, folderWith(t, map[string]string{"a": "b"})},
	} {
		wantText(t, cliFed(t, "other", exitFailed, args...).stderr, "socket is read-only")
	}
	wantEqual(t, cli(t, exitYes, "get", socket, "key").stdout, "value")
	cli(t, exitYes, "backup", socket, filepath.Join(t.TempDir(), "backup"))
	cli(t, exitYes, "grow", socket, "--size", "17M")
	noErr(t, errors.Join(engine.Sync(), server.Close(), engine.Close()))
	wantEqual(t, contentsOf(t, volume), contents)
}
