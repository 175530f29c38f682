package tree_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/testkit/indextest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

func TestDamageCostsOnlyItsRange(t *testing.T) {
	f, rng := newFixture(t), indextest.NewRand(testenv.Seed(t))
	refs := append(slices.Clone(f.Pages), f.Leaves[0], f.Leaves[len(f.Leaves)-1])
	for range testenv.Scale(4) {
		refs = append(refs, f.Leaves[rng.IntN(len(f.Leaves))])
	}
	for i, ref := range refs {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			f := f.Clone(t, ref, core.ErrDamaged)
			if i%2 == 0 {
				delete(f.Faults, ref)
				f.Blobs[ref] = f.Blobs[ref][:len(f.Blobs[ref])/2]
			}
			checkLoss(t, f, ref)
		})
	}
}

// checkLoss follows one damaged blob from its discovery to its clearing.
func checkLoss(t *testing.T, f *indextest.Fixture, ref string) {
	found := f.Damage(f.Root)
	if len(found) != 1 || found[0].Recorded {
		t.Fatalf("Walk reports %v", found)
	}
	lost := found[0]
	known := slices.DeleteFunc(slices.Clone(f.Model), func(p *indextest.Pair) bool { return indextest.Covers(lost, p.Key) })
	tr := f.Open(f.Root, 0)
	must(t, tr.PrefetchRange(nil, nil))
	indextest.CheckGets(t, tr, f.Model, known, false)
	indextest.CheckSalvage(t, tr, f.Model, known, lost)
	if root := f.Checkpoint(tr); string(root) != string(f.Root) || tr.Stats().Losses != 0 {
		t.Fatal("reading changed the tree")
	}

	rewritten := slices.DeleteFunc(slices.Clone(f.Model), func(p *indextest.Pair) bool { return !indextest.Covers(lost, p.Key) })
	for _, p := range []*indextest.Pair{rewritten[0], rewritten[len(rewritten)-1]} {
		indextest.Put(t, tr, []byte(p.Key), []byte("again"))
		i, _ := known.Search([]byte(p.Key))
		known = slices.Insert(known, i, &indextest.Pair{Key: p.Key, Loc: "again"})
	}
	root := f.Checkpoint(tr)
	must(t, tr.Audit())
	if found = f.Damage(root); tr.Stats().Losses != 1 || !f.Dropped[ref] || len(found) != 1 || !found[0].Recorded {
		t.Fatalf("%d losses, dropped %v, and Walk reports %v", tr.Stats().Losses, f.Dropped[ref], found)
	}
	tr = f.Open(root, 0)
	indextest.CheckGets(t, tr, f.Model, known, true)
	indextest.CheckSalvage(t, tr, f.Model, known, lost)

	must(t, tr.DeleteRange([]byte(rewritten[1].Key), lost.End, nil))
	if _, _, err := tr.Get([]byte(rewritten[1].Key), nil); !errors.Is(err, core.ErrDamaged) {
		t.Fatalf("deleting part of the range left %v", err)
	}
	must(t, tr.DeleteRange(lost.Start, lost.End, nil))
	known = slices.DeleteFunc(known, func(p *indextest.Pair) bool { return indextest.Covers(lost, p.Key) })
	indextest.CheckScan(t, f.Open(f.Checkpoint(tr), 0).Scan, known, tree.Query{}, 100)
}

func TestLossSurvivesSplitsAndDeletes(t *testing.T) {
	f := newFixture(t)
	f = f.Clone(t, f.Leaves[3], core.ErrDamaged)
	lost, tr := f.Damage(f.Root)[0], f.Open(f.Root, 0)
	key := func(i int) []byte { return fmt.Appendf(slices.Clone(lost.Start), "\x00%04d", i) }
	if _, found, err := tr.Delete(key(0), nil); found || err != nil {
		t.Fatalf("Delete in a damaged blob = %v, %v", found, err)
	}
	for i := range 100 {
		indextest.Put(t, tr, key(i), make([]byte, 1000))
	}
	must(t, tr.DeleteRange(nil, lost.Start, nil))
	for i := range 100 {
		_, _, err := tr.Delete(key(i), nil)
		must(t, err)
		if _, _, err := tr.Get(append(key(i), 0), nil); !errors.Is(err, core.ErrDamaged) {
			t.Fatalf("an unknown key gives %v", err)
		}
	}
	must(t, tr.DeleteRange(lost.Start, lost.End, nil))
	if found := f.Damage(f.Checkpoint(tr)); len(found) > 0 {
		t.Fatalf("still lost: %v", found)
	}
}

// A split's new fence can belong in the page after the leaf's own.
func TestSplitIntoUnreadablePage(t *testing.T) {
	for _, fault := range []error{nil, indextest.ErrTransient, core.ErrDamaged} {
		d := newDisk(t)
		tr := d.Open(nil, 0)
		for i := range 200 {
			indextest.Put(t, tr, []byte{'b', byte(50 + i)}, make([]byte, 2000))
		}
		indextest.Put(t, tr, []byte("a"), []byte("first"))
		root := d.Checkpoint(tr)
		tr = d.Open(root, 0)
		if fault != nil {
			d.Faults[tr.UnloadedPageOn("b")] = fault
		}
		var err error
		for i := 0; i < 50 && err == nil; i++ {
			_, _, err = tr.Put([]byte{'b', byte(i)}, make([]byte, 2000), nil)
		}
		if losses := tr.Stats().Losses; errors.Is(err, indextest.ErrTransient) != errors.Is(fault, indextest.ErrTransient) || (losses == 1) != errors.Is(fault, core.ErrDamaged) {
			t.Fatalf("with fault %v: error %v and %d losses", fault, err, losses)
		}
		if loc, _, err := tr.Get([]byte("a"), nil); string(loc) != "first" {
			t.Fatalf("with fault %v: the first key gives %q, %v", fault, loc, err)
		}
		d.Checkpoint(tr)
		must(t, tr.Audit())
	}
}

func TestTransientErrorChangesNothing(t *testing.T) {
	whole := newFixture(t)
	for _, ref := range []string{whole.Leaves[5], whole.Pages[1]} {
		start := whole.Clone(t, ref, core.ErrDamaged).Damage(whole.Root)[0].Start
		f := whole.Clone(t, ref, indextest.ErrTransient)
		tr := f.Open(f.Root, 0)
		_, _, getErr := tr.Get(start, nil)
		_, _, putErr := tr.Put(start, []byte("x"), nil)
		_, _, deleteErr := tr.Delete(start, nil)
		_, scanErr := tr.Scan(tree.Query{Start: start}, new(tree.Page))
		for i, err := range []error{
			getErr, putErr, deleteErr, scanErr, tr.DeleteRange(start, nil, nil),
			tr.Prefetch(start), tr.PrefetchRange(nil, nil), walk(f, f.Root, tree.Visitor{}),
		} {
			if !errors.Is(err, indextest.ErrTransient) || errors.Is(err, core.ErrDamaged) {
				t.Errorf("call %d gave %v", i, err)
			}
		}
		clear(f.Faults)
		indextest.CheckScan(t, tr.Scan, f.Model, tree.Query{}, 100)
		if string(f.Checkpoint(tr)) != string(f.Root) {
			t.Error("the tree changed")
		}
	}
}

func TestDamagedRoot(t *testing.T) {
	f := newFixture(t)
	f.Faults[string(f.Root)] = core.ErrDamaged
	if _, err := tree.Open(f, f.Root, 0); !errors.Is(err, core.ErrDamaged) {
		t.Errorf("Open gave %v", err)
	}
	if found := f.Damage(f.Root); len(found) != 1 || len(found[0].Start) > 0 || found[0].End != nil {
		t.Errorf("Walk reports %v", found)
	}
}

func TestLargeTopPageHasTwoCopies(t *testing.T) {
	d := newDisk(t)
	d.LongRefs = true
	tr := d.Open(nil, 0)
	indextest.Fill(t, tr, indextest.TwinKey, 1500, 15)
	root := d.Checkpoint(tr)
	var refs []string
	must(t, walk(d, root, tree.Visitor{Blob: func(ref []byte) error {
		refs = append(refs, string(ref))
		return nil
	}}))
	if small, large := len(d.Blobs[refs[0]]), len(d.Blobs[refs[1]]); small > tree.MaxTopBytes || large <= tree.MaxTopBytes {
		t.Fatalf("the root has %d bytes and the top page %d", small, large)
	}
	for _, c := range []struct{ first, second, want error }{
		{core.ErrDamaged, nil, nil}, {indextest.ErrTransient, nil, nil}, {nil, core.ErrDamaged, nil},
		{core.ErrDamaged, core.ErrDamaged, core.ErrDamaged}, {indextest.ErrTransient, core.ErrDamaged, indextest.ErrTransient}, {core.ErrDamaged, indextest.ErrTransient, indextest.ErrTransient},
	} {
		d.Faults[refs[1]], d.Faults[refs[2]] = c.first, c.second
		tr, err := tree.Open(d, root, 0)
		if !errors.Is(err, c.want) {
			t.Errorf("with faults %v and %v, Open gave %v", c.first, c.second, err)
		}
		if err == nil {
			tr.Close()
		}
	}
}
