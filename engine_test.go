package untorn_test

import (
	"bytes"
	"errors"
	"strconv"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// dgraph-io/badger 227: each limit is exact, its error names it, and nothing is half applied.
func TestLimits(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{Size: 64 << 20})
	key, value := bytes.Repeat([]byte{'k'}, untorn.MaxKeySize+1), enginetest.Value(1, untorn.MaxValueSize+1)
	must(t, e.Put(key[1:], value[1:]))
	wantValue(t, e, key[1:], value[1:])

	wantError(t, e.Put(key, nil), untorn.ErrTooLarge, "4097", "4096")
	wantError(t, e.Put(key[1:], value), untorn.ErrTooLarge, "16777217", "16777216")
	wantError(t, e.PutAsync(nil, nil).Wait(), untorn.ErrEmptyKey)
	wantError(t, e.Delete([]byte{}), untorn.ErrEmptyKey)
	wantError(t, e.DeleteRange(nil, []byte{}), untorn.ErrEmptyKey, "nil")
	wantError(t, e.DeleteRange(nil, key), untorn.ErrTooLarge)
	_, err := e.Get(nil)
	wantError(t, err, untorn.ErrEmptyKey)
	_, err = e.Get(key)
	wantError(t, err, untorn.ErrTooLarge)
	for _, err = range e.List(untorn.ListOptions{Limit: -1}) {
		break
	}
	wantError(t, err, nil, "limit")

	var b untorn.Batch
	b.Delete(key[1:])
	b.Put(key, nil)
	wantError(t, e.Apply(&b), untorn.ErrTooLarge, "change 2")
	wantValue(t, e, key[1:], value[1:])
}

func TestBatchAtTheJournalsLimit(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{})
	must(t, e.Put([]byte("k"), nil))
	limit := int(e.Stats().MaxBatchBytes)
	batch := func(recordBytes int) *untorn.Batch {
		const overhead = 9
		var b untorn.Batch
		b.Delete([]byte("k"))
		for recordBytes -= overhead + 1; recordBytes > 0; {
			n := recordBytes - overhead
			if n > untorn.MaxKeySize {
				n = 4000
			}
			b.Delete(make([]byte, n))
			recordBytes -= overhead + n
		}
		return &b
	}
	wantError(t, e.Apply(batch(limit+1)), untorn.ErrTooLarge, strconv.Itoa(limit))
	wantValue(t, e, []byte("k"), nil)
	for range 3 { // Each needs the whole ring.
		must(t, e.Apply(batch(limit)))
	}
	_, err := e.Get([]byte("k"))
	wantError(t, err, untorn.ErrNotFound)
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	for _, opts := range []untorn.Options{{}, {DisableIOUring: true}, {CacheBytes: 1 << 20}} {
		opts.Size = 256 << 20 // No checkpoint falls into the run.
		e := enginetest.Open(t, enginetest.Path(t), opts)
		key, value, buf := []byte("key"), enginetest.Value(1, 4096), make([]byte, 4096)
		putAndGet := func() {
			must(t, e.Put(key, value))
			_, err := e.GetInto(key, buf)
			must(t, err)
		}
		// The count is of the whole process, which now and then reads its memory limits. What a call allocates shows in every trial.
		allocs := testing.AllocsPerRun(40, putAndGet)
		for range 9 {
			allocs = min(allocs, testing.AllocsPerRun(40, putAndGet))
		}
		if allocs > 0 && !raceDetector { // Under it, sync.Pool drops things on purpose.
			t.Errorf("%+v: a put and a get allocate %v times", opts, allocs)
		}
		if !bytes.Equal(buf, value) {
			t.Error("GetInto did not use the caller's buffer")
		}
		enginetest.Close(t, e)
	}
}

func TestListYieldsUntouchedKeysOnceWhileItsBodyWrites(t *testing.T) {
	for _, reverse := range []bool{false, true} {
		e := enginetest.Open(t, enginetest.Path(t), untorn.Options{Assume: enginetest.AssumeAll})
		const keys = 3000
		var b untorn.Batch
		for n := range keys {
			b.Put(numbered(n), nil)
		}
		must(t, e.Apply(&b))
		seen := map[string]int{}
		for entry, err := range e.List(untorn.ListOptions{Reverse: reverse}) {
			must(t, err)
			if seen[string(entry.Key)]++; len(entry.Key) == len(numbered(0)) {
				// A long neighbour, on the other side of the listing, splits the blobs around it.
				e.PutAsync(append(numbered(len(seen)*7%keys), make([]byte, 200)...), nil)
			}
		}
		for n := range keys {
			if got := seen[string(numbered(n))]; got != 1 {
				t.Fatalf("reverse %v: key %d was yielded %d times", reverse, n, got)
			}
		}
	}
}

func TestCloseAgainstCallsInFlight(t *testing.T) {
	path := enginetest.Path(t)
	for round := range 10 {
		e := enginetest.Open(t, path, untorn.Options{CacheBytes: 1 << 20})
		var running, done sync.WaitGroup
		acknowledged := make([]int, 8)
		for w := range acknowledged {
			running.Add(1)
			done.Go(func() {
				err := keepBusy(e, numbered(w), &acknowledged[w], running.Done)
				if !errors.Is(err, untorn.ErrClosed) {
					t.Errorf("round %d: %v", round, err)
				}
			})
		}
		running.Wait()
		must(t, e.Close())
		done.Wait()
		wantError(t, e.Close(), untorn.ErrClosed)
		wantError(t, e.Apply(&untorn.Batch{}), untorn.ErrClosed)
		if s := e.Stats(); s.Keys != int64(len(acknowledged)) {
			t.Errorf("after Close, Stats has %d keys", s.Keys)
		}

		// ErrClosed means that a write was not made, so the last acknowledged one is the last.
		e = enginetest.Open(t, path, untorn.Options{})
		for w, n := range acknowledged {
			wantValue(t, e, numbered(w), numbered(n))
		}
		enginetest.Close(t, e)
	}
}

func keepBusy(e *untorn.Engine, key []byte, acknowledged *int, started func()) error {
	started = sync.OnceFunc(started)
	defer started()
	for n := 1; ; n++ {
		if err := e.Put(key, numbered(n)); err != nil {
			return err
		}
		*acknowledged = n
		started()
		if _, err := e.Get(key); err != nil {
			return err
		}
		for _, err := range e.List(untorn.ListOptions{}) {
			if err != nil {
				return err
			}
		}
	}
}

func TestCloseFinishesAsyncWrites(t *testing.T) {
	path := enginetest.Path(t)
	e := enginetest.Open(t, path, untorn.Options{})
	var pending []untorn.Pending
	for n := range 1000 {
		pending = append(pending, e.PutAsync(numbered(n), numbered(n)))
	}
	must(t, e.Close())
	e = enginetest.Open(t, path, untorn.Options{ReadOnly: true})
	for n, p := range pending {
		must(t, p.Wait())
		wantValue(t, e, numbered(n), numbered(n))
	}
	if read := e.Stats().JournalUsedBytes; read != 0 {
		t.Errorf("Close left %d bytes of journal to replay", read)
	}
}

func TestCacheServesAndFollowsOverwrites(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{CacheBytes: 1 << 20})
	key := []byte("hot")
	for n := range uint64(5) {
		must(t, e.Put(key, enginetest.Value(n, 1000)))
		wantValue(t, e, key, enginetest.Value(n, 1000))
	}
	if s := e.Stats(); s.CacheMisses != 1 || s.CacheHits != 4 {
		t.Errorf("%d misses and %d hits, want 1 and 4", s.CacheMisses, s.CacheHits)
	}
}
