package shrinktest

import (
	"fmt"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// moverReads returns the bytes that the mover reads for each byte that it moves, with no value cache and this
// much memory for the index. Three in five of the keys are overwritten. The mover does its work after a reopen, with no other reader.
func moverReads(tb testing.TB, path string, keys int, indexBytes int64) float64 {
	const valueBytes, batchKeys = 200, 2000
	size := untorn.SizeFor(int64(keys), int64(keys)*16, int64(keys)*valueBytes*5/2)
	must(tb, untorn.Format(tb.Context(), path, untorn.FormatOptions{Size: max(size, untorn.MinVolumeSize)}))
	opts := untorn.Options{CacheBytes: -1, Assume: enginetest.AssumeAll, Logger: enginetest.Quiet}
	e, err := untorn.Open(path, opts)
	must(tb, err)
	each := func(add func(b *untorn.Batch, n int)) {
		for from := 0; from < keys; from += batchKeys {
			var b untorn.Batch
			for n := from; n < from+batchKeys; n++ {
				add(&b, n)
			}
			must(tb, e.Apply(&b))
		}
	}
	value := enginetest.Value(0, valueBytes)
	each(func(b *untorn.Batch, n int) { b.Put(keyOf(n), value) })
	_, err = e.Snapshot() // The mover leaves alone what a snapshot holds. Close ends it.
	must(tb, err)
	each(func(b *untorn.Batch, n int) {
		if n%5 < 3 {
			b.Put(keyOf(n), value)
		}
	})
	must(tb, e.Close())

	// The mover starts before Open returns, so only a read-only engine can say what Open itself reads.
	opts.IndexBytes, opts.ReadOnly = indexBytes, true
	e, err = untorn.Open(path, opts)
	must(tb, err)
	opened := e.Stats().BytesRead
	must(tb, e.Close())

	opts.ReadOnly = false
	e, err = untorn.Open(path, opts)
	must(tb, err)
	defer func() { must(tb, e.Close()) }()
	var s untorn.Stats
	for start, quiet := time.Now(), 0; quiet < 4; quiet++ {
		if s.Moves == 0 && time.Since(start) > time.Minute {
			tb.Fatal("the mover moves nothing")
		}
		time.Sleep(100 * time.Millisecond)
		last := s
		if s = e.Stats(); s.Moves == 0 || s.BytesRead != last.BytesRead || s.BytesWritten != last.BytesWritten {
			quiet = -1
		}
	}
	return float64(s.BytesRead-opened) / float64(s.Moves*valueBytes)
}

// These volumes, the mover's list and the index's memory have about a 250th of the sizes in [BenchmarkMoverReads].
func TestTheMoversReadsForEachByteDoNotGrowWithTheIndex(t *testing.T) {
	enginetest.ShortenMoverList(t, 64<<10)
	reads := func(keys int) float64 {
		return moverReads(t, simdisk.New(t, simdisk.Config{File: true}).Path(), keys, 320<<10)
	}
	small, large := reads(16_000), reads(160_000)
	t.Logf("bytes read for each byte moved: %.1f with the small index, and %.1f with the large", small, large)
	if large > small*1.25 {
		t.Errorf("the mover reads %.1f bytes for each that it moves, and %.1f with a tenth of the keys", large, small)
	}
}

// BenchmarkMoverReads needs a file of 30 GB for the larger size.
func BenchmarkMoverReads(b *testing.B) {
	for _, keys := range []int{4_000_000, 40_000_000} {
		b.Run(fmt.Sprintf("%dM", keys/1_000_000), func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(moverReads(b, enginetest.Path(b), keys, 64*mib), "B-read/B-moved")
			}
		})
	}
}
