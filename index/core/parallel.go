package core

import (
	"errors"
	"sync"
	"sync/atomic"
)

// prefetchers is how many goroutines load for one call of Prefetch, at most.
const prefetchers = 96

// InParallel calls load for each number below count, and stops at an error that is not damage.
func InParallel(count int, load func(i int) error) error {
	var next atomic.Int64
	var failure atomic.Pointer[error]
	work := func() {
		for i := next.Add(1) - 1; i < int64(count) && failure.Load() == nil; i = next.Add(1) - 1 {
			if err := load(int(i)); err != nil && !errors.Is(err, ErrDamaged) {
				failed := err
				failure.CompareAndSwap(nil, &failed)
			}
		}
	}
	var helpers sync.WaitGroup
	for range min(count, prefetchers) - 1 {
		helpers.Add(1)
		go func() {
			defer helpers.Done()
			work()
		}()
	}
	work()
	helpers.Wait()
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}
