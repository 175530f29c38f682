package livenesstest

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// deleteThreeInFour leaves the blocks of the first keys sparse.
func deleteThreeInFour(t *testing.T, e *untorn.Engine, keys int) {
	t.Helper()
	var b untorn.Batch
	for n := range keys {
		if n%4 > 0 {
			b.Delete(enginetest.Numbered(n))
		}
	}
	must(t, e.Apply(&b))
}

// finishes says whether do returns, within a time that only a deadlock takes.
func finishes(do func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	select {
	case <-done:
		return true
	case <-time.After(20 * time.Second):
		return false
	}
}

func TestMoverRestsWhereLongKeysLetItGainNothing(t *testing.T) {
	keys, keyBytes := 17_000, 320
	if testing.Short() {
		keys, keyBytes = 10_000, 320
	}
	e := enginetest.Open(t, enginetest.SimulatedVolume(t, 0).Path(), untorn.Options{})
	for n := 0; n < keys; n += 12 {
		var b untorn.Batch
		for i := range 12 {
			b.Put(fmt.Appendf(nil, "%0*d", keyBytes, n+i), make([]byte, datazone.MaxInlineBytes+1))
		}
		must(t, e.Apply(&b))
	}
	enginetest.AwaitRest(t, e)
	if e.Stats().Moves == 0 {
		t.Error("the mover never ran, so this shows nothing")
	}
}

func TestAsMuchFitsAfterAStalledBackupAsWithNone(t *testing.T) {
	enginetest.LosePatience(t)
	fitted := map[bool]int{}
	for _, backup := range []bool{false, true} {
		e := enginetest.Open(t, enginetest.SimulatedVolume(t, 0).Path(), untorn.Options{})
		keys := enginetest.Fill(t, e, enginetest.Value(1, 1000))
		put := func() bool {
			err := e.Put(enginetest.Numbered(-1-fitted[backup]), make([]byte, 256<<10))
			if err != nil {
				enginetest.WantError(t, err, untorn.ErrFull)
				return false
			}
			fitted[backup]++
			return true
		}
		var b *enginetest.StalledBackup
		if backup {
			b = enginetest.StallBackup(t.Context(), t, e)
		}
		deleteThreeInFour(t, e, keys)
		put()
		if backup {
			_ = b.Finish() // It may have expired.
		}
		for put() {
		}
	}
	// Where the mover's batches happen to end decides the last few blocks.
	if fitted[true] < fitted[false]-1 || fitted[false] < 40 {
		t.Errorf("%d values fit after a backup, and %d with none", fitted[true], fitted[false])
	}
}

func TestMoverWaitsForAStalledBackupAndThenGoesOn(t *testing.T) {
	const keys = 12_500
	e := enginetest.Open(t, enginetest.SimulatedVolume(t, 0).Path(), untorn.Options{})
	enginetest.PutNumbered(t, e, keys, 1000, 0)
	enginetest.AwaitRest(t, e)
	before, b := e.Stats(), enginetest.StallBackup(t.Context(), t, e)
	deleteThreeInFour(t, e, keys)
	enginetest.AwaitRest(t, e)
	if free := e.Stats().Space.Free; free < before.Space.Free*9/10 {
		t.Errorf("%d bytes were free, and the mover has left %d", before.Space.Free, free)
	}
	if err := e.Put([]byte("large"), make([]byte, before.Space.Free/2)); err != nil {
		t.Error(err)
	}
	must(t, b.Finish())
	enginetest.Eventually(t, "the sparse blocks are emptied", func() bool { return e.Stats().Space.Free > keys*1000/2 })
	if got := enginetest.Restored(t, b.Out.Bytes()).Stats().Keys; got != keys {
		t.Errorf("the backup has %d keys, want %d", got, keys)
	}
}

// overwriters is a crowd that overwrites the 64 KiB values of a volume.
type overwriters struct {
	e    *untorn.Engine
	keys int
	puts atomic.Uint64
}

func newOverwriters(t *testing.T, livePercent int64) *overwriters {
	size := int64(256 << 20)
	if testing.Short() {
		size /= 4
	}
	o := &overwriters{e: enginetest.Open(t, enginetest.SimulatedVolume(t, size).Path(), untorn.Options{}), keys: int(size * livePercent / 100 >> 16)}
	value := make([]byte, 64<<10)
	for n := range o.keys {
		must(t, o.put(n, value))
	}
	return o
}

// put stamps a value of zeros, which costs the simulated disk one block of memory.
func (o *overwriters) put(n int, value []byte) error {
	binary.LittleEndian.PutUint64(value, o.puts.Add(1))
	return o.e.Put(enginetest.Numbered(n), value)
}

// during fails the test if any put is refused while do runs.
func (o *overwriters) during(t *testing.T, do func()) {
	ctx, stop := context.WithCancelCause(t.Context())
	var writers sync.WaitGroup
	for range 64 {
		writers.Go(func() {
			for value := make([]byte, 64<<10); ctx.Err() == nil; {
				if err := o.put(rand.IntN(o.keys), value); err != nil {
					stop(err)
				}
			}
		})
	}
	defer func() {
		stop(nil)
		writers.Wait()
		if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("a writer got: %v", err)
		}
	}()
	do()
}

// awaitPuts returns when n more puts have begun, or none has for a while.
func (o *overwriters) awaitPuts(n int, while time.Duration) {
	for seen, until := uint64(0), o.puts.Load()+uint64(n); seen < until && o.puts.Load() != seen; time.Sleep(while) {
		seen = o.puts.Load()
	}
}

func TestWritersWaitForAMovingReaderAndBothFinish(t *testing.T) {
	o := newOverwriters(t, 80)
	for name, read := range map[string]func(moved func()) error{
		"Backup": func(moved func()) error {
			return o.e.Backup(t.Context(), enginetest.WriterFunc(func(p []byte) (int, error) { moved(); return len(p), nil }))
		},
		"Verify": func(moved func()) error {
			report, err := o.e.Verify(t.Context(), untorn.VerifyOptions{Progress: func(_, _ int64) { moved() }})
			if len(report.Damage) > 0 {
				t.Errorf("damage: %v", report.Damage)
			}
			return err
		},
	} {
		o.during(t, func() {
			// The reader lets the writers run out of room first.
			if err := read(sync.OnceFunc(func() { o.awaitPuts(o.keys, 50*time.Millisecond) })); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
}

func TestStalledBackupEndsAndCostsNoWriterItsWrite(t *testing.T) {
	enginetest.LosePatience(t)
	o := newOverwriters(t, 54)
	b := enginetest.StallBackup(t.Context(), t, o.e)
	o.during(t, func() { o.awaitPuts(4*o.keys, 500*time.Millisecond) })
	enginetest.WantError(t, b.Finish(), untorn.ErrExpired, "writers", "read faster")
}

// atEachRead calls run again and again, and has the n-th read of the n-th call wait
// for meanwhile. It ends once a call has made fewer reads than that.
func atEachRead(t *testing.T, disk *simdisk.Disk, run func(arm func(meanwhile func()))) {
	t.Helper()
	for n := 1; !t.Failed(); n++ {
		var reached atomic.Bool
		run(func(meanwhile func()) {
			nth := disk.Counts().Reads + n
			disk.Intercept(func(op simdisk.Op) simdisk.Fault {
				if op.Kind == simdisk.Read && op.N == nth {
					reached.Store(true)
					meanwhile()
				}
				return simdisk.Fault{}
			})
		})
		disk.Intercept(nil)
		if !reached.Load() {
			if n < 5 {
				t.Errorf("only %d reads were made", n-1)
			}
			return
		}
	}
}

func TestCheckpointsGoOnWhileVerifyReads(t *testing.T) {
	disk := enginetest.SimulatedVolume(t, 0)
	e := enginetest.Open(t, disk.Path(), untorn.Options{})
	atEachRead(t, disk, func(arm func(func())) {
		must(t, e.Put([]byte("saved"), []byte("value")))
		must(t, enginetest.Checkpoint(e))
		must(t, e.Put([]byte("in the journal"), nil))
		arm(func() {
			var err error
			if !finishes(func() { err = errors.Join(e.Put([]byte("meanwhile"), nil), enginetest.Checkpoint(e)) }) {
				t.Error("a checkpoint waits for one of Verify's reads")
			} else if err != nil {
				t.Error(err)
			}
		})
		enginetest.Verify(t, e)
	})
}

func TestCloseDuringVerifyIsErrClosedAndNoDamage(t *testing.T) {
	for _, readOnly := range []bool{false, true} {
		disk := enginetest.SimulatedVolume(t, 0)
		e := enginetest.Open(t, disk.Path(), untorn.Options{})
		enginetest.PutNumbered(t, e, 8, 1000, 0)
		must(t, e.Close())
		interrupted := 0
		atEachRead(t, disk, func(arm func(func())) {
			e := enginetest.Open(t, disk.Path(), untorn.Options{ReadOnly: readOnly})
			var closer sync.WaitGroup
			arm(func() {
				closer.Go(func() { _ = e.Close() })
				// Close may rightly wait for this read, before or after it refuses others.
				for i := 0; i < 50 && !isClosed(e); i++ {
					time.Sleep(time.Millisecond)
				}
			})
			report, err := e.Verify(t.Context(), untorn.VerifyOptions{})
			disk.Intercept(nil)
			closer.Wait()
			_ = e.Close()
			if err != nil {
				enginetest.WantError(t, err, untorn.ErrClosed)
				interrupted++
			}
			if len(report.Damage) > 0 {
				t.Errorf("a sound volume has damage: %v", report.Damage)
			}
		})
		if interrupted == 0 {
			t.Error("Close never interrupted Verify")
		}
	}
}

// isClosed reads no index. A get would wait for the very read that its caller holds up.
func isClosed(e *untorn.Engine) bool {
	snapshot, err := e.Snapshot()
	if err == nil {
		err = snapshot.Close()
	}
	return errors.Is(err, untorn.ErrClosed)
}

// A nosyLogger calls the engine from within each warning.
type nosyLogger struct {
	e    atomic.Pointer[untorn.Engine]
	seen enginetest.LogBuffer
}

func (l *nosyLogger) Write(line []byte) (int, error) {
	if e := l.e.Load(); e != nil {
		e.Stats()
		e.Occupancy(1)
		_, _ = e.Get(enginetest.Numbered(0))
		_ = e.Backup(context.Background(), enginetest.WriterFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe }))
	}
	return l.seen.Write(line)
}

func TestLoggerMayCallTheEngine(t *testing.T) {
	const keys = 12_000
	enginetest.LosePatience(t)
	failAll := func(kind simdisk.Kind) func(simdisk.Op) simdisk.Fault {
		return func(op simdisk.Op) simdisk.Fault { return simdisk.Fault{Fail: op.Kind == kind} }
	}
	for warning, provoke := range map[string]func(*testing.T, *simdisk.Disk, *untorn.Engine){
		"mover": func(t *testing.T, disk *simdisk.Disk, e *untorn.Engine) {
			// The deletes have loaded their half of the index when they write. The sweep needs the other.
			disk.Watch(func(op simdisk.Op) {
				if op.Kind == simdisk.Write {
					disk.Intercept(failAll(simdisk.Read))
				}
			})
			deleteThreeInFour(t, e, keys/2)
		},
		"writing has stopped": func(t *testing.T, disk *simdisk.Disk, e *untorn.Engine) {
			disk.Intercept(failAll(simdisk.Write))
			enginetest.WantError(t, e.Put(enginetest.Numbered(0), nil), untorn.ErrFailed)
		},
		"expired": func(t *testing.T, _ *simdisk.Disk, e *untorn.Engine) {
			b := enginetest.StallBackup(t.Context(), t, e)
			must(t, e.DeleteRange(nil, nil))
			must(t, e.Put(enginetest.Numbered(0), make([]byte, 13<<20)))
			enginetest.WantError(t, b.Finish(), untorn.ErrExpired)
		},
	} {
		t.Run(strings.Fields(warning)[0], func(t *testing.T) {
			disk := enginetest.SimulatedVolume(t, 0)
			e := enginetest.Open(t, disk.Path(), untorn.Options{})
			enginetest.PutNumbered(t, e, keys, 1000, 0)
			must(t, e.Close())
			var log nosyLogger
			e, err := untorn.Open(disk.Path(), untorn.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
			must(t, err)
			log.e.Store(e)
			provoke(t, disk, e)
			enginetest.Eventually(t, "the logger returns", func() bool { return log.seen.Count(warning) > 0 })
			_ = e.Close() // It reports the failed write.
		})
	}
}
