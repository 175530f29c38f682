package index

import "encoding/binary"

const (
	blockBytes = 4096

	// A put first splits a leaf that is over splitBytes, into two of at least
	// minPieceBytes. So each split uses up minPieceBytes of the excess that
	// leaves have over calmBytes, which bounds the splits to come.
	splitBytes    = 4*blockBytes - splitSlackBytes - 1
	minPieceBytes = blockBytes
	calmBytes     = splitBytes - minPieceBytes

	// A leaf's size is an estimate, so it gets this much leeway before it is
	// rebuilt to find out.
	splitSlackBytes = 512

	// The most that a leaf adds beyond its entries and fence: its tag, its
	// entry in a page, and a share of that page's own entry. Like the fence it
	// counts twice, since the top page may be saved twice. An entry of the top
	// page owes no share to another page, which leaves it room for a summary.
	// Pages store sums of this number, so it is part of the format.
	leafOverheadBytes = 48
	// The most that an entry adds beyond its key and location.
	entryOverheadBytes = 7

	topBlobs = 3 // the root and two copies of the top page
)

// totals are the sums over a subtree's leaves that MaxBlocks needs.
type totals struct{ leaves, bytes, excess int64 }

func leafTotals(fence string, size int) totals {
	return totals{1, int64(size + 2*(len(fence)+leafOverheadBytes)), int64(max(0, size-calmBytes))}
}

func (l *leaf) totals() totals { return leafTotals(l.lo, int(l.size)) }

func (a totals) plus(b totals) totals {
	return totals{a.leaves + b.leaves, a.bytes + b.bytes, a.excess + b.excess}
}

func (a totals) minus(b totals) totals {
	return totals{a.leaves - b.leaves, a.bytes - b.bytes, a.excess - b.excess}
}

func (a totals) maxBlocks(puts, bytes int64) int64 {
	growth := bytes + puts*entryOverheadBytes
	splits := min(puts, (a.excess+growth)/minPieceBytes)
	leaves := a.leaves + splits
	pages := leaves / (minPageEntries - 1)

	// Each page spells its first fence in full. References grow by 8 bytes a
	// block, and each blob may waste most of its last block.
	bytes = a.bytes + growth + splits*2*(maxKeyBytes+leafOverheadBytes) + pages*maxKeyBytes
	return (bytes+bytes/256)/blockBytes + leaves + pages + topBlobs
}

// adjust adds d to the tree's totals. The order, the reverse of MaxBlocks's,
// means that a split is never seen to spend excess without adding its leaf.
func (t *Tree) adjust(d totals) {
	if d.leaves != 0 {
		t.leaves.Add(d.leaves)
	}
	if d.bytes != 0 {
		t.bytes.Add(d.bytes)
	}
	if d.excess != 0 {
		t.excess.Add(d.excess)
	}
}

// MaxBlocks bounds the 4 KiB blocks that the whole tree takes after any deletes
// and the given number of puts, whose keys and locations total the given bytes.
// Deletes never raise it. It takes no lock.
func (t *Tree) MaxBlocks(puts, bytes int64) int64 { return t.Bound().MaxBlocks(puts, bytes) }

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

// Bound returns the tree's present bound. It takes no lock.
func (t *Tree) Bound() Bound {
	excess := t.excess.Load()
	return Bound{totals: totals{excess: excess, bytes: t.bytes.Load(), leaves: t.leaves.Load()}, topBytes: t.topBytes.Load()}
}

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
