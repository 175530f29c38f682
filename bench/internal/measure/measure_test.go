package measure

import (
	"bytes"
	"compress/flate"
	"errors"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestBucketsAreNarrow(t *testing.T) {
	for d := time.Duration(0); d < math.MaxInt64/2; d += d/97 + 1 {
		if middle := middleOf(bucketOf(d)); (middle - d).Abs() > d/64 {
			t.Fatalf("%d is reported as %d", d, middle)
		}
	}
	new(Histogram).record(math.MaxInt64)
}

func TestQuantiles(t *testing.T) {
	var h Histogram
	for latency, count := range map[time.Duration]int{10: 500, 20: 490, 30: 9, 60: 1} {
		for range count {
			h.record(latency)
		}
	}
	got := []time.Duration{h.Quantile(0.5), h.Quantile(0.501), h.Quantile(0.99), h.Quantile(0.999), h.Quantile(1), h.Mean()}
	if want := []time.Duration{10, 20, 20, 30, 60, 15}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func sleeper(d time.Duration) *Worker {
	return &Worker{Do: func(int64) error { time.Sleep(d); return nil }}
}

// These tests run on synctest's clock, so their times are exact.
func TestPhasesEndByTimeOrByLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		workers := []*Worker{sleeper(time.Millisecond), sleeper(4 * time.Millisecond)}
		latency, elapsed, err := (&Phase{Duration: 100 * time.Millisecond, Limit: 1000}).Run(workers)
		if err != nil || latency.Count() != 125 || elapsed != 100*time.Millisecond || latency.Mean() != 1600*time.Microsecond {
			t.Errorf("by time: %d operations of %v in %v, %v", latency.Count(), latency.Mean(), elapsed, err)
		}
		latency, elapsed, err = (&Phase{Duration: time.Hour, Limit: 110}).Run(workers)
		if err != nil || latency.Count() != 13 || elapsed != 12*time.Millisecond || workers[0].Done() != 110 {
			t.Errorf("by limit: %d operations in %v, %v", latency.Count(), elapsed, err)
		}
	})
}

func TestPipelinedLatencyRunsFromTheStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var due []time.Time
		w := &Worker{
			InFlight: 10,
			Do:       func(int64) error { due = append(due, time.Now().Add(time.Millisecond)); return nil },
			Wait:     func(n int64) error { time.Sleep(time.Until(due[n])); return nil },
		}
		latency, elapsed, err := (&Phase{Duration: time.Hour, Limit: 50}).Run([]*Worker{w})
		if err != nil || latency.Count() != 50 || latency.Mean() != time.Millisecond || elapsed != 5*time.Millisecond {
			t.Errorf("%d operations of %v in %v, %v", latency.Count(), latency.Mean(), elapsed, err)
		}
	})
}

func TestAnErrorStopsEveryWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broken := errors.New("broken")
		workers := []*Worker{sleeper(time.Second), {Do: func(int64) error { return broken }}}
		if _, elapsed, err := (&Phase{Duration: time.Hour, Limit: 1000}).Run(workers); !errors.Is(err, broken) || elapsed > time.Second {
			t.Errorf("got %v after %v", err, elapsed)
		}
	})
}

func TestKeysAreDistinctAndSorted(t *testing.T) {
	var previous, key Key
	for _, record := range InKeyOrder(10_000) {
		if bytes.Compare(previous[:], key.Set(record)) >= 0 {
			t.Fatalf("%s follows %s", key, previous)
		}
		previous = key
	}
}

func TestValuesDifferAndDoNotCompress(t *testing.T) {
	values := NewValues(4096)
	if !values.Match(1, NewValues(4096).Of(1)) || values.Match(1, values.Of(2)) || values.Match(1, values.Of(1)[:4000]) {
		t.Error("Match does not tell a record's value from others")
	}
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.BestCompression)
	for record := range int64(8) {
		_, _ = w.Write(values.Of(record))
	}
	if err := w.Close(); err != nil || packed.Len() < 8*4096 {
		t.Errorf("32 KiB of values compress to %d bytes, %v", packed.Len(), err)
	}
}

func TestZipfianSkew(t *testing.T) {
	counts := make([]float64, 1000)
	for _, record := range Zipfian(1000, 200_000) {
		counts[record]++
	}
	// The weights of 1000 records add up to 7.729.
	for record, want := range map[int]float64{0: 200_000 / 7.729, 9: 200_000 / 7.729 / 9.772} {
		if got := counts[record]; math.Abs(got/want-1) > 0.05 {
			t.Errorf("record %d was drawn %v times, want about %.0f", record, got, want)
		}
	}
}

// BenchmarkLoop shows what the loop, a key and a value add to an operation.
func BenchmarkLoop(b *testing.B) {
	var key Key
	values := NewValues(4096)
	w := &Worker{Do: func(n int64) error { key.Set(n); values.Of(n); return nil }}
	b.ReportAllocs()
	b.ResetTimer()
	if _, _, err := (&Phase{Duration: time.Hour, Limit: int64(b.N)}).Run([]*Worker{w}); err != nil {
		b.Fatal(err)
	}
}
