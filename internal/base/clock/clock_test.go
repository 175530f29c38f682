package clock

import (
	"testing"
	"time"
)

const (
	day   = 24 * time.Hour
	year  = 365 * day
	start = 55 * year
)

type fake struct{ wall, elapsed time.Duration }

func (f *fake) Wall() int64 { return int64(f.wall) }

func (f *fake) Both() (wall, elapsed int64) { return int64(f.wall), int64(f.elapsed) }

// A step moves the clocks, and then reads them.
type step struct {
	// closed is the time for which the volume is closed first. With reopen alone, it is closed for no time.
	closed time.Duration
	reopen bool
	jump   time.Duration
	pass   time.Duration
	accept bool
	// certain is the time by which keys may then be deleted, less start.
	certain time.Duration
}

func TestTrustedTime(t *testing.T) {
	const minute, hour = time.Minute, time.Hour
	for name, steps := range map[string][]step{
		"a steady clock":       {{pass: year, certain: year}},
		"a small correction":   {{jump: 30 * time.Second, certain: 30 * time.Second}, {jump: -minute, certain: -30 * time.Second}},
		"briefly years ahead":  {{jump: 9 * year}, {pass: 23 * hour, certain: 23 * hour}, {jump: -9 * year, certain: 23 * hour}, {pass: day, certain: 47 * hour}},
		"years ahead for good": {{jump: year}, {pass: day, certain: year + day}},
		"hours ahead":          {{jump: 5 * hour}, {pass: 9 * minute, certain: 9 * minute}, {pass: minute, certain: 5*hour + 10*minute}},
		"a second jump starts the probation again": {
			{jump: hour}, {pass: 9 * minute, certain: 9 * minute}, {jump: hour, certain: 9 * minute}, {pass: 9 * minute, certain: 18 * minute},
		},
		"briefly behind":                        {{jump: -50 * year, certain: -50 * year}, {pass: hour, certain: hour - 50*year}, {jump: 50 * year, certain: hour}},
		"set back for good":                     {{jump: -day, certain: -day}, {pass: hour, certain: hour - day}, {jump: day, certain: hour - day}},
		"closed for a moment":                   {{closed: 20 * time.Second, certain: 20 * time.Second}},
		"closed for a month":                    {{closed: 30 * day}, {pass: 10 * minute, certain: 30*day + 10*minute}},
		"closed for a month, and short of room": {{closed: 30 * day, accept: true, certain: 30 * day}},
		"a jump while open is no outage":        {{jump: 30 * day, accept: true}},
		"years are no outage":                   {{closed: year, accept: true}},
		"opened while the clock is years ahead": {
			{reopen: true, jump: 9 * year}, {reopen: true, pass: hour, certain: 0}, {jump: -9 * year}, {pass: 10 * minute, certain: 70 * minute},
		},
		"opened for a moment each day": {{closed: day}, {closed: day, certain: day}, {closed: day, certain: 2 * day}},
		"opened for a moment every few minutes": {
			{closed: 30 * day}, {closed: 6 * minute}, {closed: 6 * minute, certain: 30 * day},
		},
		"one wrong clock does not confirm another": {
			{reopen: true, jump: 9 * year}, {reopen: true, jump: 20 * year}, {reopen: true, jump: -29 * year},
		},
		"opened once before the clock was set":            {{reopen: true, jump: -50 * year, certain: -50 * year}, {reopen: true, jump: 50 * year}},
		"opened once while the clock was days behind":     {{reopen: true, jump: -9 * day, certain: -9 * day}, {reopen: true, jump: 9 * day}},
		"a wrong clock confirms only what came before it": {{closed: day}, {reopen: true, jump: 9 * year, certain: day}},
	} {
		f := &fake{wall: start}
		c := New(f, Saved{})
		for i, s := range steps {
			saved := c.Read().Saved
			f.wall, f.elapsed = f.wall+s.closed+s.jump+s.pass, f.elapsed+s.pass
			if s.reopen || s.closed > 0 {
				f.elapsed = 0
				c = New(f, saved)
			}
			r := c.read(s.accept)
			if got := time.Duration(r.Certain()) - start; got != s.certain || (r.Probation > 0) != (r.Jump() != 0) {
				t.Errorf("%s, step %d: keys are deleted up to %v, want %v; %+v", name, i, got, s.certain, r)
			}
		}
	}
}
