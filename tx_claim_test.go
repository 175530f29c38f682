package untorn_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// floods are ways to write more, to unrelated keys, than a [smallEngine] keeps for checking transactions.
var floods = map[string]func(*testing.T, *untorn.Engine){
	"large values": func(t *testing.T, e *untorn.Engine) {
		for range 6 {
			must(t, e.Put([]byte("flood"), make([]byte, 1<<20)))
		}
	},
	"many keys": func(t *testing.T, e *untorn.Engine) {
		var b untorn.Batch
		for n := range 20 {
			b.Delete(append([]byte("flood"), enginetest.Value(uint64(n), 4000)...))
		}
		for range 60 {
			must(t, e.Apply(&b))
		}
	},
}

func smallEngine(t *testing.T) *untorn.Engine {
	return enginetest.Open(t, enginetest.Path(t), untorn.Options{Size: 64 << 20, MemoryBytes: 64 << 20, Assume: enginetest.AssumeAll})
}

func TestLongTransactionsRunOnceHoweverMuchIsWrittenToOtherKeys(t *testing.T) {
	for name, flood := range floods {
		t.Run(name, func(t *testing.T) {
			const transactions = 12
			e := smallEngine(t)
			putNumbered(t, e, 2*transactions, 100, 0)
			var started, ended sync.WaitGroup
			started.Add(transactions)
			flooded := make(chan struct{})
			for n := range transactions {
				start := sync.OnceFunc(started.Done)
				ended.Go(func() {
					err := e.Update(t.Context(), func(tx *untorn.Tx) error {
						before := errors.Join(second(tx.Get(numbered(n))), increment(tx, fmt.Append(nil, "counter", n)))
						start()
						<-flooded
						return errors.Join(before, second(tx.Count(untorn.ScanOptions{Start: numbered(n), End: numbered(n + 5)})))
					})
					if err != nil {
						t.Error(err)
					}
				})
			}
			started.Wait()
			flood(t, e)
			close(flooded)
			ended.Wait()
			if s := e.Stats(); s.Reruns != 0 || s.Transactions != transactions {
				t.Errorf("%d transactions took %d reruns", s.Transactions, s.Reruns)
			}
		})
	}
}

func TestAConflictIsFoundHoweverMuchElseIsWritten(t *testing.T) {
	t.Run("after it", func(t *testing.T) { testConflictsAroundAFlood(t, false) })
	t.Run("before it", func(t *testing.T) { testConflictsAroundAFlood(t, true) })
}

func testConflictsAroundAFlood(t *testing.T, floodFirst bool) {
	e := smallEngine(t)
	putNumbered(t, e, 100, 100, 0)
	get := func(n int) func(*untorn.Tx) error {
		return func(tx *untorn.Tx) error { return second(tx.Stat(numbered(n))) }
	}
	scan := func(n int) func(*untorn.Tx) error {
		return func(tx *untorn.Tx) error {
			return second(tx.Count(untorn.ScanOptions{Start: numbered(n), End: numbered(n + 5)}))
		}
	}
	missing := func(tx *untorn.Tx) error { return second(number(tx, hot)) }
	cases := []struct {
		name      string
		read      func(*untorn.Tx) error
		write     func() error
		conflicts bool
	}{
		{"an overwrite", get(0), func() error { return e.Put(numbered(0), make([]byte, 100)) }, true},
		{"a delete", get(1), func() error { return e.Delete(numbered(1)) }, true},
		{"a put of a missing key", missing, func() error { return e.Put(hot, nil) }, true},
		{"an overwrite in a range", scan(10), func() error { return e.Put(numbered(12), make([]byte, 100)) }, true},
		{"a phantom", scan(20), func() error { return e.Put(append(numbered(24), '+'), nil) }, true},
		{"a delete of the last key of a range", scan(30), func() error { return e.Delete(numbered(34)) }, true},
		{"a range delete", scan(40), func() error { return e.DeleteRange(numbered(41), numbered(43)) }, true},
		{"a put at the end of a range", scan(50), func() error { return e.Put(numbered(55), nil) }, false},
	}
	var early, late []*untorn.Tx
	for _, c := range cases {
		early, late = append(early, begin(t.Context(), t, e)), append(late, begin(t.Context(), t, e))
		must(t, c.read(early[len(early)-1]))
	}
	if floodFirst {
		floods["many keys"](t, e)
		outlastTransactions(t, e)
	}
	for _, c := range cases {
		must(t, c.write())
	}
	if !floodFirst {
		floods["many keys"](t, e)
	}
	for i, c := range cases {
		must(t, c.read(late[i]))
		for _, tx := range []*untorn.Tx{early[i], late[i]} {
			must(t, tx.Put([]byte("result"), nil))
			if err := tx.Commit(); errors.Is(err, untorn.ErrConflict) != c.conflicts || err != nil && !c.conflicts {
				t.Errorf("after %s, Commit returned %v", c.name, err)
			}
		}
	}
}

// outlastTransactions makes enough commits that the engine stops following the writes, if no transaction needs that.
func outlastTransactions(t *testing.T, e *untorn.Engine) {
	for range 70 {
		must(t, e.Delete([]byte("flood")))
	}
}

func TestPutsAreNotCopiedOnceTransactionsHaveEnded(t *testing.T) {
	e := smallEngine(t)
	value := make([]byte, 256<<10)
	allocated := func() uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		must(t, e.Put([]byte("large"), value))
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	_, err := claiming(t.Context(), e, hot, nothing)
	must(t, err)
	if n := allocated(); n < uint64(len(value)) {
		t.Errorf("a put just after a transaction allocated only %d bytes, so this test cannot see a copy", n)
	}
	outlastTransactions(t, e)
	if n := min(allocated(), allocated()); n >= uint64(len(value)) {
		t.Errorf("a put allocated %d bytes", n)
	}
}

// claiming runs a transaction that increments key and meets conflicts until it has a claim. It then calls do.
func claiming(ctx context.Context, e *untorn.Engine, key []byte, do func(*untorn.Tx) error) (attempts int, err error) {
	err = e.Update(ctx, func(tx *untorn.Tx) error {
		attempts++
		if err := errors.Join(second(number(tx, []byte("settings"))), increment(tx, key)); err != nil {
			return err
		}
		if attempts <= 2 {
			return e.Put(key, []byte("0"))
		}
		return do(tx)
	})
	return attempts, err
}

// hold starts a transaction that claims key and then stands still. resume lets it call do and finish.
func hold(t *testing.T, e *untorn.Engine, key []byte, do func(*untorn.Tx) error) (resume func() (attempts int)) {
	holding, resumed, result := make(chan struct{}), make(chan struct{}), make(chan int, 1)
	announce := sync.OnceFunc(func() { close(holding) })
	go func() {
		attempts, err := claiming(context.Background(), e, key, func(tx *untorn.Tx) error {
			announce()
			<-resumed
			return do(tx)
		})
		if err != nil {
			t.Error(err)
		}
		result <- attempts
	}()
	<-holding
	resume = sync.OnceValue(func() int { close(resumed); return <-result })
	t.Cleanup(func() { resume() })
	return resume
}

func nothing(*untorn.Tx) error { return nil }

func TestAClaimHoldsUpNoTransactionOnOtherKeys(t *testing.T) {
	untorn.ShortenLease(t, time.Hour)
	e := smallEngine(t)
	resume := hold(t, e, []byte("slow"), nothing)
	// This one waits for the claim. It also wants the hot key, and must not keep the others from that meanwhile.
	both := make(chan error, 1)
	go func() {
		both <- e.Update(t.Context(), func(tx *untorn.Tx) error { return errors.Join(increment(tx, []byte("slow")), increment(tx, hot)) })
	}()

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	_, err := claiming(ctx, e, hot, nothing)
	must(t, err)
	var wg sync.WaitGroup
	for range 50 {
		wg.Go(func() {
			for range 10 {
				if err := e.Update(ctx, func(tx *untorn.Tx) error { return increment(tx, hot) }); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	wantValue(t, e, hot, []byte("501"))
	if attempts := resume(); attempts != 3 {
		t.Errorf("the slow transaction took %d attempts", attempts)
	}
	must(t, <-both)
	wantValue(t, e, []byte("slow"), []byte("2"))
}

func TestTwoClaimsThatWriteEachOthersKeysDoNotDeadlock(t *testing.T) {
	untorn.ShortenLease(t, time.Hour)
	e := smallEngine(t)
	a, b := []byte("a"), []byte("b")
	resumeOlder := hold(t, e, a, func(tx *untorn.Tx) error { return increment(tx, b) })
	resumeYounger := hold(t, e, b, func(tx *untorn.Tx) error { return increment(tx, a) })
	younger := make(chan int)
	go func() { younger <- resumeYounger() }()
	time.Sleep(10 * time.Millisecond) // A longer wait could only make the test stricter.
	if got := [2]int{resumeOlder(), <-younger}; got != [2]int{3, 4} {
		t.Errorf("the older and the younger transaction took %v attempts", got)
	}
	wantValue(t, e, a, []byte("2"))
	wantValue(t, e, b, []byte("2"))
}

func TestAPutIsNotStarvedByOverlappingClaimsOnItsKey(t *testing.T) {
	untorn.ShortenLease(t, time.Hour)
	e := smallEngine(t)
	// Every claim has read the key "settings", and each begins before the one before it ends.
	resume := hold(t, e, numbered(0), nothing)
	put := make(chan error, 1)
	go func() { put <- e.Put([]byte("settings"), []byte("1")) }()
	for n := 1; len(put) == 0; n++ {
		if n == 1000 {
			t.Fatal("the put is still waiting")
		}
		next := hold(t, e, append(numbered(n), '+'), nothing)
		resume()
		resume = next
		time.Sleep(time.Millisecond)
	}
	must(t, <-put)
}

func BenchmarkHotCounter(b *testing.B) {
	e := enginetest.Open(b, enginetest.Path(b), untorn.Options{Size: 256 << 20})
	b.ReportAllocs()
	b.SetParallelism(100 / runtime.GOMAXPROCS(0))
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		value := make([]byte, 8)
		for pb.Next() {
			must(b, e.Update(context.Background(), func(tx *untorn.Tx) error {
				_, _ = tx.GetInto(hot, value)
				value[0]++
				return tx.Put(hot, value)
			}))
		}
	})
	s := e.Stats()
	b.ReportMetric(float64(b.N)/float64(s.Commits), "ops/commit")
	b.ReportMetric(float64(s.Reruns)/float64(b.N), "reruns/op")
}
