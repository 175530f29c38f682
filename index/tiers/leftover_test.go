package tiers

import (
	"errors"
	"testing"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/testkit/indextest"
)

// withLeftover returns the root of an index whose checkpoint had no room to move any of its changes.
func withLeftover(tb testing.TB, d *indextest.Disk) (root []byte, refs []string) {
	x := openTiered(d, nil, TieredOptions{})
	indextest.Fill(tb, x.base, indextest.CounterKey, 3000, 20)
	saveTiered(d, x, 0)
	x.SetWriteThrough(false)
	_, err := x.DeleteRange(indextest.CounterKey(nil, 10), indextest.CounterKey(nil, 20), nil)
	must(tb, err)
	must(tb, x.Set(indextest.CounterKey(nil, 15), []byte("again")))
	_, _, err = x.PutBlind(indextest.CounterKey(nil, 2000), nil, nil)
	must(tb, err)
	root, _ = saveLimited(d, x, 0, SaveOptions{}, func() {})
	return root, x.now.Load().runSet.leftover
}

func TestDamagedLeftoverIsReportedAndNeverPassedOver(t *testing.T) {
	d := newDisk(t)
	root, refs := withLeftover(t, d)
	d.Faults[refs[0]] = core.ErrDamaged
	if _, err := OpenTiered(d, root, TieredOptions{}); !errors.Is(err, core.ErrDamaged) {
		t.Errorf("Open gave %v", err)
	}
	var walked, salvaged error
	must(t, Walk(d, root, tree.Visitor{Damage: func(d *core.DamageError) error { walked = d; return nil }}))
	x := openTiered(d, root, TieredOptions{LostRuns: func(err error) { salvaged = err }})
	if _, found, err := x.Get(indextest.CounterKey(nil, 5), nil); walked == nil || salvaged == nil || !found || err != nil {
		t.Errorf("a walk was told %v and a salvage %v; a key of the tree gives %v, %v", walked, salvaged, found, err)
	}
}

func FuzzLeftover(f *testing.F) {
	d := newDisk(f)
	_, refs := withLeftover(f, d)
	f.Add(d.Blobs[refs[0]])
	f.Fuzz(func(t *testing.T, blob []byte) {
		d := newDisk(t)
		root, refs := withLeftover(t, d)
		d.Blobs[refs[0]] = append([]byte{}, blob...)
		x, err := OpenTiered(d, root, TieredOptions{})
		if errors.Is(err, core.ErrDamaged) {
			return
		}
		must(t, err)
		defer x.Close()
		d.Superseded = func(_, _ []byte) error { return nil }
		x.SetWriteThrough(false)
		count := func() (keys int) {
			must(t, x.walkEntries(tree.Visitor{Entry: func(_, _ []byte) error { keys++; return nil }}))
			return keys
		}
		before := count()
		if flattenLimited(d, x); count() != before {
			t.Errorf("%d keys have become %d", before, count())
		}
	})
}
