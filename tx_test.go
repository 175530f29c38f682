package untorn_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

var hot = []byte("hot")

func onSimulatedDisk(t *testing.T, opts untorn.Options) (*untorn.Engine, *simdisk.Disk) {
	disk := simdisk.New(t, simdisk.Config{})
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{}))
	return enginetest.Open(t, disk.Path(), opts), disk
}

// holdWrites keeps the disk's writes waiting until release, which says what becomes of them.
func holdWrites(t *testing.T, disk *simdisk.Disk) (release func(simdisk.Fault)) {
	var fate simdisk.Fault
	var once sync.Once
	released := make(chan struct{})
	disk.Intercept(func(op simdisk.Op) simdisk.Fault {
		if op.Kind != simdisk.Write {
			return simdisk.Fault{}
		}
		<-released
		return fate
	})
	release = func(f simdisk.Fault) { once.Do(func() { fate = f; close(released) }) }
	t.Cleanup(func() { release(simdisk.Fault{}) })
	return release
}

func number(r untorn.Reader, key []byte) (int, error) {
	value, err := r.Get(key)
	if errors.Is(err, untorn.ErrNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(value))
}

func increment(tx *untorn.Tx, key []byte) error {
	n, err := number(tx, key)
	if err != nil {
		return err
	}
	return tx.Put(key, []byte(strconv.Itoa(n+1)))
}

// warmUp has the engine follow the order of writes, as it does wherever transactions are in use.
func warmUp(t *testing.T, e *untorn.Engine) {
	must(t, e.Update(t.Context(), func(tx *untorn.Tx) error { return increment(tx, []byte("warm")) }))
}

func TestIncrementsOfOneKeyShareCommits(t *testing.T) {
	const writers = 100
	e, disk := onSimulatedDisk(t, untorn.Options{})
	warmUp(t, e)
	release, before := holdWrites(t, disk), e.Stats().Commits
	var highest atomic.Int64
	var wg sync.WaitGroup
	for range writers {
		wg.Go(func() {
			err := e.Update(t.Context(), func(tx *untorn.Tx) error {
				if n, _ := number(tx, hot); n == writers-1 {
					highest.Store(int64(n))
				}
				return increment(tx, hot)
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	eventually(t, "the last one sees all the others, none of them durable", func() bool { return highest.Load() > 0 })
	wantError(t, second(e.Get(hot)), untorn.ErrNotFound)
	release(simdisk.Fault{})
	wg.Wait()
	wantValue(t, e, hot, []byte(strconv.Itoa(writers)))
	if s := e.Stats(); s.Commits-before > 8 || s.Transactions != writers+1 {
		t.Errorf("%d transactions took %d commits", s.Transactions, s.Commits-before)
	}
}

func second[T any](_ T, err error) error { return err }

func TestNobodyIsToldWhatRestsOnAWriteThatFails(t *testing.T) {
	sawIt := errors.New("saw it")
	get := func(tx *untorn.Tx) bool { return second(tx.Get(hot)) == nil }
	for name, c := range map[string]struct {
		sees func(*untorn.Tx) bool
		then func(*untorn.Tx) error
	}{
		"reads":      {get, func(*untorn.Tx) error { return nil }},
		"fails":      {get, func(*untorn.Tx) error { return sawIt }},
		"writes":     {get, func(tx *untorn.Tx) error { return tx.Put([]byte("copy"), nil) }},
		"is refused": {get, func(tx *untorn.Tx) error { return tx.Put([]byte("large"), make([]byte, untorn.MaxValueSize)) }},
		"scans": {func(tx *untorn.Tx) (found bool) {
			for _, err := range tx.Scan(untorn.ScanOptions{Prefix: hot}) {
				found = err == nil
			}
			return found
		}, func(*untorn.Tx) error { return nil }},
	} {
		t.Run(name, func(t *testing.T) {
			disk := simdisk.New(t, simdisk.Config{})
			must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{}))
			e, err := untorn.Open(disk.Path(), untorn.Options{Logger: enginetest.Quiet})
			must(t, err)
			defer e.Close()
			warmUp(t, e)
			release := holdWrites(t, disk)
			e.PutAsync(hot, []byte("doomed"))
			saw, result := make(chan bool, 1), make(chan error, 1)
			go func() {
				result <- e.Update(t.Context(), func(tx *untorn.Tx) error {
					saw <- c.sees(tx)
					return c.then(tx)
				})
			}()
			if !<-saw {
				t.Error("the transaction did not see the admitted write")
			}
			time.Sleep(10 * time.Millisecond) // A longer wait could only make the test stricter.
			release(simdisk.Fault{Fail: true})
			wantError(t, <-result, untorn.ErrFailed)
		})
	}
}

func TestEveryKindOfWriteMakesATransactionRunAgain(t *testing.T) {
	a, b, c := []byte("q/a"), []byte("q/b"), []byte("q/c")
	get := func(key []byte) func(*untorn.Tx) { return func(tx *untorn.Tx) { _, _ = tx.Get(key) } }
	scan := func(opts untorn.ScanOptions) func(*untorn.Tx) {
		return func(tx *untorn.Tx) {
			for _, err := range tx.Scan(opts) {
				must(t, err)
			}
		}
	}
	listing := func(opts untorn.ListOptions) func(*untorn.Tx) { return func(tx *untorn.Tx) { list(t, tx, opts) } }
	put := func(key []byte) func(*untorn.Engine) error {
		return func(e *untorn.Engine) error { return e.Put(key, nil) }
	}
	deleteAll := func(e *untorn.Engine) error { return e.DeleteRange([]byte("q"), []byte("r")) }
	for name, c := range map[string]struct {
		read  func(*untorn.Tx)
		write func(*untorn.Engine) error
		runs  int
	}{
		"a put of the key":         {get(b), put(b), 2},
		"a put of a missing key":   {get(a), put(a), 2},
		"a put of another key":     {get(b), put(a), 1},
		"a delete":                 {func(tx *untorn.Tx) { _, _ = tx.Stat(b) }, func(e *untorn.Engine) error { return e.Delete(b) }, 2},
		"a range delete":           {get(b), deleteAll, 2},
		"a range delete of a scan": {scan(untorn.ScanOptions{Prefix: b}), deleteAll, 2},
		"a phantom":                {scan(untorn.ScanOptions{Prefix: []byte("q/")}), put(c), 2},
		"a phantom in a listing":   {listing(untorn.ListOptions{Prefix: []byte("q/")}), put(c), 2},
		"a put before the head":    {scan(untorn.ScanOptions{Limit: 1}), put(a), 2},
		"a put behind the head":    {scan(untorn.ScanOptions{Limit: 1}), put(c), 1},
		"a put behind the tail":    {scan(untorn.ScanOptions{Limit: 1, Reverse: true}), put(c), 2},
		"a put before the tail":    {listing(untorn.ListOptions{Limit: 1, Reverse: true}), put(a), 1},
		"a put at the range's end": {scan(untorn.ScanOptions{End: c}), put(c), 1},
	} {
		t.Run(name, func(t *testing.T) {
			e, _ := onSimulatedDisk(t, untorn.Options{})
			must(t, e.Put(b, nil))
			runs := 0
			must(t, e.Update(t.Context(), func(tx *untorn.Tx) error {
				runs++
				c.read(tx)
				if runs == 1 {
					must(t, c.write(e))
				}
				return tx.Put([]byte("result"), nil)
			}))
			if s := e.Stats(); runs != c.runs || s.Reruns != uint64(runs-1) {
				t.Errorf("it ran %d times, with %d reruns counted; want %d", runs, s.Reruns, c.runs)
			}
		})
	}
}

func TestAnAttemptKeepsItsSnapshotAfterThePendingWritesAreAcknowledged(t *testing.T) {
	e, disk := onSimulatedDisk(t, untorn.Options{})
	warmUp(t, e)
	release := holdWrites(t, disk)
	e.PutAsync(hot, []byte("1"))
	var seen []int
	must(t, e.Update(t.Context(), func(tx *untorn.Tx) error {
		_, _ = tx.Get([]byte("begin"))
		release(simdisk.Fault{})
		if seen == nil {
			must(t, e.Put(hot, []byte("2")))
			for range 40 {
				must(t, e.Put([]byte("filler"), make([]byte, 1<<20)))
			}
		}
		n, err := number(tx, hot)
		seen = append(seen, n)
		return errors.Join(err, tx.Put([]byte("result"), nil))
	}))
	if fmt.Sprint(seen) != "[1 2]" {
		t.Errorf("the runs saw %v", seen)
	}
}

// storm increments and overwrites keys from several goroutines until the test ends.
func storm(t *testing.T, e *untorn.Engine, keys int) (increments *atomic.Int64, stop func()) {
	increments = new(atomic.Int64)
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	for w := range 8 {
		wg.Go(func() {
			for n := w; ctx.Err() == nil; n++ {
				err := e.Update(context.Background(), func(tx *untorn.Tx) error { return increment(tx, numbered(n%keys)) })
				if err = errors.Join(err, e.Put(numbered(keys), []byte("0"))); err != nil {
					t.Error(err)
					return
				}
				increments.Add(1)
			}
		})
	}
	return increments, func() { cancel(); wg.Wait() }
}

func TestALongTransactionEndsUnderAStormOfShortOnes(t *testing.T) {
	const keys = 20
	e, _ := onSimulatedDisk(t, untorn.Options{})
	increments, stop := storm(t, e, keys)
	defer stop()
	eventually(t, "the storm begins", func() bool { return increments.Load() > 100 })
	collected := 0
	for range 3 {
		runs, sum := 0, 0
		must(t, e.Update(t.Context(), func(tx *untorn.Tx) error {
			runs, sum = runs+1, 0
			for n := range keys + 1 {
				value, err := number(tx, numbered(n))
				must(t, errors.Join(err, tx.Delete(numbered(n))))
				sum += value
				time.Sleep(time.Millisecond)
			}
			return nil
		}))
		if runs > 3 {
			t.Errorf("it ran %d times", runs)
		}
		collected += sum
	}
	stop()
	for n := range keys {
		value, err := number(e, numbered(n))
		must(t, err)
		collected += value
	}
	if int64(collected) != increments.Load() {
		t.Errorf("%d increments add up to %d", increments.Load(), collected)
	}
}

// underClaim runs a transaction that meets conflicts until it has a claim, with the hot key read and written, and then calls do.
func underClaim(ctx context.Context, t *testing.T, e *untorn.Engine, do func() error) error {
	runs := 0
	return e.Update(ctx, func(tx *untorn.Tx) error {
		runs++
		must(t, errors.Join(second(number(tx, hot)), tx.Put(hot, []byte("-1"))))
		if runs <= 2 {
			return e.Put(hot, []byte("0"))
		}
		return do()
	})
}

func TestAFunctionThatEndsBadlyLeavesNothingAndHoldsUpNobody(t *testing.T) {
	untorn.ShortenLease(t, time.Hour) // So that only the end of the transaction can end its claim.
	e, _ := onSimulatedDisk(t, untorn.Options{})
	untouched := func() {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		// The outer transaction takes over the last one's memory, so that the inner ones cannot inherit its claim.
		must(t, e.Update(ctx, func(*untorn.Tx) error {
			must(t, e.Update(ctx, func(tx *untorn.Tx) error { return increment(tx, hot) }))
			wantValue(t, e, hot, []byte("1"))
			return underClaim(ctx, t, e, func() error { return nil })
		}))
		must(t, e.Put(hot, []byte("1")))
	}
	failure := errors.New("no")
	if err := underClaim(t.Context(), t, e, func() error { return failure }); err != failure { //nolint:errorlint // it must be that very error
		t.Errorf("got %v", err)
	}
	untouched()

	func() {
		defer func() {
			if got := recover(); got != "boom" {
				t.Errorf("recovered %v", got)
			}
		}()
		_ = underClaim(t.Context(), t, e, func() error { panic("boom") })
	}()
	untouched()

	ctx, cancel := context.WithCancel(t.Context())
	wantError(t, underClaim(ctx, t, e, func() error {
		cancel()
		untouched() // The function has not even returned.
		return nil
	}), context.Canceled)
	wantValue(t, e, hot, []byte("1"))
	wantError(t, e.Update(ctx, func(*untorn.Tx) error { panic("called though cancelled") }), context.Canceled)
	if s := e.Stats(); s.Snapshots != 0 {
		t.Errorf("%d views are left open", s.Snapshots)
	}
}

func TestATransactionThatIsCancelledWhileItWaitsForRoomWritesNothing(t *testing.T) {
	e, disk := onSimulatedDisk(t, untorn.Options{})
	release := holdWrites(t, disk)
	// No two of these share a commit, so they fill those at the device and the open one.
	var b untorn.Batch
	for n := range 80 {
		b.Delete(enginetest.Value(uint64(n), 4000))
	}
	b.Put([]byte("filler"), make([]byte, 1<<20))
	for range 3 {
		e.ApplyAsync(&b)
	}
	ctx, cancel := context.WithCancel(t.Context())
	wantError(t, e.Update(ctx, func(tx *untorn.Tx) error {
		// An earlier end of the context could only make the test less strict.
		time.AfterFunc(50*time.Millisecond, func() { cancel(); release(simdisk.Fault{}) })
		return tx.Put(hot, make([]byte, 128<<10))
	}), context.Canceled)
	wantError(t, second(e.Get(hot)), untorn.ErrNotFound)
}

func TestAnAttemptWithAClaimReadsWhatWasWrittenSinceItBegan(t *testing.T) {
	untorn.ShortenLease(t, time.Hour)
	key := []byte("later")
	for name, finds := range map[string]func(*untorn.Tx) bool{
		"a key":   func(tx *untorn.Tx) bool { return second(tx.Get(key)) == nil },
		"a range": func(tx *untorn.Tx) bool { return len(list(t, tx, untorn.ListOptions{Prefix: key})) == 1 },
	} {
		e, _ := onSimulatedDisk(t, untorn.Options{})
		runs := 0
		must(t, e.Update(t.Context(), func(tx *untorn.Tx) error {
			runs++
			must(t, increment(tx, hot))
			if runs <= 2 {
				return e.Put(hot, []byte("0"))
			}
			must(t, e.Put(key, nil))
			if !finds(tx) {
				t.Errorf("it is not checked again, and has read %s as it was before", name)
			}
			return nil
		}))
	}
}

func TestAWriteWaitsForAClaimOnlyIfItChangesWhatWasRead(t *testing.T) {
	untorn.ShortenLease(t, time.Hour)
	e, _ := onSimulatedDisk(t, untorn.Options{})
	put := make(chan error, 1)
	must(t, underClaim(t.Context(), t, e, func() error {
		go func() { put <- e.Put(hot, []byte("after")) }()
		time.Sleep(10 * time.Millisecond) // A longer wait could only make the test stricter.
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		wantError(t, e.Update(ctx, func(tx *untorn.Tx) error { return tx.Delete(hot) }), context.DeadlineExceeded)
		return e.Put([]byte("other"), nil)
	}))
	must(t, <-put)
	wantValue(t, e, hot, []byte("after"))
}

func TestWritingWhatWasReadThroughTheEngineIsAnErrorAndNoDeadlock(t *testing.T) {
	untorn.ShortenLease(t, 5*time.Millisecond)
	var log logBuffer
	e, _ := onSimulatedDisk(t, untorn.Options{Logger: log.Logger()})
	for _, inner := range []func() error{
		func() error { return e.Put(hot, []byte("0")) },
		func() error { return e.Update(t.Context(), func(tx *untorn.Tx) error { return increment(tx, hot) }) },
	} {
		wantError(t, underClaim(t.Context(), t, e, inner), untorn.ErrStalled, "through the Tx")
	}
	if log.Count("through the engine") == 0 {
		t.Error("nothing was logged")
	}
	wantError(t, underClaim(t.Context(), t, e, e.Close), untorn.ErrClosed)
}

func firstError[T any](results iter.Seq2[T, error]) error {
	for _, err := range results {
		return err
	}
	return nil
}

func wantEveryReadToFail(t *testing.T, r untorn.Reader, want error) {
	t.Helper()
	for _, err := range []error{
		second(r.Get(hot)), second(r.GetInto(hot, nil)), second(r.Stat(hot)),
		firstError(r.List(untorn.ListOptions{})), firstError(r.Scan(untorn.ScanOptions{})),
	} {
		wantError(t, err, want)
	}
}

func TestATxIsOfNoUseAfterItsEnd(t *testing.T) {
	e, _ := onSimulatedDisk(t, untorn.Options{})
	putNumbered(t, e, 100, 10, 0)
	var kept *untorn.Tx
	var next func() (untorn.Item, error, bool)
	must(t, e.Update(t.Context(), func(tx *untorn.Tx) error {
		var stop func()
		kept = tx
		next, stop = iter.Pull2(tx.Scan(untorn.ScanOptions{}))
		t.Cleanup(stop)
		_, err, _ := next()
		return err
	}))
	must(t, e.Update(t.Context(), func(*untorn.Tx) error { // This one may have the other's memory.
		wantEveryReadToFail(t, kept, untorn.ErrEnded)
		_, stale, _ := next()
		for _, err := range []error{stale, kept.Put(hot, nil), kept.Put(nil, nil), kept.Delete(hot), kept.DeleteRange(nil, nil)} {
			wantError(t, err, untorn.ErrEnded)
		}
		return nil
	}))
	if s := e.Stats(); s.Keys != 100 || s.Snapshots != 0 {
		t.Errorf("%d keys and %d open views", s.Keys, s.Snapshots)
	}
}

func TestARefusedWriteFailsItsTransactionEvenIfIgnored(t *testing.T) {
	e, _ := onSimulatedDisk(t, untorn.Options{})
	limit := strconv.FormatInt(e.Stats().MaxBatchBytes, 10)
	wantError(t, e.Update(t.Context(), func(tx *untorn.Tx) (err error) {
		for n := 0; err == nil; n++ {
			err = tx.Put(enginetest.Value(uint64(n), 4000), nil)
		}
		wantError(t, err, untorn.ErrTooLarge, limit)
		return nil
	}), untorn.ErrTooLarge, limit)
	wantError(t, e.Update(t.Context(), func(tx *untorn.Tx) error {
		_ = tx.Put(nil, nil)
		return tx.Put(hot, nil)
	}), untorn.ErrEmptyKey)
	if keys := e.Stats().Keys; keys != 0 {
		t.Errorf("%d keys were stored", keys)
	}
}

func TestAReadOnlyEngineRunsTransactionsThatOnlyRead(t *testing.T) {
	e, disk := onSimulatedDisk(t, untorn.Options{})
	must(t, errors.Join(e.Put(hot, []byte("7")), e.Close()))
	e = enginetest.Open(t, disk.Path(), untorn.Options{ReadOnly: true})
	must(t, e.Update(t.Context(), func(tx *untorn.Tx) error { wantValue(t, tx, hot, []byte("7")); return nil }))
	wantError(t, e.Update(t.Context(), func(tx *untorn.Tx) error { return increment(tx, hot) }), untorn.ErrReadOnly)
	wantError(t, second(e.PutIfAbsent(hot, nil)), untorn.ErrReadOnly)
}

func TestExactlyOneOfRacingConditionalPutsWins(t *testing.T) {
	e, _ := onSimulatedDisk(t, untorn.Options{})
	var tickets atomic.Int64
	for round := range 100 {
		key := numbered(round)
		race := func(try func(mine []byte) (bool, error)) (winner []byte) {
			var wins atomic.Int64
			var wg sync.WaitGroup
			for range 8 {
				wg.Go(func() {
					mine := fmt.Appendf(nil, "%d", tickets.Add(1))
					if won, err := try(mine); err != nil {
						t.Error(err)
					} else if won && wins.Add(1) == 1 {
						winner = mine
					}
				})
			}
			wg.Wait()
			if wins.Load() != 1 {
				t.Fatalf("%d won", wins.Load())
			}
			wantValue(t, e, key, winner)
			return winner
		}
		if swapped, err := e.CompareAndSwap(key, nil, nil); swapped || err != nil {
			t.Fatalf("a missing key was swapped: %v, %v", swapped, err)
		}
		first := race(func(mine []byte) (bool, error) { return e.PutIfAbsent(key, mine) })
		race(func(mine []byte) (bool, error) { return e.CompareAndSwap(key, first, mine) })
	}
}
