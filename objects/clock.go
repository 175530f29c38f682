package objects

import (
	"encoding/binary"
	"runtime"
	"sync"
	"time"
	"weak"

	"github.com/untorn-kv/untorn"
)

// A clock measures for how long a store has been open, added up over all the processes that
// have opened it. Uploads expire by this clock, so neither downtime nor a change of the system's
// date can expire one.
//
// The clock is saved with every record that holds one of its readings, and by each sweep that
// finds an upload. A crash forgets the time since then, which only keeps uploads for longer.
type clock struct {
	// saved was the reading at the moment opened.
	saved  time.Duration
	opened time.Time
}

func (c *clock) now() time.Duration { return c.saved + time.Since(c.opened) }

func (c *clock) encode() []byte { return appendNumber(nil, int64(c.now())) }

// clocks maps a clockKey to its *clock, so that all Stores of one prefix agree on the time.
var clocks sync.Map

type clockKey struct {
	engine weak.Pointer[untorn.Engine]
	keys   layout
}

func (s *Store) sharedClock() *clock {
	value, _ := s.engine.Get(s.versionKey()) // A clock that cannot be read starts again at zero.
	saved, _ := binary.Uvarint(value)
	key := clockKey{weak.Make(s.engine), s.keys}
	c, existed := clocks.LoadOrStore(key, &clock{saved: time.Duration(saved), opened: time.Now()})
	if !existed {
		runtime.AddCleanup(s.engine, func(key clockKey) { clocks.Delete(key) }, key)
	}
	return c.(*clock)
}
