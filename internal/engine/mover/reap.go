package mover

import (
	"context"
	"fmt"

	"github.com/untorn-kv/untorn/internal/engine/space"
)

// A Reaper deletes the keys that have expired. Package expire documents its methods.
type Reaper interface {
	Hurry(enough func() bool)
	Insist(context.Context) error
	Reaped() uint64
}

// reapFor deletes expired keys while a write waits. That is cheaper than moving values or growing, so it comes first.
func (m *Mover) reapFor(demand *space.Demand) {
	if m.Reaper != nil {
		m.Reaper.Hurry(func() bool { return m.Store.Space().Pressure().First != demand })
		m.reaped = m.Reaper.Reaped()
	}
}

// refuseUnlessReaped gives ErrFull to a write, unless keys have been deleted since the mover began to serve it. It
// then leaves the write in line, to be served afresh. It does so only once, or keys that expire one
// after another could keep the write waiting for ever.
func (m *Mover) refuseUnlessReaped(demand *space.Demand, why error) {
	if m.Reaper != nil {
		if err := m.Reaper.Insist(context.Background()); err != nil {
			why = fmt.Errorf("%w; also, %w", why, err)
		}
		if m.Reaper.Reaped() != m.reaped && m.servedAgain != demand {
			m.servedAgain = demand
			return
		}
	}
	m.Store.Space().Refuse(demand, why)
}
