package state

import (
	"sync/atomic"

	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/base/wake"
	"github.com/untorn-kv/untorn/journal"
)

// An Alarm keeps the earliest of the expiries that it has been set to. It is safe for concurrent use.
type Alarm struct {
	at      atomic.Int64
	changed wake.Signal
}

// Set brings the alarm forward to a time, unless the time is zero or the alarm is earlier already.
func (a *Alarm) Set(at int64) {
	for old := a.at.Load(); stamp.Earlier(old, at) != old; old = a.at.Load() {
		if a.at.CompareAndSwap(old, at) {
			a.changed.Raise()
			return
		}
	}
}

// At returns the alarm's time, or zero if it has none.
func (a *Alarm) At() int64 { return a.at.Load() }

// Clear leaves the alarm with no time.
func (a *Alarm) Clear() { a.at.Store(0) }

// Changed receives a value after the alarm has been brought forward.
func (a *Alarm) Changed() <-chan struct{} { return a.changed }

// Expiries returns an alarm that is set to the expiry of each put, once the index has that put.
// So whoever clears the alarm and then scans the index misses no expiry.
func (s *State) Expiries() *Alarm { return &s.expiries }

func (s *State) noteExpiries(records []journal.Record) {
	earliest := int64(0)
	for i := range records {
		earliest = stamp.Earlier(earliest, stamp.ExpiryOf(records[i].Pointer))
	}
	s.expiries.Set(earliest)
}
