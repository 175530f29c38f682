package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/bench/internal/host"
	"github.com/untorn-kv/untorn/bench/internal/measure"
	"github.com/untorn-kv/untorn/bench/internal/report"
	"github.com/untorn-kv/untorn/bench/internal/store"
)

// orderVariable holds an order as JSON, and makes the process a child.
const orderVariable = "UNTORN_BENCH_TRIAL"

// An order tells a child process which trial to run.
type order struct {
	Workload, Store string
	Duration        time.Duration
	Dir             string
	// Cgroup is the group that limits the trial's memory, if any.
	Cgroup string
	// LoadOnly stores the data set, and measures nothing.
	LoadOnly bool
	// Profile is the file for a CPU profile of the measured phase, if any.
	Profile string
}

// A trial is one subject under one workload, in a process of its own.
type trial struct {
	*workload
	sizes
	subject      subject
	dir, profile string
}

// child runs an order, and prints its figures or its failure as JSON.
func child(orderJSON string) error {
	var o order
	if err := json.Unmarshal([]byte(orderJSON), &o); err != nil {
		return fmt.Errorf("%s is for the benchmark's own use: %w", orderVariable, err)
	}
	debug.SetTraceback("all")
	time.AfterFunc(5*time.Minute+10*o.Duration, func() { panic("the trial hangs") })
	figures, err := o.run()
	result := report.Trial{Figures: figures}
	if err != nil {
		result = report.Trial{Failure: err.Error()}
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

func (o order) run() (report.Figures, error) {
	w, s, found := find(o.Workload, o.Store)
	if !found {
		return nil, fmt.Errorf("no store %q under workload %q", o.Store, o.Workload)
	}
	t := &trial{w, w.sizes(o.Duration), s, o.Dir, o.Profile}
	if o.LoadOnly {
		return nil, t.loadOnce(t.load)
	}
	if s.noRing {
		if err := host.RefuseIOUring(); err != nil {
			return nil, err
		}
	}
	if o.Cgroup != "" {
		if err := host.Join(o.Cgroup); err != nil {
			return nil, err
		}
		// The collector knows nothing of the cgroup, and a store needs memory outside the heap too.
		debug.SetMemoryLimit(w.memoryBytes * 5 / 8)
	}
	if s.tool != nil {
		return s.tool(t)
	}
	return w.drive(t)
}

func find(workloadName, storeName string) (*workload, subject, bool) {
	for i := range workloads {
		for _, s := range workloads[i].subjects {
			if workloads[i].name == workloadName && s.Name == storeName {
				return &workloads[i], s, true
			}
		}
	}
	return nil, subject{}, false
}

func (t *trial) config() store.Config {
	return store.Config{
		Dir: t.dir, Workers: t.workers, ValueBytes: t.valueBytes, Reads: t.readShare > 0 || t.transacts, Transacts: t.transacts,
		NoFlush: t.noFlush, Uncached: t.uncached, MemoryBytes: t.memoryBytes, VolumeBytes: t.volumeBytes, JournalBytes: t.journalBytes,
	}
}

// A reading is every counter at one moment.
type reading struct {
	host.Counters
	allocs uint64
	// engine is nil for a peer.
	engine *untorn.Stats
}

func (t *trial) read(opened any) (r reading) {
	if engine, ok := opened.(interface{ Stats() untorn.Stats }); ok {
		r.engine = new(engine.Stats())
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	r.Counters, r.allocs = host.Read(t.dir), memory.Mallocs
	return r
}

// measure warms an open store up, and then times its workers. maxOps bounds
// the two phases together, unless it is zero.
func (t *trial) measure(opened any, workers []*measure.Worker, maxOps int64) (report.Figures, error) {
	limit := int64(math.MaxInt64)
	if maxOps > 0 {
		limit = maxOps / int64(len(workers))
	}
	if err := host.Settle(t.dir); err != nil {
		return nil, err
	}
	runtime.GC() // of what the set-up left
	if t.busy {
		defer spin(runtime.GOMAXPROCS(0))()
	}
	stopProfile, err := t.startProfile()
	if err != nil {
		return nil, err
	}
	warmUp := measure.Phase{Duration: t.warmUp, Limit: limit / 10}
	if _, _, err := warmUp.Run(workers); err != nil {
		return nil, errors.Join(err, stopProfile())
	}
	var before reading
	timed := measure.Phase{Duration: t.duration, Limit: limit, Ready: func() { before = t.read(opened) }}
	latency, elapsed, err := timed.Run(workers)
	after := t.read(opened)
	if err := errors.Join(err, stopProfile()); err != nil {
		return nil, err
	}
	if latency.Count() == 0 {
		return nil, errors.New("no operation began in time: raise -duration")
	}
	f := t.figures(float64(latency.Count()), elapsed, t.opBytes(), after.Since(before.Counters))
	f[report.Mean] = float64(latency.Mean())
	for metric, q := range map[report.Metric]float64{report.P50: 0.5, report.P99: 0.99, report.P999: 0.999} {
		f[metric] = float64(latency.Quantile(q))
	}
	f[report.Allocs] = float64(after.allocs-before.allocs) / f[report.Ops]
	if a, b := after.engine, before.engine; a != nil && t.readShare < 1 {
		f[report.Checkpoints] = float64(a.Checkpoints - b.Checkpoints)
		if t.journalBytes > 0 {
			f[report.Journal] = float64(t.journalBytes)
		}
		f[report.CommitOps] = float64(a.Puts-b.Puts) / float64(max(a.Commits-b.Commits, 1))
	}
	return f, nil
}

// figures derives what Go stores and outside programs have in common.
func (t *trial) figures(ops float64, elapsed time.Duration, opBytes int64, cost host.Counters) report.Figures {
	bytes := ops * float64(opBytes)
	f := report.Figures{
		report.Ops: ops, report.Seconds: elapsed.Seconds(),
		report.Rate: ops / elapsed.Seconds(), report.Bandwidth: bytes / elapsed.Seconds(),
	}
	if !t.busy {
		f[report.CPU] = float64(cost.CPU) / ops
	}
	// A durable write always reaches the disk, so zero means no counters.
	if t.readShare < 1 && cost.WrittenBytes > 0 {
		f[report.Written] = float64(cost.WrittenBytes) / (bytes * (1 - t.readShare))
	}
	if t.readShare > 0 && host.Read(t.dir).DiskCounters != (host.DiskCounters{}) {
		f[report.Read] = float64(cost.ReadBytes) / (bytes * t.readShare)
	}
	return f
}

func (t *trial) startProfile() (stop func() error, err error) {
	if t.profile == "" {
		return func() error { return nil }, nil
	}
	file, err := os.Create(t.profile)
	if err != nil {
		return nil, err
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() error {
		pprof.StopCPUProfile()
		return file.Close()
	}, nil
}

// spin plays a host program whose goroutines run until they are preempted.
func spin(goroutines int) (stop func()) {
	var stopped atomic.Bool
	for range goroutines {
		go func() {
			for !stopped.Load() { //nolint:revive // to spin is the work
			}
		}()
	}
	return func() { stopped.Store(true) }
}
