package commit

import "github.com/untorn-kv/untorn/journal"

// MaxBatchBytes is what the journal holds at its present length. [Intake.BatchLimit] may be more.
func (p *Pipeline) MaxBatchBytes() int64 { return journal.Capacity(p.ring().Blocks) }

// join copies writes, whose room is promised, into the open commit, and returns its
// ID. A caller that is going to wait anyway sends the commit itself if it is ready,
// and so a lone writer never changes goroutine.
func (p *Pipeline) join(writes []Write, cost *cost, condition Condition, waits bool) (id uint64, err error) {
	var copied []Write
	if condition == nil && p.observed.Load() {
		copied = copyWrites(writes)
	}
	var few [4][]byte
	p.mu.Lock()
	err = p.awaitRoom(cost.load)
	if err == nil {
		err = p.admit(writes, copied, condition)
	}
	if err != nil {
		p.mu.Unlock()
		return 0, err
	}
	c := p.open
	id = c.ID
	if cost.prepaid > 0 {
		p.credit.replace(cost.prepaid, c)
	}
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
