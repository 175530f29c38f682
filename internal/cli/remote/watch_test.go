package remote

import (
	"errors"
	"iter"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/base/wire"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/untorntest"
)

func TestChangesCrossTheSocketAsTheyAre(t *testing.T) {
	for _, want := range []untorn.Change{
		{Kind: untorn.ChangePut, Key: []byte("k"), Value: []byte{}},
		{Kind: untorn.ChangePut, Key: []byte{0}, Value: []byte("v"), Expires: time.Unix(0, 1<<62+1)},
		{Kind: untorn.ChangeDelete, Key: []byte("k")},
		{Kind: untorn.ChangeDeleteRange},
		{Kind: untorn.ChangeDeleteRange, Key: []byte("a"), End: []byte("b")},
		{Kind: untorn.ChangeMark, Position: enginetest.PositionOf(t, untorntest.Open(t))},
	} {
		encoded := appendChange(nil, &want)
		for n := range len(encoded) + 1 {
			r := wire.NewReader(encoded[:n])
			if got, err := readChange(&r); (err == nil) != (n == len(encoded)) || err == nil && !reflect.DeepEqual(got, want) {
				t.Errorf("%d bytes of %+v are %+v, %v", n, want, got, err)
			}
		}
	}
}

func TestWatchResumesOnANewSocket(t *testing.T) {
	e := untorntest.Open(t)
	var m enginetest.Mirror
	for round := range 3 {
		c, stop := serve(t, e)
		enginetest.PutNumbered(t, e, 100, 10_000, round)
		must(t, e.Delete(enginetest.Numbered(round)))
		now, err := c.Position(t.Context())
		must(t, err)
		var last error
		for change, err := range c.Watch(t.Context(), untorn.WatchOptions{After: m.At}) {
			if last = err; err == nil {
				must(t, m.Apply(change))
			}
			if m.At.Compare(now) >= 0 {
				stop()
			}
		}
		if last == nil || !strings.Contains(last.Error(), "hung up") {
			t.Errorf("the watch ended with %v", last)
		}
		wantSame(t, round, m.Contents(time.Now()), enginetest.Everything(t, e))
	}
	other, _ := serve(t, untorntest.Open(t))
	var refusal error
	for _, refusal = range other.Watch(t.Context(), untorn.WatchOptions{After: m.At}) {
		break
	}
	if !errors.Is(refusal, untorn.ErrDiverged) || !errors.Is(refusal, untorn.ErrExpired) {
		t.Errorf("another volume answers %v", refusal)
	}
}

func TestWatchesDoNotLockOtherCommandsOut(t *testing.T) {
	e := untorntest.Open(t)
	c, _ := serve(t, e)
	var stops []func()
	for i := range maxWatches + 1 {
		next, stop := iter.Pull2(c.Watch(t.Context(), untorn.WatchOptions{}))
		stops = append(stops, stop)
		if _, err, _ := next(); (err != nil) != (i == maxWatches) {
			t.Fatalf("watch %d: %v", i, err)
		}
	}
	must(t, c.PutUntil(t.Context(), []byte("k"), nil, time.Time{})())
	for _, stop := range stops {
		stop()
	}
	eventually(t, "the service ended the watches", func() bool { return e.Stats().Watchers == 0 })
}

// BenchmarkWatchOverSocket has one goroutine put 1 KiB values as fast as it can, and a client watch them all.
func BenchmarkWatchOverSocket(b *testing.B) {
	e := enginetest.OpenFast(b, 1<<30)
	c, _ := serve(b, e)
	value, puts := enginetest.Value(1, 1024), 0
	var written time.Time
	done, started := make(chan error, 1), false
	for change, err := range c.Watch(b.Context(), untorn.WatchOptions{}) {
		must(b, err)
		if change.Kind == untorn.ChangePut {
			puts++
		} else if !started {
			started = true
			b.ResetTimer()
			go func() {
				for i := range b.N {
					e.PutAsync(enginetest.Numbered(i%500_000), value)
				}
				err := e.Sync()
				written = time.Now()
				done <- errors.Join(err, e.Put([]byte("last"), nil))
			}()
		}
		if string(change.Key) == "last" {
			break
		}
	}
	must(b, <-done)
	b.ReportMetric(float64(puts)/b.Elapsed().Seconds(), "changes/s")
	b.ReportMetric(float64(time.Since(written).Milliseconds()), "ms-behind")
	b.ReportMetric(float64(e.Stats().WatchersFellBehind), "catch-ups")
}
