package index

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// nestedKey makes keys such as "b/c/a/1f", for a tree with pages within pages.
func nestedKey(b []byte, i uint64) []byte {
	h := mix(i)
	return fmt.Appendf(b[:0], "%c/%c/%c/%x", 'a'+h%2, 'a'+h>>8%2, 'a'+h>>16%2, h>>24)
}

// fixture is a saved tree with three levels of pages.
type fixture struct {
	*disk
	root          []byte
	model         sortedMap
	leaves, pages []string // references; the root is not among them
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{disk: newDisk(t)}
	tree := f.open(nil, 0)
	fill(t, tree, nestedKey, 500, 2000)
	for i := range uint64(200) {
		put(t, tree, fmt.Appendf(nil, "a/%x", mix(i)>>20), make([]byte, 2000))
	}
	f.root = f.checkpoint(tree)
	must(t, Walk(f, f.root, Visitor{
		Blob: func(ref []byte) error {
			if f.blobs[string(ref)][0] == tagLeaf {
				f.leaves = append(f.leaves, string(ref))
			} else if string(ref) != string(f.root) {
				f.pages = append(f.pages, string(ref))
			}
			return nil
		},
		Entry: func(key, loc []byte) error {
			f.model = append(f.model, &pair{key: string(key), loc: string(loc)})
			return nil
		},
	}))
	if len(f.model) != 700 || len(f.pages) < 3 {
		t.Fatalf("the fixture has %d keys and %d pages", len(f.model), len(f.pages))
	}
	return f
}

// clone returns a copy in which ref fails with err.
func (f *fixture) clone(t *testing.T, ref string, err error) *fixture {
	c := *f
	c.disk = newDisk(t)
	c.blobs, c.written, c.faults[ref] = maps.Clone(f.blobs), f.written, err
	return &c
}

func (f *fixture) damage(root []byte) (found []*DamageError) {
	must(f.tb, Walk(f, root, Visitor{Damage: func(d *DamageError) error {
		found = append(found, d)
		return nil
	}}))
	return found
}

func (e *DamageError) covers(key string) bool {
	return key >= string(e.Start) && (e.End == nil || key < string(e.End))
}

// A reader is a Tree or a Tiered.
type reader interface {
	Get(key, buf []byte) ([]byte, bool, error)
	Scan(Query, *Page) (bool, error)
}

// salvage lists q past any damage, the way that Scan's comment says.
func salvage(t *testing.T, tree reader, q Query) (keys []string, damage []*DamageError) {
	t.Helper()
	var p Page
	for calls, more := 0, true; more; calls++ {
		var err error
		if more, err = tree.Scan(q, &p); calls > 10000 {
			t.Fatalf("%s makes no progress", describe(q))
		}
		for _, item := range p.Items {
			keys = append(keys, string(item.Key))
		}
		q = q.After(&p)
		if d := (*DamageError)(nil); errors.As(err, &d) {
			damage = append(damage, d)
		} else {
			must(t, err)
		}
	}
	return keys, damage
}

// checkSalvage checks that every listing has what is known, once and in order,
// and is silent about damage only if it has missed nothing.
func checkSalvage(t *testing.T, tree reader, whole, known sortedMap, lost *DamageError) {
	t.Helper()
	for i := range 12 {
		q := prefixed(lost.Start[:min(i/4*2, len(lost.Start))])
		q.Reverse, q.Limit = i%2 == 0, []int{1, 100}[i/2%2]
		got, damage := salvage(t, tree, q)
		if q.Reverse {
			slices.Reverse(got)
		}
		if !slices.IsSorted(got) || len(slices.Compact(slices.Clone(got))) != len(got) {
			t.Fatalf("%s is out of order: %q", describe(q), got)
		}
		for _, item := range known.list(q) {
			if _, ok := slices.BinarySearch(got, item.key); !ok {
				t.Fatalf("%s lacks %q", describe(q), item.key)
			}
		}
		if len(damage) == 0 && len(got) < len(whole.list(q)) || len(damage) > 1 {
			t.Fatalf("%s has %d items of %d, and reports %v", describe(q), len(got), len(whole.list(q)), damage)
		}
	}
}

func checkGets(t *testing.T, tree reader, whole, known sortedMap, recorded bool) {
	t.Helper()
	for _, p := range whole {
		loc, found, err := tree.Get([]byte(p.key), nil)
		d := (*DamageError)(nil)
		if want, ok := known.get([]byte(p.key)); ok && (err != nil || string(loc) != want) {
			t.Fatalf("intact key %q: found %v, error %v", p.key, found, err)
		} else if !ok && (!errors.As(err, &d) || !errors.Is(err, ErrDamaged) || !d.covers(p.key) || d.Recorded != recorded) {
			t.Fatalf("lost key %q: found %v, error %v", p.key, found, err)
		}
	}
}

func TestDamageCostsOnlyItsRange(t *testing.T) {
	f, rng := newFixture(t), newRand(testenv.Seed(t))
	refs := append(slices.Clone(f.pages), f.leaves[0], f.leaves[len(f.leaves)-1])
	for range testenv.Scale(4) {
		refs = append(refs, f.leaves[rng.IntN(len(f.leaves))])
	}
	for i, ref := range refs {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			f := f.clone(t, ref, ErrDamaged)
			if i%2 == 0 {
				delete(f.faults, ref)
				f.blobs[ref] = f.blobs[ref][:len(f.blobs[ref])/2]
			}
			checkLoss(t, f, ref)
		})
	}
}

// checkLoss follows one damaged blob from its discovery to its clearing.
func checkLoss(t *testing.T, f *fixture, ref string) {
	found := f.damage(f.root)
	if len(found) != 1 || found[0].Recorded {
		t.Fatalf("Walk reports %v", found)
	}
	lost := found[0]
	known := slices.DeleteFunc(slices.Clone(f.model), func(p *pair) bool { return lost.covers(p.key) })
	tree := f.open(f.root, 0)
	must(t, tree.PrefetchRange(nil, nil))
	checkGets(t, tree, f.model, known, false)
	checkSalvage(t, tree, f.model, known, lost)
	if root := f.checkpoint(tree); string(root) != string(f.root) || tree.Stats().Losses != 0 {
		t.Fatal("reading changed the tree")
	}

	rewritten := slices.DeleteFunc(slices.Clone(f.model), func(p *pair) bool { return !lost.covers(p.key) })
	for _, p := range []*pair{rewritten[0], rewritten[len(rewritten)-1]} {
		put(t, tree, []byte(p.key), []byte("again"))
		i, _ := known.search([]byte(p.key))
		known = slices.Insert(known, i, &pair{key: p.key, loc: "again"})
	}
	root := f.checkpoint(tree)
	checkCounters(t, tree)
	if found = f.damage(root); tree.Stats().Losses != 1 || !f.dropped[ref] || len(found) != 1 || !found[0].Recorded {
		t.Fatalf("%d losses, dropped %v, and Walk reports %v", tree.Stats().Losses, f.dropped[ref], found)
	}
	tree = f.open(root, 0)
	checkGets(t, tree, f.model, known, true)
	checkSalvage(t, tree, f.model, known, lost)

	must(t, tree.DeleteRange([]byte(rewritten[1].key), lost.End, nil))
	if _, _, err := tree.Get([]byte(rewritten[1].key), nil); !errors.Is(err, ErrDamaged) {
		t.Fatalf("deleting part of the range left %v", err)
	}
	must(t, tree.DeleteRange(lost.Start, lost.End, nil))
	known = slices.DeleteFunc(known, func(p *pair) bool { return lost.covers(p.key) })
	checkScan(t, f.open(f.checkpoint(tree), 0).Scan, known, Query{}, 100)
}

func TestLossSurvivesSplitsAndDeletes(t *testing.T) {
	f := newFixture(t)
	f = f.clone(t, f.leaves[3], ErrDamaged)
	lost, tree := f.damage(f.root)[0], f.open(f.root, 0)
	key := func(i int) []byte { return fmt.Appendf(slices.Clone(lost.Start), "\x00%04d", i) }
	if _, found, err := tree.Delete(key(0), nil); found || err != nil {
		t.Fatalf("Delete in a damaged blob = %v, %v", found, err)
	}
	for i := range 100 {
		put(t, tree, key(i), make([]byte, 1000))
	}
	must(t, tree.DeleteRange(nil, lost.Start, nil))
	for i := range 100 {
		_, _, err := tree.Delete(key(i), nil)
		must(t, err)
		if _, _, err := tree.Get(append(key(i), 0), nil); !errors.Is(err, ErrDamaged) {
			t.Fatalf("an unknown key gives %v", err)
		}
	}
	must(t, tree.DeleteRange(lost.Start, lost.End, nil))
	if found := f.damage(f.checkpoint(tree)); len(found) > 0 {
		t.Fatalf("still lost: %v", found)
	}
}

// A split's new fence can belong in the page after the leaf's own.
func TestSplitIntoUnreadablePage(t *testing.T) {
	for _, fault := range []error{nil, errTransient, ErrDamaged} {
		d := newDisk(t)
		tree := d.open(nil, 0)
		for i := range 200 {
			put(t, tree, []byte{'b', byte(50 + i)}, make([]byte, 2000))
		}
		put(t, tree, []byte("a"), []byte("first"))
		root := d.checkpoint(tree)
		tree = d.open(root, 0)
		if page := tree.stubOnPath("b"); fault != nil {
			d.faults[page.page.Load().ref] = fault
		}
		var err error
		for i := 0; i < 50 && err == nil; i++ {
			_, _, err = tree.Put([]byte{'b', byte(i)}, make([]byte, 2000), nil)
		}
		if losses := tree.Stats().Losses; errors.Is(err, errTransient) != errors.Is(fault, errTransient) || (losses == 1) != errors.Is(fault, ErrDamaged) {
			t.Fatalf("with fault %v: error %v and %d losses", fault, err, losses)
		}
		if loc, _, err := tree.Get([]byte("a"), nil); string(loc) != "first" {
			t.Fatalf("with fault %v: the first key gives %q, %v", fault, loc, err)
		}
		d.checkpoint(tree)
		checkCounters(t, tree)
	}
}

func TestTransientErrorChangesNothing(t *testing.T) {
	whole := newFixture(t)
	for _, ref := range []string{whole.leaves[5], whole.pages[1]} {
		start := whole.clone(t, ref, ErrDamaged).damage(whole.root)[0].Start
		f := whole.clone(t, ref, errTransient)
		tree := f.open(f.root, 0)
		_, _, getErr := tree.Get(start, nil)
		_, _, putErr := tree.Put(start, []byte("x"), nil)
		_, _, deleteErr := tree.Delete(start, nil)
		_, scanErr := tree.Scan(Query{Start: start}, new(Page))
		for i, err := range []error{
			getErr, putErr, deleteErr, scanErr, tree.DeleteRange(start, nil, nil),
			tree.Prefetch(start), tree.PrefetchRange(nil, nil), Walk(f, f.root, Visitor{}),
		} {
			if !errors.Is(err, errTransient) || errors.Is(err, ErrDamaged) {
				t.Errorf("call %d gave %v", i, err)
			}
		}
		clear(f.faults)
		checkScan(t, tree.Scan, f.model, Query{}, 100)
		if string(f.checkpoint(tree)) != string(f.root) {
			t.Error("the tree changed")
		}
	}
}

func TestDamagedRoot(t *testing.T) {
	f := newFixture(t)
	f.faults[string(f.root)] = ErrDamaged
	if _, err := Open(f, f.root, 0); !errors.Is(err, ErrDamaged) {
		t.Errorf("Open gave %v", err)
	}
	if found := f.damage(f.root); len(found) != 1 || len(found[0].Start) > 0 || found[0].End != nil {
		t.Errorf("Walk reports %v", found)
	}
}

func TestLargeTopPageHasTwoCopies(t *testing.T) {
	d := newDisk(t)
	d.longRefs = true
	tree := d.open(nil, 0)
	fill(t, tree, twinKey, 1500, 15)
	root := d.checkpoint(tree)
	var refs []string
	must(t, Walk(d, root, Visitor{Blob: func(ref []byte) error {
		refs = append(refs, string(ref))
		return nil
	}}))
	if small, large := len(d.blobs[refs[0]]), len(d.blobs[refs[1]]); small > maxTopBytes || large <= maxTopBytes {
		t.Fatalf("the root has %d bytes and the top page %d", small, large)
	}
	for _, c := range []struct{ first, second, want error }{
		{ErrDamaged, nil, nil}, {errTransient, nil, nil}, {nil, ErrDamaged, nil},
		{ErrDamaged, ErrDamaged, ErrDamaged}, {errTransient, ErrDamaged, errTransient}, {ErrDamaged, errTransient, errTransient},
	} {
		d.faults[refs[1]], d.faults[refs[2]] = c.first, c.second
		tree, err := Open(d, root, 0)
		if !errors.Is(err, c.want) {
			t.Errorf("with faults %v and %v, Open gave %v", c.first, c.second, err)
		}
		if err == nil {
			tree.Close()
		}
	}
}
