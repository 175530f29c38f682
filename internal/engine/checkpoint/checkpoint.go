// Package checkpoint owns when the store is saved, and the saving. A checkpoint
// writes what has changed of the index and the space map beside the writers, and
// then names it in the superblocks.
//
// Invariants:
//
//   - One checkpoint is under way at a time, and none after one has failed.
//   - It writes only to blocks that were set aside at its journal position.
//   - The last checkpoint and its journal stay whole until both superblock copies name the next.
//   - It never waits for a commit, since commits may be waiting for it.
//
// The package imports store and superblock, and sees the pipeline through [Journal].
// Whoever makes a checkpoint holds Checkpointer.saving, which no get or commit needs.
package checkpoint

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/state"
	"github.com/untorn-kv/untorn/internal/engine/store"
)

// Journal is what a checkpoint needs of the pipeline.
type Journal interface {
	CheckpointWanted() <-chan struct{}
	Backlog() commit.Backlog
	Checkpointed(epoch, seq uint64, dirty int64)
	Relieved(dirty int64)
	Pacer(late func() bool) (pause func())
}

// A Checkpointer is safe for concurrent use.
type Checkpointer struct {
	health  *health.Health
	dev     blockdev.Device
	store   *store.Store
	journal Journal

	// saving is full while a checkpoint is under way.
	saving chan struct{}
	// failed is why the last checkpoint did not finish. It needs saving.
	failed error
	// savepoint is the superblock of the one in force, or nil. It needs saving.
	savepoint *superblock.Superblock

	stop    chan struct{}
	running sync.WaitGroup
	latency meter.Histogram
	header  atomic.Pointer[header]
}

// New returns a checkpointer that makes none unasked until it is started.
func New(h *health.Health, dev blockdev.Device, s *store.Store, j Journal) *Checkpointer {
	return &Checkpointer{health: h, dev: dev, store: s, journal: j, saving: make(chan struct{}, 1), stop: make(chan struct{})}
}

// Start makes checkpoints whenever they are due, until Stop.
func (c *Checkpointer) Start() {
	c.running.Go(func() {
		flattenWanted := c.store.FlattenWanted()
		var rested <-chan time.Time
		var idle idleWatch
		for err := error(nil); err == nil; {
			select {
			case <-c.stop:
				return
			case <-c.journal.CheckpointWanted():
				if Due(c.journal.Backlog()) {
					_, err = c.save(request{hurry: c.closing})
				}
			case <-flattenWanted:
				if start := meter.Now(); !c.closing() && c.store.FlattenNext() {
					err = c.pushAll(c.store.Index().FlattenNext)
					flattenWanted, rested = nil, time.After(restAfterFlattening*(meter.Now()-start))
				}
			case <-c.store.WentBlind():
				idle.start(c.store.BlindCommits())
			case <-idle.due:
				err = c.settleIfIdle(&idle)
			case <-rested:
				flattenWanted, rested = c.store.FlattenWanted(), nil
			}
		}
	})
}

// Stop undoes Start. The pipeline must have closed, since it may need a checkpoint for that.
func (c *Checkpointer) Stop() {
	close(c.stop)
	c.running.Wait()
}

// Pause waits for the checkpoint under way, and lets no other begin until resume is called.
func (c *Checkpointer) Pause() (resume func()) {
	c.saving <- struct{}{}
	return func() { <-c.saving }
}

// Save makes a checkpoint now, under a superblock that amend, if set, may change.
// Someone waits for it, so it leaves out the work that can wait. A failure stops all writing.
func (c *Checkpointer) Save(amend func(*superblock.Superblock)) error {
	_, err := c.save(request{amend: amend, hurry: always})
	return err
}

func always() bool { return true }

// A request says how to make one checkpoint.
type request struct {
	amend func(*superblock.Superblock)
	hurry func() bool
	// urgent is as for [state.State.BeginCheckpoint].
	urgent bool
}

func (c *Checkpointer) closing() bool { return c.health.Admit() != nil }

// save returns the checkpoint of the index, which has been released.
func (c *Checkpointer) save(r request) (*index.Checkpoint, error) {
	start := meter.Now()
	saved, err := c.saveLocked(r)
	if err == nil {
		c.latency.Since(start)
		return saved, nil
	}
	c.health.Stop(fmt.Errorf("checkpoint: %w", state.IndexError(err)))
	return nil, c.health.Commit()
}

func (c *Checkpointer) saveLocked(r request) (_ *index.Checkpoint, err error) {
	defer c.Pause()()
	if c.failed != nil {
		return nil, c.failed
	}
	defer func() { c.failed = err }()
	next, err := c.store.BeginCheckpoint(r.urgent)
	if err != nil {
		return nil, err
	}
	defer next.Tree.Release()
	c.journal.Relieved(c.store.Dirty())
	if r.amend != nil {
		r.amend(&next.Superblock)
	}
	if err := c.write(next, r.hurry); err != nil {
		return nil, err
	}
	c.noteSavepoint(next)
	if err := c.writeHeader(&next.Superblock); err != nil {
		return nil, err
	}
	dirty, err := c.store.EndCheckpoint(next)
	if err == nil {
		c.journal.Checkpointed(next.Superblock.Epoch, next.Superblock.JournalSeq-1, dirty)
	}
	return next.Tree, err
}

// header is what the superblock copies hold.
type header struct {
	epoch, updates uint64
	writing        bool
}

func (c *Checkpointer) writeHeader(sb *superblock.Superblock) error {
	_, updates, _ := c.Header()
	c.header.Store(&header{updates: updates + 1, writing: true})
	// The copies agree, or Open would have mended them, so either may go first.
	err := superblock.Write(c.dev, c.stored(sb), 0)
	after := &header{updates: updates + 1}
	if err == nil {
		after.epoch = sb.Epoch
	}
	c.header.Store(after)
	return err
}

// Header returns the epoch of both superblock copies. It is zero before the first
// checkpoint, during an update and after one that failed, when they may differ.
// updates counts those that have begun, and writing says that one is under way.
func (c *Checkpointer) Header() (epoch, updates uint64, writing bool) {
	if h := c.header.Load(); h != nil {
		return h.epoch, h.updates, h.writing
	}
	return 0, 0, false
}

func (c *Checkpointer) late() bool {
	b := c.journal.Backlog()
	return late(b) || c.store.Dropping() && b.Used > b.Ring/2 || c.store.Space().Pressure().First != nil
}

// Latency counts the checkpoints since Open, by their nanoseconds.
func (c *Checkpointer) Latency() meter.Counts { return c.latency.Read() }
