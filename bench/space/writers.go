package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/bench/internal/measure"
)

// errShrunk ends the writers' phase.
var errShrunk = errors.New("the shrink has ended")

// besideWriters prints the latency of 4 KiB overwrites while nothing else runs, and during a shrink after the delete.
func (t *trial) besideWriters(ctx context.Context) (err error) {
	engine, err := openUntorn(t.dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, engine.Close()) }()
	fmt.Fprintln(t.out, "| phase | seconds | puts a second | p50, µs | p99, µs | slowest, ms | MiB after |\n|---|--:|--:|--:|--:|--:|--:|")
	err = t.loadAndDelete(ctx, untornDatabase(engine), func() error {
		return t.write(ctx, engine, "quiet", cmp.Or(t.wait, 5*time.Second))
	})
	if err != nil {
		return err
	}
	// This is about the size to which the volume would shrink by itself.
	stats := engine.Stats()
	size := max(untorn.MinVolumeSize, (stats.KeyBytes+stats.ValueBytes)*3/2+8*mib)
	shrinking, done := context.WithCancelCause(ctx)
	shrunk := make(chan error, 1)
	go func() {
		shrunk <- engine.Shrink(ctx, untorn.ShrinkOptions{Size: size})
		done(errShrunk)
	}()
	return errors.Join(t.write(shrinking, engine, "shrink", math.MaxInt64), <-shrunk)
}

// write runs the writers for a time or until ctx ends, and prints their row.
func (t *trial) write(ctx context.Context, engine *untorn.Engine, name string, duration time.Duration) error {
	const keysOfAWriter = 64
	values := measure.NewValues(4096)
	workers := make([]*measure.Worker, t.writers)
	for w := range workers {
		var key measure.Key
		workers[w] = &measure.Worker{Do: func(n int64) error {
			record := -1 - int64(w)*keysOfAWriter - n%keysOfAWriter
			return cmp.Or(engine.Put(key.Set(record), values.Of(n)), context.Cause(ctx))
		}}
	}
	phase := measure.Phase{Duration: duration, Limit: math.MaxInt64}
	latency, elapsed, err := phase.Run(workers)
	if err != nil && !errors.Is(err, errShrunk) {
		return err
	}
	fmt.Fprintf(t.out, "| %s | %.1f | %.0f | %d | %d | %.1f | %d |\n", name, elapsed.Seconds(), float64(latency.Count())/elapsed.Seconds(),
		latency.Quantile(0.5).Microseconds(), latency.Quantile(0.99).Microseconds(), latency.Quantile(1).Seconds()*1000, engine.Stats().Space.Total/mib)
	return nil
}
