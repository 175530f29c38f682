package untorn_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
)

func TestSyncWaitsAndTellsOfTheFirstNewRefusal(t *testing.T) {
	e, disk := onSimulatedDisk(t, untorn.Options{})
	wantError(t, e.Put(nil, nil), untorn.ErrEmptyKey) // Its caller has been told.
	must(t, e.Sync())
	release := holdWrites(t, disk)
	e.PutAsync(hot, []byte("1"))
	e.DeleteAsync(nil)
	e.PutAsync(hot, make([]byte, untorn.MaxValueSize+1))
	time.AfterFunc(10*time.Millisecond, func() { release(simdisk.Fault{}) })
	wantError(t, e.Sync(), untorn.ErrEmptyKey)
	wantValue(t, e, hot, []byte("1"))

	var b untorn.Batch
	b.Put([]byte("large"), make([]byte, untorn.MaxValueSize))
	e.ApplyAsync(&b)
	wantError(t, e.Sync(), untorn.ErrFull)

	holdWrites(t, disk)(simdisk.Fault{Fail: true})
	e.PutAsync(hot, nil)
	wantError(t, e.Sync(), untorn.ErrFailed)
	wantError(t, e.Close(), untorn.ErrFailed)
}

func TestSyncOfAStrangerDoesNotHideARefusalFromItsWriter(t *testing.T) {
	e, _ := onSimulatedDisk(t, untorn.Options{})
	e.PutAsync(hot, make([]byte, untorn.MaxValueSize))
	var stranger sync.WaitGroup
	stranger.Go(func() { _ = e.Sync() })
	stranger.Wait()
	wantError(t, e.Sync(), untorn.ErrFull, "WriteGroup")
}

func TestWriteGroupReportsItsOwnWritesAndNoOthers(t *testing.T) {
	e, disk := onSimulatedDisk(t, untorn.Options{})
	good, bad := e.NewWriteGroup(), e.NewWriteGroup()
	must(t, good.Wait())
	must(t, e.Put(numbered(0), nil))

	var b untorn.Batch
	b.Put(numbered(1), []byte("batch"))
	bad.PutAsync(hot, make([]byte, untorn.MaxValueSize))
	bad.DeleteAsync(nil)
	release := holdWrites(t, disk)
	good.DeleteAsync(numbered(0))
	good.ApplyAsync(&b)
	good.ApplyAsync(nil) // It has no commit, and must not make the group forget the others.
	bad.PutAsync(numbered(2), []byte("after a refusal"))
	time.AfterFunc(10*time.Millisecond, func() { release(simdisk.Fault{}) })

	must(t, good.Wait())
	wantError(t, second(e.Get(numbered(0))), untorn.ErrNotFound)
	wantValue(t, e, numbered(1), []byte("batch"))
	wantError(t, bad.Wait(), untorn.ErrFull)
	wantError(t, bad.Wait(), untorn.ErrFull)
	wantValue(t, e, numbered(2), []byte("after a refusal"))
	must(t, e.Sync())

	holdWrites(t, disk)(simdisk.Fault{Fail: true})
	bad.PutAsync(hot, nil)
	wantError(t, bad.Wait(), untorn.ErrFailed)
	wantError(t, bad.Wait(), untorn.ErrFull)
	must(t, good.Wait())
	wantError(t, e.Close(), untorn.ErrFailed)
}

func TestWriteGroupIsSharedByGoroutines(t *testing.T) {
	e, _ := onSimulatedDisk(t, untorn.Options{})
	group := e.NewWriteGroup()
	var writers sync.WaitGroup
	for w := range 8 {
		writers.Go(func() {
			for n := w * 50; n < (w+1)*50; n++ {
				group.PutAsync(numbered(n), nil)
				if _, err := e.Stat(numbered(n)); n%5 == 0 && errors.Is(err, untorn.ErrNotFound) {
					if err := errors.Join(group.Wait(), second(e.Stat(numbered(n)))); err != nil {
						t.Errorf("key %d after Wait: %v", n, err)
					}
				}
			}
		})
	}
	writers.Wait()
	must(t, group.Wait())
	if keys := e.Stats().Keys; keys != 400 {
		t.Errorf("%d keys are stored, want 400", keys)
	}
}

func TestWaitEndsWithItsContextAndTheWriteGoesOn(t *testing.T) {
	e, disk := onSimulatedDisk(t, untorn.Options{})
	release := holdWrites(t, disk)
	group := e.NewWriteGroup()
	var b untorn.Batch
	b.DeleteRange(nil, nil)
	b.Put(hot, []byte("1"))
	pending := group.ApplyAsync(&b)
	patient := make(chan error)
	go func() { patient <- pending.Wait() }()

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	wantError(t, pending.WaitContext(ctx), context.DeadlineExceeded)
	wantError(t, group.WaitContext(ctx), context.DeadlineExceeded)

	release(simdisk.Fault{})
	must(t, <-patient)
	wantValue(t, e, hot, []byte("1"))
	must(t, pending.WaitContext(ctx)) // An outcome that is known comes before the context.
	must(t, group.WaitContext(ctx))
}

func TestBatchSizeIsWhatTheLimitCounts(t *testing.T) {
	e, _ := onSimulatedDisk(t, untorn.Options{})
	var b untorn.Batch
	fill := func(changes int) {
		b.Reset()
		for n := range changes {
			if n%2 == 0 {
				b.Put(numbered(n), numbered(n))
			} else {
				b.Delete(numbered(n))
			}
		}
	}
	fill(2)
	fits := 2 * int(e.Stats().MaxBatchBytes/b.Size())
	fill(fits)
	must(t, e.Apply(&b))
	fill(fits + 2)
	wantError(t, e.Apply(&b), untorn.ErrTooLarge)
}
