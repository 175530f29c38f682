package watchtest

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// startWatcher returns once a watch has caught up. It calls each for the later puts, until stop is called.
func startWatcher(b *testing.B, e *untorn.Engine, opts untorn.WatchOptions, each func()) (stop func()) {
	ctx, cancel := context.WithCancel(b.Context())
	started, ended := make(chan struct{}), make(chan struct{})
	opts.After = positionOf(b, e)
	start := sync.OnceFunc(func() { close(started) })
	go func() {
		defer close(ended)
		for change, err := range e.Watch(ctx, opts) {
			if start(); err != nil && ctx.Err() == nil {
				b.Error(err)
			}
			if change.Kind == untorn.ChangePut {
				each()
			}
		}
	}()
	<-started
	return func() {
		cancel()
		<-ended
	}
}

// BenchmarkLatency measures the time from the return of a put until a watcher has it. The writer does not wait for the watcher.
func BenchmarkLatency(b *testing.B) {
	e, value := enginetest.OpenFast(b, 256<<20), enginetest.Value(1, 1024)
	returned, arrivals := make([]time.Time, b.N), make(chan time.Time, b.N)
	defer startWatcher(b, e, untorn.WatchOptions{}, func() { arrivals <- time.Now() })()
	b.ResetTimer()
	for i := range returned {
		must(b, e.Put(enginetest.Numbered(i%10_000), value))
		returned[i] = time.Now()
	}
	if e.Stats().WatchersFellBehind > 0 {
		b.Fatal("the watcher fell behind")
	}
	micros := make([]float64, b.N)
	for i := range micros {
		micros[i] = max(0, (<-arrivals).Sub(returned[i]).Seconds()*1e6)
	}
	b.ReportMetric(enginetest.Median(micros), "p50-µs")
	b.ReportMetric(enginetest.Quantile(micros, 0.99), "p99-µs")
}

// BenchmarkWriters has 100 writers put under a prefix each, in turns with no watcher and with one for each prefix.
// Each iteration is one turn of each kind, and the figures are medians.
func BenchmarkWriters(b *testing.B) {
	const writers, turn = 100, 300 * time.Millisecond
	for _, size := range []int{100, 1024, 4096} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			e, value := enginetest.OpenFast(b, 1<<30), enginetest.Value(1, size)
			prefix := func(writer int) []byte { return fmt.Appendf(nil, "writer%d/", writer) }
			rate := func(watchers int, borrow bool) float64 {
				for writer := range watchers {
					defer startWatcher(b, e, untorn.WatchOptions{Prefix: prefix(writer), Borrow: borrow}, func() {})()
				}
				var puts atomic.Int64
				var running sync.WaitGroup
				start := time.Now()
				for writer := range writers {
					running.Go(func() {
						n, key := 0, prefix(writer)
						for ; time.Since(start) < turn; n++ {
							if err := e.Put(binary.BigEndian.AppendUint16(key, uint16(n%500)), value); err != nil {
								b.Error(err)
							}
						}
						puts.Add(int64(n))
					})
				}
				running.Wait()
				return float64(puts.Load()) / time.Since(start).Seconds()
			}
			var alone, shares, borrowing []float64
			for b.Loop() {
				without := rate(0, false)
				alone, shares = append(alone, without), append(shares, 100*rate(writers, false)/without)
				borrowing = append(borrowing, 100*rate(writers, true)/without)
			}
			b.ReportMetric(enginetest.Median(alone), "puts/s-unwatched")
			b.ReportMetric(enginetest.Median(shares), "%-watched")
			b.ReportMetric(enginetest.Median(borrowing), "%-borrowing")
			b.ReportMetric(float64(e.Stats().WatchersFellBehind), "catch-ups")
		})
	}
}

// BenchmarkFindChanges finds 100 changes among four million random keys times UNTORN_SCALE, right after Open.
func BenchmarkFindChanges(b *testing.B) {
	const changes = 100
	keys, path := testenv.Scale(4_000_000), enginetest.Path(b)
	key := func(n int) []byte {
		sum := xxh3.Hash128(binary.LittleEndian.AppendUint64(nil, uint64(n))).Bytes()
		return sum[:]
	}
	opts := untorn.Options{Assume: enginetest.AssumeAll, MaxSize: 64 << 30, Size: 1 << 30}
	e := enginetest.Open(b, path, opts)
	for first := 0; first < keys; first += 1000 {
		var batch untorn.Batch
		for n := first; n < first+1000; n++ {
			batch.Put(key(n), []byte("8 bytes."))
		}
		e.ApplyAsync(&batch)
	}
	must(b, e.Sync())
	rng := rand.New(rand.NewPCG(1, 0))
	var read, millis []float64
	for b.Loop() {
		m := enginetest.Mirror{At: positionOf(b, e)}
		for n := range changes {
			must(b, e.Put(key(n*(keys/changes)+rng.IntN(keys/changes)), []byte("changed.")))
		}
		must(b, e.Close())
		e = enginetest.Open(b, path, opts)
		before, start := e.Stats().BytesRead, time.Now()
		must(b, m.CatchUp(e))
		read, millis = append(read, float64(e.Stats().BytesRead-before)), append(millis, time.Since(start).Seconds()*1e3)
		if found := len(m.Contents(start)); found != changes {
			b.Fatalf("found %d changes", found)
		}
	}
	index := float64(e.Stats().Space.Index)
	must(b, e.Close())
	b.ReportMetric(enginetest.Median(millis), "ms")
	b.ReportMetric(enginetest.Median(read)/(1<<20), "MiB-read")
	b.ReportMetric(index/(1<<20), "MiB-of-index")
}
