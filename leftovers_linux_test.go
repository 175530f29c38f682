package untorn_test

import (
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// The buffers lie outside Go's heap, so only the process's size shows them.
func TestCloseAfterAFailedWriteFreesTheCommitThatWasNeverSent(t *testing.T) {
	const rounds, queued = 40, 6
	value := make([]byte, 1<<20)
	before := residentMiB(t)
	for range rounds {
		disk := simulatedVolume(t, 0)
		e, err := untorn.Open(disk.Path(), untorn.Options{Logger: enginetest.Quiet})
		must(t, err)
		stalled := make(chan struct{})
		disk.Intercept(func(op simdisk.Op) simdisk.Fault {
			if op.Kind != simdisk.Write {
				return simdisk.Fault{}
			}
			<-stalled
			return simdisk.Fault{Fail: true}
		})
		// Two small commits take the device, and the large puts queue behind them.
		for n, writes := 1, disk.Counts().Writes; n <= 2; n++ {
			e.PutAsync(numbered(-n), nil)
			eventually(t, "a write", func() bool { return disk.Counts().Writes >= writes+n })
		}
		var accepted atomic.Int64
		var writers sync.WaitGroup
		for n := range queued {
			writers.Go(func() {
				pending := e.PutAsync(numbered(n), value)
				accepted.Add(1)
				if pending.Wait() == nil {
					t.Error("a put was acknowledged after a failed write")
				}
			})
		}
		eventually(t, "the puts are accepted", func() bool { return accepted.Load() == queued })
		close(stalled)
		writers.Wait()
		wantError(t, e.Close(), untorn.ErrFailed)
	}
	debug.FreeOSMemory()
	if grown := residentMiB(t) - before; grown > rounds*queued/2 {
		t.Errorf("the process has grown by %.0f MiB", grown)
	}
}
