package blockdev_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn/blockdev"
)

// BenchmarkCalls makes calls of scattered blocks, as gets and the commits of an aged volume do.
func BenchmarkCalls(b *testing.B) {
	const blocks = 1 << 14
	path := filepath.Join(b.TempDir(), "device")
	must(b, os.WriteFile(path, make([]byte, blocks*block), 0o600))
	for _, c := range []struct {
		verb              string
		callers, requests int
	}{{"read", 1, 1}, {"read", 4, 1}, {"read", 16, 1}, {"read", 100, 1}, {"write", 1, 2}, {"write", 3, 32}} {
		for _, way := range ways {
			b.Run(fmt.Sprintf("%s/%dx%d/%s", c.verb, c.callers, c.requests, way.name), func(b *testing.B) {
				f := open(b, path, way.opts)
				must(b, f.Flush())
				call := map[string]func([]blockdev.Request) error{"read": f.Read, "write": f.Write}[c.verb]
				var made atomic.Int64
				var wg sync.WaitGroup
				b.ResetTimer()
				for caller := range c.callers {
					buf, reqs := buffer(b, block), make([]blockdev.Request, c.requests)
					wg.Go(func() {
						share := blocks / c.callers / c.requests
						for made.Add(1) <= int64(b.N) && !b.Failed() {
							for i := range reqs {
								n := (caller*c.requests+i)*share + rand.IntN(share)
								reqs[i] = blockdev.Request{Offset: int64(n) * block, Buf: buf}
							}
							if err := call(reqs); err != nil {
								b.Error(err)
							}
						}
					})
				}
				wg.Wait()
				b.StopTimer()
			})
		}
	}
}

// BenchmarkIntact measures the check that follows every commit.
func BenchmarkIntact(b *testing.B) {
	f := open(b, newFile(b), blockdev.Options{})
	b.ReportAllocs()
	for b.Loop() {
		if err := f.Intact(testBytes); err != nil {
			b.Fatal(err)
		}
	}
}
