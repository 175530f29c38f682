package untorntest_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/untorntest"
)

// A standIn is enough of a test for an example, which has none.
type standIn struct {
	testing.TB
	cleanups []func()
}

func exampleTest() *standIn { return &standIn{} }

func (*standIn) Helper()             {}
func (*standIn) Log(...any)          {}
func (*standIn) Logf(string, ...any) {}
func (*standIn) Error(args ...any)   { panic(fmt.Sprint(args...)) }
func (*standIn) Fatal(args ...any)   { panic(fmt.Sprint(args...)) }
func (s *standIn) Cleanup(f func())  { s.cleanups = append(s.cleanups, f) }

func (s *standIn) end() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

func want(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func has(t *testing.T, e *untorn.Engine, key string) bool {
	t.Helper()
	_, err := e.Get([]byte(key))
	if !errors.Is(err, untorn.ErrNotFound) {
		want(t, err, nil)
	}
	return err == nil
}

func TestEachEngineIsNewGrowsAndEndsWithItsTest(t *testing.T) {
	var first *untorn.Engine
	t.Run("first", func(t *testing.T) {
		first = untorntest.Open(t)
		for i := range 3 {
			want(t, first.Put(fmt.Append(nil, i), make([]byte, untorn.MaxValueSize)), nil)
		}
		if second := untorntest.Open(t); has(t, second, "0") || second.Stats().VolumeID == first.Stats().VolumeID {
			t.Error("two engines share a volume")
		}
	})
	want(t, first.Put([]byte("late"), nil), untorn.ErrClosed)
	if _, err := untorn.Open(first.Path(), untorn.Options{MaxSize: 1 << 30}); err == nil {
		t.Error("the path outlived its test")
	}
}

func TestNoAcknowledgedWriteIsLostToACutAmongWriters(t *testing.T) {
	disk := untorntest.NewDisk(t)
	var acknowledged sync.Map
	for round := range 30 {
		e := disk.Open(untorn.Options{Mode: untorn.Mode(round % 3)})
		acknowledged.Range(func(key, _ any) bool {
			if !has(t, e, key.(string)) {
				t.Fatalf("%s is lost", key)
			}
			return true
		})
		enginetest.Verify(t, e)
		var writers sync.WaitGroup
		for w := range 8 {
			writers.Go(func() {
				for i := 0; ; i++ {
					key := fmt.Sprint(round, "/", w, "/", i)
					if err := e.Put([]byte(key), enginetest.Value(uint64(i), 500*w)); err != nil {
						if !errors.Is(err, untorn.ErrFailed) {
							t.Error(err)
						}
						return
					}
					acknowledged.Store(key, true)
					if w == 0 && i == round%5 {
						disk.CutPower()
					}
				}
			})
		}
		writers.Wait()
	}
}

func TestCountingUpCutsAtEveryStep(t *testing.T) {
	states, value := map[string]bool{}, []byte(strings.Repeat("too long to be inline, so that a put takes two writes", 3))
	for writes, done := 0, false; !done; writes++ {
		disk := untorntest.NewDisk(t)
		e := disk.Open(untorn.Options{})
		disk.CutPowerAfter(writes)
		done = e.Put([]byte("a"), value) == nil && e.Put([]byte("b"), value) == nil
		disk.CutPower()
		e = disk.Open(untorn.Options{})
		states[fmt.Sprint(has(t, e, "a"), has(t, e, "b"))] = true
	}
	if len(states) != 3 || states["false true"] {
		t.Errorf("the cuts left %v, want neither key, the first, and both", states)
	}
}

func TestCodeThatOpensThePathItselfSeesTheSameDisk(t *testing.T) {
	disk := untorntest.NewDisk(t)
	opts := untorn.Options{Logger: enginetest.Quiet}
	e, err := untorn.Open(disk.Path(), opts)
	want(t, err, nil)
	want(t, e.Put([]byte("k"), []byte("v")), nil)
	_, err = untorn.Open(disk.Path(), opts)
	want(t, err, untorn.ErrLocked)

	disk.CutPower()
	want(t, e.Put([]byte("late"), []byte("v")), untorn.ErrFailed)
	again := disk.Open(opts)
	want(t, e.Close(), untorn.ErrFailed)
	if !has(t, again, "k") || has(t, again, "late") {
		t.Error("the volume is not as the cut left it")
	}
}

func TestAFailedDiskServesAgainAfterRepair(t *testing.T) {
	disk := untorntest.NewDisk(t)
	e := disk.Open(untorn.Options{})
	want(t, e.Put([]byte("k"), enginetest.Value(1, 4096)), nil)
	disk.Fail()
	if _, err := e.Get([]byte("k")); err == nil || errors.Is(err, untorn.ErrNotFound) {
		t.Errorf("a get from a failed disk: %v", err)
	}
	want(t, e.Put([]byte("other"), nil), untorn.ErrFailed)
	disk.Repair()
	if !has(t, e, "k") {
		t.Error("the key is lost")
	}
	want(t, e.Close(), untorn.ErrFailed)
	want(t, disk.Open(untorn.Options{}).Put([]byte("other"), nil), nil)
}

func TestAFullDiskRefusesTheSmallestPutUntilItIsFreed(t *testing.T) {
	disk := untorntest.NewDisk(t)
	e := disk.Open(untorn.Options{})
	want(t, e.Put([]byte("old"), []byte("v")), nil)
	for round := range 2 {
		disk.Fill(e)
		for _, size := range []int{1, 100, 4096, 1 << 20} {
			want(t, e.Put([]byte("k"), make([]byte, size)), untorn.ErrFull)
		}
		want(t, e.Put([]byte("old"), []byte("w")), nil)
		disk.Free(e)
		want(t, e.Put(fmt.Append(nil, round), make([]byte, untorn.MaxValueSize)), nil)
		if keys := e.Stats().Keys; keys != int64(round+2) {
			t.Errorf("%d keys are left, want %d", keys, round+2)
		}
	}
}

// BenchmarkTwoHundredStores opens that many at once, writes to each, and closes them.
func BenchmarkTwoHundredStores(b *testing.B) {
	const stores = 200
	var before, after runtime.MemStats
	for range b.N {
		t := exampleTest()
		runtime.ReadMemStats(&before)
		for range stores {
			if err := untorntest.Open(t).Put([]byte("key"), []byte("value")); err != nil {
				b.Fatal(err)
			}
		}
		runtime.ReadMemStats(&after)
		t.end()
	}
	b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/stores, "heap-B/store")
}
