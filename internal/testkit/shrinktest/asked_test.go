package shrinktest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	disk "github.com/untorn-kv/untorn/internal/disk/volume"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func TestShrinkGoesAsLowAsIsSafeOnAFullFileSystem(t *testing.T) {
	for _, c := range []struct{ size, keys, keep int }{{300, 100_000, 2}, {2500, 30_000, 2}, {40_000, 2000, 3}, {untorn.MaxValueSize, 6, 3}} {
		t.Run(fmt.Sprint(c.size), func(t *testing.T) {
			v := newVolume(t, growing)
			v.fill(0, c.keys, c.size)
			v.disk.SetRoom(v.disk.Size(), false)
			v.thin(c.keys, c.keep)
			var done, total int64
			must(t, v.Shrink(t.Context(), untorn.ShrinkOptions{Progress: func(d, t int64) { done, total = d, t }}))
			v.disk.SetRoom(0, false)
			enginetest.AwaitRest(t, v.Engine)
			s := v.Stats().Space
			t.Logf("%+v, after %d of %d bytes", s, done, total)
			if s.Total != v.disk.Size() || s.Free+s.Reclaimable > 6*mib+s.Live/16 || done == 0 {
				t.Errorf("a file of %d bytes has %+v, after moving %d bytes", v.disk.Size(), s, done)
			}
			v.check()
			v.fill(c.keys, c.keys+c.keys/4, c.size)
		})
	}
}

func TestShrinkMovesALargeValueThatLiesAcrossTheNewEnd(t *testing.T) {
	for before := 0; before <= 16; before += 4 {
		v := newVolume(t, untorn.Options{Size: 48 * mib})
		v.fill(0, before, mib)
		v.fill(100, 101, 15*mib)
		v.thin(before, 100)
		must(t, v.shrink(22*mib))
		v.check()
	}
}

func TestShrinkOfADeviceToASizeLetsTheDeviceBeReduced(t *testing.T) {
	const size = 30*mib + 4096
	v := volumeOn(t, simdisk.New(t, simdisk.Config{Size: 128 * mib}), 0, untorn.Options{})
	v.fill(0, 20_000, 5000)
	v.thin(20_000, 5)
	must(t, v.shrink(size+100))
	if total := v.Stats().Space.Total; total != size {
		t.Fatalf("the volume has %d bytes, want %d", total, size)
	}

	// No copy of the superblock from before the shrink is left for a salvage to go by.
	wiped := v.disk.Crash(0)
	wiped.Poke(0, make([]byte, 64<<10))
	report, _ := untorn.Salvage(t.Context(), wiped.Path(), untorn.SalvageOptions{}, func(_, _ []byte) error { return nil })
	if len(report.Damage) == 0 || report.Keys > int64(len(v.sizes)) {
		t.Errorf("a salvage finds %d keys of %d, and %d kinds of damage", report.Keys, len(v.sizes), len(report.Damage))
	}

	v.disk.SetSize(size)
	v.fill(20_000, 20_100, 5000)
	v.check()
	v.disk.SetSize(64 * mib)
	must(t, v.Grow(t.Context(), untorn.GrowOptions{}))
	v.fill(30_000, 35_000, 5000)
	v.check()
}

func TestShrinkRefusesWhatItCannotDoAndChangesNothing(t *testing.T) {
	v := newVolume(t, untorn.Options{Size: 256 * mib})
	v.fill(0, 40, mib)
	wantError(t, v.shrink(-1), nil, "at least 16 MiB", v.disk.Path())
	wantError(t, v.shrink(20*mib), nil, "four times the journal", fmt.Sprint(32*mib))
	wantError(t, v.shrink(40*mib), untorn.ErrFull, "need", "delete keys")
	must(t, v.shrink(1<<40))
	cancelled, cancel := context.WithCancel(t.Context())
	defer cancel()
	wantError(t, v.Shrink(cancelled, untorn.ShrinkOptions{Progress: func(_, _ int64) { cancel() }}), context.Canceled)
	if v.disk.Size() != 256*mib {
		t.Errorf("the file has %d bytes", v.disk.Size())
	}
	v.check()
	enginetest.Close(t, v.Engine)
	wantError(t, v.shrink(0), untorn.ErrClosed)
	v.Engine = enginetest.Open(t, v.disk.Path(), untorn.Options{ReadOnly: true})
	wantError(t, v.shrink(0), untorn.ErrReadOnly)
}

func TestShrinkNamesTheSnapshotThatKeepsTheTail(t *testing.T) {
	enginetest.HurryShrinks(t, 50*time.Millisecond)
	v := newVolume(t, untorn.Options{Size: 96 * mib})
	v.fill(0, 1200, 64<<10)
	v.thin(1200, 10)
	snapshot, err := v.Snapshot()
	must(t, err)
	wantError(t, v.shrink(0), nil, "still has", "snapshots")
	for n, size := range v.sizes {
		enginetest.WantValue(t, snapshot, keyOf(n), enginetest.Value(uint64(n), size))
	}
	must(t, snapshot.Close())
	must(t, v.shrink(0))
	if v.disk.Size() > 18*mib {
		t.Errorf("the file has %d bytes", v.disk.Size())
	}
	v.check()
}

func TestShrinkKeepsADamagedValueAndNamesIt(t *testing.T) {
	v := newVolume(t, untorn.Options{Size: 96 * mib, CacheBytes: -1})
	v.fill(0, 80, mib)
	v.thin(80, 8)
	var rotten int64
	for rotten = 60 * mib; len(v.sizes) == 10; rotten += mib / 2 {
		v.disk.Poke(rotten, []byte("rot"))
		for n := range v.sizes {
			if _, err := v.Get(keyOf(n)); errors.Is(err, untorn.ErrCorrupt) {
				delete(v.sizes, n)
				defer func() {
					must(t, v.Delete(keyOf(n)))
					must(t, v.shrink(0))
					v.check()
				}()
			}
		}
	}
	wantError(t, v.shrink(0), untorn.ErrCorrupt, "key ")
	if size := v.disk.Size(); size < rotten-mib/2 || size > rotten+2*mib {
		t.Errorf("the file has %d bytes, and the damage is at %d", size, rotten-mib/2)
	}
}

func TestCloseEndsAShrink(t *testing.T) {
	v := newVolume(t, untorn.Options{Size: 96 * mib})
	v.fill(0, 1200, 64<<10)
	v.thin(1200, 3)
	closed := make(chan error, 1)
	closeOnce := sync.OnceFunc(func() {
		go func() { closed <- v.Close() }()
		enginetest.Eventually(t, "Close", func() bool { return errors.Is(v.Delete([]byte("none")), untorn.ErrClosed) })
	})
	wantError(t, v.Shrink(t.Context(), untorn.ShrinkOptions{Progress: func(_, _ int64) { closeOnce() }}), untorn.ErrClosed)
	must(t, <-closed)
	v.Engine = enginetest.Open(t, v.disk.Path(), untorn.Options{})
	v.check()
}

// The file is a real one, so that the checks of its length and of its extents race with the truncation.
func TestShrinksAndGrowthsRaceBesideWritersAndReaders(t *testing.T) {
	usual := disk.RecheckInterval
	disk.RecheckInterval = time.Millisecond
	t.Cleanup(func() { disk.RecheckInterval = usual })
	path := enginetest.Path(t)
	e := enginetest.Open(t, path, untorn.Options{MaxSize: 1 << 30, Assume: enginetest.AssumeAll})
	mode := e.Mode()
	var done atomic.Bool
	var beside sync.WaitGroup
	repeat := func(work func(n int) error) {
		beside.Go(func() {
			for n := 0; !done.Load(); n++ {
				if err := work(n); err != nil {
					t.Error(err)
					return
				}
				time.Sleep(time.Millisecond)
			}
		})
	}
	repeat(func(n int) error { return e.Put(keyOf(n%500), enginetest.Value(uint64(n%500), 3000)) })
	repeat(func(int) error { enginetest.Verify(t, e); time.Sleep(20 * time.Millisecond); return nil })
	repeat(func(int) error {
		if facts, err := contract.Gather(path); err == nil && facts.File != nil && len(facts.File.Flaws) > 0 {
			return fmt.Errorf("the file has flaws: %+v", facts.File.Flaws)
		}
		return nil
	})
	repeat(func(int) error {
		time.Sleep(200 * time.Millisecond)
		return e.Scrub(t.Context(), untorn.ScrubOptions{})
	})
	// These batches need more than the shortest journal, and more room than a shrink leaves.
	repeat(func(int) error {
		var b untorn.Batch
		for i := range 400 {
			b.Put(append(make([]byte, 4000), keyOf(i)...), make([]byte, 50_000))
		}
		time.Sleep(100 * time.Millisecond)
		return errors.Join(e.Apply(&b), e.DeleteRange([]byte{0, 0, 0, 0}, []byte{0, 0, 0, 1}))
	})
	for shrinks := 0; shrinks < 5 && !t.Failed(); {
		before := e.Stats().Space.Total
		must(t, e.Shrink(t.Context(), untorn.ShrinkOptions{}))
		if e.Stats().Space.Total < before {
			shrinks++
		}
		time.Sleep(10 * time.Millisecond)
	}
	done.Store(true)
	beside.Wait()
	if s := e.Stats(); s.Failed || s.RefusedFull > 0 || s.Mode != mode {
		t.Errorf("failed is %v, with %d refusals, in mode %v after %v", s.Failed, s.RefusedFull, s.Mode, mode)
	}
	enginetest.Close(t, e)
	info, err := os.Stat(path)
	must(t, err)
	if total := e.Stats().Space.Total; info.Size() != total {
		t.Errorf("a file of %d bytes has a volume of %d", info.Size(), total)
	}
}

func TestShrinkOfAVolumeThatIsMostlyIndexReachesTheSizeThatItsErrorNames(t *testing.T) {
	const keys, keyBytes = 8000, 2000
	disk := simdisk.New(t, simdisk.Config{File: true, Size: 128 * mib})
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{Size: 128 * mib, JournalSize: mib}))
	v := &volume{Engine: enginetest.Open(t, disk.Path(), untorn.Options{}), t: t, disk: disk}
	for from := 0; from < keys; from += 200 {
		v.batches(from, from+200, func(b *untorn.Batch, n int) int {
			b.Put(enginetest.Value(uint64(n), keyBytes), nil)
			return 0
		})
	}
	err := v.shrink(16 * mib)
	wantError(t, err, untorn.ErrFull, "reserve need ")
	var need int64
	_, figures, _ := strings.Cut(err.Error(), "reserve need ")
	_, err = fmt.Sscan(figures, &need)
	must(t, err)
	// The room for a rewrite of the whole index would double the size.
	if index := v.Stats().Space.Index; need > index+14*mib {
		t.Errorf("an index of %d bytes is said to need %d", index, need)
	}
	must(t, v.shrink(need))
	if size := disk.Size(); size != need {
		t.Errorf("the file has %d bytes, want %d", size, need)
	}
}
