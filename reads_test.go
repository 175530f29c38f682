package untorn_test

import (
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func TestBytesBeingReadAreBounded(t *testing.T) {
	disk := simdisk.New(t, simdisk.Config{})
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{}))
	e := enginetest.Open(t, disk.Path(), untorn.Options{CacheBytes: -1})
	const size, bound, readers = 256 << 10, 32 << 20, 300
	large := enginetest.Value(1, size)
	must(t, e.Put([]byte("large"), large))
	must(t, e.Put([]byte("small"), []byte("v")))

	var reading atomic.Int64
	resume := make(chan struct{})
	disk.Intercept(func(op simdisk.Op) simdisk.Fault {
		if op.Kind == simdisk.Read && op.Length == size {
			reading.Add(size)
			<-resume
		}
		return simdisk.Fault{}
	})
	var wg sync.WaitGroup
	defer wg.Wait()
	defer close(resume)
	for range readers {
		wg.Go(func() {
			if got, err := e.Get([]byte("large")); err != nil || string(got) != string(large) {
				t.Errorf("got %d bytes, and %v", len(got), err)
			}
		})
	}
	eventually(t, "reads up to the bound", func() bool { return reading.Load() >= bound })
	// A small read does not wait behind them.
	wantValue(t, e, []byte("small"), []byte("v"))
	time.Sleep(20 * time.Millisecond) // Any reader that is not held back gets to the disk.
	if got := reading.Load(); got > bound {
		t.Errorf("%d bytes are being read", got)
	}
}

func TestValueCacheIsOnUnlessTurnedOff(t *testing.T) {
	for _, c := range []struct {
		cacheBytes  int64
		values      int
		least, most uint64
	}{{0, 100, 100, 100}, {0, 1000, 1000, 1000}, {1 << 20, 1000, 100, 256}, {8 << 20, 1000, 1000, 1000}, {math.MaxInt64, 100, 100, 100}, {-1, 100, 0, 0}} {
		e := enginetest.Open(t, enginetest.Path(t), untorn.Options{CacheBytes: c.cacheBytes})
		var b untorn.Batch
		for n := range c.values {
			b.Put(numbered(n), enginetest.Value(uint64(n), 4096))
		}
		must(t, e.Apply(&b))
		for n := range 2 * c.values {
			wantValue(t, e, numbered(n%c.values), enginetest.Value(uint64(n%c.values), 4096))
		}
		if hits := e.Stats().CacheHits; hits < c.least || hits > c.most {
			t.Errorf("CacheBytes of %d: %d hits in %d values, want from %d to %d", c.cacheBytes, hits, c.values, c.least, c.most)
		}
	}
}
