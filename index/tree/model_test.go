package tree_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/testkit/indextest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// treeTrial drives a tree and the model together.
type treeTrial struct {
	indextest.Trial
	tree   *tree.Tree
	frozen []frozen

	// The tree promised to fit in bound blocks after this much more.
	bound, puts, bytes int64
}

type frozen struct {
	*tree.Snapshot
	model indextest.SortedMap
}

func TestModel(t *testing.T) {
	for _, shape := range indextest.KeyShapes {
		for _, locs := range []int{20, 3000} {
			t.Run(fmt.Sprintf("%s/locations%d", shape.Name, locs), func(t *testing.T) {
				r := &treeTrial{Trial: indextest.Trial{T: t, Rng: indextest.NewRand(testenv.Seed(t)), Shape: shape.Key, Locs: locs, Disk: newDisk(t)}}
				r.Keys = 12000
				if len(shape.Key(nil, 4000)) > 1000 {
					r.Keys = 1500
				} else if locs > 20 {
					r.Keys = 3000
				}
				r.Disk.LongRefs = true
				r.tree = r.Disk.Open(nil, 0)
				for range testenv.Scale(1) {
					for _, putShare := range []int{95, 60, 10} {
						for range r.Keys / 2 / indextest.Shrink {
							r.step(putShare)
						}
					}
				}
				r.reopen()
			})
		}
	}
}

func (r *treeTrial) step(putShare int) {
	switch n := r.Rng.IntN(2000); {
	case n < 2:
		r.reopen()
	case n < 6:
		r.checkpoint()
	case n < 10:
		r.snapshot()
	case n < 14:
		r.deleteRange()
	case n < 40:
		indextest.CheckScan(r.T, r.tree.Scan, r.Model, r.Query(), 3)
	case n < 200:
		r.get()
	default:
		r.write(putShare)
	}
}

func (r *treeTrial) get() {
	key := r.NearKey()
	must(r.T, r.tree.Prefetch(key))
	loc, found, err := r.tree.Get(key, nil)
	r.Expect("get", key, loc, found, err)
}

func (r *treeTrial) write(putShare int) {
	key := r.Key()
	if r.Rng.IntN(10) == 0 {
		r.tree.Warm([][]byte{key, r.NearKey(), nil})
	}
	if r.Rng.IntN(100) >= putShare {
		if len(r.Model) > 0 && r.Rng.IntN(4) > 0 {
			key = []byte(r.Model[r.Rng.IntN(len(r.Model))].Key)
		}
		defer r.boundMayNotRise()()
		old, found, err := r.tree.Delete(key, nil)
		r.Expect("delete", key, old, found, err)
		if i, ok := r.Model.Search(key); ok {
			r.Model = slices.Delete(r.Model, i, i+1)
		}
		return
	}
	n := r.Locs - r.Rng.IntN(2)*r.Rng.IntN(r.Locs)
	if r.Locs > 20 && r.Rng.IntN(50) == 0 {
		n = core.MaxLocBytes - r.Rng.IntN(2)*r.Rng.IntN(core.MaxLocBytes)
	}
	loc := bytes.Repeat(indextest.RandomKey(nil, r.Rng.Uint64()), n/16+1)[:n]
	r.Stamp(loc)
	old, replaced, err := r.tree.Put(key, loc, nil)
	r.Expect("put", key, old, replaced, err)
	r.puts, r.bytes = r.puts-1, r.bytes-int64(len(key)+n)
	i, ok := r.Model.Search(key)
	if !ok {
		r.Model = slices.Insert(r.Model, i, nil)
	}
	r.Model[i] = &indextest.Pair{Key: string(key), Loc: string(loc)}
}

func (r *treeTrial) boundMayNotRise() func() {
	bounds := func() [2]int64 { return [2]int64{r.tree.MaxBlocks(0, 0), r.tree.MaxBlocks(1000, 30000)} }
	was := bounds()
	return func() {
		if now := bounds(); now[0] > was[0] || now[1] > was[1] {
			r.T.Fatalf("a delete raised MaxBlocks from %d to %d", was, now)
		}
	}
}

func (r *treeTrial) deleteRange() {
	start, end, i, j := r.NearRange(10)
	defer r.boundMayNotRise()()
	must(r.T, r.tree.PrefetchRange(start, end))
	next := i
	must(r.T, r.tree.DeleteRange(start, end, func(key, loc []byte) {
		if next == j || *r.Model[next] != (indextest.Pair{Key: string(key), Loc: string(loc)}) {
			r.T.Fatalf("DeleteRange removed %.40q out of turn", key)
		}
		next++
	}))
	if next != j {
		r.T.Fatalf("DeleteRange removed %d keys, want %d", next-i, j-i)
	}
	r.Model = slices.Delete(r.Model, i, j)
}

func (r *treeTrial) snapshot() {
	r.frozen = append(r.frozen, frozen{r.tree.Snapshot(), slices.Clone(r.Model)})
	for len(r.frozen) > r.Rng.IntN(4) {
		i := r.Rng.IntN(len(r.frozen))
		f := r.frozen[i]
		indextest.CheckScan(r.T, f.Scan, f.model, tree.Query{Reverse: r.Rng.IntN(2) == 0}, math.MaxInt)
		indextest.CheckScan(r.T, f.Scan, f.model, r.Query(), 3)
		f.Release()
		r.frozen = slices.Delete(r.frozen, i, i+1)
	}
}

// checkpoint saves the tree, with writes between all the steps.
func (r *treeTrial) checkpoint() {
	meanwhile := func() {
		for range r.Rng.IntN(20) {
			r.write(60)
		}
	}
	s, model, bound := r.tree.Snapshot(), slices.Clone(r.Model), r.tree.MaxBlocks(0, 0)
	if r.bound > 0 && r.puts >= 0 && r.bytes >= 0 && bound > r.bound {
		r.T.Fatalf("MaxBlocks is %d, after promising %d", bound, r.bound)
	}
	r.puts, r.bytes = 1<<r.Rng.IntN(11), 1<<(12+r.Rng.IntN(10))
	r.bound = r.tree.MaxBlocks(r.puts, r.bytes)
	meanwhile()
	root, err := s.Save(r.Disk)
	must(r.T, err)
	meanwhile()
	r.Disk.Sync()
	s.Saved()
	meanwhile()
	indextest.CheckScan(r.T, s.Scan, model, r.Query(), 3)
	s.Release()
	if len(r.frozen) == 0 {
		r.Disk.Forget()
	}
	if blocks := r.Disk.Audit(root); blocks > bound {
		r.T.Fatalf("the tree takes %d blocks, and MaxBlocks said %d", blocks, bound)
	}
	indextest.CheckWalk(r.T, r.Disk, root, model)
}

func (r *treeTrial) reopen() {
	for _, f := range r.frozen {
		f.Release()
	}
	r.frozen = nil
	root := r.Disk.Checkpoint(r.tree)
	r.Disk.Forget()
	must(r.T, r.tree.Audit())
	indextest.CheckScan(r.T, r.tree.Scan, r.Model, tree.Query{}, math.MaxInt)
	was := r.tree.MaxBlocks(0, 0)
	r.tree.Close()
	r.tree = r.Disk.Open(root, []int64{0, 1, 200 << 10}[r.Rng.IntN(3)])
	if bound, blocks := r.tree.MaxBlocks(0, 0), r.Disk.Audit(root); bound < blocks || bound > was {
		r.T.Fatalf("MaxBlocks is %d after Open, %d before, and the tree takes %d", bound, was, blocks)
	}
}
