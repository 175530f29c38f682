package index

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"testing"

	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// serialOf returns the number that the test disk has given a blob.
func serialOf(ref []byte) int { return int(binary.BigEndian.Uint64(ref)) }

// agedTrial returns an index that has leaves, pages, runs and filters, and many deleted keys.
func agedTrial(t *testing.T, shape keyShape, budgetBytes int64) *tieredTrial {
	r := &tieredTrial{trial: trial{t: t, rng: newRand(testenv.Seed(t)), shape: shape, locs: 300, disk: newDisk(t)}}
	r.keys = 4000
	if len(shape(nil, 4000)) > 1000 {
		r.keys = 600
	}
	r.x = r.disk.openTiered(nil, TieredOptions{RewriteBytes: 1, BudgetBytes: budgetBytes})
	for range r.keys {
		r.write(100)
	}
	r.disk.saveTiered(r.x, ampleRoom)
	for range 6 {
		for range r.keys / 20 {
			r.write(30)
		}
		r.disk.saveTiered(r.x, ampleRoom)
	}
	return r
}

// finish makes the checkpoints of a rewrite, with between called after each. It returns the last root.
func (r *tieredTrial) finish(rewrite *Rewrite, between func()) (root []byte) {
	for !rewrite.Done() {
		r.x.RewriteNext(rewrite)
		root = r.disk.saveTiered(r.x, ampleRoom)
		r.disk.audit(root)
		between()
	}
	return root
}

func TestRewriteReplacesTheSelectedBlobsBesideWrites(t *testing.T) {
	for i, shape := range keyShapes {
		t.Run(shape.name, func(t *testing.T) {
			r := agedTrial(t, shape.key, int64(i%2)<<20)
			r.snapshot()
			old := r.disk.written
			rewrite := &Rewrite{Select: func(ref []byte) bool { return serialOf(ref) <= old && mix(uint64(serialOf(ref)))%3 == 0 }}
			root := r.finish(rewrite, func() {
				for range 20 {
					r.write(50)
				}
			})
			must(t, rewrite.Err())
			must(t, Walk(r.disk, root, Visitor{Blob: func(ref []byte) error {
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
	x := d.openTiered(nil, TieredOptions{})
	for i := range uint64(40_000) {
		_, _, err := x.Put(counterKey(nil, i), make([]byte, 40), nil)
		must(t, err)
	}
	whole := int(d.audit(d.saveTiered(x, 0)))
	x.SetRewriteBytes(1)
	r := &tieredTrial{trial: trial{t: t, disk: d}, x: x}

	before := d.blocks
	r.finish(&Rewrite{Select: func(ref []byte) bool { return serialOf(ref) == 7 }}, func() {})
	if wrote := d.blocks - before; wrote > 12 {
		t.Errorf("rewriting one leaf wrote %d blocks", wrote)
	}
	before = d.blocks
	r.finish(&Rewrite{}, func() {
		if wrote := d.blocks - before; wrote > whole/8 {
			t.Errorf("one checkpoint wrote %d blocks of an index of %d", wrote, whole)
		}
		before = d.blocks
	})
}

func TestRewriteOfEverythingLeavesNothingOfDeletedKeys(t *testing.T) {
	for i, shape := range keyShapes {
		t.Run(shape.name, func(t *testing.T) {
			r := agedTrial(t, shape.key, int64(i%2)<<20)
			r.deleteRange()
			for range r.keys / 2 {
				r.write(0)
			}
			old := r.disk.written
			rewrite := &Rewrite{}
			root := r.finish(rewrite, func() {})
			must(t, rewrite.Err())
			must(t, Walk(r.disk, root, Visitor{Blob: func(ref []byte) error {
				if serialOf(ref) <= old {
					return fmt.Errorf("the root still reaches blob %d", serialOf(ref))
				}
				return nil
			}}))
			if !r.x.Flat() {
				t.Error("the index still has tiers, which may hold deleted keys")
			}
			for at := ""; at < beyond; {
				l, _, err := r.x.base.find(r.x.base.top.Load(), view(at), holding)
				must(t, err)
				next, _ := r.model.search(view(l.lo))
				if l.lo != "" && (next == len(r.model) || !bytes.HasPrefix(view(r.model[next].key), view(l.lo))) {
					t.Fatalf("the fence %.40q is not the start of any key", l.lo)
				}
				at = l.hi
			}
			r.reopen()
		})
	}
}

func TestRewriteKeepsTheBlobsThatItCannotRead(t *testing.T) {
	for _, fault := range []error{errTransient, ErrDamaged} {
		r := agedTrial(t, randomKey, 0)
		root := r.disk.saveTiered(r.x, ampleRoom)
		r.x = r.disk.openTiered(root, TieredOptions{RewriteBytes: 1})
		for ref, blob := range r.disk.blobs {
			if blob[0] == tagLeaf && serialOf(view(ref))%5 == 0 {
				r.disk.faults[ref] = fault
			}
		}
		rewrite := &Rewrite{}
		for !rewrite.Done() {
			r.x.RewriteNext(rewrite)
			r.disk.saveTiered(r.x, ampleRoom)
		}
		if !errors.Is(rewrite.Err(), fault) {
			t.Errorf("the rewrite reports %v, and the disk has said %v", rewrite.Err(), fault)
		}
		clear(r.disk.faults)
		r.reopen()
	}
}
