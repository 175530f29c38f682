package commit

import (
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/journal"
)

// The journal moves to a longer ring without making a writer wait. From [Pipeline.Mirror]
// on, each commit goes to both rings. So all that follows a later checkpoint is in
// both, and recovery may go by a superblock that names either. Once both copies name
// the new ring, [Pipeline.LeaveRing] lets go of the old.

// ring returns the shortest ring that commits are written to.
func (p *Pipeline) ring() *journal.Ring { return &(*p.rings.Load())[0] }

// encodeBlocks adds the requests that write a commit's journal blocks.
func (p *Pipeline) encodeBlocks(c *commit) {
	rings, n := *p.rings.Load(), int(journal.BlocksFor(int64(len(c.Records))))*blockdev.BlockSize
	c.blocks = blockdev.Alloc(n * len(rings))
	for i := range rings {
		c.reqs = rings[i].Append(c.reqs, c.blocks[i*n:][:n], &c.Commit.Commit)
	}
}

// Mirror has commits written to a longer ring too. It returns when all that went
// only to the old one have been published.
func (p *Pipeline) Mirror(to journal.Ring) error {
	p.rings.Store(&[]journal.Ring{*p.ring(), to})
	return p.Flush()
}

// LeaveRing ends what Mirror began. It returns when no write to the old ring is in flight.
func (p *Pipeline) LeaveRing() error {
	p.mu.Lock()
	rest := (*p.rings.Load())[1:]
	p.rings.Store(&rest)
	p.changed.Broadcast()
	p.nudge()
	p.mu.Unlock()
	return p.Flush()
}
