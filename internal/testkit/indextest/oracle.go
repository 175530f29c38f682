package indextest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/base/stamp"
)

// A Pair is a key and its location.
type Pair struct{ Key, Loc string }

// SortedMap is the model. Its pairs are pointers to make insertion cheap.
type SortedMap []*Pair

// Search returns where key is or would be, and whether it is there.
func (m SortedMap) Search(key []byte) (int, bool) {
	return slices.BinarySearchFunc(m, string(key), func(p *Pair, key string) int { return strings.Compare(p.Key, key) })
}

// Get returns key's location.
func (m SortedMap) Get(key []byte) (string, bool) {
	if i, ok := m.Search(key); ok {
		return m[i].Loc, true
	}
	return "", false
}

// Prefixed returns the query for the keys that start with prefix.
func Prefixed(prefix []byte) tree.Query {
	return tree.Query{Start: prefix, End: append(slices.Clone(prefix), core.Beyond...)}
}

// list is what q means.
func (m SortedMap) list(q tree.Query) (items []Pair) {
	for _, p := range m {
		if p.Key >= string(q.Start) && (q.End == nil || p.Key < string(q.End)) && selects(q, p.Loc) {
			items = append(items, *p)
		}
	}
	if q.Reverse {
		slices.Reverse(items)
	}
	return items
}

func selects(q tree.Query, loc string) bool {
	s := core.StampOf([]byte(loc))
	return !q.Selective() || q.MinVersion != 0 && s.Version >= q.MinVersion || q.ExpiredAt != 0 && s.ExpiredAt(q.ExpiredAt)
}

// A ScanFunc is the Scan method of an index or a snapshot.
type ScanFunc func(tree.Query, *tree.Page) (bool, error)

// CheckScan compares up to the given number of pages of q with the model.
func CheckScan(t *testing.T, scan ScanFunc, m SortedMap, q tree.Query, pages int) {
	t.Helper()
	want := m.list(q)
	var p tree.Page
	if !q.Reverse && pages > 1 {
		checkCount(t, scan, q, len(want))
	}
	if !q.Reverse && pages > 1 && !q.Selective() {
		q.CountAt = 1 << (len(want) % 30)
		expired := func(p Pair) bool { return core.StampOf(core.View(p.Loc)).ExpiredAt(q.CountAt) }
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
			if w := want[i]; string(item.Key) != w.Key || string(item.Loc) != w.Loc {
				t.Fatalf("%s: item %d is %.40q, want %.40q (or its location differs)", describe(q), i, item.Key, w.Key)
			}
		}
		q, want = q.After(&p), want[len(p.Items):]
	}
}

func checkCount(t *testing.T, scan ScanFunc, q tree.Query, want int) {
	t.Helper()
	var p tree.Page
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

func describe(q tree.Query) string {
	return fmt.Sprintf("from %.40q to %.40q reverse %v", q.Start, q.End, q.Reverse)
}

// NextExpiry returns the earliest expiry after a time, or 0.
func (m SortedMap) NextExpiry(after int64) (next int64) {
	for _, p := range m {
		if expires := core.StampOf(core.View(p.Loc)).Expires; expires > after {
			next = stamp.Earlier(next, expires)
		}
	}
	return next
}
