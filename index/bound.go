package index

import "encoding/binary"

const (
	// A checkpoint with a limit has room to rewrite a 128th of the tree, within these bounds.
	pushShare     = 128
	minPushBlocks = 1 << 20 / blockBytes
	maxPushBlocks = 64 << 20 / blockBytes
)

// A Bound says what checkpoints of the index may take, as of one moment. A checkpoint without a limit takes at most
// [Bound.MaxBlocks]. One with a limit needs [Bound.LeastBlocks], and makes progress with [Bound.PushBlocks] more.
type Bound struct {
	totals totals
	// topBytes is the size of the saved top page.
	topBytes int64

	// above is what the tiers will add to the tree, and runBytes the part of its putBytes that is saved in runs.
	above    weight
	runBytes int64
	// changeBytes bounds the leftover of both buffers together.
	changeBytes int64
	saved       shelfSizes
}

// boundOf returns a tree's present bound. It takes no lock.
func boundOf(t *Tree) Bound { return Bound{totals: t.Totals(), topBytes: t.TopBytes()} }

// with adds the tiers to the bound of a tree. Either buffer may be nil.
func (b Bound) with(s *shelf, fresh, frozen *buffer) Bound {
	b.above, b.runBytes, b.saved = s.weight, s.weight.putBytes, s.shelfSizes
	for _, buffer := range [...]*buffer{fresh, frozen} {
		b.above, b.changeBytes = b.above.plus(buffer.weight()), b.changeBytes+buffer.countedBytes()
	}
	return b
}

// MaxBlocks is [Tree.MaxBlocks] with all the changes in the tiers pushed into the tree.
func (b Bound) MaxBlocks(puts, bytes int64) int64 {
	return b.totals.maxBlocks(puts+b.above.puts, bytes+b.above.putBytes)
}

// LeastBlocks bounds what a checkpoint writes if it saves the whole buffer as its leftover, after further changes
// of so many [ChangeBytes]. It counts the buffer and those changes together as at least leastBytes.
func (b Bound) LeastBlocks(changeBytes, leastBytes int64) int64 {
	leftover := max(b.changeBytes+changeBytes, leastBytes) + binary.MaxVarintLen64
	refs := (leftover/leftoverBlobBytes + 1) * (maxRefBytes(blocksFor(min(leftover, leftoverBlobBytes))) + 2)
	twice := blocksFor(b.topBytes+leafChildBytes) + blocksFor(b.saved.directoryBytes+refs+binary.MaxVarintLen64)
	return blocksFor(leftover) + 2*twice + blocksFor(4*maxRefBytes(twice))
}

// LeftoverBlocks is what the saved leftover takes. The next checkpoint frees all of it.
func (b Bound) LeftoverBlocks() int64 { return b.saved.leftoverBlocks }

// PushBlocks is the room beyond [Bound.LeastBlocks] with which a series of checkpoints that pack can make the index flat, after
// the given further puts. It is the room for the largest single push, and for what the tree grows by all of them.
func (b Bound) PushBlocks(puts, bytes int64) int64 {
	step := min(max(b.totals.bytes/blockBytes/pushShare, minPushBlocks), maxPushBlocks)
	step += blocksFor(b.saved.largestPushBytes) + topCopies*blocksFor(2*b.topBytes+b.saved.directoryBytes)

	// The blocks of a run are freed when it is pushed. A put may give its leaf another block, but a window
	// is packed once that gains minPackGain blocks.
	puts, bytes = puts+b.above.puts, bytes+b.above.putBytes
	growth := bytes + bytes/8 + puts*entryOverheadBytes - b.runBytes
	return step + blocksFor(growth) + min(puts, minPackGain*b.totals.bytes/packWindowBytes)
}

// Flattened estimates what the bound will be once the tiers have been pushed into the
// tree. That is mostly far less than b, which allows for the worst keys. The result
// counts the saved index as it is now, and so still owes the blocks of the puts that are in the buffer.
func (b Bound) Flattened() Bound {
	growth := b.above.putBytes + b.above.puts*entryOverheadBytes
	return Bound{
		totals: b.totals.plus(totals{leaves: growth / calmBytes, bytes: growth}), topBytes: b.topBytes,
		runBytes: b.runBytes - b.above.putBytes, saved: shelfSizes{leftoverBlocks: b.saved.leftoverBlocks},
	}
}
