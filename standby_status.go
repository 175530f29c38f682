package untorn

import (
	"context"
	"slices"
	"sync"
	"time"
)

// StandbyStatus says how far a [Standby] has come.
type StandbyStatus struct {
	// Position is the primary's position that the standby holds durably. It is zero while the
	// standby is copying all that the primary holds.
	Position Position
	// Lag bounds what a promotion would lose: the standby durably holds every write that the primary
	// acknowledged longer ago than this. The standby asks for the primary's position ten times a
	// second, so Lag is up to 100 ms even when nothing is missing. It keeps rising while the primary
	// cannot be reached, and does not depend on the primary's clock.
	Lag time.Duration
	// CaughtUp says that Lag is known. It is false, and Lag is zero, from the start of [Standby.Follow] until
	// the standby has first reached a position that the primary has reported.
	CaughtUp bool
	// Connected says that the primary is sending changes now, and Connections how often it has begun to.
	Connected   bool
	Connections uint64
}

const (
	probeInterval = 100 * time.Millisecond
	// probePatience ends a probe that got no answer, so that the next one can be made.
	probePatience = 10 * time.Second
	// maxProbes bounds those that the standby has yet to reach. Dropping some can only overstate the lag.
	maxProbes = 1024
)

// A probe says that the primary's position was no further than this at the time of asking.
type probe struct {
	asked    time.Time
	position Position
}

// A statusKeeper is safe for concurrent use.
type statusKeeper struct {
	mu     sync.Mutex
	status StandbyStatus
	// ahead are the probes that the standby has yet to reach, and current is when the latest other one was asked.
	ahead   []probe
	current time.Time
}

func (k *statusKeeper) read(now time.Time) StandbyStatus {
	k.mu.Lock()
	defer k.mu.Unlock()
	status := k.status
	if status.CaughtUp {
		status.Lag = max(0, now.Sub(k.current))
	}
	return status
}

func (k *statusKeeper) setConnected(connected bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.status.Connected = connected
	if connected {
		k.status.Connections++
	} else {
		k.ahead = nil // The next connection may be to a primary with another history.
	}
}

// probe asks the primary for its position again and again, whenever it is connected, until ctx ends.
func (k *statusKeeper) probe(ctx context.Context, primary Primary) {
	for tick := time.Tick(probeInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		asked := time.Now()
		if !k.read(asked).Connected {
			continue
		}
		patient, cancel := context.WithTimeout(ctx, probePatience)
		position, err := primary.Position(patient)
		cancel()
		if err == nil {
			k.heard(probe{asked, position})
		}
	}
}

func (k *statusKeeper) heard(p probe) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.ahead) == maxProbes {
		k.ahead = slices.Delete(k.ahead, 0, maxProbes/2)
	}
	k.ahead = append(k.ahead, p)
	k.passProbes()
}

// reached notes a position that the standby holds durably.
func (k *statusKeeper) reached(position Position) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.status.Position = position
	k.passProbes()
}

// passProbes needs mu. Positions can be ordered only once the primary has accepted the standby's.
func (k *statusKeeper) passProbes() {
	for k.status.Connected && !k.status.Position.IsZero() && len(k.ahead) > 0 && k.ahead[0].position.Compare(k.status.Position) <= 0 {
		k.current, k.status.CaughtUp = k.ahead[0].asked, true
		k.ahead = k.ahead[1:]
	}
}
