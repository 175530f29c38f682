package livenesstest

import (
	"errors"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// The snapshot keeps the leaves that checkpoints replace, so the reaper's deletes soon lack room. More
// checkpoints do not help then, and the mover cannot either, because it waits for the reaper.
func TestASnapshotDoesNotStopTheReapingOfAFullVolume(t *testing.T) {
	enginetest.LosePatience(t)
	for name, reap := range map[string]func(*untorn.Engine) error{
		"unasked":     func(e *untorn.Engine) error { enginetest.WakeReaper(e); return nil },
		"for a write": func(e *untorn.Engine) error { return e.Put([]byte("large"), make([]byte, 3<<20)) },
	} {
		t.Run(name, func(t *testing.T) {
			path := simdisk.New(t, simdisk.Config{}).Path()
			clock := enginetest.SimulateClock(t, path)
			must(t, untorn.Format(t.Context(), path, untorn.FormatOptions{JournalSize: 256 << 10}))
			e, lasting := enginetest.Open(t, path, untorn.Options{}), int64(0)
			for {
				var b untorn.Batch
				for n := range int64(10) {
					b.Put(enginetest.Value(uint64(2*(lasting+n)), 1000), nil)
					b.PutUntil(enginetest.Value(uint64(2*(lasting+n)+1), 1000), nil, clock.In(time.Minute))
				}
				err := e.Apply(&b)
				if errors.Is(err, untorn.ErrFull) {
					break
				}
				must(t, err)
				lasting += 10
			}
			snapshot, err := e.Snapshot()
			must(t, err)
			defer snapshot.Close()
			clock.Pass(time.Hour)

			done := make(chan error, 1)
			go func() { done <- reap(e) }()
			enginetest.Eventually(t, "the end of the call", func() bool { return len(done) > 0 })
			must(t, <-done)
			enginetest.WakeReaper(e)
			enginetest.Eventually(t, "the deletes of all expired keys", func() bool { return e.Stats().ExpiredKeys == uint64(lasting) })
		})
	}
}
