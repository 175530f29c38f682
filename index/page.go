package index

import (
	"encoding/binary"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// A subtree becomes a page once it would take this many entries of its
	// parent's. That bounds both the number of pages and their size.
	minPageEntries = 16
	maxPageEntries = 257 * (minPageEntries - 1)

	kindLeaf  = 0
	kindLossy = 1
	kindPage  = 2

	maxTotal = 1 << 50 // keeps sums of totals from overflowing
)

// pageRef is a saved page.
type pageRef struct {
	ref     string
	totals  totals
	summary summary
}

// stub is the part of a node that stands for a page found on disk.
type stub struct {
	span
	top atomic.Pointer[node] // nil until loaded

	mu   sync.Mutex
	lost error // set once the writer has given up on the page
}

// pageEntry is one child in a page.
type pageEntry struct {
	span
	kind    byte
	size    int // of a leaf
	depth   int // of a page
	totals  totals
	summary summary
	ref     string
}

func (e *pageEntry) appendValue(b []byte) []byte {
	b = append(e.summary.appendTo(b), e.kind)
	if e.kind != kindPage {
		return append(binary.AppendUvarint(b, uint64(e.size)), e.ref...)
	}
	for _, v := range [...]int64{int64(e.depth), e.totals.leaves, e.totals.bytes, e.totals.excess} {
		b = binary.AppendUvarint(b, uint64(v))
	}
	return append(b, e.ref...)
}

func (e *pageEntry) parseValue(b []byte) bool {
	e.summary, b = cutSummary(b)
	if len(b) == 0 || b[0] > kindPage {
		return false
	}
	e.kind, b = b[0], b[1:]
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
		e.depth = int(number(int64(len(e.lo))))
		e.totals = totals{number(maxTotal), number(maxTotal), number(maxTotal)}
	} else {
		e.size = int(number(maxLeafBytes))
		e.totals = leafTotals(e.lo, e.size)
	}
	e.ref = string(b)
	return ok && (e.ref != "") == (e.kind == kindPage || e.size > 0)
}

func sumTotals(entries []pageEntry) (sum totals) {
	for i := range entries {
		sum = sum.plus(entries[i].totals)
	}
	return sum
}

// decodePage checks a page against what its parent says of it, and returns its
// entries. A page names its own place and pages get deeper, so no page can be
// reached twice.
func decodePage(blob []byte, self pageEntry, k *keyBuffer) ([]pageEntry, error) {
	if len(blob) < 2 || blob[0] != tagPage {
		return nil, malformed("not a page")
	}
	var entries []pageEntry
	err := eachEntry(blob[1:], "", len(blob), k, func(key, value []byte) error {
		e := pageEntry{span: span{string(key), self.hi}}
		if !e.parseValue(value) || len(entries) == maxPageEntries {
			return malformed("a page has a bad entry")
		}
		if n := len(entries); n > 0 {
			entries[n-1].hi = e.lo
		}
		entries = append(entries, e)
		return nil
	})
	if err != nil {
		return nil, err
	}
	first, last := entries[0].lo, entries[len(entries)-1].lo
	if first != self.lo || last >= self.hi || commonPrefix(view(first), view(last)) != self.depth ||
		self.depth > 0 && (len(entries) < 2 || sumTotals(entries) != self.totals || sumSummaries(entries) != self.summary) {
		return nil, malformed("not the page that its parent describes")
	}
	for i, e := range entries {
		if path := e.lo[:e.depth]; e.kind == kindPage && (e.depth <= self.depth ||
			i > 0 && strings.HasPrefix(entries[i-1].lo, path) ||
			i+1 < len(entries) && strings.HasPrefix(e.hi, path)) {
			return nil, malformed("a page is not a whole subtree")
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
	path, exact := entries[0].lo[:depth], child{}
	if len(entries[0].lo) == depth {
		exact, entries = buildChild(entries[:1]), entries[1:]
	}
	var links []link
	for len(entries) > 0 {
		edge, n := entries[0].lo[depth], 1
		for n < len(entries) && entries[n].lo[depth] == edge {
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
		return child{node: buildNode(entries, commonPrefix(view(e.lo), view(entries[len(entries)-1].lo)))}
	case e.kind == kindPage:
		n := &node{path: e.lo[:e.depth], stub: &stub{span: e.span}}
		n.page.Store(&pageRef{e.ref, e.totals, e.summary})
		return child{node: n}
	}
	l := savedLeaf(e.span, e.size, e.ref)
	l.lossy, l.summary = e.kind == kindLossy, e.summary
	return child{leaf: l}
}

// savedLeaf returns a leaf that is only on disk, and that the caller counts as absent.
func savedLeaf(r span, size int, ref string) *leaf {
	return &leaf{span: r, size: int32(size), saved: true, savedSize: int32(size), ref: ref, clean: true, countedAbsent: true}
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
	return pageEntry{span: span{lo: n.firstFence()}, kind: kindPage, depth: len(n.path), totals: p.totals, summary: p.summary, ref: p.ref}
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
		if err := t.readOnce(n.stub, func() error { return t.loadPage(n) }); err != nil {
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
	self.span = n.stub.span
	entries, err := readPage(t.loader, self, s)
	if err != nil {
		return n.stub.blame(err)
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
