package stripe

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestGoroutinesSpreadOverTheStripes(t *testing.T) {
	var used Array[atomic.Bool]
	var started, ended sync.WaitGroup
	started.Add(Count)
	for range Count {
		ended.Go(func() {
			used.Mine().Store(true)
			started.Done()
			started.Wait() // A stack that is in use is not given to another goroutine.
		})
	}
	ended.Wait()
	stripes := 0
	for u := range used.All() {
		if u.Load() {
			stripes++
		}
	}
	if stripes < Count/4 {
		t.Errorf("%d goroutines used only %d stripes", Count, stripes)
	}
}

func TestExactlyOneUserIsTheLast(t *testing.T) {
	for round := range 2000 {
		var refs Refs
		var users, lasts atomic.Int64
		leave := func(last bool) {
			if last && (lasts.Add(1) > 1 || users.Load() > 0) {
				t.Errorf("round %d: the count ended twice, or with a user left", round)
			}
		}
		var wg sync.WaitGroup
		for user := range 4 {
			wg.Go(func() {
				for n := range 20 {
					ref, ok := refs.Acquire()
					if !ok {
						return
					}
					users.Add(1)
					if lasts.Load() > 0 {
						t.Errorf("round %d: a user came after the last", round)
					}
					if n == round%30 && user < 2 {
						refs.spread()
					}
					runtime.Gosched()
					users.Add(-1)
					leave(refs.Release(ref))
				}
			})
		}
		for range round % 25 {
			runtime.Gosched()
		}
		leave(refs.Disown())
		wg.Wait()
		if lasts.Load() != 1 {
			t.Fatalf("round %d: %d users were the last", round, lasts.Load())
		}
	}
}

func TestWriterShutsOutBiasedReaders(t *testing.T) {
	guarded := new(struct {
		Mutex
		a, b int
	})
	var done atomic.Bool
	var announcedReads atomic.Int64
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for !done.Load() {
				r := guarded.RLock()
				a := guarded.a
				runtime.Gosched()
				if a != guarded.b {
					t.Error("a reader ran beside a writer")
				}
				if !r.Alone() {
					announcedReads.Add(1)
				}
				guarded.RUnlock(r)
			}
		})
	}
	for range 500 {
		for before := announcedReads.Load(); announcedReads.Load() == before; {
			runtime.Gosched()
		}
		guarded.Lock()
		guarded.a++
		runtime.Gosched()
		guarded.b++
		guarded.Unlock()
	}
	done.Store(true)
	wg.Wait()
}

// A writer that slept would never wake here, because the false clock stands still while the other writer waits for the mutex.
func TestWriterWaitsForASlowReaderWithoutTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := new(Mutex)
		for range readsToBias {
			m.RUnlock(m.RLock())
		}
		slow := m.RLock()
		var writers sync.WaitGroup
		var written atomic.Int32
		for range 2 {
			writers.Go(func() {
				m.Lock()
				defer m.Unlock()
				written.Add(1)
			})
		}
		for range 100_000 {
			runtime.Gosched()
		}
		if slow.Alone() || written.Load() != 0 {
			t.Errorf("the reader is alone: %v, and %d writers have passed it", slow.Alone(), written.Load())
		}
		m.RUnlock(slow)
		writers.Wait()
	})
}
