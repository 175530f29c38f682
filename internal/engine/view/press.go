package view

import (
	"fmt"
	"math"
	"time"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/meter"
)

// Patience is how long a view may stand still before a writer's need outranks it.
// Tests shorten it.
var Patience = 2 * time.Second

// pressInterval is how long a writer that waits for a view leaves it alone.
const pressInterval = time.Millisecond

// Press is for whoever lacks the blocks that frozen views hold. It ends the oldest view
// that has stalled, or else gives the views a moment to move on.
func (s *Source) Press() {
	since := meter.Now() - Patience
	if s.health.Admit() != nil {
		since = math.MaxInt64 // Close waits for no reader.
	}
	v := s.views.stalled(since)
	if v == nil {
		time.Sleep(pressInterval)
		return
	}
	age := (meter.Now() - v.opened).Round(time.Millisecond)
	expired := fmt.Errorf("%w after %v: writers or a checkpoint needed the blocks that it held; "+
		"read faster, close snapshots sooner, or make room", fault.ErrExpired, age)
	if v.End(expired) && !v.givesWay.Load() {
		s.expired.Add(1)
		s.log.Warn("a snapshot or reader has expired, because writers needed the space that it held", "age", age)
	}
}

// GiveWay is for a reader that can go on with another view. Whoever lacks the blocks that v holds
// then ends it at once, and does not wait for it.
func (v *View) GiveWay() { v.givesWay.Store(true) }

// EndIfStill has a view for one reading expire once its reader has not moved for some time, until stop is called.
func (v *View) EndIfStill(limit time.Duration) (stop func()) {
	stopped := make(chan struct{})
	go func() {
		for !v.stillSince(meter.Now() - limit) {
			select {
			case <-stopped:
				return
			case <-time.After(limit / 2):
			}
		}
		v.End(fault.ErrExpired)
	}()
	return func() { close(stopped) }
}
