package tiers

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/testkit/indextest"
)

// tieredFixture is a saved index whose partitions have two runs each, over leaves with a filter.
type tieredFixture struct {
	indextest.Fixture
	// partition is one in the middle.
	partition *partition
}

func newTieredFixture(t *testing.T) *tieredFixture {
	const keys = 3000
	f := &tieredFixture{Fixture: indextest.Fixture{Disk: newDisk(t)}}
	x := openTiered(f.Disk, nil, TieredOptions{RewriteBytes: 1})
	for round, share := range []uint64{1, 23, 19} {
		for i := uint64(0); i < keys; i += share {
			loc := fmt.Appendf(nil, "%100d", round)
			if round > 0 && i%3 == 0 {
				loc = nil
			}
			must(t, x.Set(indextest.NestedKey(nil, i), loc))
		}
		f.Root = saveTiered(f.Disk, x, ampleRoom)
	}
	f.Forget()
	must(t, Walk(f, f.Root, tree.Visitor{Entry: func(key, loc []byte) error {
		f.Model = append(f.Model, &indextest.Pair{Key: string(key), Loc: string(loc)})
		return nil
	}}))
	f.partition = x.now.Load().runSet.partitions[1]
	if p := f.partition; len(p.runs) != 2 || p.filter == nil {
		t.Fatalf("the partition has %d runs and the filter %v", len(p.runs), p.filter)
	}
	return f
}

// urgeAll has the next checkpoint push every partition that it can.
func urgeAll(x *Tiered) {
	for _, p := range x.now.Load().runSet.partitions {
		p.urged.Store(true)
	}
}

func TestDamagedChunkNeverBringsAnOlderLocationBack(t *testing.T) {
	whole := newTieredFixture(t)
	for i, r := range whole.partition.runs {
		f := whole.Clone(t, r.chunks[0].Info().Ref, core.ErrDamaged)
		found := f.Damage(f.Root)
		if len(found) != 1 || found[0].Span() != r.chunks[0].Bounds() {
			t.Fatalf("run %d: Walk reports %v", i, found)
		}
		x := openTiered(f.Disk, f.Root, TieredOptions{RewriteBytes: 1})
		known := slices.DeleteFunc(slices.Clone(f.Model), func(p *indextest.Pair) bool {
			_, _, err := x.Get([]byte(p.Key), nil)
			return err != nil
		})
		if lost := int64(len(f.Model) - len(known)); lost == 0 || lost > r.weight.puts+5 {
			t.Fatalf("run %d has %d puts, and its damage costs %d keys", i, r.weight.puts, lost)
		}
		check := func(x *Tiered, recorded bool) {
			t.Helper()
			indextest.CheckGets(t, x, f.Model, known, recorded)
			for _, reverse := range []bool{false, true} {
				keys, damage := indextest.Salvage(t, x, tree.Query{Reverse: reverse, Limit: 7})
				if len(keys) != len(known) || len(damage) == 0 {
					t.Fatalf("run %d: a scan has %d keys of the %d that are known, and reports %v", i, len(keys), len(known), damage)
				}
			}
		}
		check(x, false)
		indextest.CheckSalvage(t, x, f.Model, known, found[0])

		urgeAll(x)
		root := saveTiered(f.Disk, x, ampleRoom)
		f.Audit(root)
		if x.Stats().Losses == 0 || !f.Dropped[r.chunks[0].Info().Ref] {
			t.Fatalf("run %d: the push did not give the chunk up", i)
		}
		check(x, true)
		check(openTiered(f.Disk, root, TieredOptions{}), true)
	}
}

func TestWriteOverDamageCountsALossAndRangeDeleteClearsIt(t *testing.T) {
	whole := newTieredFixture(t)
	chunk := whole.partition.runs[0].chunks[0]
	f := whole.Clone(t, chunk.Info().Ref, core.ErrDamaged)
	x := openTiered(f.Disk, f.Root, TieredOptions{RewriteBytes: 1})
	lost := f.Model[slices.IndexFunc(f.Model, func(p *indextest.Pair) bool {
		_, _, err := x.Get([]byte(p.Key), nil)
		return err != nil
	})]
	if _, replaced, err := x.Put([]byte(lost.Key), []byte("again"), nil); replaced || err != nil || x.Stats().Losses != 1 {
		t.Fatalf("Put = %v, %v, with %d losses", replaced, err, x.Stats().Losses)
	}
	if loc, _, err := x.Get([]byte(lost.Key), nil); string(loc) != "again" {
		t.Fatalf("Get = %q, %v", loc, err)
	}
	before, err := x.DeleteRange(core.View(chunk.Bounds().Lo), core.View(chunk.Bounds().Hi), nil)
	must(t, err)
	before.Release()
	rest := slices.DeleteFunc(slices.Clone(f.Model), func(p *indextest.Pair) bool { return p.Key >= chunk.Bounds().Lo && p.Key < chunk.Bounds().Hi })
	indextest.CheckScan(t, x.Scan, rest, tree.Query{}, 100)
	root := saveTiered(f.Disk, x, ampleRoom)
	if found := f.Damage(root); len(found) > 0 {
		t.Fatalf("still lost: %v", found)
	}
	indextest.CheckWalk(t, f.Disk, root, rest)
}

func TestScanReportsDamageThatARangeDeleteHidesInPart(t *testing.T) {
	whole := newTieredFixture(t)
	chunk := whole.partition.runs[0].chunks[0]
	f := whole.Clone(t, chunk.Info().Ref, core.ErrDamaged)
	x := openTiered(f.Disk, f.Root, TieredOptions{})
	first, _ := f.Model.Search(core.View(chunk.Bounds().Lo))
	start, end := []byte(f.Model[first+20].Key), []byte(f.Model[first+40].Key)
	before, err := x.DeleteRange(start, end, nil)
	must(t, err)
	before.Release()
	must(t, x.Set(start, []byte("again")))
	for _, reverse := range []bool{false, true} {
		keys, damage := indextest.Salvage(t, x, tree.Query{Reverse: reverse, Limit: 1})
		if len(damage) != 2 || !slices.Contains(keys, string(start)) {
			t.Errorf("reverse %v: the scan has %d keys, and reports %v", reverse, len(keys), damage)
		}
	}
}

func TestDamagedFilterCostsNoKeyAndIsReplaced(t *testing.T) {
	whole := newTieredFixture(t)
	for _, filter := range []*filter{whole.partition.filter, whole.partition.runs[1].filter} {
		f := whole.Clone(t, filter.ref, core.ErrDamaged)
		badFilters := func(root []byte) (n int) {
			must(t, Walk(f, root, tree.Visitor{BadFilter: func(error) error { n++; return nil }}))
			return n
		}
		x := openTiered(f.Disk, f.Root, TieredOptions{RewriteBytes: 1})
		indextest.CheckGets(t, x, f.Model, f.Model, false)
		if before, after := badFilters(f.Root), badFilters(saveTiered(f.Disk, x, ampleRoom)); before != 1 || after != 0 {
			t.Errorf("Walk finds %d bad filters, and %d after a checkpoint", before, after)
		}
		indextest.CheckScan(t, x.Scan, f.Model, tree.Query{}, 100)
	}
}

func TestEitherCopyOfTheDirectoryWillDo(t *testing.T) {
	f := newTieredFixture(t)
	var refs []string
	must(t, Walk(f, f.Root, tree.Visitor{Blob: func(ref []byte) error { refs = append(refs, string(ref)); return nil }}))
	refs = refs[1:5] // After the root come both copies of the top page, and both of the directory.
	for _, ref := range refs {
		indextest.CheckScan(t, openTiered(f.Clone(t, ref, core.ErrDamaged).Disk, f.Root, TieredOptions{}).Scan, f.Model, tree.Query{}, 100)
	}
	if _, err := tree.Open(f, f.Root, 0); err == nil || errors.Is(err, core.ErrDamaged) {
		t.Errorf("a Tree, which would miss the runs, opens with %v", err)
	}
	f.Faults[refs[2]], f.Faults[refs[3]] = core.ErrDamaged, core.ErrDamaged
	if _, err := OpenTiered(f, f.Root, TieredOptions{}); !errors.Is(err, core.ErrDamaged) {
		t.Errorf("with neither, Open gave %v", err)
	}
}

func TestUnreadableBlobDelaysAPushThatCanWait(t *testing.T) {
	whole := newTieredFixture(t)
	chunk := whole.partition.runs[0].chunks[0]
	f := whole.Clone(t, chunk.Info().Ref, indextest.ErrTransient)
	x := openTiered(f.Disk, f.Root, TieredOptions{RewriteBytes: 1})
	urgeAll(x)
	saveTiered(f.Disk, x, ampleRoom)
	if left := x.now.Load().runSet.partitions; len(left) != 1 || left[0].Span != whole.partition.Span {
		t.Fatalf("%d partitions are left", len(left))
	}

	// With no room it cannot wait, and the caller decides.
	c, opts := x.Checkpoint(), saveOptions(f.Disk, 0)
	defer c.Release()
	opts.Insist = func(err error, again func() error) error {
		if !errors.Is(err, indextest.ErrTransient) {
			t.Errorf("Insist was given %v", err)
		}
		clear(f.Faults)
		return again()
	}
	root, err := c.Save(f, opts)
	must(t, err)
	f.Sync()
	indextest.CheckWalk(t, f.Disk, root, f.Model)
}

func TestPutThatCannotReadChangesNothing(t *testing.T) {
	whole := newTieredFixture(t)
	f := whole.Clone(t, whole.partition.runs[0].chunks[0].Info().Ref, indextest.ErrTransient)
	x := openTiered(f.Disk, f.Root, TieredOptions{})
	must(t, x.Set([]byte(f.Model[0].Key), []byte(f.Model[0].Loc)))
	unreadable := f.Model[slices.IndexFunc(f.Model, func(p *indextest.Pair) bool {
		_, _, err := x.Get([]byte(p.Key), nil)
		return err != nil
	})]
	bound := x.Bound()
	if _, _, err := x.Put([]byte(unreadable.Key), []byte("new"), nil); !errors.Is(err, indextest.ErrTransient) || x.Bound() != bound {
		t.Errorf("Put gave %v, and the bound went from %v to %v", err, bound, x.Bound())
	}
	clear(f.Faults)
	indextest.CheckScan(t, x.Scan, f.Model, tree.Query{}, 100)
}

func TestRangeDeleteClearsDamageInARangeThatWasEmptiedBefore(t *testing.T) {
	f := &indextest.Fixture{Disk: newDisk(t)}
	x := openTiered(f.Disk, nil, TieredOptions{RewriteBytes: 1, BudgetBytes: 1})
	for i := range uint64(1000) {
		must(t, x.Set(indextest.RandomKey(nil, i), make([]byte, 1000)))
	}
	saveTiered(f.Disk, x, 0)
	x.SetWriteThrough(false)
	deleteRange := func(start, end []byte) {
		before, err := x.DeleteRange(start, end, nil)
		if must(t, err); before != nil {
			before.Release()
		}
	}
	deleteRange(nil, []byte{0xf0})
	root := saveTiered(f.Disk, x, ampleRoom)
	chunk := x.now.Load().runSet.partitions[1].runs[0].chunks[0]
	f.Faults[chunk.Info().Ref] = core.ErrDamaged
	x.SetBudget(1)
	found := f.Damage(root)
	if len(found) != 1 {
		t.Fatalf("Walk reports %v", found)
	}
	deleteRange(found[0].Start, found[0].End)
	if found := f.Damage(saveTiered(f.Disk, x, ampleRoom)); len(found) > 0 {
		t.Fatalf("still damaged: %v", found)
	}
}
