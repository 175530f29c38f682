package tiers

import (
	"errors"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
)

// maxDrainedEntries is the largest buffer that Finish moves into the tree.
const maxDrainedEntries = 4096

// A Checkpoint is a [Tiered] at one moment, on its way to the disk. Its caller
// calls Save, then once that is durable Saved and Finish, and in any case Release.
// There is one at a time, and none after one that failed.
//
// Unless the index is flat, the checkpoint borrows the tree: it is the tree's writer
// until Finish, and all writes meanwhile are buffered.
type Checkpoint struct {
	x          *Tiered
	flattening bool
	settling   bool
	rewrite    *Rewrite
	// layers are the frozen buffer and the runs. Their stack is nil if the index was flat.
	layers layers
	pinned pinned
	tree   *tree.Snapshot

	next *runSet
	// kept are the new chunks that are in memory.
	kept     []*tree.Leaf
	leftover leftover
	// A Save with a limit began with the key startedAt, and the next will begin with resumeAt.
	startedAt, resumeAt string
}

// SaveOptions is what [Checkpoint.Save] needs of its caller.
type SaveOptions struct {
	// RoomBlocks is how far the index may go beyond its [Bound], both in what Save
	// writes and in what the new root reaches. With none, the index becomes flat.
	// Under a limit, it is how much more the tiers may take than they do.
	RoomBlocks int64
	// LimitBlocks, if set, is the most that Save may write. It is at least [Bound.LeastBlocks]: see
	// also [Tiered.SetWriteThrough]. The index then becomes flat only over a series of checkpoints.
	LimitBlocks int64
	// Pack has a checkpoint with a limit fill the blocks of the leaves that it changes. Tidy
	// has it do so for the other leaves too, and needs Pack and [Tiered.BorrowNext].
	Pack, Tidy bool
	// Drain makes the blobs that were saved so far loadable.
	Drain func() error
	// Hurry, if set, says that Save should now leave out all work that can wait.
	Hurry func() bool
	// Superseded is told of each superseded entry that the checkpoint removes. It may be nil if no write was blind.
	Superseded func(key, loc []byte) error
	// Insist, if set, is given the error of a read that Save cannot do without. It may
	// call again until that succeeds, and may have the Loader call the blob damaged.
	Insist func(err error, again func() error) error
}

// Checkpoint freezes the index for saving.
func (x *Tiered) Checkpoint() *Checkpoint {
	c, s := &Checkpoint{x: x, flattening: x.flatten.Swap(false), settling: x.settle.Swap(false), rewrite: x.rewrite.Swap(nil)}, x.now.Load()
	x.urged.Store(false)
	if borrow := x.borrow.Swap(false); s.plain() && c.rewrite == nil && !borrow {
		c.tree = x.base.SnapshotToSave()
		return c
	}
	x.publish(&stack{runSet: s.runSet, loan: &loan{frozen: s.fresh, erased: s.erased, base: x.base.Snapshot(), bound: boundOf(x.base)}})
	c.pinned = x.pin()
	c.layers = x.layersOf(c.pinned.stack)
	c.layers.inBase = tree.Source{}
	return c
}

// Save writes what has changed, drops the blobs that only the last root reached, and
// returns the new root, as [tree.Snapshot.Save] does. It runs beside the writer.
func (c *Checkpoint) Save(w tree.Saver, opts SaveOptions) (root []byte, err error) {
	if !opts.Pack && c.changesTree() {
		c.x.progress.packedUpTo = ""
	}
	if c.layers.stack == nil {
		return c.tree.Save(w)
	}
	if opts.Drain == nil {
		return nil, errors.New("save the index: SaveOptions.Drain is not set")
	}
	t := c.x.base
	m := compaction{Checkpoint: c, SaveOptions: opts, w: w, t: t, workspace: workspacePool.Get().(*workspace)}
	defer workspacePool.Put(m.workspace)
	move := m.moveAll
	if opts.LimitBlocks > 0 {
		move = m.moveSome
	}
	if err := move(); err != nil {
		return nil, err
	}
	c.next, c.tree = newRunSet(m.partitions), t.SnapshotToSave()
	if c.next.leftover, err = m.saveLeftover(); err != nil {
		return nil, err
	}
	directory := directoryBlob(m.directory, c.next.leftover)
	c.next.directoryBytes, c.next.leftoverBlocks = int64(len(directory)), core.BlocksFor(int64(len(c.leftover.encoded)))
	if !m.changed && c.tree.Unchanged() {
		return c.tree.Save(w) // It writes nothing, and returns the last root.
	}
	return c.tree.SaveWithDirectory(w, directory)
}

// changesTree says that Save may write leaves.
func (c *Checkpoint) changesTree() bool {
	return c.layers.stack != nil || !c.tree.Unchanged()
}

// Reach says whether Save began with the first key, and whether it came to the last. One with a limit
// may stop before that, and the next then goes on from there.
func (c *Checkpoint) Reach() (first, last bool) { return c.startedAt == "", c.resumeAt == "" }

// Packed says that checkpoints that tidy have been through all the leaves, and that none has been saved unpacked since. It comes after Save.
func (c *Checkpoint) Packed() bool { return c.x.progress.packedUpTo == core.Beyond }

// BorrowNext has the next checkpoint borrow the tree even if the index is flat.
func (x *Tiered) BorrowNext() { x.borrow.Store(true) }

// Saved says that what Save wrote is durable, so it can be evicted and loaded.
func (c *Checkpoint) Saved() {
	for _, chunk := range c.kept {
		c.x.base.AllowEviction(chunk)
	}
	c.kept = nil
	c.tree.Saved()
}

// Finish has readers use what was saved, and gives the tree back to the writer. It
// comes after Saved. It returns the entries that it has found to be superseded. What was saved still has those.
func (c *Checkpoint) Finish() (superseded []tree.Item) {
	if c.layers.stack == nil {
		return nil
	}
	x := c.x
	erased := x.now.Load().erased
	if c.leftover.encoded != nil {
		erased, superseded = c.restore()
	}
	s := x.now.Load().clone()
	s.loan, s.runSet, s.erased = nil, c.next, erased
	x.publish(s)
	if !x.buffersAll && len(s.runSet.partitions) == 0 && len(s.erased) == 0 && s.fresh != nil {
		x.drain(s)
	}
	return superseded
}

// drain moves a small buffer into the tree. Otherwise each checkpoint would have to
// borrow the tree for the writes that came during the last, and an index that is
// small or ordered would never be flat again.
func (x *Tiered) drain(s *stack) {
	if s.fresh.entries.Load() > maxDrainedEntries || s.fresh.unsettled.Load() > 0 || !x.base.AllResident() {
		return
	}
	var failure error
	l := layers{x: x, stack: s, inFresh: s.fresh.Live()}
	_ = l.each(nil, core.View(core.Beyond), reading, func(w *window) (more bool) { // A buffer reads nothing.
		failure = x.base.Apply(w.items)
		return failure == nil
	})
	if failure == nil { // Otherwise the buffer goes on hiding what was moved.
		x.publish(&stack{runSet: s.runSet})
	}
}

// Release ends the checkpoint. It may be called again, and after Close.
func (c *Checkpoint) Release() {
	if c.tree != nil {
		c.tree.Release()
	}
	if c.layers.stack != nil {
		c.layers.stack = nil
		c.x.unpin(c.pinned)
	}
}
