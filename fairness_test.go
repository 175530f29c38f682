package untorn_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func TestASmallWriteWaitsForNoLargeOneThatIsOnlyQueued(t *testing.T) {
	const writers = 10
	disk := simdisk.New(t, simdisk.Config{Size: 128 << 20})
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{}))
	e := enginetest.Open(t, disk.Path(), untorn.Options{})
	release, value := holdWrites(t, disk), make([]byte, 9<<20)
	var accepted atomic.Int64
	for w := range writers {
		go func() {
			e.PutAsync(numbered(w), value)
			accepted.Add(1)
		}()
	}
	eventually(t, "two large writes are in flight, one is open and the rest are queued", func() bool {
		return accepted.Load() == 3 && e.Stats().Space.Reclaimable >= writers*int64(len(value))
	})
	pending := e.PutAsync(hot, []byte("small")) // It returns though the disk stands still.
	release(simdisk.Fault{})
	must(t, pending.Wait())
	eventually(t, "the large writes are accepted too", func() bool { return accepted.Load() == writers })
	must(t, e.Sync())
}

func TestABatchThatNeedsTheWholeJournalIsNotStarvedBySmallWrites(t *testing.T) {
	e := enginetest.Open(t, smallJournalVolume(t), untorn.Options{})
	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	for w := range 4 {
		wg.Go(func() {
			for ctx.Err() == nil {
				e.PutAsync(numbered(w), nil)
			}
		})
	}
	const keyBytes, overheadBytes = 1000, 9
	var b untorn.Batch
	for left := int(e.Stats().MaxBatchBytes); left > overheadBytes; left -= keyBytes + overheadBytes {
		b.Delete(make([]byte, min(keyBytes, left-overheadBytes)))
	}
	for range 5 {
		must(t, e.Apply(&b))
	}
}

func TestRoomThatWasPromisedForWritesThatNeverCameIsGivenBack(t *testing.T) {
	e, disk := onSimulatedDisk(t, untorn.Options{})
	blocks := enginetest.Part[*store.Store](e).Space()
	for round := range 6 {
		release := holdWrites(t, disk)
		for n := range 20 - 3*round {
			e.PutAsync(numbered(n), []byte("small"))
		}
		release(simdisk.Fault{})
		must(t, e.Sync())
		// This one may prepay, and is then refused.
		tx := begin(t.Context(), t, e)
		must(t, errors.Join(increment(tx, hot), e.Put(hot, []byte("0"))))
		wantError(t, tx.Commit(), untorn.ErrConflict)
		eventually(t, "nothing is promised", func() bool { return !blocks.Pressure().Unsettled })
	}
}
