package untorn_test

import (
	"fmt"
	"runtime/metrics"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func lockWaitSeconds() float64 {
	sample := []metrics.Sample{{Name: "/sync/mutex/wait/total:seconds"}}
	metrics.Read(sample)
	return sample[0].Value.Float64()
}

// BenchmarkLocks is for mutex and block profiles, which show what a lock is held for.
// Run it with -cpu 16. Each caller has a key of its own, but for those of "hot".
func BenchmarkLocks(b *testing.B) {
	for _, size := range []int{100, 4 << 10, 64 << 10, 512 << 10} {
		value := enginetest.Value(1, size)
		for _, c := range []struct {
			name string
			do   func(e *untorn.Engine, key, buf []byte) error
		}{
			{"put", func(e *untorn.Engine, key, _ []byte) error { return e.Put(key, value) }},
			{"hot", func(e *untorn.Engine, _, buf []byte) error {
				_, err := e.GetInto(numbered(0), buf)
				return err
			}},
			{"put-and-get", func(e *untorn.Engine, key, buf []byte) error {
				if err := e.Put(key, value); err != nil {
					return err
				}
				_, err := e.GetInto(key, buf)
				return err
			}},
		} {
			b.Run(fmt.Sprintf("%s/%dB", c.name, size), func(b *testing.B) {
				e := openFast(b, 1<<30)
				must(b, e.Put(numbered(0), value))
				var callers atomic.Int64
				before := lockWaitSeconds()
				b.SetParallelism(4)
				b.ResetTimer()
				b.RunParallel(func(pb *testing.PB) {
					key, buf := numbered(int(callers.Add(1))), make([]byte, size)
					for pb.Next() {
						if err := c.do(e, key, buf); err != nil {
							b.Error(err)
							return
						}
					}
				})
				b.ReportMetric((lockWaitSeconds()-before)*1e9/float64(b.N), "lock-wait-ns/op")
			})
		}
	}
}
