package untorn_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// deletesOf returns a batch whose records take just under this many bytes, and that stores nothing.
func deletesOf(recordBytes int64) *untorn.Batch {
	var b untorn.Batch
	for key := make([]byte, 4000); b.Size()+4100 < recordBytes; {
		b.Delete(key)
	}
	return &b
}

func TestLargeTransactionFitsANewVolumeAndItsRestoredCopy(t *testing.T) {
	const puts = 30_000
	opts := untorn.Options{MaxSize: 10 << 30}
	load := func(e *untorn.Engine) {
		must(t, e.Update(t.Context(), func(tx *untorn.Tx) (err error) {
			for n := 0; n < puts && err == nil; n++ {
				err = tx.Put(numbered(n), numbered(n))
			}
			return err
		}))
		if s := e.Stats(); s.Keys != puts || s.Space.Total > 64<<20 || s.MaxBatchBytes < 62<<20 {
			t.Errorf("%d keys in %d bytes, with a limit of %d", s.Keys, s.Space.Total, s.MaxBatchBytes)
		}
	}
	first := enginetest.Open(t, enginetest.Path(t), opts)
	load(first)
	var backup bytes.Buffer
	must(t, first.Backup(t.Context(), &backup))
	path := enginetest.Path(t)
	must(t, untorn.Restore(t.Context(), path, &backup, untorn.RestoreOptions{Logger: enginetest.Quiet}))
	load(enginetest.Open(t, path, opts))
}

func TestTheSameMaxSizeGivesTheSameBatchLimitWhateverTheHistory(t *testing.T) {
	const maxSize = 70 << 20
	want := enginetest.Open(t, enginetest.Path(t), untorn.Options{Size: maxSize}).Stats().MaxBatchBytes
	growTo := func(e *untorn.Engine, sizes ...int64) *untorn.Engine {
		for _, size := range sizes {
			must(t, e.Grow(t.Context(), untorn.GrowOptions{Size: size}))
		}
		return e
	}
	fresh := func() *untorn.Engine {
		_, e := growingDisk(t, maxSize)
		return e
	}
	for name, history := range map[string]func() *untorn.Engine{
		"new": fresh,
		"created near the limit": func() *untorn.Engine {
			return enginetest.Open(t, enginetest.Path(t), untorn.Options{Size: maxSize - 1<<20, MaxSize: maxSize})
		},
		"grown by hand": func() *untorn.Engine { return growTo(fresh(), 60<<20, maxSize-1<<20) },
		"filled to the limit": func() *untorn.Engine {
			e := fresh()
			wantError(t, putUntilRefused(e, 256<<10), untorn.ErrFull)
			return e
		},
		"grown for a smaller batch": func() *untorn.Engine {
			e := fresh()
			must(t, e.Apply(deletesOf(want/2)))
			return e
		},
	} {
		e := history()
		if got := e.Stats().MaxBatchBytes; got != want {
			t.Errorf("%s: the limit is %d, want %d", name, got, want)
		}
		if err := e.Apply(deletesOf(want)); err != nil || e.Stats().Space.Total > maxSize || e.Stats().MaxBatchBytes != want {
			t.Errorf("%s: the largest batch gives %v, and then %+v", name, err, e.Stats())
		}
	}
}

func TestBatchThatCannotFitMaxSizeIsRefusedBeforeAnyGrowth(t *testing.T) {
	disk, e := growingDisk(t, 64<<20)
	limit := e.Stats().MaxBatchBytes
	wantError(t, e.Apply(deletesOf(limit+8200)), untorn.ErrTooLarge, "MaxSize")

	values := deletesOf(limit * 3 / 4) // Its records alone would make the volume grow.
	for n := range 8 {
		values.Put(numbered(n), make([]byte, 8<<20))
	}
	wantError(t, e.Apply(values), untorn.ErrFull, "would not fit", "MaxSize")
	enginetest.Close(t, e)
	if disk.Size() != untorn.MinVolumeSize {
		t.Errorf("the file has grown to %d bytes", disk.Size())
	}
}

func TestBatchThatTheFileSystemHasNoJournalForCanBeSplit(t *testing.T) {
	disk, e := growingDisk(t, 1<<30)
	disk.SetRoom(19<<20, false)
	err := e.Apply(deletesOf(4 << 20))
	wantError(t, err, untorn.ErrFull, "file system", "split")
	wantError(t, err, untorn.ErrTooLarge)
	must(t, e.Apply(deletesOf(2<<20))) // There is room for the journal that it needs, and no more.
	disk.SetRoom(0, false)
	must(t, e.Apply(deletesOf(4<<20)))
}

func TestCancelledTransactionEndsTheGrowthOfItsJournal(t *testing.T) {
	disk, e := growingDisk(t, 1<<30)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	disk.Watch(func(op simdisk.Op) {
		if op.Kind == simdisk.Write && op.Offset >= untorn.MinVolumeSize {
			cancel()
		}
	})
	err := e.Update(ctx, func(tx *untorn.Tx) error {
		err := tx.Put(hot, hot)
		for range 1000 {
			err = errors.Join(err, tx.Delete(make([]byte, 4000)))
		}
		return err
	})
	wantError(t, err, context.Canceled)
	if s := e.Stats(); s.Keys != 0 || disk.Size() != untorn.MinVolumeSize {
		t.Errorf("%d keys are stored in %d bytes", s.Keys, disk.Size())
	}
}

func TestGrowthLogsAFewLines(t *testing.T) {
	disk := simdisk.New(t, simdisk.Config{File: true})
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{}))
	var log bytes.Buffer
	e := enginetest.Open(t, disk.Path(), untorn.Options{MaxSize: 1 << 40, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	for n, value := 0, make([]byte, 1<<20); n < 100; n++ {
		must(t, e.Put(numbered(n), value))
	}
	must(t, e.Grow(t.Context(), untorn.GrowOptions{Size: 200 << 20}))
	must(t, e.Close())
	if lines := strings.Count(log.String(), "has grown"); lines != 2 {
		t.Errorf("want a line at 64 MiB and one for the call of Grow, got:\n%s", &log)
	}
}
