package untorn_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/archive"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// madeUpBackup has keys that share little, which cost the index the most.
func madeUpBackup(t *testing.T, keys, keySize, valueSize int) []byte {
	var out bytes.Buffer
	totals := superblock.Totals{Keys: int64(keys), KeyBytes: int64(keys * keySize), ValueBytes: int64(keys * valueSize)}
	w := archive.NewWriter(&out, archive.Header{Format: archive.Format2, Totals: totals})
	value := enginetest.Value(0, valueSize)
	for n := range keys {
		key := append([]byte{byte(n >> 16), byte(n >> 8), byte(n)}, enginetest.Value(uint64(n), keySize-3)...)
		must(t, w.Add(archive.Record{Key: key, Value: value}))
	}
	must(t, w.Finish())
	return out.Bytes()
}

// recordsOf leaves out a backup's header and its end, which name the volume.
func recordsOf(t *testing.T, backup []byte) []byte {
	const endBytes = 16
	rest := bytes.NewReader(backup)
	_, err := archive.NewReader(rest, 0, 0)
	must(t, err)
	return backup[len(backup)-rest.Len() : len(backup)-endBytes]
}

func wantBackupOf(t *testing.T, path string, want []byte) {
	t.Helper()
	e := enginetest.Open(t, path, untorn.Options{})
	if !bytes.Equal(recordsOf(t, backupOf(t, e)), recordsOf(t, want)) {
		t.Fatal("the volume does not hold the backup's keys and values")
	}
	enginetest.Close(t, e)
}

func TestRestoreTargets(t *testing.T) {
	large := openFast(t, 32<<20)
	putNumbered(t, large, 500, 5000, 0)
	backup, tooLarge := backupOf(t, large), madeUpBackup(t, 3900, 8, 4096)
	nothing := madeUpBackup(t, 0, 3, 0)

	missing, smaller := enginetest.Path(t), smallJournalVolume(t)
	for _, path := range []string{missing, smaller} {
		must(t, restoreQuietly(t.Context(), path, bytes.NewReader(backup)))
		wantError(t, restoreQuietly(t.Context(), path, bytes.NewReader(nothing)), untorn.ErrNotBlank, "never merges")
		wantBackupOf(t, path, backup)
	}

	tooSmall := smallJournalVolume(t)
	for _, backup := range [][]byte{tooLarge, madeUpBackup(t, 2, 3, 9<<20)} {
		wantError(t, restoreQuietly(t.Context(), tooSmall, bytes.NewReader(backup)), untorn.ErrFull, "MiB")
		wantBackupOf(t, tooSmall, nothing)
	}

	path := enginetest.Path(t)
	opts := untorn.RestoreOptions{Size: untorn.MinVolumeSize, Logger: enginetest.Quiet}
	wantError(t, untorn.Restore(t.Context(), path, bytes.NewReader(tooLarge), opts), untorn.ErrFull)
	wantNoFiles(t, path)
	wantError(t, restoreQuietly(t.Context(), simdisk.New(t, simdisk.Config{}).Path(), bytes.NewReader(backup)), untorn.ErrNotFormatted)
}

func wantNoFiles(t *testing.T, path string) {
	t.Helper()
	if left := fingerprint(t, filepath.Dir(path)); left != "" {
		t.Fatalf("a failed restore left %s", left)
	}
}

// Package archive tries every byte. This is about what is left behind.
func TestRestoreOfABadBackupLeavesNothing(t *testing.T) {
	backup := madeUpBackup(t, 600, 8, 1000)
	flipped := func(at int) io.Reader {
		bad := bytes.Clone(backup)
		bad[at] ^= 4
		return bytes.NewReader(bad)
	}
	const recordBytes, endBytes = 8 + 8 + 1000 + 8, 16
	whole := backup[:len(backup)-endBytes-recordBytes]
	hangUp := fmt.Errorf("the peer hung up: %w", io.EOF)
	for name, c := range map[string]struct {
		open func() io.Reader
		want error
	}{
		"a bad header":        {func() io.Reader { return flipped(30) }, untorn.ErrCorrupt},
		"a bad value":         {func() io.Reader { return flipped(len(backup) / 2) }, untorn.ErrCorrupt},
		"cut after a record":  {func() io.Reader { return bytes.NewReader(whole) }, untorn.ErrCorrupt},
		"more after the end":  {func() io.Reader { return bytes.NewReader(slices.Concat(backup, backup)) }, untorn.ErrCorrupt},
		"a broken connection": {func() io.Reader { return io.MultiReader(bytes.NewReader(whole), iotest.ErrReader(hangUp)) }, hangUp},
	} {
		t.Run(name, func(t *testing.T) {
			missing, empty := enginetest.Path(t), smallJournalVolume(t)
			wantError(t, restoreQuietly(t.Context(), missing, c.open()), c.want)
			wantNoFiles(t, missing)
			wantError(t, restoreQuietly(t.Context(), empty, c.open()), c.want)
			wantEverything(t, enginetest.Open(t, empty, untorn.Options{}), nil)
		})
	}
}

func TestCancelledRestoreLeavesNothing(t *testing.T) {
	path := enginetest.Path(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	wantError(t, untorn.Restore(ctx, path, bytes.NewReader(madeUpBackup(t, 600, 8, 1000)), untorn.RestoreOptions{
		Logger: enginetest.Quiet,
		Progress: func(done, total int64) {
			if done > total/2 {
				cancel()
			}
		},
	}), context.Canceled)
	wantNoFiles(t, path)
}

func TestInterruptedRestoreOpensOnlyOnceRedone(t *testing.T) {
	backup, disk := madeUpBackup(t, 3000, 200, 1000), simdisk.New(t, simdisk.Config{Character: simdisk.Volatile})
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{JournalSize: 256 << 10}))
	var cut *simdisk.Disk
	must(t, untorn.Restore(t.Context(), disk.Path(), bytes.NewReader(backup), untorn.RestoreOptions{
		Logger: enginetest.Quiet,
		Progress: func(done, total int64) {
			if done == total {
				cut = disk.Crash(1)
			}
		},
	}))
	for range 2 { // A second try that fails must not leave an empty volume that opens.
		_, err := untorn.Open(cut.Path(), untorn.Options{Logger: enginetest.Quiet})
		wantError(t, err, untorn.ErrNotFormatted, "restore again")
		wantError(t, restoreQuietly(t.Context(), cut.Path(), bytes.NewReader(backup[:5000])), untorn.ErrCorrupt)
	}
	other := madeUpBackup(t, 10, 5, 5)
	must(t, restoreQuietly(t.Context(), cut.Path(), bytes.NewReader(other)))
	wantBackupOf(t, cut.Path(), other)
}

// dgraph-io/badger 820: a restore tripped on the engine's own batch limit.
func TestRestoreFarMoreThanTheJournalHolds(t *testing.T) {
	backup, path := madeUpBackup(t, 10000, 250, 100), smallJournalVolume(t)
	must(t, restoreQuietly(t.Context(), path, bytes.NewReader(backup)))
	wantBackupOf(t, path, backup)
}

func TestSizeForFitsAwkwardShapes(t *testing.T) {
	shapes := []struct{ keys, keySize, valueSize int }{
		{3000, untorn.MaxKeySize, 1}, {30000, 8, 2100},
		{300000, 3, 1}, {20000, 8, 3641}, {2000, 8, 28<<10 + 500}, {4, 3, untorn.MaxValueSize},
	}
	if testing.Short() || raceDetector {
		shapes = shapes[:1]
	}
	for _, s := range shapes {
		t.Run(fmt.Sprintf("%+v", s), func(t *testing.T) {
			size := untorn.SizeFor(int64(s.keys), int64(s.keys*s.keySize), int64(s.keys*s.valueSize))
			path := simdisk.New(t, simdisk.Config{Size: size}).Path()
			must(t, untorn.Format(t.Context(), path, untorn.FormatOptions{}))
			backup := madeUpBackup(t, s.keys, s.keySize, s.valueSize)
			must(t, restoreQuietly(t.Context(), path, bytes.NewReader(backup)))
			wantBackupOf(t, path, backup)
		})
	}
}

func TestRestoreSizesAVolumeByWhatTheBackupHolds(t *testing.T) {
	shapes := []struct{ keys, keySize, valueSize int }{{3000, untorn.MaxKeySize, 1}, {150_000, 16, 50}, {5000, 8, 4096}}
	if testing.Short() || raceDetector {
		shapes = shapes[:1]
	}
	for _, s := range shapes {
		backup, path := madeUpBackup(t, s.keys, s.keySize, s.valueSize), enginetest.Path(t)
		must(t, restoreQuietly(t.Context(), path, bytes.NewReader(backup)))
		e := enginetest.Open(t, path, untorn.Options{})
		if !bytes.Equal(recordsOf(t, backupOf(t, e)), recordsOf(t, backup)) {
			t.Errorf("%+v: the volume does not hold the backup's keys and values", s)
		}
		space := e.Stats().Space
		if free := space.Free + space.Reclaimable; free > space.Total/4 || free < space.Total/50 {
			t.Errorf("%+v: %d of %d bytes are free", s, free, space.Total)
		}
	}
}

// A new volume starts small and grows as it is filled. The second run finds it there, and still small.
func TestRestoreThatWasKilledBeforeItsVolumeGrewRunsAgain(t *testing.T) {
	backup, first, killed := madeUpBackup(t, 3000, untorn.MaxKeySize, 1), enginetest.Path(t), enginetest.Path(t)
	var once sync.Once
	must(t, untorn.Restore(t.Context(), first, bytes.NewReader(backup), untorn.RestoreOptions{
		Logger: enginetest.Quiet,
		Progress: func(int64, int64) {
			once.Do(func() {
				content, err := os.ReadFile(first)
				must(t, errors.Join(err, os.WriteFile(killed, content, 0o600)))
			})
		},
	}))
	must(t, restoreQuietly(t.Context(), killed, bytes.NewReader(backup)))
	wantBackupOf(t, killed, backup)
}

// Keys that have expired, and values that were overwritten but not yet accounted for, count in a backup's totals.
func TestRestoreFitsWhatTheBackupHoldsHoweverLargeItsTotals(t *testing.T) {
	var backup bytes.Buffer
	w := archive.NewWriter(&backup, archive.Header{Format: archive.Format2, Totals: superblock.Totals{Keys: 1 << 20, ValueBytes: 1 << 40}})
	must(t, errors.Join(w.Add(archive.Record{Key: []byte("a"), Value: []byte("1")}), w.Finish()))
	for _, path := range []string{enginetest.Path(t), smallJournalVolume(t)} {
		opts := untorn.RestoreOptions{Size: untorn.MinVolumeSize, Logger: enginetest.Quiet}
		must(t, untorn.Restore(t.Context(), path, bytes.NewReader(backup.Bytes()), opts))
		wantEverything(t, enginetest.Open(t, path, untorn.Options{}), map[string]string{"a": "1"})
	}
}
