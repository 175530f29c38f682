package index

const (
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

// maxBlocks is [Tree.MaxBlocks] for a tree with these totals.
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
func (t *Tree) MaxBlocks(puts, bytes int64) int64 { return t.Totals().maxBlocks(puts, bytes) }

// totalsAt returns the span and the totals of key's leaf, or of the page above it if that cannot be read.
func (t *Tree) totalsAt(key []byte, at side) (span, totals) {
	l, page, err := t.find(t.top.Load(), key, at)
	if err != nil {
		return page.stub.span, page.page.Load().totals
	}
	return l.span, l.totals()
}

// extent returns the span and the size of key's leaf, or of the page above it if that cannot be read.
func (t *Tree) extent(key []byte) (r span, size int64) {
	l, page, err := t.find(t.top.Load(), key, holding)
	if err != nil {
		return page.stub.span, page.page.Load().totals.bytes
	}
	return l.span, int64(l.size)
}

// Totals returns the totals of the live tree. It takes no lock.
func (t *Tree) Totals() totals {
	excess := t.excess.Load()
	return totals{excess: excess, bytes: t.bytes.Load(), leaves: t.leaves.Load()}
}

// Bytes returns about what the tree takes when it is saved.
func (t *Tree) Bytes() int64 { return t.bytes.Load() }

// TopBytes returns the size of the top page that was last saved.
func (t *Tree) TopBytes() int64 { return t.topBytes.Load() }
