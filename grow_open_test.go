package untorn_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// growingDisk returns an engine on a simulated file that may grow to limit.
func growingDisk(t *testing.T, limit int64) (*simdisk.Disk, *untorn.Engine) {
	t.Helper()
	disk := simdisk.New(t, simdisk.Config{File: true})
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{}))
	return disk, enginetest.Open(t, disk.Path(), untorn.Options{MaxSize: limit})
}

// putUntilRefused stores values of zeros under new keys, and returns the first error.
func putUntilRefused(e *untorn.Engine, size int) error {
	for n, value := int(e.Stats().Keys), make([]byte, size); ; n++ {
		if err := e.Put(numbered(n), value); err != nil {
			return err
		}
	}
}

func awaitSize(t *testing.T, e *untorn.Engine, moreThan int64) {
	t.Helper()
	for start := time.Now(); e.Stats().Space.Total <= moreThan; time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("the volume still has %d bytes", moreThan)
		}
	}
}

func wantFileSize(t *testing.T, path string, want int64) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	if info.Size() != want {
		t.Fatalf("the file has %d bytes, want %d", info.Size(), want)
	}
}

func TestAVolumeStartsSmallAndGrowsBesideWritersAndReaders(t *testing.T) {
	const writers, puts, size = 50, 40, 20_000
	untorn.RecheckOften(t)
	path := enginetest.Path(t)
	e, err := untorn.Open(path, untorn.Options{MaxSize: 1 << 40, Assume: enginetest.AssumeAll, Logger: enginetest.Quiet})
	must(t, err)
	defer e.Close()
	wantFileSize(t, path, untorn.MinVolumeSize)
	mode := e.Mode()

	var writing, looking sync.WaitGroup
	var done atomic.Bool
	for w := range writers {
		writing.Go(func() {
			for n := w * puts; n < (w+1)*puts; n++ {
				value := enginetest.Value(uint64(n), size)
				err := e.Put(numbered(n), value)
				if got, getErr := e.Get(numbered(n)); err != nil || !bytes.Equal(got, value) {
					t.Errorf("key %d: put: %v, get: %v", n, err, getErr)
					return
				}
			}
		})
	}
	for _, look := range []func() error{
		func() error { return e.Backup(t.Context(), io.Discard) },
		func() error { enginetest.Verify(t, e); return nil },
		func() error { return noFlaws(path) },
	} {
		looking.Go(func() {
			for ; !done.Load(); time.Sleep(time.Millisecond) {
				if err := look(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	writing.Wait()
	done.Store(true)
	looking.Wait()

	s := e.Stats()
	if s.Space.Total > 2*s.ValueBytes || s.RefusedFull > 0 || s.Mode != mode {
		t.Errorf("%d bytes hold %d, with %d refusals, in mode %v after %v", s.Space.Total, s.ValueBytes, s.RefusedFull, s.Mode, mode)
	}
	if p := s.Space; p.Journal+p.Live+p.Index+p.Reclaimable+p.Reserve+p.Free != p.Total {
		t.Errorf("the parts do not add up: %+v", p)
	}
	enginetest.Close(t, e)
	wantFileSize(t, path, e.Stats().Space.Total)
	wantValue(t, enginetest.Open(t, path, untorn.Options{ReadOnly: true}), numbered(writers*puts-1), enginetest.Value(writers*puts-1, size))
}

// noFlaws is what another program's check of the contract would find in a file.
func noFlaws(path string) error {
	if facts, err := contract.Gather(path); err == nil && facts.File != nil && len(facts.File.Flaws) > 0 {
		return fmt.Errorf("the file has flaws: %+v", facts.File.Flaws)
	}
	return nil
}

func TestGrowthComesAheadOfNeedAndThenRests(t *testing.T) {
	disk, e := growingDisk(t, 1<<30)
	for n := 0; e.Stats().Space.Free >= 4<<20 && e.Stats().Space.Total == untorn.MinVolumeSize; n++ {
		must(t, e.Put(numbered(n), make([]byte, 64<<10)))
	}
	awaitSize(t, e, untorn.MinVolumeSize)
	enginetest.Close(t, e)
	if disk.Size() != 20<<20 {
		t.Errorf("the file has %d bytes, want one step of a quarter", disk.Size())
	}
}

func TestTheLargestValueGoesIntoTheSmallestGrowingVolume(t *testing.T) {
	_, e := growingDisk(t, 64<<20)
	value := enginetest.Value(1, untorn.MaxValueSize)
	must(t, e.Put([]byte("large"), value))
	wantValue(t, e, []byte("large"), value)
}

func TestErrFullComesOnlyAtTheLimit(t *testing.T) {
	for _, limit := range []int64{16 << 20, 33<<20 + 4096, 100 << 20} {
		_, e := growingDisk(t, limit)
		wantError(t, putUntilRefused(e, 64<<10), untorn.ErrFull, "MaxSize", fmt.Sprint(limit))
		s := e.Stats()
		if s.Space.Total != limit || s.ValueBytes < limit*88/100 {
			t.Errorf("full with %d bytes live in %d, under a limit of %d", s.ValueBytes, s.Space.Total, limit)
		}
		must(t, e.Grow(t.Context(), untorn.GrowOptions{Size: limit + 2<<20}))
		must(t, e.Put([]byte("more"), make([]byte, 1<<19)))
	}
}

func TestAFullFileSystemIsNamedAndGrowthResumes(t *testing.T) {
	const room = 27<<20 + 4096
	for _, showsLate := range []bool{false, true} {
		disk, e := growingDisk(t, 48<<20)
		disk.SetRoom(room, showsLate)
		err := putUntilRefused(e, 64<<10)
		wantError(t, err, untorn.ErrFull, "the file system is full")
		wantError(t, err, syscall.ENOSPC)
		wantError(t, e.Grow(t.Context(), untorn.GrowOptions{Size: 40 << 20}), syscall.ENOSPC)
		if s := e.Stats(); s.Failed || s.Space.Total < room-2<<20 {
			t.Fatalf("failed is %v, at %d bytes of the %d there is room for", s.Failed, s.Space.Total, room)
		}
		must(t, e.Put(numbered(0), make([]byte, 64<<10)))
		enginetest.Verify(t, e)

		disk.SetRoom(0, false)
		wantError(t, putUntilRefused(e, 64<<10), untorn.ErrFull, "MaxSize")
	}
}

func TestASnapshotMakesTheVolumeGrowAndDoesNotExpire(t *testing.T) {
	enginetest.LosePatience(t)
	_, e := growingDisk(t, 64<<20)
	for n := range 10 {
		must(t, e.Put(numbered(n), bytes.Repeat([]byte{1}, 1<<20)))
	}
	overwrite := sync.OnceFunc(func() {
		for n := range 10 {
			must(t, e.Put(numbered(n), make([]byte, 1<<20)))
		}
	})
	report, err := e.Verify(t.Context(), untorn.VerifyOptions{Progress: func(_, _ int64) { overwrite() }})
	if err != nil || len(report.Damage) > 0 || e.Stats().Space.Total == untorn.MinVolumeSize {
		t.Fatalf("got %+v and %v, at %d bytes", report, err, e.Stats().Space.Total)
	}
}

func TestMaxSizeIsChecked(t *testing.T) {
	path := enginetest.Path(t)
	for words, opts := range map[string]untorn.Options{
		"at least 16 MiB":    {MaxSize: 1 << 20},
		"-1 bytes":           {MaxSize: -1},
		"less than the Size": {MaxSize: 16 << 20, Size: 17 << 20},
		"no such file":       {MaxSize: 16 << 20, ReadOnly: true},
	} {
		_, err := untorn.Open(path, opts)
		wantError(t, err, nil, words)
	}
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a refused Open left a file: %v", err)
	}
}

func TestMaxSizeLeavesADeviceAlone(t *testing.T) {
	disk := simdisk.New(t, simdisk.Config{Size: 32 << 20})
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{Size: 16 << 20}))
	e := enginetest.Open(t, disk.Path(), untorn.Options{MaxSize: 32 << 20})
	wantError(t, putUntilRefused(e, 1<<20), untorn.ErrFull, "grow the volume")
	must(t, e.Grow(t.Context(), untorn.GrowOptions{}))
	must(t, e.Put([]byte("more"), make([]byte, 8<<20)))
}

func TestGrowAnOpenFile(t *testing.T) {
	path := enginetest.Path(t)
	e := enginetest.Open(t, path, untorn.Options{})
	want := fillToGrow(t, e)
	grow := func(size int64) error { return e.Grow(t.Context(), untorn.GrowOptions{Size: size}) }
	wantError(t, grow(untorn.MinVolumeSize-4096), nil, "cannot shrink", path)
	wantError(t, grow(-1), nil, "cannot shrink")
	wantError(t, grow(0), nil, "already fills")
	wantError(t, grow(1<<62), nil, "128 TiB")
	must(t, grow(untorn.MinVolumeSize))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	wantError(t, e.Grow(ctx, untorn.GrowOptions{Size: 40 << 20, Progress: func(_, _ int64) { cancel() }}), context.Canceled)
	wantFileSize(t, path, untorn.MinVolumeSize)

	must(t, grow(20<<20+100))
	must(t, os.Truncate(path, 48<<20))
	must(t, grow(0))
	must(t, noFlaws(path))
	if s := e.Stats(); s.FormatVersion != 3 {
		t.Errorf("format %d, though the journal has moved", s.FormatVersion)
	}
	enginetest.Close(t, e)
	wantError(t, grow(64<<20), untorn.ErrClosed)
	wantGrown(t, path, 48<<20, want)
	e = enginetest.Open(t, path, untorn.Options{ReadOnly: true})
	wantError(t, grow(64<<20), untorn.ErrReadOnly)
}

func TestCloseEndsAGrowth(t *testing.T) {
	disk, e := growingDisk(t, 0)
	closed := make(chan error, 1)
	closeOnce := sync.OnceFunc(func() { go func() { closed <- e.Close() }() })
	err := e.Grow(t.Context(), untorn.GrowOptions{Size: 1 << 40, Progress: func(_, _ int64) { closeOnce() }})
	wantError(t, err, untorn.ErrClosed)
	must(t, <-closed)
	if disk.Size() != untorn.MinVolumeSize {
		t.Errorf("the file keeps %d bytes", disk.Size())
	}
}

func TestTheBatchLimitGrowsWithTheVolume(t *testing.T) {
	const size = 1 << 30
	var b untorn.Batch
	for n := range 2048 {
		b.Put(append(numbered(n), make([]byte, 4080)...), nil)
	}
	for _, closed := range []bool{false, true} {
		disk := simdisk.New(t, simdisk.Config{})
		must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{}))
		e := enginetest.Open(t, disk.Path(), untorn.Options{})
		wantError(t, e.Apply(&b), untorn.ErrTooLarge, "grow the volume")
		disk.SetSize(size)
		if closed {
			enginetest.Close(t, e)
			must(t, untorn.Grow(t.Context(), disk.Path(), untorn.GrowOptions{}))
			e = enginetest.Open(t, disk.Path(), untorn.Options{})
		} else {
			must(t, e.Grow(t.Context(), untorn.GrowOptions{}))
		}
		must(t, e.Apply(&b))
		if s := enginetest.Open(t, disk.Crash(0).Path(), untorn.Options{}).Stats(); s.Keys != int64(b.Len()) || s.Space.Total != size {
			t.Errorf("after a crash, %d keys in %d bytes", s.Keys, s.Space.Total)
		}
	}
}
