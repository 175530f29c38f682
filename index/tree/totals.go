package tree

import "github.com/untorn-kv/untorn/index/core"

// The sizes from which MaxBlocks follows.
const (
	// A put first splits a leaf that is over SplitBytes, into two of at least
	// minPieceBytes. So each split uses up minPieceBytes of the excess that
	// leaves have over CalmBytes, which bounds the splits to come.
	SplitBytes    = 4*core.BlockBytes - splitSlackBytes - 1
	minPieceBytes = core.BlockBytes
	CalmBytes     = SplitBytes - minPieceBytes

	// A leaf's size is an estimate, so it gets this much leeway before it is
	// rebuilt to find out.
	splitSlackBytes = 512

	// The most that a leaf adds beyond its entries and fence: its tag, its
	// entry in a page, and a share of that page's own entry. Like the fence it
	// counts twice, since the top page may be saved twice. An entry of the top
	// page owes no share to another page, which leaves it room for a summary.
	// Pages store sums of this number, so it is part of the format.
	LeafOverheadBytes = 48
	// The most that an entry adds beyond its key and location.
	EntryOverheadBytes = 7

	// As keys take the place of others, some leaves thin out until they merge, and some swell until they
	// split. Either raises MaxBlocks, to about what it would be if all leaves were this short.
	looseLeafBytes = 5 << 10

	topBlobs = 3 // the root and two copies of the top page
)

// Totals are the sums over a subtree's leaves that MaxBlocks needs.
type Totals struct{ Leaves, Bytes, excess int64 }

func leafTotals(fence string, size int) Totals {
	return Totals{1, int64(size + 2*(len(fence)+LeafOverheadBytes)), int64(max(0, size-CalmBytes))}
}

func (l *Leaf) totals() Totals { return leafTotals(l.Lo, int(l.size)) }

// Plus returns the sum of two totals.
func (a Totals) Plus(b Totals) Totals {
	return Totals{a.Leaves + b.Leaves, a.Bytes + b.Bytes, a.excess + b.excess}
}

func (a Totals) minus(b Totals) Totals {
	return Totals{a.Leaves - b.Leaves, a.Bytes - b.Bytes, a.excess - b.excess}
}

// MaxBlocks is [Tree.MaxBlocks] for a tree with these totals.
func (a Totals) MaxBlocks(puts, bytes int64) int64 {
	growth := bytes + puts*EntryOverheadBytes
	splits := min(puts, (a.excess+growth)/minPieceBytes)
	leaves := a.Leaves + splits
	pages := leaves / (MinPageEntries - 1)

	// Each page spells its first fence in full. References grow by 8 bytes a
	// block, and each blob may waste most of its last block.
	bytes = a.Bytes + growth + splits*2*(core.MaxKeyBytes+LeafOverheadBytes) + pages*core.MaxKeyBytes
	return (bytes+bytes/256)/core.BlockBytes + leaves + pages + topBlobs
}

// Loosened returns the totals of the same entries in leaves of looseLeafBytes.
func (a Totals) Loosened() Totals {
	return Totals{Leaves: max(a.Leaves, a.Bytes/looseLeafBytes), Bytes: a.Bytes}
}

// adjust adds d to the tree's totals. The order, the reverse of MaxBlocks's,
// means that a split is never seen to spend excess without adding its leaf.
func (t *Tree) adjust(d Totals) {
	if d.Leaves != 0 {
		t.leaves.Add(d.Leaves)
	}
	if d.Bytes != 0 {
		t.bytes.Add(d.Bytes)
	}
	if d.excess != 0 {
		t.excess.Add(d.excess)
	}
}

// MaxBlocks bounds the 4 KiB blocks that the whole tree takes after any deletes
// and the given number of puts, whose keys and locations total the given bytes.
// Deletes never raise it. It takes no lock.
func (t *Tree) MaxBlocks(puts, bytes int64) int64 { return t.Totals().MaxBlocks(puts, bytes) }

// totalsAt returns the span and the totals of key's leaf, or of the page above it if that cannot be read.
func (t *Tree) totalsAt(key []byte, at core.Side) (core.Span, Totals) {
	l, page, err := t.find(t.top.Load(), key, at)
	if err != nil {
		return page.stub.Span, page.page.Load().totals
	}
	return l.Span, l.totals()
}

// Extent returns the span and the size of key's leaf, or of the page above it if that cannot be read.
func (t *Tree) Extent(key []byte) (r core.Span, size int64) {
	l, page, err := t.find(t.top.Load(), key, core.Holding)
	if err != nil {
		return page.stub.Span, page.page.Load().totals.Bytes
	}
	return l.Span, int64(l.size)
}

// Totals returns the totals of the live tree. It takes no lock.
func (t *Tree) Totals() Totals {
	excess := t.excess.Load()
	return Totals{excess: excess, Bytes: t.bytes.Load(), Leaves: t.leaves.Load()}
}

// Bytes returns about what the tree takes when it is saved.
func (t *Tree) Bytes() int64 { return t.bytes.Load() }

// Pages returns the size of the top page that was last saved, and bounds the blocks of the other pages above any one leaf.
func (t *Tree) Pages() (topBytes, pathBlocks int64) { return t.topBytes.Load(), t.pathBlocks.Load() }
