package copytest

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

var (
	must     = enginetest.Must
	numbered = enginetest.Numbered
)

// backUp returns a backup of the changes since an earlier one, or a full one if that is nil.
func backUp(t *testing.T, e *untorn.Engine, earlier []byte) []byte {
	t.Helper()
	var opts untorn.BackupOptions
	var err error
	if earlier != nil {
		opts.Since, err = untorn.BackupPosition(bytes.NewReader(earlier))
		must(t, err)
	}
	var out bytes.Buffer
	_, err = e.BackupWith(t.Context(), &out, opts)
	must(t, err)
	return out.Bytes()
}

func restore(t *testing.T, path string, chain ...[]byte) error {
	var backups []io.Reader
	for _, link := range chain {
		backups = append(backups, bytes.NewReader(link))
	}
	return untorn.RestoreChain(t.Context(), path, backups, untorn.RestoreOptions{Assume: enginetest.AssumeAll, Logger: enginetest.Quiet})
}

func wantRestored(t *testing.T, want map[string]enginetest.Stored, chain ...[]byte) {
	t.Helper()
	path := enginetest.SmallJournalVolume(t)
	must(t, restore(t, path, chain...))
	enginetest.WantCopy(t, path, want)
}

// changeEveryWay needs the first 1,000 numbered keys.
func changeEveryWay(t *testing.T, e *untorn.Engine, round int) {
	t.Helper()
	first := round * 100
	must(t, e.Put(numbered(first), enginetest.Value(uint64(round), 5000)))
	must(t, e.Delete(numbered(first+1)))
	must(t, e.DeleteRange(numbered(first+10), numbered(first+30)))
	must(t, e.Put(numbered(first+20), nil))
	must(t, e.PutUntil(numbered(first+40), []byte("for a day"), time.Now().Add(24*time.Hour)))
	must(t, e.PutUntil(numbered(first+41), []byte("gone already"), time.Now().Add(-time.Hour)))
	must(t, e.DeleteRange(numbered(990-round), nil))
}

func TestEachPrefixOfAChainRestoresItsOwnMoment(t *testing.T) {
	path := enginetest.SmallJournalVolume(t)
	e := enginetest.Open(t, path, untorn.Options{})
	enginetest.PutNumbered(t, e, 1000, 1000, 0)
	chain := [][]byte{backUp(t, e, nil)}
	for round := range 4 {
		if round != 2 { // One link has no changes.
			changeEveryWay(t, e, round)
		}
		// A link may be made by another engine than the one that wrote, even a read-only one.
		enginetest.Close(t, e)
		e = enginetest.Open(t, path, untorn.Options{ReadOnly: round == 1})
		link := backUp(t, e, chain[len(chain)-1])
		if len(link) > 6000 {
			t.Errorf("link %d has %d bytes", round+1, len(link))
		}
		chain = append(chain, link)
		wantRestored(t, enginetest.AllStored(t, e), chain...)
	}
	wantRestored(t, enginetest.AllStored(t, e), chain[0], backUp(t, e, chain[0]))
}

func TestIncrementOfAVolumeFromAnEarlierRelease(t *testing.T) {
	path := enginetest.Path(t)
	must(t, os.WriteFile(path, enginetest.Unzipped(t, "../../../testdata/format2-closed.volume.gz"), 0o600))
	e := enginetest.Open(t, path, untorn.Options{ReadOnly: true})
	full := backUp(t, e, nil)
	enginetest.Close(t, e)
	e = enginetest.Open(t, path, untorn.Options{})
	must(t, e.Delete(enginetest.List(t, e, untorn.ListOptions{Limit: 1})[0].Key))
	increment := backUp(t, e, full)
	if len(increment) > 5000 {
		t.Errorf("one delete takes %d bytes", len(increment))
	}
	restored := enginetest.Path(t)
	must(t, restore(t, restored, full, increment))
	enginetest.WantCopy(t, restored, enginetest.AllStored(t, e))
}

func TestBrokenChainIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	e, other := enginetest.OpenFast(t, 0), enginetest.OpenFast(t, 0)
	next := func(e *untorn.Engine, earlier []byte) []byte {
		must(t, e.Put([]byte("key"), earlier))
		return backUp(t, e, earlier)
	}
	full := next(e, nil)
	first := next(e, full)
	second, foreign := next(e, first), next(other, next(other, nil))
	disk := enginetest.SimulatedVolume(t, 0)
	writes := disk.Counts().Writes
	for want, chain := range map[string][][]byte{
		"gap": {full, second}, "wrong order": {full, second, first}, "another volume": {full, foreign}, "no full backup": {first},
	} {
		missing := enginetest.Path(t)
		enginetest.WantError(t, restore(t, missing, chain...), untorn.ErrBrokenChain, want)
		enginetest.WantError(t, restore(t, disk.Path(), chain...), untorn.ErrBrokenChain, want)
		if _, err := os.Stat(missing); err == nil || disk.Counts().Writes != writes {
			t.Errorf("%s: the restore wrote something", want)
		}
	}

	enginetest.WantError(t, restore(t, disk.Path(), full, first, second[:len(second)-1]), untorn.ErrCorrupt, "backup 3", "cut short")
	enginetest.WantCopy(t, disk.Path(), nil)
}

func TestIncrementSinceAnotherVolumesBackupWritesNothing(t *testing.T) {
	e := enginetest.OpenFast(t, 0)
	enginetest.PutNumbered(t, e, 10, 10, 0)
	full := backUp(t, e, nil)
	since, err := untorn.BackupPosition(bytes.NewReader(full))
	must(t, err)
	var out bytes.Buffer
	_, err = enginetest.Restored(t, full).BackupWith(t.Context(), &out, untorn.BackupOptions{Since: since})
	enginetest.WantError(t, err, untorn.ErrExpired, "another volume")
	if out.Len() > 0 {
		t.Errorf("it wrote %d bytes", out.Len())
	}
}

func TestFormat1HasNoPositionAndNoExpiry(t *testing.T) {
	e := enginetest.OpenFast(t, 0)
	must(t, e.PutUntil([]byte("expired"), nil, time.Now().Add(-time.Hour)))
	var old bytes.Buffer
	_, err := e.BackupWith(t.Context(), &old, untorn.BackupOptions{Format: 1})
	must(t, err)
	_, err = untorn.BackupPosition(&old)
	enginetest.WantError(t, err, nil, "format 1", "make a full backup")

	must(t, e.PutUntil([]byte("session"), nil, time.Now().Add(time.Hour)))
	_, err = e.BackupWith(t.Context(), io.Discard, untorn.BackupOptions{Format: 1})
	enginetest.WantError(t, err, nil, `"session" has an expiry`)
}

// The small values grow before the large ones shrink, so halfway through the volume holds twice as much as at either end.
func TestNewVolumeHasRoomForTheMiddleOfAnIncrement(t *testing.T) {
	const keys, size = 40, 512 << 10
	e := enginetest.OpenFast(t, 64<<20)
	put := func(large, small int) {
		for n := range keys {
			must(t, e.Put(numbered(small+n), nil))
			must(t, e.Put(numbered(large+n), make([]byte, size)))
		}
	}
	put(keys, 0)
	full := backUp(t, e, nil)
	put(0, keys)
	path, increment := enginetest.Path(t), backUp(t, e, full)
	must(t, restore(t, path, full, increment))
	enginetest.WantCopy(t, path, enginetest.AllStored(t, e))

	t.Run("the size that a refusal names", func(t *testing.T) {
		restoreInto := func(size int64) error {
			backups := []io.Reader{bytes.NewReader(full), bytes.NewReader(increment)}
			return untorn.RestoreChain(t.Context(), enginetest.Path(t), backups,
				untorn.RestoreOptions{Size: size, Assume: enginetest.AssumeAll, Logger: enginetest.Quiet})
		}
		err := restoreInto(untorn.MinVolumeSize)
		enginetest.WantError(t, err, untorn.ErrFull, "a volume of ")
		_, advice, _ := strings.Cut(err.Error(), "a volume of ")
		var mib int64
		_, err = fmt.Sscanf(advice, "%d MiB", &mib)
		must(t, err)
		must(t, restoreInto(mib<<20))
	})
}

// Every later release must restore these two files, which have every kind of record. Neither they nor this test may change.
func TestBackupsOfFormat2Restore(t *testing.T) {
	full := enginetest.Unzipped(t, "../../../testdata/backup2-full.backup.gz")
	increment := enginetest.Unzipped(t, "../../../testdata/backup2-incremental.backup.gz")
	late := time.Date(2200, 1, 2, 3, 4, 5, 6, time.UTC)
	want := map[string]enginetest.Stored{"empty": {}, "expires": {Value: "in 2200", Expires: late}}
	for _, key := range []string{"\x00\xff", "deleted", "overwritten", "range/1", "range/2", "range0", "z/1"} {
		want[key] = enginetest.Stored{Value: "first " + key}
	}
	wantRestored(t, want, full)

	for _, key := range []string{"deleted", "range/1", "z/1"} {
		delete(want, key)
	}
	want["range/2"] = enginetest.Stored{Value: "again"}
	want["overwritten"] = enginetest.Stored{Value: "second", Expires: late}
	wantRestored(t, want, full, increment)
}
