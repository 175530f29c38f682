package untorn_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// roomyEngine is on a file, since a simulated disk's bytes would count as heap.
func roomyEngine(tb testing.TB) *untorn.Engine {
	path := tb.TempDir() + "/volume"
	must(tb, untorn.Format(tb.Context(), path, untorn.FormatOptions{Size: 96 << 20, JournalSize: 8 << 20}))
	return enginetest.Open(tb, path, untorn.Options{})
}

func reachableBytes() int64 {
	runtime.GC()
	runtime.GC() // This one empties the pools.
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestLargeValuesLeaveMemoryOnceTheyAreScannedOrCommitted(t *testing.T) {
	const keys, size, most = 48, 1 << 20, 16 << 20
	e := roomyEngine(t)
	wantBounded := func(what string, r untorn.Reader, before int64) {
		n := 0
		for _, err := range r.Scan(untorn.ScanOptions{Prefix: []byte("key/")}) {
			must(t, err)
			n++
			if n%8 != 7 {
				continue
			}
			if grown := reachableBytes() - before; grown > most {
				t.Errorf("a scan of %s holds %d MiB at its value %d", what, grown>>20, n)
			}
		}
	}
	before := reachableBytes()
	must(t, e.Update(t.Context(), func(tx *untorn.Tx) error {
		for n := range keys {
			must(t, tx.Put(numbered(n), make([]byte, size)))
		}
		wantBounded("its own writes", tx, reachableBytes())
		return increment(tx, hot)
	}))
	if grown := reachableBytes() - before; grown > most {
		t.Errorf("%d MiB stay after the transaction", grown>>20)
	}
	wantBounded("the volume", e, reachableBytes())
}

func TestALargeTransactionReadsItsOwnWrites(t *testing.T) {
	const keys = 300
	r := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	e, _ := onSimulatedDisk(t, untorn.Options{})
	model := map[int]int{}
	for range 3 {
		must(t, e.Update(t.Context(), func(tx *untorn.Tx) error {
			for step := 1; step < 1500; step++ {
				from := r.IntN(keys)
				to := from + r.IntN(12)
				switch r.IntN(12) {
				case 0:
					must(t, tx.DeleteRange(numbered(from), numbered(to)))
					maps.DeleteFunc(model, func(n, _ int) bool { return n >= from && n < to })
				case 1:
					must(t, tx.Delete(numbered(from)))
					delete(model, from)
				case 2, 3:
					if got, err := number(tx, numbered(from)); err != nil || got != model[from] {
						t.Fatalf("key %d is %d, %v; want %d", from, got, err, model[from])
					}
				case 4:
					wantScan(t, tx, model, from, to+r.IntN(40), r.IntN(2) == 0)
				default:
					must(t, tx.Put(numbered(from), fmt.Append(nil, step)))
					model[from] = step
				}
			}
			return nil
		}))
		wantScan(t, e, model, 0, keys, false)
	}
}

func wantScan(t *testing.T, r untorn.Reader, model map[int]int, from, to int, reverse bool) {
	t.Helper()
	var got, want []string
	for item, err := range r.Scan(untorn.ScanOptions{Start: numbered(from), End: numbered(to), Reverse: reverse}) {
		must(t, err)
		got = append(got, fmt.Sprintf("%s=%s", item.Key, item.Value))
	}
	for n := from; n < to; n++ {
		if model[n] != 0 {
			want = append(want, fmt.Sprintf("%s=%d", numbered(n), model[n]))
		}
	}
	if reverse {
		slices.Reverse(want)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// BenchmarkLargeTransaction should take about as long a step at either size.
func BenchmarkLargeTransaction(b *testing.B) {
	other := func(n int) []byte { return append(numbered(n), "/other"...) }
	scan := func(tx *untorn.Tx, n int) error {
		return firstError(tx.Scan(untorn.ScanOptions{Start: numbered(n), End: other(n)}))
	}
	get := func(tx *untorn.Tx, n int) error { return second(number(tx, numbered(n))) }
	for _, c := range []struct {
		name string
		step func(tx *untorn.Tx, beside *untorn.Batch, n int) error
	}{
		{"scan and put", func(tx *untorn.Tx, _ *untorn.Batch, n int) error {
			return errors.Join(scan(tx, n), tx.Put(other(n), nil))
		}},
		{"get and delete range", func(tx *untorn.Tx, _ *untorn.Batch, n int) error {
			return errors.Join(get(tx, n), tx.DeleteRange(numbered(n), other(n)))
		}},
		{"scan beside puts", func(tx *untorn.Tx, beside *untorn.Batch, n int) error {
			beside.Put(other(n), nil)
			return scan(tx, n)
		}},
		{"get beside range deletes", func(tx *untorn.Tx, beside *untorn.Batch, n int) error {
			beside.DeleteRange(other(n), numbered(n+1))
			return get(tx, n)
		}},
	} {
		for _, steps := range []int{2000, 20000} {
			b.Run(fmt.Sprint(c.name, "/", steps), func(b *testing.B) {
				e := roomyEngine(b)
				for b.Loop() {
					must(b, e.Update(b.Context(), func(tx *untorn.Tx) error {
						var beside untorn.Batch
						for n := range steps {
							must(b, c.step(tx, &beside, n))
						}
						return errors.Join(e.Apply(&beside), tx.Put(hot, nil))
					}))
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*steps), "ns/step")
			})
		}
	}
}
