package commit

import "github.com/untorn-kv/untorn/journal"

// MaxBatchBytes is what the journal holds at its present length. [Intake.BatchLimit] may be more.
func (p *Pipeline) MaxBatchBytes() int64 { return journal.Capacity(p.ring().Blocks) }

// join copies writes, whose room is promised, into the open commit, and returns its
// ID. A caller that is going to wait anyway sends the commit itself if it is ready,
// and so a lone writer never changes goroutine.
//
// With reads, they join only if those still hold, which ends the reader's turn if it has it.
func (p *Pipeline) join(writes []Write, cost *cost, reads *Reads, waits bool) (id uint64, err error) {
	var logged []Admitted
	if p.logging.Load() {
		logged = copyWrites(writes)
	}
	var few [4][]byte
	p.mu.Lock()
	c, err := p.admit(writes, cost, reads, logged)
	if err != nil {
		p.mu.Unlock()
		return 0, err
	}
	id = c.ID
	unfilled := c.add(writes, cost, few[:0])
	c.async = c.async || !waits
	ready := p.ready()
	sends := ready && waits
	if sends {
		p.closeOpen()
	} else if ready {
		p.work.Signal()
	}
	p.mu.Unlock()

	c.fill(writes, unfilled)
	if sends {
		p.send(c, true)
	}
	return id, nil
}

// admit gives writes their place in the order, and returns the commit that they must
// now join. logged is their copy for the log, if it was being kept. It needs mu.
func (p *Pipeline) admit(writes []Write, cost *cost, reads *Reads, logged []Admitted) (*commit, error) {
	if err := p.awaitRoom(cost.load); err != nil {
		return nil, err
	}
	if err := p.checkOrder(writes, reads); err != nil {
		return nil, err
	}
	if p.recent.from != 0 {
		if logged == nil {
			logged = copyWrites(writes) // The log has begun just now.
		}
		p.remember(logged)
	}
	if reads != nil {
		p.forget(reads)
		p.endTurn(reads)
	}
	return p.open, nil
}
