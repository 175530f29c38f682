package scaletest

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// BenchmarkPutBesideARangeDelete reports a lone writer's slowest put while five million keys with
// values of 100 bytes are deleted under a small index budget, and in the two seconds after that.
func BenchmarkPutBesideARangeDelete(b *testing.B) {
	const keys, batchKeys = 5_000_000, 1000
	for b.Loop() {
		e := enginetest.Open(b, enginetest.Path(b), untorn.Options{Size: 2 << 30, IndexBytes: 32 << 20})
		value := enginetest.Value(1, 100)
		var batch untorn.Batch
		for n := range uint64(keys) {
			if batch.Put(binary.BigEndian.AppendUint64([]byte("old/"), n*0x9e3779b97f4a7c15), value); n%batchKeys == batchKeys-1 {
				enginetest.Must(b, e.Apply(&batch))
				batch.Reset()
			}
		}
		done := make(chan error, 1)
		go func() {
			err := e.DeleteRange([]byte("old/"), []byte("old0"))
			time.Sleep(2 * time.Second)
			done <- err
		}()
		var slowest time.Duration
		for n := 0; len(done) == 0; n++ {
			start := time.Now()
			enginetest.Must(b, e.Put(enginetest.Numbered(n), value))
			slowest = max(slowest, time.Since(start))
		}
		enginetest.Must(b, <-done)
		b.ReportMetric(slowest.Seconds()*1000, "slowest-put-ms")
		enginetest.Close(b, e)
	}
}
