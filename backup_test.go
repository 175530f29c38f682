package untorn_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

func backupOf(tb testing.TB, e *untorn.Engine) []byte {
	tb.Helper()
	var out bytes.Buffer
	must(tb, e.Backup(tb.Context(), &out))
	return out.Bytes()
}

// Each batch moves a counter on, and replaces a window of keys that depend on it, so
// the counter in a backup says exactly what else must be there.
func TestBackupUnderBatchesIsOnePointInTime(t *testing.T) {
	const window = 300
	value := func(step int) []byte { return enginetest.Value(uint64(step), step%7*900) }
	e := enginetest.Open(t, smallJournalVolume(t), untorn.Options{IndexBytes: 1})
	var begun, acknowledged atomic.Int64
	var writer sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for step := 1; ctx.Err() == nil && !t.Failed(); step++ {
			var b untorn.Batch
			b.Put([]byte("a counter"), binary.BigEndian.AppendUint64(nil, uint64(step)))
			b.DeleteRange(numbered(0), numbered(max(0, step-window+1)))
			b.Put(numbered(step), value(step))
			begun.Add(1)
			if err := e.Apply(&b); err != nil {
				t.Error(err)
			}
			acknowledged.Add(1)
		}
	})
	for range testenv.Scale(6) {
		earliest := acknowledged.Load() + 100
		eventually(t, "more batches", func() bool { return acknowledged.Load() >= earliest })
		backup := backupOf(t, e)
		latest, r := begun.Load(), restored(t, backup)
		counter, err := r.Get([]byte("a counter"))
		must(t, err)
		step, want := int(binary.BigEndian.Uint64(counter)), map[string]string{"a counter": string(counter)}
		if int64(step) < earliest || int64(step) > latest {
			t.Fatalf("the backup is of step %d, but ran from %d to %d", step, earliest, latest)
		}
		for n := max(1, step-window+1); n <= step; n++ {
			want[string(numbered(n))] = string(value(n))
		}
		wantEverything(t, r, want)
	}
}

// etcd-io/bbolt 850: a long backup blocked writers.
func TestStalledBackupBlocksNoWriter(t *testing.T) {
	const keys = 6000
	for name, indexBytes := range map[string]int64{"index in memory": 0, "index evicted": 1} {
		t.Run(name, func(t *testing.T) {
			e := enginetest.Open(t, smallJournalVolume(t), untorn.Options{IndexBytes: indexBytes})
			putNumbered(t, e, keys, 300, 0)
			var backups []*stalledBackup
			var wants []map[string]string
			for round := 1; round <= 12; round++ { // They go through every free block.
				if round <= 2 {
					wants, backups = append(wants, everything(t, e)), append(backups, stallBackup(t.Context(), t, e))
					must(t, e.Checkpoint()) // This gives blocks to blobs that the backup shares.
				}
				must(t, e.DeleteRange(numbered(round*100), numbered(round*400)))
				putNumbered(t, e, keys, 300, round)
			}
			if s := e.Stats(); s.Checkpoints < 8 || s.BytesWritten < uint64(s.Space.Total) {
				t.Fatalf("only %d checkpoints and %d bytes passed the backups", s.Checkpoints, s.BytesWritten)
			}
			enginetest.Verify(t, e)
			for i, b := range backups {
				must(t, b.Finish())
				wantEverything(t, restored(t, b.Out.Bytes()), wants[i])
			}
		})
	}
}

func TestStalledBackupExpiresBeforeAPutIsRefusedForItsSake(t *testing.T) {
	enginetest.LosePatience(t)
	e := enginetest.Open(t, smallJournalVolume(t), untorn.Options{IndexBytes: 1})
	keys := fill(t, e, enginetest.Value(1, 4096))
	b := stallBackup(t.Context(), t, e)
	wantError(t, e.Put([]byte("large"), make([]byte, 1<<20)), untorn.ErrFull)
	if s := e.Stats(); s.Snapshots != 1 || s.ExpiredSnapshots != 0 {
		t.Fatalf("%d are open and %d have expired, though that could make no room", s.Snapshots, s.ExpiredSnapshots)
	}
	for n := range keys / 2 {
		must(t, e.Delete(numbered(2*n)))
	}
	must(t, e.Put([]byte("large"), make([]byte, 1<<20)))
	err := b.Finish()
	wantError(t, err, untorn.ErrExpired, "writers", "checkpoint", "make room")
	if errors.Is(err, untorn.ErrFull) {
		t.Errorf("an expired backup passes for a full disk: %v", err)
	}
}

func TestInterruptedBackupIsNoBackup(t *testing.T) {
	for _, want := range []error{untorn.ErrClosed, context.Canceled} {
		e := enginetest.Open(t, smallJournalVolume(t), untorn.Options{})
		putNumbered(t, e, 2000, 1000, 0)
		ctx, cancel := context.WithCancel(t.Context())
		b := stallBackup(ctx, t, e)
		if want == untorn.ErrClosed { //nolint:errorlint // it is the table's own value
			must(t, e.Close())
		} else {
			cancel()
		}
		wantError(t, b.Finish(), want)
		cancel()
		wantError(t, restoreQuietly(t.Context(), smallJournalVolume(t), &b.Out), untorn.ErrCorrupt, "cut short")
	}
}

func TestBackupReturnsItsWritersError(t *testing.T) {
	for _, keys := range []int{0, 2000} {
		e := enginetest.Open(t, smallJournalVolume(t), untorn.Options{})
		putNumbered(t, e, keys, 1000, 0)
		r, w := io.Pipe()
		must(t, r.Close())
		wantError(t, e.Backup(t.Context(), w), io.ErrClosedPipe)
	}
}

// Tools such as restic and borg can then store the unchanged parts of two backups once.
func TestUnchangedRecordsKeepTheirBytesFromOneBackupToTheNext(t *testing.T) {
	const keys, size = 5000, 100
	e := openFast(t, 32<<20)
	putNumbered(t, e, keys, size, 0)
	before := recordsOf(t, backupOf(t, e))
	recordBytes := len(before) / keys
	must(t, e.Put(numbered(0), []byte("changed")))
	must(t, e.Delete(numbered(keys/2)))
	after := recordsOf(t, backupOf(t, e))
	unchanged := slices.Concat(before[recordBytes:keys/2*recordBytes], before[(keys/2+1)*recordBytes:])
	if !bytes.HasSuffix(after, unchanged) || len(after) > len(unchanged)+recordBytes {
		t.Error("records changed whose keys did not")
	}
}

func TestBackupOptionsAreChecked(t *testing.T) {
	e := openFast(t, 16<<20)
	var somewhere untorn.Position
	must(t, somewhere.UnmarshalBinary([]byte("0123456789abcdef")))
	for want, opts := range map[string]untorn.BackupOptions{"no backup format 3": {Format: 3}, "cannot be incremental": {Format: 1, Since: somewhere}} {
		var out bytes.Buffer
		if _, err := e.BackupWith(t.Context(), &out, opts); err == nil || !strings.Contains(err.Error(), want) || out.Len() > 0 {
			t.Errorf("%+v: wrote %d bytes, %v", opts, out.Len(), err)
		}
	}
}
