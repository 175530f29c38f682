package tiers

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
)

// How a budget is shared out. Each is the divisor of its part.
const (
	rewriteShare = 8  // the most for saved leaves that writes change
	bufferShare  = 20 // a buffer that is due to be saved
)

const (
	defaultRewriteBytes = 32 << 20

	// A buffer is saved at a 160th of the tree's size, within these bounds. The lower
	// two keep checkpoints few. A longer buffer makes recovery longer.
	tinyBufferBytes   = 256 << 10
	usualBufferBytes  = 6 << 20
	buffersInATree    = 160
	chunkHeapBytes    = tree.LeafHeapBytes / 2
	maxPointDeletions = 1024
)

// TieredOptions configures [OpenTiered].
type TieredOptions struct {
	// BudgetBytes is the memory to stay near. Zero means no limit.
	BudgetBytes int64
	// RewriteBytes is how much of the saved tree writes may change between two
	// checkpoints. Further ones are buffered. Zero means 32 MiB.
	RewriteBytes int64
	// LostRuns, if set, is told that both copies of the runs' directory are damaged, or the saved
	// buffer is, and the index then opens without that part. It may lack keys, and have locations that were
	// replaced or deleted, so it is only for saving what is left.
	LostRuns func(error)
}

// Tiered is a [tree.Tree] whose checkpoints cost the same for each change, however large
// it is. Changes that are scattered over many leaves gather in memory, are saved as
// sorted runs above the tree, and go down into it when enough have come together.
// Locations may not be empty.
//
// Put, PutOrdered, Delete, DeleteRange, PutBlind, Set, Warm, Snapshot,
// Checkpoint and Checkpoint.Finish are the writer's: one goroutine at a time may call them. Any
// number may call the rest, beside it. A reader may see any part of what the writer is doing to a key, and sees
// all other keys as they are.
type Tiered struct {
	base    *tree.Tree
	now     atomic.Pointer[stack]
	filters tree.Arena
	// urged says that scans are waiting for a checkpoint to clear deleted keys away.
	// flatten says that they want it to push all of the tiers.
	// borrow is set by [Tiered.BorrowNext].
	urged, flatten, borrow atomic.Bool
	// settle says that the next checkpoint is to push the unsettled entries.
	settle       atomic.Bool
	rewriteBytes atomic.Int64
	// rewrite, if set, is the [Rewrite] of which the next checkpoint takes a step.
	rewrite atomic.Pointer[Rewrite]

	// owners guards the counts of who uses each part of a stack.
	owners  sync.Mutex
	buffers map[*buffer]bool
	closed  bool

	// The writer's own.
	buffersAll bool
	// emptied are ranges in which no key has been put since they were deleted.
	emptied          core.Spans
	doomed, replaced tree.Page
	spare            []byte

	// credit is the bytes of leaves that checkpoints may still rewrite by choice. Only Save touches it.
	credit   int64
	progress progress
}

// OpenTiered returns the index that was saved as root, by a Tiered or by a [tree.Tree].
// It reads only the top page and the directory of the runs.
func OpenTiered(l tree.Loader, root []byte, opts TieredOptions) (*Tiered, error) {
	base, directory, err := tree.OpenWithDirectory(l, root, opts.BudgetBytes)
	if err != nil {
		return nil, err
	}
	s := workspacePool.Get().(*workspace)
	defer workspacePool.Put(s)
	runSet, err := readRunSet(l, directory, s)
	var leftover []byte
	if err == nil {
		leftover, err = readLeftover(l, runSet.leftover, s)
		runSet.leftoverBlocks = core.BlocksFor(int64(len(leftover)))
	}
	if errors.Is(err, core.ErrDamaged) && opts.LostRuns != nil {
		opts.LostRuns(err)
		runSet, leftover, err = cmp.Or(runSet, newRunSet(nil)), nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the directory of the index: %w", err)
	}
	x := &Tiered{base: base, buffers: map[*buffer]bool{}}
	x.SetRewriteBytes(opts.RewriteBytes)
	base.ShareBudget(x.tierBytes)
	base.AdoptChunks(runSet.chunks)
	x.publish(&stack{runSet: runSet})
	if leftover != nil {
		x.reload(leftover)
	}
	return x, nil
}

// SetBudget changes [TieredOptions.BudgetBytes] from one limit to another, and evicts what is then too much.
func (x *Tiered) SetBudget(n int64) { x.base.SetBudget(n) }

// SetRewriteBytes changes [TieredOptions.RewriteBytes].
func (x *Tiered) SetRewriteBytes(n int64) {
	x.rewriteBytes.Store(cmp.Or(n, defaultRewriteBytes))
}

// SetWriteThrough says whether changes may go straight into the tree, as they do at first. A checkpoint can have a limit only if
// none has since the last checkpoint began, and it must stay so until that checkpoint has finished. It is the writer's.
func (x *Tiered) SetWriteThrough(may bool) { x.buffersAll = !may }

// mayRewrite returns how much of the saved tree writes may change between two checkpoints.
func (x *Tiered) mayRewrite() int64 {
	if budget := x.base.Budget(); budget > 0 {
		return min(x.rewriteBytes.Load(), budget/rewriteShare)
	}
	return x.rewriteBytes.Load()
}

// Close frees the memory of the index and its snapshots. No call but their Release,
// Stats and Bound may run beside it or follow it.
func (x *Tiered) Close() {
	x.owners.Lock()
	defer x.owners.Unlock()
	x.closed = true
	for b := range x.buffers {
		b.Close()
	}
	x.buffers = nil
	x.now.Store(&stack{runSet: newRunSet(nil)})
	x.filters.Close()
	x.base.Close()
}

// Stats returns the counters of the tree and its tiers together.
func (x *Tiered) Stats() tree.Stats {
	stats, s := x.base.Stats(), x.now.Load()
	stats.Blobs += s.runSet.chunks
	stats.ResidentBytes += x.tierBytes()
	stats.DirtyBytes += s.fresh.memory() + s.frozen().memory()
	return stats
}

func (x *Tiered) tierBytes() int64 {
	s := x.now.Load()
	return x.filters.Used() + s.runSet.chunks*chunkHeapBytes + s.fresh.memory() + s.frozen().memory()
}

// bufferBytes is the memory at which a buffer is due to be saved.
func (x *Tiered) bufferBytes() int64 {
	limit := max(usualBufferBytes, x.base.Bytes()/buffersInATree)
	if budget := x.base.Budget(); budget > 0 {
		return max(tinyBufferBytes, min(limit, budget/bufferShare))
	}
	return limit
}

// hasRoomFor says whether the budget can keep a filter of leaves in memory, beside
// all else that is never evicted once it has been loaded. A filter saves far more
// reads than as many bytes of leaves, so it may take half of their part too.
func (x *Tiered) hasRoomFor(f *filter) bool {
	budget := x.base.Budget()
	kept := x.base.Totals().Leaves*tree.LeafHeapBytes + x.now.Load().runSet.chunks*chunkHeapBytes + x.filters.Used()
	return budget == 0 || kept+2*x.bufferBytes()+int64(f.size) <= budget-budget/(2*tree.LeafShare)
}

// Dirty says how much of the memory for unsaved changes is in use, in percent. A
// checkpoint should begin at [DirtyDue], and from 100 on writers should wait for it.
func (x *Tiered) Dirty() (percent int64) {
	s := x.now.Load()
	percent = s.fresh.memory() * DirtyDue / x.bufferBytes()
	if budget := x.base.Budget(); budget > 0 && s.loan == nil {
		room := max(budget-x.tierBytes()-x.base.HeapBytes(), budget/4, tinyBufferBytes)
		percent = max(percent, x.base.DirtyBytes()*100/room)
	}
	if x.urged.Load() {
		return max(percent, DirtyDue)
	}
	return percent
}

// DirtyDue is the [Tiered.Dirty] at which a checkpoint is due.
const DirtyDue = 60

// Bound returns what checkpoints of the index may take. Deletes never raise its [Bound.MaxBlocks].
func (x *Tiered) Bound() Bound {
	s := x.now.Load()
	if s.loan != nil {
		return s.loan.bound.with(s.runSet, s.fresh, s.loan.frozen)
	}
	return boundOf(x.base).with(s.runSet, s.fresh, nil)
}

// Bytes returns about what the index takes when it is saved.
func (x *Tiered) Bytes() int64 { return x.base.Bytes() + x.now.Load().runSet.weight.bytes }

// OverBudget says that the leaves cannot all be in memory beside what else the budget has to hold.
func (x *Tiered) OverBudget() bool {
	budget := x.base.Budget()
	return budget > 0 && x.Bytes() > budget/4*3
}

// HasRoomForValues says that the leaves take less than half of the budget. Until then, locations that hold their
// values cost no reads. The other half is for the keys that are still to come.
func (x *Tiered) HasRoomForValues() bool {
	budget := x.base.Budget()
	return budget == 0 || x.Bytes() < budget/2
}

// FlattenNext has the next checkpoint push all of the tiers into the tree. That checkpoint leaves
// a partition as it is if it has to hurry, or if it cannot read all of the partition.
func (x *Tiered) FlattenNext() { x.flatten.Store(true) }

// Flat says that the tree alone has every key, with nothing in the tiers above it.
func (x *Tiered) Flat() bool { return x.now.Load().plain() }
