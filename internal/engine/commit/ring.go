package commit

import (
	"errors"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/journal"
)

// The journal moves to another ring without making a writer wait. From [Pipeline.Mirror]
// on, each commit goes to both rings. So all that follows a later checkpoint is in
// both, and recovery may go by a superblock that names either. Once both copies name
// the new ring, [Pipeline.LeaveRing] lets go of the old.

// errJournalShrank refuses writes that fitted the journal when they were checked, and no longer do.
var errJournalShrank = errors.New("the journal has become shorter")

// ring returns the shortest ring that commits are written to, or are about to be.
func (p *Pipeline) ring() *journal.Ring {
	if shorter := p.shorter.Load(); shorter != nil {
		return shorter
	}
	return &(*p.rings.Load())[0]
}

// encodeBlocks adds the requests that write a commit's journal blocks.
func (p *Pipeline) encodeBlocks(c *commit) {
	rings, n := *p.rings.Load(), int(journal.BlocksFor(int64(len(c.Records))))*blockdev.BlockSize
	c.blocks = blockdev.Alloc(n * len(rings))
	for i := range rings {
		c.reqs = rings[i].Append(c.reqs, c.blocks[i*n:][:n], &c.Commit.Commit)
	}
}

// Mirror has commits written to another ring too. It returns when all that went
// only to the old one have been published.
func (p *Pipeline) Mirror(to journal.Ring) error {
	from := *p.ring()
	if to.Blocks < from.Blocks {
		if err := p.confine(&to); err != nil {
			return err
		}
	}
	p.rings.Store(&[]journal.Ring{from, to})
	return p.Flush()
}

// confine keeps the journal's tail, and each batch, to the length of a shorter ring. It returns when
// all commits that were admitted for the longer one have been published.
func (p *Pipeline) confine(to *journal.Ring) error {
	p.mu.Lock()
	for p.health.Admit() == nil && (p.placing || p.open.recordBytes() > journal.Capacity(to.Blocks)) {
		// The wait is for one commit, and it is rare. It does not merit a signal on every commit's path.
		p.mu.Unlock()
		time.Sleep(50 * time.Microsecond)
		p.mu.Lock()
	}
	err := p.health.Admit()
	if err == nil {
		p.shorter.Store(to)
		p.changed.Broadcast()
	}
	p.mu.Unlock()
	if err != nil {
		return err
	}
	return p.Flush()
}

// LeaveRing ends what Mirror began. It returns when no write to the old ring is in flight.
func (p *Pipeline) LeaveRing() error {
	p.mu.Lock()
	rest := (*p.rings.Load())[1:]
	p.rings.Store(&rest)
	p.shorter.Store(nil)
	p.changed.Broadcast()
	p.nudge()
	p.mu.Unlock()
	return p.Flush()
}
