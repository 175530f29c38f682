package tiers

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"testing"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/testkit/indextest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// serialOf returns the number that the test disk has given a blob.
func serialOf(ref []byte) int { return int(binary.BigEndian.Uint64(ref)) }

// agedTrial returns an index that has leaves, pages, runs and filters, and many deleted keys.
func agedTrial(t *testing.T, shape indextest.KeyShape, budgetBytes int64) *tieredTrial {
	r := &tieredTrial{Trial: indextest.Trial{T: t, Rng: indextest.NewRand(testenv.Seed(t)), Shape: shape, Locs: 300, Disk: newDisk(t)}}
	r.Keys = 4000
	if len(shape(nil, 4000)) > 1000 {
		r.Keys = 600
	}
	r.x = openTiered(r.Disk, nil, TieredOptions{RewriteBytes: 1, BudgetBytes: budgetBytes})
	for range r.Keys {
		r.write(100)
	}
	saveTiered(r.Disk, r.x, ampleRoom)
	for range 6 {
		for range r.Keys / 20 {
			r.write(30)
		}
		saveTiered(r.Disk, r.x, ampleRoom)
	}
	return r
}

// finish makes the checkpoints of a rewrite, with between called after each. It returns the last root.
func (r *tieredTrial) finish(rewrite *Rewrite, between func()) (root []byte) {
	for !rewrite.Done() {
		r.x.RewriteNext(rewrite)
		root = saveTiered(r.Disk, r.x, ampleRoom)
		r.Disk.Audit(root)
		between()
	}
	return root
}

func TestRewriteReplacesTheSelectedBlobsBesideWrites(t *testing.T) {
	for i, shape := range indextest.KeyShapes {
		t.Run(shape.Name, func(t *testing.T) {
			r := agedTrial(t, shape.Key, int64(i%2)<<20)
			r.snapshot()
			old := r.Disk.Written
			rewrite := &Rewrite{Select: func(ref []byte) bool { return serialOf(ref) <= old && indextest.Mix(uint64(serialOf(ref)))%3 == 0 }}
			root := r.finish(rewrite, func() {
				for range 20 {
					r.write(50)
				}
			})
			must(t, rewrite.Err())
			must(t, Walk(r.Disk, root, tree.Visitor{Blob: func(ref []byte) error {
				if rewrite.Select(ref) {
					return fmt.Errorf("the root still reaches blob %d", serialOf(ref))
				}
				return nil
			}}))
			r.reopen()
		})
	}
}

func TestRewriteWritesLittleAtATimeAndOnlyWhatIsSelected(t *testing.T) {
	d := newDisk(t)
	x := openTiered(d, nil, TieredOptions{})
	for i := range uint64(40_000) {
		_, _, err := x.Put(indextest.CounterKey(nil, i), make([]byte, 40), nil)
		must(t, err)
	}
	whole := int(d.Audit(saveTiered(d, x, 0)))
	x.SetRewriteBytes(1)
	r := &tieredTrial{Trial: indextest.Trial{T: t, Disk: d}, x: x}

	before := d.Blocks
	r.finish(&Rewrite{Select: func(ref []byte) bool { return serialOf(ref) == 7 }}, func() {})
	if wrote := d.Blocks - before; wrote > 12 {
		t.Errorf("rewriting one leaf wrote %d blocks", wrote)
	}
	before = d.Blocks
	r.finish(&Rewrite{}, func() {
		if wrote := d.Blocks - before; wrote > whole/8 {
			t.Errorf("one checkpoint wrote %d blocks of an index of %d", wrote, whole)
		}
		before = d.Blocks
	})
}

func TestRewriteOfEverythingLeavesNothingOfDeletedKeys(t *testing.T) {
	for i, shape := range indextest.KeyShapes {
		t.Run(shape.Name, func(t *testing.T) {
			r := agedTrial(t, shape.Key, int64(i%2)<<20)
			r.deleteRange()
			for range r.Keys / 2 {
				r.write(0)
			}
			old := r.Disk.Written
			rewrite := &Rewrite{}
			root := r.finish(rewrite, func() {})
			must(t, rewrite.Err())
			must(t, Walk(r.Disk, root, tree.Visitor{Blob: func(ref []byte) error {
				if serialOf(ref) <= old {
					return fmt.Errorf("the root still reaches blob %d", serialOf(ref))
				}
				return nil
			}}))
			if !r.x.Flat() {
				t.Error("the index still has tiers, which may hold deleted keys")
			}
			for at := ""; at < core.Beyond; {
				l, _, err := r.x.base.LeafAt(core.View(at))
				must(t, err)
				next, _ := r.Model.Search(core.View(l.Bounds().Lo))
				if l.Bounds().Lo != "" && (next == len(r.Model) || !bytes.HasPrefix(core.View(r.Model[next].Key), core.View(l.Bounds().Lo))) {
					t.Fatalf("the fence %.40q is not the start of any key", l.Bounds().Lo)
				}
				at = l.Bounds().Hi
			}
			r.reopen()
		})
	}
}

func TestRewriteKeepsTheBlobsThatItCannotRead(t *testing.T) {
	for _, fault := range []error{indextest.ErrTransient, core.ErrDamaged} {
		r := agedTrial(t, indextest.RandomKey, 0)
		root := saveTiered(r.Disk, r.x, ampleRoom)
		r.x = openTiered(r.Disk, root, TieredOptions{RewriteBytes: 1})
		for ref, blob := range r.Disk.Blobs {
			if blob[0] == core.TagLeaf && serialOf(core.View(ref))%5 == 0 {
				r.Disk.Faults[ref] = fault
			}
		}
		rewrite := &Rewrite{}
		for !rewrite.Done() {
			r.x.RewriteNext(rewrite)
			saveTiered(r.Disk, r.x, ampleRoom)
		}
		if !errors.Is(rewrite.Err(), fault) {
			t.Errorf("the rewrite reports %v, and the disk has said %v", rewrite.Err(), fault)
		}
		clear(r.Disk.Faults)
		r.reopen()
	}
}
