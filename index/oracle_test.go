package index

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

type pair struct{ key, loc string }

// sortedMap is the model. Its pairs are pointers to make insertion cheap.
type sortedMap []*pair

func (m sortedMap) search(key []byte) (int, bool) {
	return slices.BinarySearchFunc(m, string(key), func(p *pair, key string) int { return strings.Compare(p.key, key) })
}

func (m sortedMap) get(key []byte) (string, bool) {
	if i, ok := m.search(key); ok {
		return m[i].loc, true
	}
	return "", false
}

// prefixed returns the query for the keys that start with prefix.
func prefixed(prefix []byte) Query {
	return Query{Start: prefix, End: append(slices.Clone(prefix), beyond...)}
}

// list is what q means.
func (m sortedMap) list(q Query) (items []pair) {
	for _, p := range m {
		if p.key >= string(q.Start) && (q.End == nil || p.key < string(q.End)) && selects(q, p.loc) {
			items = append(items, *p)
		}
	}
	if q.Reverse {
		slices.Reverse(items)
	}
	return items
}

func selects(q Query, loc string) bool {
	s := stampOf([]byte(loc))
	return !q.selective() || q.MinVersion != 0 && s.Version >= q.MinVersion || q.ExpiredAt != 0 && s.ExpiredAt(q.ExpiredAt)
}

type scanFunc func(Query, *Page) (bool, error)

// checkScan compares up to the given number of pages of q with the model.
func checkScan(t *testing.T, scan scanFunc, m sortedMap, q Query, pages int) {
	t.Helper()
	want := m.list(q)
	var p Page
	if !q.Reverse && pages > 1 {
		checkCount(t, scan, q, len(want))
	}
	if !q.Reverse && pages > 1 && !q.selective() {
		q.CountAt = 1 << (len(want) % 30)
		expired := func(p pair) bool { return stampOf(view(p.loc)).ExpiredAt(q.CountAt) }
		checkCount(t, scan, q, len(slices.DeleteFunc(slices.Clone(want), expired)))
	}
	for more := true; more && pages > 0; pages-- {
		var err error
		more, err = scan(q, &p)
		must(t, err)
		if n := len(p.Items); q.Limit > 0 && n > q.Limit || n > len(want) || more != (n < len(want)) || more && n == 0 {
			t.Fatalf("%.40s: %d items and more=%v, with %d to go", describe(q), n, more, len(want))
		}
		for i, item := range p.Items {
			if w := want[i]; string(item.Key) != w.key || string(item.Loc) != w.loc {
				t.Fatalf("%s: item %d is %.40q, want %.40q (or its location differs)", describe(q), i, item.Key, w.key)
			}
		}
		q, want = q.After(&p), want[len(p.Items):]
	}
}

func checkCount(t *testing.T, scan scanFunc, q Query, want int) {
	t.Helper()
	var p Page
	rest, counted := q, 0
	rest.CountOnly = true
	for more := true; more; rest = rest.After(&p) {
		var err error
		more, err = scan(rest, &p)
		must(t, err)
		counted += p.Counted
	}
	if counted != want {
		t.Fatalf("%s: counted %d keys, want %d", describe(q), counted, want)
	}
}

func describe(q Query) string {
	return fmt.Sprintf("from %.40q to %.40q reverse %v", q.Start, q.End, q.Reverse)
}

// checkCounters recounts a tree that is saved and has no snapshots.
func checkCounters(t *testing.T, tree *Tree, chunks ...*leaf) {
	t.Helper()
	var sum totals
	var absent, pagedOut, used int64
	var visit func(c child)
	visit = func(c child) {
		switch l, n := c.leaf, c.node; {
		case l != nil:
			if !slices.Contains(chunks, l) {
				sum = sum.plus(l.totals())
			}
			if !l.resident {
				absent++
			}
			for _, b := range []block{l.base.block, l.delta.block} {
				if b.addr != 0 {
					used += int64(tree.mem.chunk(b.addr).grains) * grainBytes
				}
			}
		case n == nil:
		case n.loaded() == nil:
			sum, pagedOut = sum.plus(n.page.Load().totals), pagedOut+n.page.Load().totals.leaves
		default:
			visit(n.loaded().exact.get())
			for _, k := range n.loaded().links {
				visit(k.get())
			}
		}
	}
	visit(child{node: tree.top.Load()})
	for _, c := range chunks {
		visit(child{leaf: c})
	}
	got := []int64{
		tree.leaves.Load(), tree.bytes.Load(), tree.excess.Load(), tree.absentLeaves.Load(), tree.pagedOutLeaves.Load(),
		tree.mem.usedBytes.Load(), tree.dirtyBytes.Load(), int64(len(tree.history.retired)),
	}
	if want := []int64{sum.leaves, sum.bytes, sum.excess, absent + pagedOut, pagedOut, used, 0, 0}; !slices.Equal(got, want) {
		t.Fatalf("leaves, bytes, excess, absent, paged out, used, dirty, retired:\n got %v\nwant %v", got, want)
	}
}
