package store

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

// FreezeViews makes every view keep exactly its own blocks, and no others.
func (s *Store) FreezeViews() {
	pin, err := s.space.Pin()
	if err != nil {
		return
	}
	defer s.space.Unpin(pin)
	s.takeTurn()
	defer s.endTurn()
	for v := s.views.overgrown(nil, true); v != nil; v = s.views.overgrown(nil, true) {
		s.freeze(v)
	}
}

// PressViews is for whoever lacks the blocks that views keep. It takes the mildest step
// that may free some: it freezes the young views, or ends the oldest view that has
// stalled, or else gives the views a moment to move on.
func (s *Store) PressViews() {
	if _, stats := s.views.stats(); stats.YoungKeptBytes > 0 {
		s.FreezeViews()
		return
	}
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
	if v.End(expired) {
		s.views.countExpiry()
		s.log.Warn("a snapshot or reader has expired, because writers needed the space that it held", "age", age)
	}
}
