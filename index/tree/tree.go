package tree

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/untorn-kv/untorn/index/core"
)

// Loader reads blobs. It is called from many goroutines.
type Loader interface {
	// Load appends the blob to buf[:0].
	Load(ref, buf []byte) ([]byte, error)
}

// A cachingLoader keeps what it reads. Passing returns a loader that keeps nothing new, for the blobs that a checkpoint is about to replace.
type cachingLoader interface{ Passing() Loader }

// Tree is an ordered map from keys to locations.
//
// The methods that change keys or leaves, and those that take a snapshot, are the writer's: one
// goroutine at a time may call them. Any number may call the rest, beside it.
type Tree struct {
	loader Loader
	top    atomic.Pointer[node]
	_      [64]byte // keeps what every put writes off the line that every get reads

	leaves, bytes, excess atomic.Int64 // the totals of the live tree
	_                     [64]byte

	absentLeaves, pagedOutLeaves         atomic.Int64
	dirtyBytes, loads, evictions, losses atomic.Int64
	// topBytes is the size of the top page that was last saved.
	topBytes atomic.Int64
	// pathBlocks bounds the saved pages between the top page and any one leaf.
	pathBlocks atomic.Int64

	mem     Arena
	cache   cache
	flights flights
	history history
	saved   savedTree
	floor   expiryFloor

	// The writer's own.
	generation uint64
	splitBytes int32
	scratch    scratch
	links      [257]link
	// rewriteBytes sums the leaves that were first changed after generation rewriteAfter.
	rewriteBytes int64
	rewriteAfter uint64
	// spilled is a fence. The leaves before it have been written ahead of Save, and may not change.
	spilled string
}

// Open returns the tree that was saved as root, or an empty one if root is
// empty. It reads only the top page. Clean blobs are evicted to keep memory near
// budgetBytes, unless that is 0.
func Open(l Loader, root []byte, budgetBytes int64) (*Tree, error) {
	t, directory, err := OpenWithDirectory(l, root, budgetBytes)
	if err == nil && directory != (Copies{}) {
		return nil, errors.New("the index has tiers: open it with OpenWithDirectory")
	}
	return t, err
}

// OpenWithDirectory is Open that also returns the directory of the tiers above the tree, if it has any.
func OpenWithDirectory(l Loader, root []byte, budgetBytes int64) (t *Tree, directory Copies, err error) {
	t = &Tree{loader: l, generation: 1, splitBytes: SplitBytes}
	t.cache.budgetBytes.Store(budgetBytes)
	t.flights.slots, t.flights.active = make(chan struct{}, maxLoads), map[any]*flight{}

	entries := []pageEntry{{Span: core.Span{Lo: "", Hi: core.Beyond}, totals: leafTotals("", 0)}}
	if len(root) > 0 {
		t.loads.Add(1)
		entries, directory, err = readTop(l, root, &t.scratch, func(ref string) error {
			t.saved.refs = append(t.saved.refs, ref)
			return nil
		})
		if err != nil {
			return nil, Copies{}, fmt.Errorf("read the root of the index: %w", err)
		}
		t.saved.refs = append(t.saved.refs, string(root))
		t.topBytes.Store(int64(len(t.scratch.blob)))
	}
	t.pathBlocks.Store(longestPath(entries))
	sum := sumTotals(entries)
	t.adjust(sum)
	t.floor.older.Store(sumSummaries(entries).Expires)
	t.absentLeaves.Store(sum.Leaves)
	t.pagedOutLeaves.Store(sum.Leaves - countLeaves(entries))
	t.top.Store(buildNode(entries, 0))
	t.saved.top = t.top.Load()
	return t, directory, nil
}

// Close frees the memory of the tree and its snapshots. No call but
// Snapshot.Release may run beside it or follow it.
func (t *Tree) Close() {
	t.history.sweeping.Lock()
	defer t.history.sweeping.Unlock()
	t.history.closed = true
	t.mem.Close()

	// The caller may well keep the Tree, and should not keep the nodes.
	t.top.Store(nil)
	t.saved, t.cache.queue, t.history.retired = savedTree{}, nil, nil
}

// Stats describes a tree.
type Stats struct {
	Blobs         int64 // leaves, loaded or not
	ResidentBytes int64 // memory in use, snapshots included
	DirtyBytes    int64 // what cannot be evicted until it is saved
	Loads         int64 // reads of a blob since Open
	Evictions     int64
	Losses        int64 // damaged blobs that the writer has given up on since Open
}

// Stats returns the tree's counters. It takes no lock.
func (t *Tree) Stats() Stats {
	return Stats{
		Blobs:         t.leaves.Load(),
		ResidentBytes: t.mem.usedBytes.Load() + t.HeapBytes(),
		DirtyBytes:    t.dirtyBytes.Load(),
		Loads:         t.loads.Load(),
		Evictions:     t.evictions.Load(),
		Losses:        t.losses.Load(),
	}
}

// A buffer's leaves are never saved as they are, and short ones cost less to rebuild.
const bufferSplitBytes = 2*minPieceBytes + splitSlackBytes

// NewBuffer returns an empty tree that is never saved, so that it never has anything to load.
func NewBuffer() *Tree {
	t, _ := Open(nil, nil, 0) // An empty tree reads nothing.
	t.splitBytes = bufferSplitBytes
	t.replace(t.top.Load().exact.get().leaf, t.newLeaf(core.Span{Lo: "", Hi: core.Beyond}, nil, false))
	return t
}

// CountLoss adds a damaged blob that the caller has given up on to [Stats.Losses].
func (t *Tree) CountLoss() { t.losses.Add(1) }

// RewrittenBytes sums the saved leaves that have been changed since the last SnapshotToSave. It is the writer's.
func (t *Tree) RewrittenBytes() int64 { return t.rewriteBytes }

// IsRewritten says that key's leaf has been changed since the last SnapshotToSave. It is the writer's.
func (t *Tree) IsRewritten(key []byte) bool {
	l, _, err := t.find(t.top.Load(), key, core.Holding)
	return err == nil && l.born > t.rewriteAfter
}
