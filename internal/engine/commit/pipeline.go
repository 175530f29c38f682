// Package commit owns the order of writes. It admits them, gathers them into
// commits, sends each commit to the device, has it published, and
// acknowledges it. A write goes through the files in this order:
//
//	intake.go    load its index, and reserve its room
//	join.go      copy it into the open commit
//	pipeline.go  close the commit, send it, publish it
//	ack.go       wake its writer
//
// The pipeline knows of transactions only through the [Observer] of observer.go.
//
// Invariants:
//
//   - Commits close, take their journal blocks, and are published in the order of their IDs.
//   - A commit is published only when it is durable, and acknowledged only when it is published.
//   - Once one has failed, no later one is acknowledged.
//   - The journal never runs over what the last checkpoint lacks.
//   - At most maxInFlight commits are closed and not yet acknowledged.
//   - With no write to send or confirm, nothing runs and no timer is set.
//
// A [Pipeline] drives the three small interfaces of [Config], and is tested against
// fakes of them. Pipeline.mu guards the order. It is released for every call to those.
package commit

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/base/invariant"
	"github.com/untorn-kv/untorn/internal/base/wake"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/memory"
	"github.com/untorn-kv/untorn/journal"
)

// maxInFlight commits are at the device at once, so that it works on one while the
// writers of another fill the next.
const maxInFlight = 2

// Config is what a [Pipeline] drives, and where it starts.
type Config struct {
	Health *health.Health
	Space  interface {
		Place(stage *datazone.Stage, promised space.Need, reqs []blockdev.Request) []blockdev.Request
	}
	// Device's Commit returns once the requests are durable.
	Device interface {
		Commit(reqs []blockdev.Request) error
	}
	Store interface {
		YieldToSweeps(limit time.Duration)
		Publish(c *store.Commit) (dirty int64)
		Follow(c *store.Commit)
	}

	Ring journal.Ring
	// Seq is the last journal block that has been applied.
	Seq uint64
	// Epoch is the last checkpoint's, and Checkpointed the last journal block that it covers.
	Epoch, Checkpointed uint64
	// CheckpointDue is a pure function that says when to raise [Pipeline.CheckpointWanted].
	CheckpointDue func(Backlog) bool
}

// A Pipeline is safe for concurrent use.
type Pipeline struct {
	cfg        Config
	health     *health.Health
	acks       acks
	counters   counters
	credit     credit
	checkpoint wake.Signal
	// rings is the journal and, while it moves, its next place.
	rings atomic.Pointer[[]journal.Ring]
	// shorter is the next place while that is shorter than the journal, and otherwise nil.
	shorter atomic.Pointer[journal.Ring]
	// stop ends the goroutine that watches the health.
	stop    chan struct{}
	running sync.WaitGroup

	mu     sync.Mutex
	shares memory.Shares
	// work wakes a sender, and changed everything else that waits under mu.
	work, changed sync.Cond
	// open is the commit that writes join.
	open  *commit
	spare []*commit
	// placing says that a commit has closed, and has yet to take its journal blocks.
	placing        bool
	inFlight       int
	inFlightWrites int64
	lanes          [2]lane
	closing        bool

	// finished is the ID of the last commit that was published, or has failed.
	finished uint64
	tail     tail
	// notes are those of applied commits, for the next one that closes.
	notes []byte
	idle  *time.Timer
	// idleFrom is the last write when the idle timer was set, or zero while it is not.
	idleFrom uint64

	// observer is nil while no transaction needs to know of the writes. observed says the same without the lock.
	observer Observer
	observed atomic.Bool
}

// New returns a pipeline that takes writes once it is started.
func New(cfg Config) *Pipeline {
	p := &Pipeline{
		cfg: cfg, health: cfg.Health, checkpoint: wake.New(), stop: make(chan struct{}), open: newCommit(1),
		shares: memory.Ample(),
		tail:   tail{next: cfg.Seq + 1, durable: cfg.Seq, epoch: cfg.Epoch, checkpointed: cfg.Checkpointed},
	}
	p.work.L, p.changed.L = &p.mu, &p.mu
	p.rings.Store(&[]journal.Ring{cfg.Ring})
	p.acks.start()
	for range maxInFlight {
		p.spare = append(p.spare, newCommit(0))
	}
	return p
}

// Resize keeps the pipeline within new shares of memory.
func (p *Pipeline) Resize(shares memory.Shares) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shares = shares
}

// Start runs the goroutines that send the commits which no waiting writer sends.
func (p *Pipeline) Start() {
	for range maxInFlight {
		p.running.Go(p.sender)
	}
	go func() {
		select {
		case <-p.health.Halted():
			p.halt()
		case <-p.stop:
		}
	}()
}

// Close returns when the writes that were admitted are acknowledged or have failed.
// The health must already refuse new ones. It may need a checkpoint meanwhile.
func (p *Pipeline) Close() {
	p.mu.Lock()
	p.closing = true
	if p.idle != nil {
		p.idle.Stop()
	}
	p.changed.Broadcast()
	p.work.Broadcast()
	p.mu.Unlock()
	p.running.Wait()
	close(p.stop)
	if p.health.Commit() != nil {
		p.halt()
	}
	// After a failure the open commit may hold values that were never sent. Nothing can join it now.
	p.open.filling.Wait()
	p.open.Stage.Reset()
}

// halt tells everyone who waits that writing has stopped.
func (p *Pipeline) halt() {
	p.mu.Lock()
	err := p.health.Commit()
	if failure := p.health.Failure(); failure != nil {
		err = failure
	}
	p.acks.failure.CompareAndSwap(nil, &err)
	p.changed.Broadcast()
	p.work.Broadcast()
	p.mu.Unlock()
	p.acks.wakeAll()
}

// ready says whether to close the open commit now. There is no timer: it waits only
// for the device, for a checkpoint, or for writers that are known to be on their way.
// It needs mu.
func (p *Pipeline) ready() bool {
	c := p.open
	if c.writes() == 0 && !c.urgent || p.placing || p.inFlight == maxInFlight || p.health.Commit() != nil {
		return false
	}
	coming := p.acks.waking.Load() + p.lanes[small].queued + p.lanes[large].queued
	if !c.urgent && !worthSending(c.writes(), p.inFlightWrites, coming, c.async) {
		return false
	}
	if p.backlog().Blocked {
		p.checkpoint.Raise()
		return false
	}
	return true
}

// worthSending aims at two commits of equal size. It goes by the writes in the open
// commit and in flight, and the writers that are coming: those that were woken and are
// likely to write again, and those in line. Without it the first writer back would
// send a commit of one, and the rest would wait. Asynchronous writes cannot be counted
// before they come, so a commit that has one does not wait for more.
func worthSending(open, inFlight, coming int64, async bool) bool {
	return open >= inFlight+coming || coming == 0 && (4*open >= inFlight || async)
}

// nudge wakes a sender if there is work for one. It needs mu.
func (p *Pipeline) nudge() {
	if p.ready() {
		p.work.Signal()
	}
}

func (p *Pipeline) sender() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		switch {
		case p.ready():
			c := p.closeOpen()
			p.mu.Unlock()
			p.send(c, false)
			p.mu.Lock()
		case p.closing && p.inFlight == 0 && (p.open.writes() == 0 || p.health.Commit() != nil):
			p.open.urgent = false
			p.work.Signal()
			return
		default:
			p.work.Wait()
		}
	}
}

// send takes a commit that has closed to the device and back. handOn says that the
// caller is a writer, who will not look for the next commit to send.
func (p *Pipeline) send(c *commit, handOn bool) {
	c.reqs = p.cfg.Space.Place(&c.Stage, c.Promised, c.reqs)
	c.encodeRecords()
	if brake := p.number(c); brake > 0 {
		p.cfg.Store.YieldToSweeps(brake)
	}

	// Values and journal blocks travel together, in one round trip. If power
	// fails between them, recovery finds it out from the values' hashes.
	p.encodeBlocks(c)
	c.filling.Wait()
	if err := p.cfg.Device.Commit(c.reqs); err != nil {
		p.health.Stop(err)
	}
	if p.finish(c) {
		p.acks.wake(c.ID)
	} else {
		p.halt()
	}

	if writes := c.writes(); handOn && c.SlowToFollow() {
		// The writer goes on meanwhile, and its next commit does not wait for these writes.
		p.mu.Lock()
		p.inFlightWrites -= writes
		p.mu.Unlock()
		go p.retire(c, 0, true)
	} else {
		p.retire(c, writes, handOn)
	}
}

// retire ends the flight of a commit whose writers have been told, and of the writes of it that still count as in flight.
func (p *Pipeline) retire(c *commit, writes int64, handOn bool) {
	p.cfg.Store.Follow(&c.Commit)
	c.reset()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spare = append(p.spare, c)
	p.inFlight--
	p.inFlightWrites -= writes
	if p.closing {
		p.work.Broadcast()
	}
	if handOn {
		p.nudge()
	}
}

// closeOpen puts the open commit in flight, and opens the next. It needs mu.
func (p *Pipeline) closeOpen() *commit {
	c := p.open
	last := len(p.spare) - 1
	p.open, p.spare = p.spare[last], p.spare[:last]
	p.open.ID = c.ID + 1
	p.addNotes(c)
	p.credit.close(c)
	p.placing = true
	p.inFlight++
	p.inFlightWrites += c.writes()
	p.changed.Broadcast()
	return c
}

// number gives a commit its journal blocks. Only now is it known how many: a pointer's
// length depends on where its value was placed. It returns the commit's [brake].
func (p *Pipeline) number(c *commit) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.Seq, c.Epoch, c.Confirmed = p.tail.next, p.tail.epoch, p.tail.durable
	p.tail.next = c.Last() + 1
	invariant.Check(p.tail.used() <= p.ring().Blocks, "the journal does not run over what the checkpoint lacks")
	p.placing = false
	p.nudge()
	return brake(int64(p.tail.next-c.Seq), p.tail.used(), p.ring().Blocks)
}

// finish has a commit published after the one before it, and says whether it is acknowledged.
func (p *Pipeline) finish(c *commit) (acknowledged bool) {
	p.mu.Lock()
	for p.finished+1 != c.ID {
		p.changed.Wait()
	}
	p.mu.Unlock()

	var dirty int64
	if p.health.Commit() == nil {
		dirty = p.cfg.Store.Publish(&c.Commit)
		p.counters.count(c)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.finished = c.ID
	p.changed.Broadcast()
	if p.health.Commit() != nil {
		return false
	}
	invariant.Check(p.acks.last.Load()+1 == c.ID, "commits are acknowledged in order")
	p.acks.last.Store(c.ID)
	p.tail.advance(c, dirty)
	p.keepNote(c)
	p.tellObserver(c.ID)
	if p.cfg.CheckpointDue(p.backlog()) {
		p.checkpoint.Raise()
	}
	p.setIdleTimer()
	return true
}
