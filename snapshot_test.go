package untorn_test

import (
	"bytes"
	"errors"
	"runtime"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func snapshotOf(t *testing.T, e *untorn.Engine) *untorn.Snapshot {
	t.Helper()
	s, err := e.Snapshot()
	must(t, err)
	return s
}

// wantRound checks that a scan gives exactly what putNumbered stored. It calls meanwhile after each item.
func wantRound(t *testing.T, r untorn.Reader, keys, size, round int, meanwhile func(n int)) {
	t.Helper()
	n := 0
	for item, err := range r.Scan(untorn.ScanOptions{}) {
		must(t, err)
		if !bytes.Equal(item.Key, numbered(n)) || !bytes.Equal(item.Value, enginetest.Value(uint64(round*keys+n), size)) {
			t.Fatalf("item %d is %q with %d bytes, and not of round %d", n, item.Key, len(item.Value), round)
		}
		meanwhile(n)
		n++
	}
	if n != keys {
		t.Fatalf("%d items, want %d", n, keys)
	}
}

func TestSnapshotKeepsItsMomentThroughChurnThatReusesEveryOtherBlock(t *testing.T) {
	const keys, size = 3000, 300
	for name, indexBytes := range map[string]int64{"index in memory": 0, "index evicted": 1} {
		t.Run(name, func(t *testing.T) {
			e := enginetest.Open(t, smallJournalVolume(t), untorn.Options{IndexBytes: indexBytes})
			var snapshots []*untorn.Snapshot
			for round := 0; e.Stats().BytesWritten < 24<<20; round++ {
				putNumbered(t, e, keys, size, round)
				if round < 3 {
					snapshots = append(snapshots, snapshotOf(t, e))
				}
				must(t, e.DeleteRange(numbered(round*10), numbered(round*100+5)))
				must(t, e.Put(numbered(keys+round), nil))
				must(t, e.Delete(numbered(keys+round)))
			}
			if s := e.Stats(); s.Snapshots != 3 || s.OldestSnapshotAge <= 0 || s.HeldBytes < 3*keys*size || s.HeldBytes > 6<<20 {
				t.Errorf("%d snapshots of age %v hold %d bytes", s.Snapshots, s.OldestSnapshotAge, s.HeldBytes)
			}
			for round, s := range snapshots {
				wantRound(t, s, keys, size, round, func(int) {})
				wantValue(t, s, numbered(7), enginetest.Value(uint64(round*keys+7), size))
				must(t, s.Close())
				wantEveryReadToFail(t, s, untorn.ErrEnded)
				wantError(t, s.Close(), untorn.ErrEnded)
			}
			if s := e.Stats(); s.Snapshots != 0 || s.OldestSnapshotAge != 0 || s.HeldBytes != 0 {
				t.Errorf("after their end, %d snapshots of age %v hold %d bytes", s.Snapshots, s.OldestSnapshotAge, s.HeldBytes)
			}
		})
	}
}

func TestForgottenSnapshotExpiresBeforeAPutIsRefused(t *testing.T) {
	enginetest.LosePatience(t)
	for _, size := range []int{1000, 64 << 10} {
		e, _ := onSimulatedDisk(t, untorn.Options{})
		keys := 10 << 20 / size
		putNumbered(t, e, keys, size, 0)
		s := snapshotOf(t, e)
		putNumbered(t, e, keys, size, 1)
		wantEveryReadToFail(t, s, untorn.ErrExpired)
		wantError(t, second(s.Get(hot)), untorn.ErrExpired, "close snapshots sooner")
		if stats := e.Stats(); stats.ExpiredSnapshots != 1 || stats.Snapshots != 0 || stats.RefusedFull != 0 {
			t.Errorf("%d expired, %d are open and %d writes were refused", stats.ExpiredSnapshots, stats.Snapshots, stats.RefusedFull)
		}
		must(t, s.Close())
	}
}

func TestSnapshotShowsNoWriteThatIsNotDurableAndOutlivesNoEngine(t *testing.T) {
	e, disk := onSimulatedDisk(t, untorn.Options{})
	warmUp(t, e)
	release := holdWrites(t, disk)
	pending := e.PutAsync(hot, nil)
	s := snapshotOf(t, e)
	release(simdisk.Fault{})
	must(t, pending.Wait())
	wantError(t, second(s.Get(hot)), untorn.ErrNotFound)
	must(t, e.Close())
	wantEveryReadToFail(t, s, untorn.ErrClosed)
	wantError(t, second(e.Snapshot()), untorn.ErrClosed)
	must(t, s.Close())
}

func TestClosingASnapshotUnderItsReadersGivesRightBytesOrAnError(t *testing.T) {
	const keys, size = 500, 5000
	e, _ := onSimulatedDisk(t, untorn.Options{IndexBytes: 1})
	for round := range 10 {
		putNumbered(t, e, keys, size, round)
		s := snapshotOf(t, e)
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				for n := 0; ; n = (n + 1) % keys {
					value, err := s.Get(numbered(n))
					if errors.Is(err, untorn.ErrEnded) {
						return
					}
					if err != nil || !bytes.Equal(value, enginetest.Value(uint64(round*keys+n), size)) {
						t.Errorf("key %d has %d bytes, %v", n, len(value), err)
						return
					}
				}
			})
		}
		putNumbered(t, e, keys, size, 100)
		must(t, s.Close())
		wg.Wait()
	}
}

func TestScanSeesOneMomentWhileItsBodyRewritesAVolumeThatHasNoRoomForTwo(t *testing.T) {
	const keys, size = 700, 16 << 10
	e, _ := onSimulatedDisk(t, untorn.Options{})
	putNumbered(t, e, keys, size, 0)
	wantRound(t, e, keys, size, 0, func(n int) {
		must(t, e.Put(numbered(n), make([]byte, size)))
		must(t, e.Put(numbered(keys+n%3), nil))
		if n == 0 {
			must(t, e.DeleteRange(numbered(keys-20), numbered(keys)))
		}
	})
}

func TestScanMergesNeighboursAndStopsWithItsLoop(t *testing.T) {
	const keys, size = 10000, 1000
	e, disk := onSimulatedDisk(t, untorn.Options{})
	putNumbered(t, e, keys, size, 0)
	must(t, e.Close())
	e = enginetest.Open(t, disk.Path(), untorn.Options{ReadOnly: true})
	before := disk.Counts().Reads
	wantRound(t, e, keys, size, 0, func(int) {})
	if reads := disk.Counts().Reads - before; reads > keys/10 {
		t.Errorf("%d values in key order took %d reads", keys, reads)
	}
	for stopAt, most := range map[int]uint64{0: 32 << 10, 1000: 8 << 20} {
		goroutines, before, n := runtime.NumGoroutine(), e.Stats().BytesRead, 0
		for _, err := range e.Scan(untorn.ScanOptions{}) {
			must(t, err)
			if n == stopAt {
				break
			}
			n++
		}
		if s := e.Stats(); s.BytesRead-before > most || s.Snapshots != 0 {
			t.Errorf("a break at %d came after %d bytes, and left %d views", stopAt, s.BytesRead-before, s.Snapshots)
		}
		eventually(t, "the readers are gone", func() bool { return runtime.NumGoroutine() <= goroutines })
	}
}

func TestScanGoesOnPastADamagedValue(t *testing.T) {
	disk := simdisk.New(t, simdisk.Config{})
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{}))
	e, err := untorn.Open(disk.Path(), untorn.Options{Logger: enginetest.Quiet})
	must(t, err)
	defer e.Close()
	putNumbered(t, e, 50, 1000, 0)
	disk.FlipBit(int64(bytes.Index(disk.Peek(0, int(disk.Size())), enginetest.Value(20, 1000))), 0)
	n := 0
	for item, err := range e.Scan(untorn.ScanOptions{}) {
		if !bytes.Equal(item.Key, numbered(n)) || (n == 20) != errors.Is(err, untorn.ErrCorrupt) || (err == nil) != (item.Value != nil) {
			t.Errorf("item %d is %q with %d bytes, %v", n, item.Key, len(item.Value), err)
		}
		n++
	}
	if n != 50 {
		t.Errorf("%d items", n)
	}
	wantError(t, firstError(e.Scan(untorn.ScanOptions{Limit: -1})), nil, "limit")
	wantError(t, firstError(e.Scan(untorn.ScanOptions{End: []byte{}})), untorn.ErrEmptyKey)
}

func TestExpiredSnapshotDoesNotPassForAFullDisk(t *testing.T) {
	enginetest.LosePatience(t)
	const keys, size = 160, 64 << 10
	e, _ := onSimulatedDisk(t, untorn.Options{})
	putNumbered(t, e, keys, size, 0)
	s := snapshotOf(t, e)
	putNumbered(t, e, keys, size, 1)
	if _, err := s.Get(numbered(0)); !errors.Is(err, untorn.ErrExpired) || errors.Is(err, untorn.ErrFull) {
		t.Errorf("got %v, want an error that matches ErrExpired and not ErrFull", err)
	}
	must(t, s.Close())
}
