package untorn_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func fillQueue(tb testing.TB, e *untorn.Engine, jobs, size int) {
	for n := range jobs {
		e.PutAsync(fmt.Appendf(nil, "waiting/%08d", n), enginetest.Value(uint64(n), size))
	}
	must(tb, e.Sync())
}

// takeJob is the worker of docs/transactions.md.
func takeJob(e *untorn.Engine, found func(key string)) (key string, err error) {
	err = e.Update(context.Background(), func(tx *untorn.Tx) error {
		key = ""
		for item, err := range tx.Scan(untorn.ScanOptions{Prefix: []byte("waiting/"), Limit: 1}) {
			if err != nil {
				return err
			}
			key = string(item.Key)
			found(key)
			return errors.Join(tx.Delete(item.Key), tx.Put(append([]byte("running/"), item.Key...), item.Value))
		}
		return nil
	})
	return key, err
}

// drainQueue has workers take jobs until there are none, and checks that each job was taken once.
func drainQueue(tb testing.TB, e *untorn.Engine, workers, jobs int) (jobsPerCommit float64) {
	before := e.Stats().Commits
	var taken sync.Map
	var count atomic.Int64
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for {
				key, err := takeJob(e, func(string) {})
				if err != nil {
					tb.Error(err)
				}
				if err != nil || key == "" {
					return
				}
				if _, twice := taken.Swap(key, true); twice {
					tb.Errorf("%s was taken twice", key)
				}
				count.Add(1)
			}
		})
	}
	wg.Wait()
	if count.Load() != int64(jobs) {
		tb.Errorf("%d of %d jobs were taken", count.Load(), jobs)
	}
	return float64(jobs) / float64(e.Stats().Commits-before)
}

func TestWorkersOfAQueueShareCommits(t *testing.T) {
	const workers, jobs = 200, 200
	e, disk := onSimulatedDisk(t, untorn.Options{})
	fillQueue(t, e, jobs, 4<<10)
	warmUp(t, e)
	release, before := holdWrites(t, disk), e.Stats()
	var seen sync.Map
	var found atomic.Int64
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			_, err := takeJob(e, func(key string) {
				if _, again := seen.Swap(key, true); !again {
					found.Add(1)
				}
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	eventually(t, "each worker has a job, though none is durable", func() bool { return found.Load() == jobs })
	release(simdisk.Fault{})
	wg.Wait()
	if n, err := e.Count(untorn.ScanOptions{Prefix: []byte("running/")}); n != jobs || err != nil {
		t.Errorf("%d jobs are running, %v", n, err)
	}
	after := e.Stats()
	commits, reruns := after.Commits-before.Commits, after.Reruns-before.Reruns
	if commits > 10 || reruns > 3*jobs {
		t.Errorf("%d jobs took %d commits and %d reruns", jobs, commits, reruns)
	}
}

// Workers take their jobs one after another. So they share commits only if taking a job seldom waits for the device.
func TestOnlyAFewJobsOfAQueueWaitForTheDevice(t *testing.T) {
	const jobs = 300
	e, disk := onSimulatedDisk(t, untorn.Options{})
	fillQueue(t, e, jobs, 4<<10)
	warmUp(t, e)
	release, waited := holdWrites(t, disk), 0
	defer release(simdisk.Fault{})
	for n := range jobs {
		reads, want := disk.Counts().Reads, fmt.Sprintf("waiting/%08d", n)
		// The transaction ends with its context, so that it does not wait for the deletes that it has seen.
		ctx, cancel := context.WithCancel(t.Context())
		wantError(t, e.Update(ctx, func(tx *untorn.Tx) error {
			defer cancel()
			for item, err := range tx.Scan(untorn.ScanOptions{Prefix: []byte("waiting/"), Limit: 1}) {
				if string(item.Key) != want || err != nil {
					t.Fatalf("the head is %s, %v; want %s", item.Key, err, want)
				}
			}
			return nil
		}), context.Canceled)
		if disk.Counts().Reads > reads {
			waited++
		}
		e.DeleteAsync([]byte(want))
	}
	if waited > jobs/20 {
		t.Errorf("%d of %d jobs waited for the device", waited, jobs)
	}
}

func TestAScanThatPassesNoPendingDeleteReadsNoValueAhead(t *testing.T) {
	e, disk := onSimulatedDisk(t, untorn.Options{})
	fillQueue(t, e, 200, 4<<10)
	warmUp(t, e)
	release := holdWrites(t, disk)
	e.DeleteAsync([]byte("waiting/00000150"))
	must(t, e.Update(t.Context(), func(tx *untorn.Tx) error {
		defer release(simdisk.Fault{})
		before := disk.Counts().Reads
		err := firstError(tx.Scan(untorn.ScanOptions{Prefix: []byte("waiting/"), Limit: 1}))
		if reads := disk.Counts().Reads - before; reads != 1 {
			t.Errorf("one value took %d reads", reads)
		}
		return err
	}))
}

func BenchmarkJobQueue(b *testing.B) {
	for _, size := range []int{200, 4 << 10} {
		for _, workers := range []int{1, 16, 200, 2000} {
			b.Run(fmt.Sprintf("%dB/%dworkers", size, workers), func(b *testing.B) {
				e := enginetest.Open(b, enginetest.Path(b), untorn.Options{Size: 256 << 20})
				fillQueue(b, e, b.N, size)
				b.ResetTimer()
				b.ReportMetric(drainQueue(b, e, workers, b.N), "jobs/commit")
				b.ReportMetric(float64(e.Stats().Reruns)/float64(b.N), "reruns/job")
			})
		}
	}
}
