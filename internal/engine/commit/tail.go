package commit

import (
	"time"

	"github.com/untorn-kv/untorn/journal"
)

// idleSpell is how long the journal's tail may stay unconfirmed with no write to confirm it.
const idleSpell = 50 * time.Millisecond

// tail is the journal after the last checkpoint, in the numbers of its blocks.
type tail struct {
	// next is the first block that no commit has, and durable the last of the commits that have been published.
	next, durable uint64
	// written is the last block of the last published commit that was not empty.
	written   uint64
	confirmed journal.Confirmation

	epoch, checkpointed uint64
	dirty               int64
}

func (t *tail) used() int64 { return int64(t.next - 1 - t.checkpointed) }

func (t *tail) advance(c *commit, dirty int64) {
	t.durable, t.dirty = c.Last(), dirty
	t.confirmed = t.confirmed.After(c.Confirmed)
	if c.writes() > 0 {
		t.written = t.durable
	}
}

// settled is the last block that two commits or a checkpoint confirm.
func (t *tail) settled() uint64 { return max(t.confirmed.Twice, t.checkpointed) }

// brake is how long a commit of some blocks holds back while the space of a range delete
// is being freed, and while the checkpoint after that drops its keys. At full speed writers would
// fill the journal meanwhile and stand still. Past half of it, each commit takes longer as less
// is left, and the last quarter is used only at the slowest rate.
func brake(blocks, used, ring int64) time.Duration {
	const stretch, longest = time.Second, 20 * time.Millisecond
	if used <= ring/2 {
		return 0
	}
	return min(stretch*time.Duration(blocks)/time.Duration(max(ring*3/4-used, 1)), longest)
}

// A Backlog is what a checkpoint would relieve the pipeline of.
type Backlog struct {
	// Unsaved says that some commit has been published since the last checkpoint.
	Unsaved bool
	// Used is the blocks of the journal that a crash would replay, out of Ring.
	Used, Ring int64
	// Dirty is how much of the index's memory for unsaved changes is in use, in percent.
	Dirty int64
	// Blocked says that the open commit must wait for a checkpoint.
	Blocked bool
}

// backlog needs mu.
func (p *Pipeline) backlog() Backlog {
	t := &p.tail
	b := Backlog{
		Unsaved: t.durable > t.checkpointed, Used: t.used(), Ring: p.ring().Blocks,
		Dirty: t.dirty,
	}
	b.Blocked = b.Used+journal.BlocksFor(p.open.recordBytes()) > b.Ring || b.Unsaved && b.Dirty > 100
	return b
}

// Backlog returns the figures of this moment.
func (p *Pipeline) Backlog() Backlog {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.backlog()
}

// CheckpointWanted receives when a checkpoint may be due.
func (p *Pipeline) CheckpointWanted() <-chan struct{} { return p.checkpoint }

// Checkpointed frees the journal up to block seq, which the checkpoint of this epoch covers.
func (p *Pipeline) Checkpointed(epoch, seq uint64, dirty int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tail.epoch, p.tail.checkpointed, p.tail.dirty = epoch, seq, dirty
	p.changed.Broadcast()
	p.nudge()
}

// Relieved takes in the store's Dirty once a checkpoint has begun, and has taken some changes over.
func (p *Pipeline) Relieved(dirty int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tail.dirty = dirty
	p.nudge()
}

// Confirm sends commits, empty ones if need be, until the writes that have been
// acknowledged are confirmed twice. Before that, recovery would take rot in them for
// a torn write, and what they freed is not free.
func (p *Pipeline) Confirm() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for written := p.tail.written; p.tail.settled() < written; {
		if err := p.health.Admit(); err != nil {
			return err
		}
		id := p.hurry()
		for p.health.Admit() == nil && p.acks.last.Load() < id && p.tail.settled() < written {
			p.changed.Wait()
		}
	}
	return nil
}

// setIdleTimer sees to it that the last write is confirmed even if no other follows. It needs mu.
func (p *Pipeline) setIdleTimer() {
	if p.idleFrom != 0 || p.closing || p.tail.settled() >= p.tail.written {
		return
	}
	p.idleFrom = p.tail.written
	if p.idle == nil {
		p.idle = time.AfterFunc(idleSpell, p.confirmIfIdle)
	} else {
		p.idle.Reset(idleSpell)
	}
}

func (p *Pipeline) confirmIfIdle() {
	p.mu.Lock()
	idle := p.tail.written == p.idleFrom && p.inFlight == 0 && p.open.writes() == 0
	p.mu.Unlock()
	if idle && p.Confirm() != nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idleFrom = 0
	if p.health.Admit() == nil {
		p.setIdleTimer()
	}
}

// Pacer returns a pause for background work to take between its steps, so that
// writers have most of the processor and the device. There is none while nobody
// writes, while the engine closes, or while late says so.
func (p *Pipeline) Pacer(late func() bool) (pause func()) {
	const restFactor, longestRest = 3, 20 * time.Millisecond
	resumed, commits := time.Now(), p.acks.last.Load()
	return func() {
		if now := p.acks.last.Load(); now != commits && p.health.Admit() == nil && !late() {
			commits = now
			time.Sleep(min(restFactor*time.Since(resumed), longestRest))
		}
		resumed = time.Now()
	}
}
