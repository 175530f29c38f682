package main

import (
	"encoding/json"
	"errors"
	"sync/atomic"
	"testing"
	"time"
)

func TestBenchInAFolder(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	got := cli(t, exitYes, "bench", "--duration", "100ms", "--size", "16M", "--mode", "sync")
	wantText(t, got.stdout, " sync\n", "I/O", "100 writers, 4 KiB", "puts/s", "p99", "ok: reopened")
	wantEqual(t, namesIn(t, dir), "")
}

func TestBenchOnAVolume(t *testing.T) {
	volume := volumeWith(t, nil)
	for _, size := range []string{"0", "300", "1M"} {
		var result benchResult
		out := cli(t, exitYes, "bench", volume, "--duration", "100ms", "--writers", "2", "--value-size", size, "--json").stdout
		noErr(t, json.Unmarshal([]byte(out), &result))
		if l := result.Latency; result.CheckedKeys < 2 || result.Puts < result.CheckedKeys || l.P50 <= 0 || l.Max < l.P99 {
			t.Errorf("the figures cannot be right: %s", out)
		}
		wantEqual(t, len(contentsOf(t, volume)), 0)
	}
	cliFed(t, "v", exitYes, "put", volume, benchPrefix+"mine")
	wantText(t, cli(t, exitFailed, "bench", volume).stderr, "holds 1 key")
	wantEqual(t, contentsOf(t, volume), map[string]string{benchPrefix + "mine": "v"})
}

// stopped makes a writer send one put at a time.
func stopped() *atomic.Bool {
	var stop atomic.Bool
	stop.Store(true)
	return &stop
}

func TestBenchCheckNoticesALostPut(t *testing.T) {
	engine := openVolume(t, volumeWith(t, nil))
	work := newWorkload(1, 100, 2)
	for range 3 {
		noErr(t, work.writers[0].write(engine.Put, stopped()))
	}
	checked, err := work.check(t.Context(), engine)
	noErr(t, err)
	wantEqual(t, checked, 2)

	noErr(t, work.writers[0].write(func(_, _ []byte) error { return nil }, stopped()))
	if _, err := work.check(t.Context(), engine); !errors.Is(err, errNo) {
		t.Errorf("a stale value passed the check: %v", err)
	}
}

func TestBenchLoopDoesNotAllocate(t *testing.T) {
	writer, stop := newWorkload(1, 4096, 10).writers[0], stopped()
	wantEqual(t, testing.AllocsPerRun(100, func() { _ = writer.write(func(_, _ []byte) error { return nil }, stop) }), 0)
}

func TestQuantiles(t *testing.T) {
	for _, step := range []time.Duration{1, 37, time.Microsecond, time.Second} {
		var odd, all latencies
		for i := time.Duration(1); i <= 1000; i += 2 {
			odd.add(i * step)
			all.add((i + 1) * step)
		}
		all.merge(&odd)
		for q, want := range map[float64]time.Duration{0.01: 10 * step, 0.5: 500 * step, 0.99: 990 * step, 1: 1000 * step} {
			if got := all.quantile(q); got < want || got > want+want/32 {
				t.Errorf("quantile(%v) = %v, want %v", q, got, want)
			}
		}
	}
	var slow latencies
	slow.add(24 * time.Hour)
	wantEqual(t, slow.quantile(0.5), 24*time.Hour)
}
