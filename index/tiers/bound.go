package tiers

import (
	"encoding/binary"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
)

const (
	// A checkpoint with a limit has room to rewrite a 128th of the tree, within these bounds.
	pushShare     = 128
	minPushBlocks = 1 << 20 / core.BlockBytes
	maxPushBlocks = 64 << 20 / core.BlockBytes
)

// A Bound says what checkpoints of the index may take, as of one moment. A checkpoint without a limit takes at most
// [Bound.MaxBlocks]. One with a limit needs [Bound.LeastBlocks], and makes progress with [Bound.PushBlocks] more.
type Bound struct {
	totals tree.Totals
	// topBytes and pathBlocks are those of [tree.Tree.Pages].
	topBytes, pathBlocks int64

	// above is what the tiers will add to the tree, and runBytes the part of its putBytes that is saved in runs.
	above    weight
	runBytes int64
	// changeBytes bounds the leftover of both buffers together.
	changeBytes int64
	saved       runSetSizes
}

// boundOf returns a tree's present bound. It takes no lock.
func boundOf(t *tree.Tree) Bound {
	b := Bound{totals: t.Totals()}
	b.topBytes, b.pathBlocks = t.Pages()
	return b
}

// with adds the tiers to the bound of a tree. Either buffer may be nil.
func (b Bound) with(s *runSet, fresh, frozen *buffer) Bound {
	b.above, b.runBytes, b.saved = s.weight, s.weight.putBytes, s.runSetSizes
	for _, buffer := range [...]*buffer{fresh, frozen} {
		b.above, b.changeBytes = b.above.plus(buffer.weight()), b.changeBytes+buffer.countedBytes()
	}
	return b
}

// MaxBlocks is [tree.Tree.MaxBlocks] with all the changes in the tiers pushed into the tree.
func (b Bound) MaxBlocks(puts, bytes int64) int64 {
	return b.totals.MaxBlocks(puts+b.above.puts, bytes+b.above.putBytes)
}

// LoosenedBlocks estimates the most that MaxBlocks becomes if those puts are made, and keys then only take the place of others.
func (b Bound) LoosenedBlocks(puts, bytes int64) int64 {
	growth := tree.Totals{Bytes: bytes + b.above.putBytes + (puts+b.above.puts)*tree.EntryOverheadBytes}
	return b.totals.Plus(growth).Loosened().MaxBlocks(0, 0)
}

// LeastBlocks bounds what a checkpoint writes if it saves the whole buffer as its leftover, after further changes
// of so many [ChangeBytes]. It counts the buffer and those changes together as at least leastBytes.
func (b Bound) LeastBlocks(changeBytes, leastBytes int64) int64 {
	leftover := max(b.changeBytes+changeBytes, leastBytes) + binary.MaxVarintLen64
	refs := (leftover/leftoverBlobBytes + 1) * (tree.MaxRefBytes(core.BlocksFor(min(leftover, leftoverBlobBytes))) + 2)
	twice := core.BlocksFor(b.topBytes+tree.LeafChildBytes) + core.BlocksFor(b.saved.directoryBytes+refs+binary.MaxVarintLen64)
	return core.BlocksFor(leftover) + 2*twice + core.BlocksFor(4*tree.MaxRefBytes(twice))
}

// LeftoverBlocks is what the saved leftover takes. The next checkpoint frees all of it.
func (b Bound) LeftoverBlocks() int64 { return b.saved.leftoverBlocks }

// PushBlocks is the room beyond [Bound.LeastBlocks] with which a series of checkpoints that pack can make the index flat, after
// the given further puts. It is the room for the largest single push, and for what the tree grows by all of them.
func (b Bound) PushBlocks(puts, bytes int64) int64 {
	step := min(max(b.totals.Bytes/core.BlockBytes/pushShare, minPushBlocks), maxPushBlocks)
	// The shortest push rewrites a few leaves, and the pages above the first and the last of them.
	step = max(step, minPushBlocks/2+2*b.pathBlocks)
	step += core.BlocksFor(b.saved.largestPushBytes) + tree.TopCopies*core.BlocksFor(2*b.topBytes+b.saved.directoryBytes)

	// The blocks of a run are freed when it is pushed. A put may give its leaf another block, but a window
	// is packed once that gains MinPackGain blocks.
	padding := paddingOf(bytes, core.MaxKeyBytes) + paddingOf(b.above.putBytes, b.above.putBytes/max(b.above.puts, 1))
	puts, bytes = puts+b.above.puts, bytes+b.above.putBytes
	growth := bytes + padding + puts*tree.EntryOverheadBytes - b.runBytes
	return step + core.BlocksFor(growth) + min(puts, tree.MinPackGain*b.totals.Bytes/tree.PackWindowBytes)
}

// paddingOf estimates what entries of one length, and of so many bytes in all, leave unused in their leaves. A leaf has
// about two blocks of entries or more, and may waste the length of one entry. The result is from an eighth to a half of the bytes.
func paddingOf(bytes, entryBytes int64) int64 {
	return max(bytes/8, bytes*min(entryBytes, core.BlockBytes)/(2*core.BlockBytes))
}

// Flattened estimates what the bound will be once the tiers have been pushed into the
// tree. That is mostly far less than b, which allows for the worst keys. The result
// counts the saved index as it is now, and so still owes the blocks of the puts that are in the buffer.
func (b Bound) Flattened() Bound {
	growth := b.above.putBytes + b.above.puts*tree.EntryOverheadBytes
	return Bound{
		totals: b.totals.Plus(tree.Totals{Leaves: growth / tree.CalmBytes, Bytes: growth}), topBytes: b.topBytes, pathBlocks: b.pathBlocks,
		runBytes: b.runBytes - b.above.putBytes, saved: runSetSizes{leftoverBlocks: b.saved.leftoverBlocks},
	}
}
