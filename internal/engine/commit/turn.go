package commit

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/journal"
)

// A transaction that keeps meeting conflicts takes the turn. While it has it, no write
// that would change what it has read is admitted, so it cannot fail again. Such a write
// waits for the turn itself, in the same line, and so neither kind starves. All other
// writes go on. Only one has the turn, so those who wait cannot form a cycle among themselves.
//
// The holder's function can still wait for a write that waits for it. So the turn is a
// lease: a holder that makes no call for long enough, while someone waits, loses it.

// ErrHeld means that a write would change what the holder of the turn has read.
var ErrHeld = errors.New("another transaction has the turn")

// errAbandoned means that a transaction's context ended while its writes waited for room.
var errAbandoned = errors.New("the transaction was abandoned")

// turnState is a run's part of the turn.
type turnState struct {
	// taken says that the run has had the turn since it was last ended, and lost that it was taken away.
	taken, lost bool
	// active is when the holder last made a call, or working while it is in one.
	active atomic.Int64
	// lease is how long it may stand idle, and zero for ever.
	lease time.Duration
}

const working = -1

// Working says that the holder of the turn is inside the engine, where it cannot be stalled.
func (r *Reads) Working() {
	if r.turn.taken {
		r.turn.active.Store(working)
	}
}

// Idle says that the holder of the turn is back in its function.
func (r *Reads) Idle() {
	if r.turn.taken {
		r.turn.active.Store(int64(meter.Now()))
	}
}

// awaitTurn returns nil once the caller has the turn.
func (p *Pipeline) awaitTurn(ctx context.Context) error {
	p.turnWaiters.Add(1)
	defer p.turnWaiters.Add(-1)
	select {
	case p.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-p.health.Refusing():
		return p.health.Admit()
	}
}

// TakeTurn waits for the turn, in line. If r has read anything, it keeps the turn only
// for as long as it takes to be checked: valid says whether its reads still hold.
// It loses the turn if it stays idle for longer than lease while someone waits.
func (p *Pipeline) TakeTurn(ctx context.Context, r *Reads, lease time.Duration) (valid bool, err error) {
	if err := p.awaitTurn(ctx); err != nil {
		return false, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	valid = p.stillValid(r)
	p.holder = r
	r.turn.taken, r.turn.lost, r.turn.lease = true, false, lease
	r.Working()
	if !p.leaseWatched {
		p.watchLease()
	}
	return valid, nil
}

// watchLease has the holder's lease checked soon. One timer serves all the turns until
// then, since a hot key passes the turn on every few microseconds. It needs mu.
func (p *Pipeline) watchLease() {
	const longestPause = 50 * time.Millisecond
	p.leaseWatched = p.holder != nil && p.holder.turn.lease > 0
	if p.leaseWatched {
		time.AfterFunc(min(p.holder.turn.lease/8, longestPause), p.checkLease)
	}
}

func (p *Pipeline) checkLease() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.holder; r != nil && r.turn.lease > 0 && p.turnWaiters.Load() > 0 {
		if active := r.turn.active.Load(); active != working && meter.Now()-time.Duration(active) >= r.turn.lease {
			r.turn.lost = true
			p.passTurn()
		}
	}
	p.watchLease()
}

// Yield gives up the turn from another goroutine, as when the holder's context ends.
func (p *Pipeline) Yield(r *Reads) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.holder == r {
		p.passTurn()
	}
}

// Turn says whether r has the turn, and whether it has lost it by standing idle.
func (p *Pipeline) Turn(r *Reads) (has, lost bool) {
	if !r.turn.taken {
		return false, false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.holder == r, r.turn.lost
}

// endTurn needs mu.
func (p *Pipeline) endTurn(r *Reads) {
	if p.holder == r {
		p.passTurn()
	}
	r.turn.taken = false
}

// passTurn needs mu. It never blocks, since the holder has filled the channel.
func (p *Pipeline) passTurn() {
	p.holder = nil
	<-p.turn
}

// checkOrder says why writes may not be admitted now. r is what they depend on, or nil. It needs mu.
func (p *Pipeline) checkOrder(writes []Write, r *Reads) error {
	if r != nil {
		select {
		case <-r.abandoned:
			return errAbandoned
		default:
		}
	}
	if p.holder != nil && p.holder != r && writes[0].Kind != journal.Move {
		c := check{Reads: p.holder}
		for i := 0; i < len(writes) && !c.changed; i++ {
			c.add(&writes[i])
		}
		if c.foundChange() {
			return ErrHeld
		}
	}
	if r != nil && !p.stillValid(r) {
		return fault.ErrConflict
	}
	return nil
}
