package index

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

// tieredFixture is a saved index whose partitions have two runs each, over leaves with a filter.
type tieredFixture struct {
	fixture
	// partition is one in the middle.
	partition *partition
}

func newTieredFixture(t *testing.T) *tieredFixture {
	const keys = 3000
	f := &tieredFixture{fixture: fixture{disk: newDisk(t)}}
	x := f.openTiered(nil, TieredOptions{RewriteBytes: 1})
	for round, share := range []uint64{1, 23, 19} {
		for i := uint64(0); i < keys; i += share {
			loc := fmt.Appendf(nil, "%100d", round)
			if round > 0 && i%3 == 0 {
				loc = nil
			}
			must(t, x.Set(nestedKey(nil, i), loc))
		}
		f.root = f.saveTiered(x, ampleRoom)
	}
	f.forget()
	must(t, Walk(f, f.root, Visitor{Entry: func(key, loc []byte) error {
		f.model = append(f.model, &pair{key: string(key), loc: string(loc)})
		return nil
	}}))
	f.partition = x.now.Load().shelf.partitions[1]
	if p := f.partition; len(p.runs) != 2 || p.filter == nil {
		t.Fatalf("the partition has %d runs and the filter %v", len(p.runs), p.filter)
	}
	return f
}

// urgeAll has the next checkpoint push every partition that it can.
func urgeAll(x *Tiered) {
	for _, p := range x.now.Load().shelf.partitions {
		p.urged.Store(true)
	}
}

func TestDamagedChunkNeverBringsAnOlderLocationBack(t *testing.T) {
	whole := newTieredFixture(t)
	for i, r := range whole.partition.runs {
		f := whole.clone(t, r.chunks[0].ref, ErrDamaged)
		found := f.damage(f.root)
		if len(found) != 1 || found[0].span() != r.chunks[0].span {
			t.Fatalf("run %d: Walk reports %v", i, found)
		}
		x := f.openTiered(f.root, TieredOptions{RewriteBytes: 1})
		known := slices.DeleteFunc(slices.Clone(f.model), func(p *pair) bool {
			_, _, err := x.Get([]byte(p.key), nil)
			return err != nil
		})
		if lost := int64(len(f.model) - len(known)); lost == 0 || lost > r.weight.puts+5 {
			t.Fatalf("run %d has %d puts, and its damage costs %d keys", i, r.weight.puts, lost)
		}
		check := func(x *Tiered, recorded bool) {
			t.Helper()
			checkGets(t, x, f.model, known, recorded)
			for _, reverse := range []bool{false, true} {
				keys, damage := salvage(t, x, Query{Reverse: reverse, Limit: 7})
				if len(keys) != len(known) || len(damage) == 0 {
					t.Fatalf("run %d: a scan has %d keys of the %d that are known, and reports %v", i, len(keys), len(known), damage)
				}
			}
		}
		check(x, false)
		checkSalvage(t, x, f.model, known, found[0])

		urgeAll(x)
		root := f.saveTiered(x, ampleRoom)
		f.audit(root)
		if x.Stats().Losses == 0 || !f.dropped[r.chunks[0].ref] {
			t.Fatalf("run %d: the push did not give the chunk up", i)
		}
		check(x, true)
		check(f.openTiered(root, TieredOptions{}), true)
	}
}

func TestWriteOverDamageCountsALossAndRangeDeleteClearsIt(t *testing.T) {
	whole := newTieredFixture(t)
	chunk := whole.partition.runs[0].chunks[0]
	f := whole.clone(t, chunk.ref, ErrDamaged)
	x := f.openTiered(f.root, TieredOptions{RewriteBytes: 1})
	lost := f.model[slices.IndexFunc(f.model, func(p *pair) bool {
		_, _, err := x.Get([]byte(p.key), nil)
		return err != nil
	})]
	if _, replaced, err := x.Put([]byte(lost.key), []byte("again"), nil); replaced || err != nil || x.Stats().Losses != 1 {
		t.Fatalf("Put = %v, %v, with %d losses", replaced, err, x.Stats().Losses)
	}
	if loc, _, err := x.Get([]byte(lost.key), nil); string(loc) != "again" {
		t.Fatalf("Get = %q, %v", loc, err)
	}
	before, err := x.DeleteRange(view(chunk.lo), view(chunk.hi), nil)
	must(t, err)
	before.Release()
	rest := slices.DeleteFunc(slices.Clone(f.model), func(p *pair) bool { return p.key >= chunk.lo && p.key < chunk.hi })
	checkScan(t, x.Scan, rest, Query{}, 100)
	root := f.saveTiered(x, ampleRoom)
	if found := f.damage(root); len(found) > 0 {
		t.Fatalf("still lost: %v", found)
	}
	checkWalk(t, f, root, rest)
}

func TestScanReportsDamageThatARangeDeleteHidesInPart(t *testing.T) {
	whole := newTieredFixture(t)
	chunk := whole.partition.runs[0].chunks[0]
	f := whole.clone(t, chunk.ref, ErrDamaged)
	x := f.openTiered(f.root, TieredOptions{})
	first, _ := f.model.search(view(chunk.lo))
	start, end := []byte(f.model[first+20].key), []byte(f.model[first+40].key)
	before, err := x.DeleteRange(start, end, nil)
	must(t, err)
	before.Release()
	must(t, x.Set(start, []byte("again")))
	for _, reverse := range []bool{false, true} {
		keys, damage := salvage(t, x, Query{Reverse: reverse, Limit: 1})
		if len(damage) != 2 || !slices.Contains(keys, string(start)) {
			t.Errorf("reverse %v: the scan has %d keys, and reports %v", reverse, len(keys), damage)
		}
	}
}

func TestDamagedFilterCostsNoKeyAndIsReplaced(t *testing.T) {
	whole := newTieredFixture(t)
	for _, filter := range []*filter{whole.partition.filter, whole.partition.runs[1].filter} {
		f := whole.clone(t, filter.ref, ErrDamaged)
		badFilters := func(root []byte) (n int) {
			must(t, Walk(f, root, Visitor{BadFilter: func(error) error { n++; return nil }}))
			return n
		}
		x := f.openTiered(f.root, TieredOptions{RewriteBytes: 1})
		checkGets(t, x, f.model, f.model, false)
		if before, after := badFilters(f.root), badFilters(f.saveTiered(x, ampleRoom)); before != 1 || after != 0 {
			t.Errorf("Walk finds %d bad filters, and %d after a checkpoint", before, after)
		}
		checkScan(t, x.Scan, f.model, Query{}, 100)
	}
}

func TestEitherCopyOfTheDirectoryWillDo(t *testing.T) {
	f := newTieredFixture(t)
	refs, err := decodeRoot(f.blobs[string(f.root)])
	must(t, err)
	for _, ref := range refs {
		checkScan(t, f.clone(t, ref, ErrDamaged).openTiered(f.root, TieredOptions{}).Scan, f.model, Query{}, 100)
	}
	if _, err := Open(f, f.root, 0); err == nil || errors.Is(err, ErrDamaged) {
		t.Errorf("a Tree, which would miss the runs, opens with %v", err)
	}
	f.faults[refs[2]], f.faults[refs[3]] = ErrDamaged, ErrDamaged
	if _, err := OpenTiered(f, f.root, TieredOptions{}); !errors.Is(err, ErrDamaged) {
		t.Errorf("with neither, Open gave %v", err)
	}
}

func TestUnreadableBlobDelaysAPushThatCanWait(t *testing.T) {
	whole := newTieredFixture(t)
	chunk := whole.partition.runs[0].chunks[0]
	f := whole.clone(t, chunk.ref, errTransient)
	x := f.openTiered(f.root, TieredOptions{RewriteBytes: 1})
	urgeAll(x)
	f.saveTiered(x, ampleRoom)
	if left := x.now.Load().shelf.partitions; len(left) != 1 || left[0].span != whole.partition.span {
		t.Fatalf("%d partitions are left", len(left))
	}

	// With no room it cannot wait, and the caller decides.
	c, opts := x.Checkpoint(), f.saveOptions(0)
	defer c.Release()
	opts.Insist = func(err error, again func() error) error {
		if !errors.Is(err, errTransient) {
			t.Errorf("Insist was given %v", err)
		}
		clear(f.faults)
		return again()
	}
	root, err := c.Save(f, opts)
	must(t, err)
	f.sync()
	checkWalk(t, f, root, f.model)
}

func TestPutThatCannotReadChangesNothing(t *testing.T) {
	whole := newTieredFixture(t)
	f := whole.clone(t, whole.partition.runs[0].chunks[0].ref, errTransient)
	x := f.openTiered(f.root, TieredOptions{})
	must(t, x.Set([]byte(f.model[0].key), []byte(f.model[0].loc)))
	unreadable := f.model[slices.IndexFunc(f.model, func(p *pair) bool {
		_, _, err := x.Get([]byte(p.key), nil)
		return err != nil
	})]
	bound := x.Bound()
	if _, _, err := x.Put([]byte(unreadable.key), []byte("new"), nil); !errors.Is(err, errTransient) || x.Bound() != bound {
		t.Errorf("Put gave %v, and the bound went from %v to %v", err, bound, x.Bound())
	}
	clear(f.faults)
	checkScan(t, x.Scan, f.model, Query{}, 100)
}

func TestRangeDeleteClearsDamageInARangeThatWasEmptiedBefore(t *testing.T) {
	f := &fixture{disk: newDisk(t)}
	x := f.openTiered(nil, TieredOptions{RewriteBytes: 1, BudgetBytes: 1})
	for i := range uint64(1000) {
		must(t, x.Set(randomKey(nil, i), make([]byte, 1000)))
	}
	f.saveTiered(x, 0)
	x.SetWriteThrough(false)
	deleteRange := func(start, end []byte) {
		before, err := x.DeleteRange(start, end, nil)
		if must(t, err); before != nil {
			before.Release()
		}
	}
	deleteRange(nil, []byte{0xf0})
	root := f.saveTiered(x, ampleRoom)
	chunk := x.now.Load().shelf.partitions[1].runs[0].chunks[0]
	f.faults[chunk.ref] = ErrDamaged
	x.SetBudget(1)
	found := f.damage(root)
	if len(found) != 1 {
		t.Fatalf("Walk reports %v", found)
	}
	deleteRange(found[0].Start, found[0].End)
	if found := f.damage(f.saveTiered(x, ampleRoom)); len(found) > 0 {
		t.Fatalf("still damaged: %v", found)
	}
}
