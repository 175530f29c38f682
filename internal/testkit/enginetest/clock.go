package enginetest

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/base/clock"
	"github.com/untorn-kv/untorn/internal/engine/expire"
)

// A Clock stands still until its test moves it. The reaper's timer still runs in real
// time, so a test that has moved the clock calls [Reap] or [WakeReaper].
type Clock struct {
	mu      sync.Mutex
	wall    time.Time
	elapsed time.Duration
}

// NewClock returns a clock that shows the present time.
func NewClock() *Clock { return &Clock{wall: time.Unix(0, time.Now().UnixNano())} }

// SimulateClock gives a new clock to the engines that open path, until the test ends.
func SimulateClock(tb testing.TB, path string) *Clock {
	c := NewClock()
	tb.Cleanup(clock.Simulate(path, c))
	return c
}

// In returns the wall clock's time plus d.
func (c *Clock) In(d time.Duration) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.wall.Add(d)
}

// Wall implements [clock.Source].
func (c *Clock) Wall() int64 { return c.In(0).UnixNano() }

// Both implements [clock.Source].
func (c *Clock) Both() (wall, elapsed int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.wall.UnixNano(), int64(c.elapsed)
}

// Pass lets time pass.
func (c *Clock) Pass(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wall, c.elapsed = c.wall.Add(d), c.elapsed+d
}

// Jump moves the wall clock alone.
func (c *Clock) Jump(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wall = c.wall.Add(d)
}

// Reap does now what the reaper would do unasked.
func Reap(e *untorn.Engine) {
	e.Stats() // It waits until the index has every write.
	Part[*expire.Reaper](e).Hurry(func() bool { return false })
}

// WakeReaper does what the reaper's timer would do once its time had passed.
func WakeReaper(e *untorn.Engine) { Part[*expire.Reaper](e).Wake() }

// AwaitReaperAsleep returns once the reaper has seen every write and has set its timer, so that keys
// which [Clock.Pass] then expires stay stored until [Reap]. The engine must run inside [synctest.Test].
func AwaitReaperAsleep(e *untorn.Engine) {
	e.Stats() // It waits until the index has every write.
	synctest.Wait()
}
