package tree

import (
	"encoding/binary"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

// The limits of a page, and the kinds of its entries.
const (
	// A subtree becomes a page once it would take this many entries of its
	// parent's. That bounds both the number of pages and their size.
	MinPageEntries = 16
	maxPageEntries = 257 * (MinPageEntries - 1)

	kindLeaf  = 0
	kindLossy = 1
	kindPage  = 2
	// A page is stored as kindMeasuredPage, with its pathBlocks. Formats 1 and 2 stored it as kindPage, without them.
	kindMeasuredPage = 4
	maxPathBlocks    = 1<<21 - 1

	MaxTotal = 1 << 50 // keeps sums of totals from overflowing
)

// pageRef is a saved page.
type pageRef struct {
	ref        string
	totals     Totals
	summary    core.Summary
	pathBlocks int64
}

// stub is the part of a node that stands for a page found on disk.
type stub struct {
	core.Span
	top atomic.Pointer[node] // nil until loaded

	mu   sync.Mutex
	lost error // set once the writer has given up on the page
}

// pageEntry is one child in a page.
type pageEntry struct {
	core.Span
	kind  byte
	size  int // of a leaf
	depth int // of a page
	// pathBlocks bounds the blocks of a page and of the pages below it that lie above any one leaf.
	pathBlocks int64
	totals     Totals
	summary    core.Summary
	ref        string
}

func (e *pageEntry) appendValue(b []byte) []byte {
	b = e.summary.AppendTo(b)
	if e.kind != kindPage {
		return append(binary.AppendUvarint(append(b, e.kind), uint64(e.size)), e.ref...)
	}
	b = append(b, kindMeasuredPage)
	for _, v := range [...]int64{int64(e.depth), e.totals.Leaves, e.totals.Bytes, e.totals.excess, e.pathBlocks} {
		b = binary.AppendUvarint(b, uint64(v))
	}
	return append(b, e.ref...)
}

func (e *pageEntry) parseValue(b []byte) bool {
	e.summary, b = core.CutSummary(b)
	if len(b) == 0 || b[0] > kindPage && b[0] != kindMeasuredPage {
		return false
	}
	measured := b[0] == kindMeasuredPage
	e.kind, b = min(b[0], kindPage), b[1:]
	ok := true
	number := func(limit int64) int64 {
		v, n := binary.Uvarint(b)
		if n <= 0 || v > uint64(limit) {
			ok = false
			return 0
		}
		b = b[n:]
		return int64(v)
	}
	if e.kind == kindPage {
		e.depth = int(number(int64(len(e.Lo))))
		e.totals = Totals{number(MaxTotal), number(MaxTotal), number(MaxTotal)}
		if e.pathBlocks = guessPathBlocks(e.totals); measured {
			e.pathBlocks = number(maxPathBlocks)
		}
	} else {
		e.size = int(number(MaxLeafBytes))
		e.totals = leafTotals(e.Lo, e.size)
	}
	e.ref = string(b)
	return ok && (e.ref != "") == (e.kind == kindPage || e.size > 0)
}

// guessPathBlocks is for a page that was stored without its pathBlocks. It takes all the pages below for one chain of small ones.
func guessPathBlocks(below Totals) int64 {
	const blocksPerPage = 2
	return blocksPerPage * min(1+below.Leaves/(MinPageEntries-1), core.MaxKeyBytes)
}

// longestPath returns the most pathBlocks that one of some entries has.
func longestPath(entries []pageEntry) (blocks int64) {
	for i := range entries {
		blocks = max(blocks, entries[i].pathBlocks)
	}
	return blocks
}

func sumTotals(entries []pageEntry) (sum Totals) {
	for i := range entries {
		sum = sum.Plus(entries[i].totals)
	}
	return sum
}

// decodePage checks a page against what its parent says of it, and returns its
// entries. A page names its own place and pages get deeper, so no page can be
// reached twice.
func decodePage(blob []byte, self pageEntry, k *core.KeyBuffer) ([]pageEntry, error) {
	if len(blob) < 2 || blob[0] != core.TagPage {
		return nil, core.Malformed("not a page")
	}
	var entries []pageEntry
	err := core.EachEntry(blob[1:], "", len(blob), k, func(key, value []byte) error {
		e := pageEntry{Span: core.Span{Lo: string(key), Hi: self.Hi}}
		if !e.parseValue(value) || len(entries) == maxPageEntries {
			return core.Malformed("a page has a bad entry")
		}
		if n := len(entries); n > 0 {
			entries[n-1].Hi = e.Lo
		}
		entries = append(entries, e)
		return nil
	})
	if err != nil {
		return nil, err
	}
	first, last := entries[0].Lo, entries[len(entries)-1].Lo
	if first != self.Lo || last >= self.Hi || wire.CommonPrefix(core.View(first), core.View(last)) != self.depth ||
		self.depth > 0 && (len(entries) < 2 || sumTotals(entries) != self.totals || sumSummaries(entries) != self.summary) {
		return nil, core.Malformed("not the page that its parent describes")
	}
	for i, e := range entries {
		if path := e.Lo[:e.depth]; e.kind == kindPage && (e.depth <= self.depth ||
			i > 0 && strings.HasPrefix(entries[i-1].Lo, path) ||
			i+1 < len(entries) && strings.HasPrefix(e.Hi, path)) {
			return nil, core.Malformed("a page is not a whole subtree")
		}
	}
	return entries, nil
}

func readPage(l Loader, self pageEntry, s *scratch) ([]pageEntry, error) {
	blob, err := l.Load([]byte(self.ref), s.blob)
	if err != nil {
		return nil, err
	}
	s.blob = blob
	return decodePage(blob, self, &s.builder.key)
}

// buildNode returns the node over entries, whose fences part after depth bytes.
func buildNode(entries []pageEntry, depth int) *node {
	path, exact := entries[0].Lo[:depth], child{}
	if len(entries[0].Lo) == depth {
		exact, entries = buildChild(entries[:1]), entries[1:]
	}
	var links []link
	for len(entries) > 0 {
		edge, n := entries[0].Lo[depth], 1
		for n < len(entries) && entries[n].Lo[depth] == edge {
			n++
		}
		links = append(links, linkTo(buildChild(entries[:n]), depth))
		entries = entries[n:]
	}
	return newNode(path, exact, links, 0)
}

func buildChild(entries []pageEntry) child {
	e := &entries[0]
	switch {
	case len(entries) > 1:
		return child{node: buildNode(entries, wire.CommonPrefix(core.View(e.Lo), core.View(entries[len(entries)-1].Lo)))}
	case e.kind == kindPage:
		n := &node{path: e.Lo[:e.depth], stub: &stub{Span: e.Span}}
		n.page.Store(&pageRef{e.ref, e.totals, e.summary, e.pathBlocks})
		return child{node: n}
	}
	l := savedLeaf(e.Span, e.size, e.ref)
	l.lossy, l.summary = e.kind == kindLossy, e.summary
	return child{leaf: l}
}

// savedLeaf returns a leaf that is only on disk, and that the caller counts as absent.
func savedLeaf(r core.Span, size int, ref string) *Leaf {
	return &Leaf{Span: r, size: int32(size), saved: true, savedSize: int32(size), ref: ref, clean: true, countedAbsent: true}
}

func countLeaves(entries []pageEntry) (n int64) {
	for i := range entries {
		if entries[i].kind != kindPage {
			n++
		}
	}
	return n
}

// pageEntry describes the saved page of which n is the top. It leaves out the end of the page's span.
func (n *node) pageEntry() pageEntry {
	p := n.page.Load()
	return pageEntry{
		Span: core.Span{Lo: n.firstFence()}, kind: kindPage, depth: len(n.path), pathBlocks: p.pathBlocks,
		totals: p.totals, summary: p.summary, ref: p.ref,
	}
}

// loaded returns the node that has n's edges, or nil if it is still on disk.
func (n *node) loaded() *node {
	if n.stub == nil {
		return n
	}
	return n.stub.top.Load()
}

// expand is loaded, with a read if need be.
func (t *Tree) expand(n *node) (*node, error) {
	for {
		if top := n.loaded(); top != nil {
			return top, nil
		}
		if err := t.ReadOnce(n.stub, func() error { return t.loadPage(n) }); err != nil {
			return nil, err
		}
	}
}

// loadPage is for the leader of the page's flight.
func (t *Tree) loadPage(n *node) error {
	if n.loaded() != nil {
		return nil
	}
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	t.loads.Add(1)
	self := n.pageEntry()
	self.Span = n.stub.Span
	entries, err := readPage(t.loader, self, s)
	if err != nil {
		return n.stub.Blame(err)
	}
	top := buildNode(entries, len(n.path))

	n.stub.mu.Lock()
	defer n.stub.mu.Unlock()
	if n.stub.lost != nil {
		return n.stub.lost
	}
	n.stub.top.Store(top)
	t.pagedOutLeaves.Add(-countLeaves(entries))
	return nil
}
