package index

import (
	"errors"
	"testing"
)

// withLeftover returns the root of an index whose checkpoint had no room to move any of its changes.
func withLeftover(tb testing.TB, d *disk) (root []byte, refs []string) {
	x := d.openTiered(nil, TieredOptions{})
	fill(tb, x.base, counterKey, 3000, 20)
	d.saveTiered(x, 0)
	x.SetWriteThrough(false)
	_, err := x.DeleteRange(counterKey(nil, 10), counterKey(nil, 20), nil)
	must(tb, err)
	must(tb, x.Set(counterKey(nil, 15), []byte("again")))
	_, _, err = x.PutBlind(counterKey(nil, 2000), nil, nil)
	must(tb, err)
	root, _ = d.saveLimited(x, 0, SaveOptions{}, func() {})
	return root, x.now.Load().shelf.leftover
}

func TestDamagedLeftoverIsReportedAndNeverPassedOver(t *testing.T) {
	d := newDisk(t)
	root, refs := withLeftover(t, d)
	d.faults[refs[0]] = ErrDamaged
	if _, err := OpenTiered(d, root, TieredOptions{}); !errors.Is(err, ErrDamaged) {
		t.Errorf("Open gave %v", err)
	}
	var walked, salvaged error
	must(t, Walk(d, root, Visitor{Damage: func(d *DamageError) error { walked = d; return nil }}))
	x := d.openTiered(root, TieredOptions{LostRuns: func(err error) { salvaged = err }})
	if _, found, err := x.Get(counterKey(nil, 5), nil); walked == nil || salvaged == nil || !found || err != nil {
		t.Errorf("a walk was told %v and a salvage %v; a key of the tree gives %v, %v", walked, salvaged, found, err)
	}
}

func FuzzLeftover(f *testing.F) {
	d := newDisk(f)
	_, refs := withLeftover(f, d)
	f.Add(d.blobs[refs[0]])
	f.Fuzz(func(t *testing.T, blob []byte) {
		d := newDisk(t)
		root, refs := withLeftover(t, d)
		d.blobs[refs[0]] = append([]byte{}, blob...)
		x, err := OpenTiered(d, root, TieredOptions{})
		if errors.Is(err, ErrDamaged) {
			return
		}
		must(t, err)
		defer x.Close()
		d.superseded = func(_, _ []byte) error { return nil }
		x.SetWriteThrough(false)
		count := func() (keys int) {
			must(t, x.walkEntries(Visitor{Entry: func(_, _ []byte) error { keys++; return nil }}))
			return keys
		}
		before := count()
		if d.flattenLimited(x); count() != before {
			t.Errorf("%d keys have become %d", before, count())
		}
	})
}
