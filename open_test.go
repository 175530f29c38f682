package untorn_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// volumeBytes returns a closed volume that holds one key.
func volumeBytes(t *testing.T) []byte {
	path := enginetest.Path(t)
	e := enginetest.Open(t, path, untorn.Options{})
	must(t, e.Put([]byte("k"), []byte("v")))
	enginetest.Close(t, e)
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

// fingerprint sums up the names and contents of a folder's files.
func fingerprint(t *testing.T, dir string) (sum string) {
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		must(t, err)
		sum += fmt.Sprintf("%s:%x ", entry.Name(), sha256.Sum256(data))
	}
	return sum
}

func marked(offset int, mark string) []byte {
	data := make([]byte, untorn.MinVolumeSize)
	copy(data[offset:], mark)
	return data
}

// rook/rook 9470 is among these: Format says what it found, and changes nothing.
func TestOpenAndFormatRefuseWhatIsNotTheirs(t *testing.T) {
	volume := volumeBytes(t)
	newer, overwritten := bytes.Clone(volume), bytes.Clone(volume)
	newer[4096+8]++
	superblock.Seal(newer[4096:8192])
	copy(overwritten, "LUKS\xba\xbe")
	for name, c := range map[string]struct {
		data          []byte
		kind          error
		open, holding string
	}{
		"text":         {[]byte("hello"), untorn.ErrNotFormatted, "check the path", "unknown data"},
		"random":       {enginetest.Value(1, untorn.MinVolumeSize), untorn.ErrNotFormatted, "", "unknown data"},
		"late data":    {marked(9<<20, "x"), untorn.ErrNotFormatted, "", "byte 9437184"},
		"odd last":     {append(marked(0, ""), 'x'), untorn.ErrNotFormatted, "", "unknown data"},
		"GPT":          {marked(512, "EFI PART"), untorn.ErrNotFormatted, "GPT", "GPT"},
		"ext4":         {marked(1080, "\x53\xef"), untorn.ErrNotFormatted, "ext4", "ext4"},
		"LUKS over it": {overwritten, untorn.ErrNotFormatted, "LUKS", "LUKS"},
		"truncated":    {volume[:len(volume)/2], untorn.ErrCorrupt, "truncated", "untorn volume"},
		"only a label": {volume[:4096], untorn.ErrCorrupt, "truncated", "untorn volume"},
		"newer":        {newer, untorn.ErrVersion, "upgrade", "later format"},
	} {
		t.Run(name, func(t *testing.T) {
			path := enginetest.Path(t)
			must(t, os.WriteFile(path, c.data, 0o600))
			before := fingerprint(t, filepath.Dir(path))
			_, err := untorn.Open(path, untorn.Options{Size: untorn.MinVolumeSize})
			wantError(t, err, c.kind, path, c.open)
			err = untorn.Format(t.Context(), path, untorn.FormatOptions{Size: untorn.MinVolumeSize})
			wantError(t, err, untorn.ErrNotBlank, path, c.holding)
			if fingerprint(t, filepath.Dir(path)) != before {
				t.Error("the refusal changed something")
			}
			must(t, untorn.Format(t.Context(), path, untorn.FormatOptions{Size: untorn.MinVolumeSize, Force: true}))
			if keys := enginetest.Open(t, path, untorn.Options{}).Stats().Keys; keys != 0 {
				t.Errorf("a forced format left %d keys", keys)
			}
		})
	}
}

func TestOpenNeverFormatsABlankFile(t *testing.T) {
	for _, size := range []int{1, untorn.MinVolumeSize + 100} {
		path := enginetest.Path(t)
		must(t, os.WriteFile(path, make([]byte, size), 0o600))
		_, err := untorn.Open(path, untorn.Options{Size: untorn.MinVolumeSize})
		wantError(t, err, untorn.ErrNotFormatted)
		must(t, untorn.Format(t.Context(), path, untorn.FormatOptions{Size: untorn.MinVolumeSize, JournalSize: 512 << 10}))
		if got := enginetest.Open(t, path, untorn.Options{}).Stats().Space.Journal; got != (512+68)<<10 {
			t.Errorf("the journal and the header take %d bytes", got)
		}
	}
}

func TestBadPathsAndOptionsLeaveNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "volume")
	for name, c := range map[string]struct {
		path string
		opts untorn.Options
		kind error
		word string
	}{
		"missing":        {path, untorn.Options{}, fs.ErrNotExist, "size"},
		"read-only":      {path, untorn.Options{Size: 1 << 24, ReadOnly: true}, fs.ErrNotExist, ""},
		"missing folder": {filepath.Join(path, "v"), untorn.Options{Size: 1 << 24}, fs.ErrNotExist, ""},
		"folder":         {dir, untorn.Options{Size: 1 << 24}, nil, "directory"},
		"empty":          {"", untorn.Options{Size: 1 << 24}, nil, "empty"},
		"small":          {path, untorn.Options{Size: 1<<24 - 1}, nil, "16 MiB"},
		"huge":           {path, untorn.Options{Size: 1 << 60}, nil, "128 TiB"},
		"negative":       {path, untorn.Options{Size: -1}, nil, "negative"},
		"mode":           {path, untorn.Options{Size: 1 << 24, Mode: 7}, nil, "Mode(7)"},
		"contract":       {path, untorn.Options{Size: 1 << 24, Mode: untorn.ModeFsyncFree}, untorn.ErrContractNotMet, "cache"},
	} {
		t.Run(name, func(t *testing.T) {
			if name == "contract" {
				simulateFacts(t, path)
			}
			_, err := untorn.Open(c.path, c.opts)
			wantError(t, err, c.kind, c.word)
		})
	}
	wantError(t, untorn.Format(t.Context(), path, untorn.FormatOptions{}), fs.ErrNotExist, "size")
	wantError(t, untorn.Format(t.Context(), path, untorn.FormatOptions{Size: 1 << 24, JournalSize: 5 << 20}), nil, "quarter")
	ctx, cancel := context.WithCancel(t.Context())
	wantError(t, untorn.Format(ctx, path, untorn.FormatOptions{Size: 1 << 24, Progress: func(_, _ int64) { cancel() }}), context.Canceled)
	if left := fingerprint(t, dir); left != "" {
		t.Errorf("left behind: %s", left)
	}
}

func TestOneOpenerButForReaders(t *testing.T) {
	t.Parallel()
	path := enginetest.Path(t)
	e := enginetest.Open(t, path, untorn.Options{})
	must(t, e.Put([]byte("k"), []byte("v")))
	_, err := untorn.Open(path, untorn.Options{ReadOnly: true})
	wantError(t, err, untorn.ErrLocked, path)
	wantError(t, untorn.Format(t.Context(), path, untorn.FormatOptions{Force: true}), untorn.ErrLocked)
	enginetest.Close(t, e)

	before := fingerprint(t, filepath.Dir(path))
	first, second := enginetest.Open(t, path, untorn.Options{ReadOnly: true}), enginetest.Open(t, path, untorn.Options{ReadOnly: true})
	wantValue(t, second, []byte("k"), []byte("v"))
	wantError(t, first.Delete([]byte("k")), untorn.ErrReadOnly)
	_, err = untorn.Open(path, untorn.Options{})
	wantError(t, err, untorn.ErrLocked)
	enginetest.Close(t, first)
	enginetest.Close(t, second)
	if fingerprint(t, filepath.Dir(path)) != before {
		t.Error("a read-only engine wrote")
	}
}

func TestRacingCreatorsShareOneVolume(t *testing.T) {
	missing, empty := enginetest.Path(t), enginetest.Path(t)
	must(t, os.WriteFile(empty, nil, 0o600))
	raceToCreate(t, missing)
	raceToCreate(t, empty)
}

func raceToCreate(t *testing.T, path string) {
	var wg sync.WaitGroup
	errs := make([]error, 4)
	for n := range errs {
		wg.Go(func() {
			e, err := untorn.Open(path, untorn.Options{Size: untorn.MinVolumeSize, Logger: enginetest.Quiet})
			if errs[n] = err; err == nil {
				errs[n] = e.Put(numbered(n), nil)
				enginetest.Close(t, e)
			}
		})
	}
	wg.Wait()
	e := enginetest.Open(t, path, untorn.Options{})
	for n, err := range errs {
		if err == nil {
			wantValue(t, e, numbered(n), nil)
		} else {
			wantError(t, err, untorn.ErrLocked)
		}
	}
	if e.Stats().Keys == 0 {
		t.Error("no creator got through")
	}
}

func TestFileOfNoBytesCountsAsMissing(t *testing.T) {
	f, err := os.CreateTemp(t.TempDir(), "")
	must(t, err)
	defer f.Close()
	for _, opts := range []untorn.Options{{}, {Size: untorn.MinVolumeSize, ReadOnly: true}} {
		_, err = untorn.Open(f.Name(), opts)
		wantError(t, err, untorn.ErrNotFormatted, "empty", "size")
	}
	must(t, enginetest.Open(t, f.Name(), untorn.Options{}).Put([]byte("k"), []byte("v")))
	info, err := f.Stat()
	must(t, err)
	if info.Size() != untorn.MinVolumeSize {
		t.Errorf("the caller's file has %d bytes, so the volume is in another", info.Size())
	}
}

func TestLargerSizeIsLoggedWithTheWayToGrow(t *testing.T) {
	path := enginetest.Path(t)
	const size = 17<<20 + 100
	for _, c := range []struct {
		size int64
		want int
	}{{size, 0}, {size, 0}, {untorn.MinVolumeSize, 0}, {32 << 20, 1}} {
		var log logBuffer
		enginetest.Close(t, enginetest.Open(t, path, untorn.Options{Size: c.size, Logger: log.Logger()}))
		if log.Count("untorn grow") != c.want {
			t.Errorf("with a size of %d, the log is:\n%s", c.size, log.String())
		}
	}
}

func TestCancelledFormatAndGrowChangeNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	const size = 24 << 20
	for _, data := range [][]byte{{}, []byte("hello"), volumeBytes(t)} {
		path := enginetest.Path(t)
		must(t, os.WriteFile(path, data, 0o600))
		before := fingerprint(t, filepath.Dir(path))
		for _, force := range []bool{false, true} {
			wantError(t, untorn.Format(ctx, path, untorn.FormatOptions{Size: size, Force: force}), context.Canceled)
		}
		wantError(t, untorn.Format(ctx, path+"2", untorn.FormatOptions{Size: size}), context.Canceled)
		wantError(t, untorn.Grow(ctx, path, untorn.GrowOptions{Size: size}), nil)
		if fingerprint(t, filepath.Dir(path)) != before {
			t.Errorf("a file of %d bytes was changed", len(data))
		}
	}
}

func TestPanicInFormatOrGrowLeavesNothingBehind(t *testing.T) {
	path := enginetest.Path(t)
	progress := func(_, _ int64) { panic("the caller's own") }
	panics := func(do func() error) {
		t.Helper()
		defer func() { _ = recover() }()
		t.Fatalf("no panic, but %v", do())
	}
	opts := untorn.FormatOptions{Size: untorn.MinVolumeSize, Force: true, Progress: progress}
	panics(func() error { return untorn.Format(t.Context(), path, opts) })
	if left := fingerprint(t, filepath.Dir(path)); left != "" {
		t.Errorf("left behind: %s", left)
	}
	enginetest.Close(t, enginetest.Open(t, path, untorn.Options{}))

	before := fingerprint(t, filepath.Dir(path))
	panics(func() error {
		return untorn.Grow(t.Context(), path, untorn.GrowOptions{Size: 24 << 20, Progress: progress})
	})
	if fingerprint(t, filepath.Dir(path)) != before {
		t.Error("Grow changed the file")
	}
	panics(func() error { return untorn.Format(t.Context(), path, opts) })
	must(t, untorn.Format(t.Context(), path, untorn.FormatOptions{}))
}

func TestRestoreIntoAFileOfNoBytes(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{})
	must(t, e.Put([]byte("k"), []byte("v")))
	var saved bytes.Buffer
	must(t, e.Backup(t.Context(), &saved))
	path := enginetest.Path(t)
	must(t, os.WriteFile(path, nil, 0o600))
	before, opts := fingerprint(t, filepath.Dir(path)), untorn.RestoreOptions{Logger: enginetest.Quiet}
	wantError(t, untorn.Restore(t.Context(), path, bytes.NewReader(saved.Bytes()[:saved.Len()-1]), opts), untorn.ErrCorrupt)
	if fingerprint(t, filepath.Dir(path)) != before {
		t.Error("the failed Restore did not leave the file as it was")
	}
	must(t, untorn.Restore(t.Context(), path, &saved, opts))
	wantValue(t, enginetest.Open(t, path, untorn.Options{}), []byte("k"), []byte("v"))
}
