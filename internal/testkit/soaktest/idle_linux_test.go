package soaktest

import (
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// maxIdleWakeUps is for each second, and for the whole process.
const maxIdleWakeUps = 20

// openIdle returns an engine that has worked, and has come to rest.
func openIdle(tb testing.TB) *untorn.Engine {
	e := enginetest.OpenFast(tb, 0)
	enginetest.PutNumbered(tb, e, 2000, 300, 0)
	enginetest.AwaitRest(tb, e)
	debug.FreeOSMemory() // Otherwise the runtime wakes to do that bit by bit.
	return e
}

// wakeUps counts how often a thread of this process has gone to sleep, and so has woken.
func wakeUps(tb testing.TB) int64 {
	var usage syscall.Rusage
	must(tb, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return int64(usage.Nvcsw) //nolint:unconvert // it has 32 bits on some processors
}

// A timer of the engine's would show in every second, and the runtime's chores only in some.
func TestIdleEngineSleeps(t *testing.T) {
	e := openIdle(t)
	written, fewest := e.Stats().BytesWritten, int64(1<<62)
	for try := 0; try < 5 && fewest > maxIdleWakeUps; try++ {
		before := wakeUps(t)
		time.Sleep(time.Second)
		fewest = min(fewest, wakeUps(t)-before)
	}
	if now := e.Stats().BytesWritten; fewest > maxIdleWakeUps || now != written {
		t.Errorf("it woke at least %d times in every second, and wrote %d bytes", fewest, now-written)
	}
}

// BenchmarkIdle counts what an engine does in ten seconds with no calls, which take in two rechecks.
func BenchmarkIdle(b *testing.B) {
	e := openIdle(b)
	before, woken := e.Stats(), wakeUps(b)
	for b.Loop() {
		time.Sleep(10 * time.Second)
	}
	after, rate := e.Stats(), float64(wakeUps(b)-woken)/b.Elapsed().Seconds()
	written, flushes := after.BytesWritten-before.BytesWritten, after.Flushes-before.Flushes
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rate, "wake-ups/s")
	b.ReportMetric(float64(written), "bytes-written")
	if rate > maxIdleWakeUps || written > 0 || flushes > 0 {
		b.Errorf("%.1f wake-ups a second, %d bytes written and %d flushes; want at most %d, and none", rate, written, flushes, maxIdleWakeUps)
	}
}
