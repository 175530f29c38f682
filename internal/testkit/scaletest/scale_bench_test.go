//go:build linux

package scaletest

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

const million = 1_000_000

// keyShapes make key number n.
var keyShapes = map[string]func(dst []byte, n int) []byte{"random": randomKey, "paths": pathKey}

func randomKey(dst []byte, n int) []byte {
	var number [8]byte
	binary.LittleEndian.PutUint64(number[:], uint64(n))
	sum := xxh3.Hash128(number[:]).Bytes()
	return append(dst[:0], sum[:]...)
}

// pathKey has 80 bytes: 100 tenants, each with 100 folders of files with random names.
func pathKey(dst []byte, n int) []byte {
	var buf [16]byte
	name := randomKey(buf[:], n)
	return fmt.Appendf(dst[:0], "tenants/tenant-%03d/buckets/media-archive/2026/folder-%03d/%x.jpg", n%100, n/100%100, name[:10])[:80]
}

func scaleValue(dst []byte, n int) []byte {
	return binary.LittleEndian.AppendUint64(dst[:0], uint64(n))
}

func scaleOptions() untorn.Options {
	return untorn.Options{Size: 4 << 30, Assume: enginetest.AssumeAll, Logger: enginetest.Quiet}
}

// putKeys writes the keys that number returns, in batches, while more says so.
func putKeys(tb testing.TB, e *untorn.Engine, shape string, number func(i int) int, more func(i int) bool) {
	var batch untorn.Batch
	var key, value []byte
	var last untorn.Pending
	for i := 0; more(i); batch.Reset() {
		for range 1000 {
			n := number(i)
			key, value, i = keyShapes[shape](key, n), scaleValue(value, n), i+1
			batch.Put(key, value)
		}
		previous := last
		last = e.ApplyAsync(&batch)
		must(tb, previous.Wait())
	}
	must(tb, last.Wait())
}

func buildVolume(b *testing.B, shape string, keys int) (path string) {
	path = enginetest.Path(b)
	e := enginetest.Open(b, path, scaleOptions())
	putKeys(b, e, shape, func(i int) int { return i }, func(i int) bool { return i < keys })
	must(b, e.Close())
	space := e.Stats().Space
	b.Logf("%d %s keys: %d MiB of saved index, %d MiB of reserve", keys, shape, space.Index>>20, space.Reserve>>20)
	return path
}

// BenchmarkScale measures a volume of ten million keys. Run it with -benchtime 1x:
// each part repeats itself and reports a median.
func BenchmarkScale(b *testing.B) {
	keys := testenv.Scale(10 * million)
	if job := strings.Fields(os.Getenv("UNTORN_TEST_JOB")); len(job) > 0 {
		runJob(b, job[0], job[1], os.Getenv("UNTORN_TEST_VOLUME"), keys)
	}
	path := buildVolume(b, "random", keys)
	memory := func(job, path string) func(*testing.B) {
		return func(b *testing.B) {
			peak := inChild(b, job, path)
			b.ReportMetric(peak/(1<<20), "MiB-resident")
			b.ReportMetric(peak/float64(keys), "B/key")
		}
	}
	b.Run("memory/random", memory("load random", path))
	b.Run("memory/paths", func(b *testing.B) { memory("load paths", buildVolume(b, "paths", keys))(b) })
	b.Run("memory/64MiB-budget", memory("budget random", path))
	b.Run("open/clean", func(b *testing.B) { benchmarkOpen(b, path, func() {}) })
	b.Run("open/full-journal", func(b *testing.B) { benchmarkOpen(b, path, func() { inChild(b, "crash random", path) }) })
	b.Run("cost", func(b *testing.B) { benchmarkCost(b, path, keys) })
	b.Run("p99", func(b *testing.B) { benchmarkInterference(b, path, keys) })
}

// inChild runs a job in a process of its own, and returns that process's peak resident bytes.
func inChild(b *testing.B, job, path string) float64 {
	cmd := exec.Command(os.Args[0], "-test.run=^$", "-test.bench=^BenchmarkScale$", "-test.benchtime=1x")
	cmd.Env = append(os.Environ(), "UNTORN_TEST_JOB="+job, "UNTORN_TEST_VOLUME="+path)
	out, err := cmd.CombinedOutput()
	_, peak, _ := strings.Cut(string(out), "VmHWM:")
	var kib float64
	if _, scanErr := fmt.Sscan(peak, &kib); err != nil || scanErr != nil {
		b.Fatalf("%s: %v\n%s", job, err, out)
	}
	return kib * 1024
}

// runJob ends the process without closing the engine.
func runJob(b *testing.B, job, shape, path string, keys int) {
	opts := scaleOptions()
	if job == "budget" {
		opts.IndexBytes = 64 << 20
	}
	opts.ReadOnly = job != "crash"
	e := enginetest.Open(b, path, opts)
	switch job {
	case "crash":
		enginetest.HoldCheckpoints(e)
		putKeys(b, e, shape, func(int) int { return rand.IntN(keys) }, func(int) bool { return !enginetest.NearlyBlocked(e) })
	case "budget":
		readEveryKey(b, e, shape, keys)
	default:
		for _, err := range e.List(untorn.ListOptions{}) {
			must(b, err)
			keys--
		}
		if keys != 0 {
			b.Fatalf("%d keys are missing", keys)
		}
	}
	status, err := os.ReadFile("/proc/self/status")
	must(b, err)
	fmt.Printf("%s", status)
	os.Exit(0)
}

// readEveryKey reads all values through Verify, then one key in a hundred at random through Get.
func readEveryKey(b *testing.B, e *untorn.Engine, shape string, keys int) {
	if report, err := e.Verify(b.Context(), untorn.VerifyOptions{}); err != nil || report.Keys != int64(keys) || len(report.Damage) > 0 {
		b.Fatalf("%+v, %v", report, err)
	}
	inParallel(32, keys/100, func(rng *rand.Rand, _ int) {
		n := rng.IntN(keys)
		if got, err := e.Get(keyShapes[shape](nil, n)); err != nil || string(got) != string(scaleValue(nil, n)) {
			panic(fmt.Sprintf("key %d: %q, %v", n, got, err))
		}
	})
}

// inParallel shares calls among goroutines, and returns the nanoseconds that passed for each.
func inParallel(goroutines, calls int, do func(rng *rand.Rand, goroutine int)) float64 {
	var wg sync.WaitGroup
	start := time.Now()
	for g := range goroutines {
		wg.Go(func() {
			rng := rand.New(rand.NewPCG(rand.Uint64(), 0))
			for range calls / goroutines {
				do(rng, g)
			}
		})
	}
	wg.Wait()
	return float64(time.Since(start)) / float64(calls)
}

func benchmarkOpen(b *testing.B, path string, before func()) {
	var times []float64
	for range 3 {
		before()
		start := time.Now()
		e := enginetest.Open(b, path, scaleOptions())
		enginetest.WantValue(b, e, randomKey(nil, 7), scaleValue(nil, 7))
		times = append(times, time.Since(start).Seconds()*1000)
		must(b, e.Close())
	}
	b.ReportMetric(enginetest.Median(times), "ms")
}

func openLoaded(b *testing.B, path string) *untorn.Engine {
	e := enginetest.Open(b, path, scaleOptions())
	for _, err := range e.List(untorn.ListOptions{}) {
		must(b, err)
	}
	return e
}

// benchmarkCost compares 100 goroutines' operations on all the keys and on a tenth, turn by turn.
func benchmarkCost(b *testing.B, path string, keys int) {
	engines := map[int]*untorn.Engine{keys: openLoaded(b, path), keys / 10: openLoaded(b, buildVolume(b, "random", keys/10))}
	value := enginetest.Value(1, 100)
	for _, op := range []struct {
		name  string
		calls int
		do    func(e *untorn.Engine, key []byte) error
	}{
		{"get", 100_000, func(e *untorn.Engine, key []byte) error { _, err := e.Get(key); return err }},
		{"list", 50_000, func(e *untorn.Engine, key []byte) (err error) {
			for _, err = range e.List(untorn.ListOptions{After: key, Limit: 100}) {
				if err != nil {
					break
				}
			}
			return err
		}},
		{"put", 600_000, func(e *untorn.Engine, key []byte) error { return e.Put(key, value) }},
	} {
		var ratios, costs []float64
		for range 5 {
			cost := map[int]float64{}
			for n, e := range engines {
				cost[n] = inParallel(100, op.calls, func(rng *rand.Rand, _ int) {
					if err := op.do(e, randomKey(make([]byte, 16), rng.IntN(n))); err != nil {
						b.Error(err)
					}
				})
				must(b, enginetest.Checkpoint(e)) // Or one would run on into the other engine's turn.
			}
			ratios, costs = append(ratios, cost[keys]/cost[keys/10]), append(costs, cost[keys])
		}
		b.ReportMetric(enginetest.Median(ratios), op.name+"-ratio")
		b.ReportMetric(enginetest.Median(costs), op.name+"-ns")
	}
	for _, e := range engines {
		must(b, e.Close())
	}
}

// benchmarkInterference compares the p99 of 100 writers of 4 KiB, turn by turn.
func benchmarkInterference(b *testing.B, path string, keys int) {
	e, value := openLoaded(b, path), enginetest.Value(1, 4096)
	const writers, puts = 100, 100_000
	p99 := func(beside func(rng *rand.Rand), until <-chan struct{}) float64 {
		var samples [writers][]float64
		inParallel(writers, puts, func(rng *rand.Rand, g int) {
			select {
			case <-until:
				return
			default:
			}
			key, start := randomKey(make([]byte, 16), rng.IntN(keys/100)), time.Now()
			if err := e.Put(key, value); err != nil {
				b.Error(err)
			}
			samples[g] = append(samples[g], float64(time.Since(start).Microseconds()))
			beside(rng)
		})
		var all []float64
		for _, s := range samples {
			all = append(all, s...)
		}
		return enginetest.Quantile(all, 0.99)
	}
	results := map[string][]float64{}
	for range 5 {
		must(b, enginetest.Checkpoint(e))
		release := enginetest.HoldCheckpoints(e)
		quiet := p99(func(*rand.Rand) {}, nil)
		deleting := p99(func(rng *rand.Rand) {
			if err := e.Delete(randomKey(make([]byte, 16), rng.IntN(keys))); err != nil {
				b.Error(err)
			}
		}, nil)
		release()
		done := make(chan struct{})
		go func() {
			if err := enginetest.Checkpoint(e); err != nil {
				b.Error(err)
			}
			close(done)
		}()
		checkpointing := p99(func(*rand.Rand) {}, done)
		<-done
		for name, v := range map[string]float64{"quiet-µs": quiet, "deletes-ratio": deleting / quiet, "checkpoint-ratio": checkpointing / quiet} {
			results[name] = append(results[name], v)
		}
	}
	for name, samples := range results {
		b.ReportMetric(enginetest.Median(samples), name)
	}
	must(b, e.Close())
}

// BenchmarkHardKeys stores, reopens and reads keys that are hard for a radix tree.
func BenchmarkHardKeys(b *testing.B) {
	long := strings.Repeat("p", untorn.MaxKeySize)
	for _, c := range []struct {
		name string
		keys int
		key  func(n int) []byte
	}{
		{"ascending", million, func(n int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }},
		{"shared-prefix", 50_000, func(n int) []byte { return []byte(long[:4000] + strconv.Itoa(n)) }},
		{"nested", untorn.MaxKeySize, func(n int) []byte { return []byte(long[:n+1]) }},
		{"all-bytes", million, func(n int) []byte { return []byte{byte(n), byte(n >> 8), byte(n >> 16)} }},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				path := enginetest.Path(b)
				e := enginetest.Open(b, path, untorn.Options{Size: 256 << 20, Assume: enginetest.AssumeAll})
				start := time.Now()
				for n := range c.keys {
					e.PutAsync(c.key(n), nil)
				}
				must(b, e.Close())
				b.ReportMetric(float64(time.Since(start))/float64(c.keys), "ns/put")
				e = enginetest.Open(b, path, untorn.Options{})
				for n := range c.keys {
					enginetest.WantValue(b, e, c.key(n), nil)
				}
				b.ReportMetric(float64(e.Stats().IndexMemoryBytes)/float64(c.keys), "B/key")
			}
		})
	}
}
