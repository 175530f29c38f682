// Package clock tells the two times by which keys expire.
//
// Reads hide a key by the system's wall clock. That can be undone: if the clock was wrong, the key is back
// once the clock is right. Deleting a key cannot be undone, so it also needs the trusted time to have passed the
// key's expiry. The trusted time advances with the monotonic clock, stands still while the volume is closed, and
// follows a jump of the wall clock only after a probation, during which the wall clock must keep its new course.
//
//	the wall clock is ahead or behind by    it is trusted
//	up to a minute                          at once
//	up to 180 days                          after ten minutes
//	more                                    after a day
//
// The time for which a volume was closed counts as a jump, since nothing tells the two apart.
package clock

import (
	"sync"
	"time"

	"github.com/untorn-kv/untorn/internal/base/meter"
)

const (
	tolerance      = time.Minute
	longestOutage  = 180 * 24 * time.Hour
	shortProbation = 10 * time.Minute
	longProbation  = 24 * time.Hour
)

// A Source is a pair of clocks.
type Source interface {
	// Wall returns the nanoseconds since 1970. It may jump.
	Wall() int64
	// Both returns that, and the nanoseconds that have elapsed since some moment, which never jump.
	Both() (wall, elapsed int64)
}

// System is the clocks of the operating system.
var System Source = system{}

type system struct{}

func (system) Wall() int64 { return time.Now().UnixNano() }

func (s system) Both() (wall, elapsed int64) { return s.Wall(), int64(meter.Now()) }

var simulations sync.Map // from path to Source

// Simulate gives other clocks to the engines that open path, until undo is called.
func Simulate(path string, s Source) (undo func()) {
	simulations.Store(path, s)
	return func() { simulations.Delete(path) }
}

// For returns the clocks for the volume at path. Those are the system's, unless a test has called [Simulate].
func For(path string) Source {
	if s, found := simulations.Load(path); found {
		return s.(Source)
	}
	return System
}

// Saved is what a volume stores of its clock, in nanoseconds since 1970.
type Saved struct {
	// Trusted is the trusted time. Zero means that there is none yet.
	Trusted int64
	// Doubted, unless it is zero, is what the wall clock showed when its probation began.
	Doubted int64
}

// A Clock keeps the trusted time of one volume. It is safe for concurrent use.
type Clock struct {
	Source

	mu sync.Mutex
	// trusted and doubted are courses. A course is the time that a clock shows, less the elapsed time.
	trusted, doubted int64
	// doubtedSince is as [Saved.Doubted]. outage says that the doubted course is the one that New found.
	doubtedSince int64
	outage       bool
}

// New continues from what a volume has stored. With the zero Saved, it trusts the wall clock.
func New(s Source, saved Saved) *Clock {
	c := &Clock{Source: s}
	wall, elapsed := s.Both()
	trusted := saved.Trusted
	switch served := time.Duration(wall - saved.Doubted); {
	case trusted == 0:
		trusted = wall
	case saved.Doubted == 0 || served < 0:
	case saved.Doubted < trusted && time.Duration(trusted-wall) <= tolerance:
		// The wall clock was behind, and has been set since.
	case size(saved.Doubted-trusted) > longestOutage && served > longestOutage:
		// The wall clock has jumped by years twice. The second jump is no evidence for the first.
	case served >= probation(saved.Doubted-trusted):
		// The wall clock has borne out what it showed then, but has yet to prove what it shows now.
		// This is how a volume that is only ever opened for a moment gets its space back.
		trusted = saved.Doubted
	default:
		c.doubtedSince = saved.Doubted
	}
	c.trusted, c.doubted, c.outage = trusted-elapsed, wall-elapsed, true
	return c
}

func size(jump int64) time.Duration { return time.Duration(jump).Abs() }

func probation(jump int64) time.Duration {
	if size(jump) > longestOutage {
		return longProbation
	}
	return shortProbation
}

// A Reading is the state of a [Clock] at one moment.
type Reading struct {
	// Wall is the wall clock's time.
	Wall int64
	Saved
	// Probation is how much longer the wall clock must keep its course to be trusted, or zero if it is trusted.
	Probation time.Duration
	// Outage says that the volume may simply have been closed for the time by which the wall clock is ahead.
	Outage bool
}

// Certain returns the latest time that has passed by both clocks.
func (r Reading) Certain() int64 { return min(r.Wall, r.Trusted) }

// Jump returns how far the wall clock is ahead of the trusted time.
func (r Reading) Jump() time.Duration { return time.Duration(r.Wall - r.Trusted) }

// Read compares the two times. A jump is noticed only here, and its probation starts then.
func (c *Clock) Read() Reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.read(false)
}

// AcceptOutage is Read, but ends the probation at once if [Reading.Outage] holds.
// It is for a caller who would otherwise have to fail.
func (c *Clock) AcceptOutage() Reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.read(true)
}

func (c *Clock) read(acceptOutage bool) Reading {
	wall, elapsed := c.Both()
	course := wall - elapsed
	if size(course-c.doubted) > tolerance {
		c.doubted, c.doubtedSince, c.outage = course, 0, false
	}
	if c.doubtedSince == 0 {
		c.doubtedSince = wall
	}
	jump := course - c.trusted
	left := probation(jump) - time.Duration(wall-c.doubtedSince)
	outage := c.outage && jump > 0 && size(jump) <= longestOutage
	if size(jump) <= tolerance || left <= 0 || outage && acceptOutage {
		c.trusted, c.doubted, c.doubtedSince, c.outage = course, course, 0, false
		return Reading{Wall: wall, Saved: Saved{Trusted: wall}}
	}
	return Reading{Wall: wall, Saved: Saved{Trusted: c.trusted + elapsed, Doubted: c.doubtedSince}, Probation: left, Outage: outage}
}
