package tree_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/testkit/indextest"
)

func TestEmptyTreeTakesNoBlob(t *testing.T) {
	d := newDisk(t)
	tr := d.Open(nil, 0)
	if root := d.Checkpoint(tr); len(root) > 0 {
		t.Fatal("a new tree has a root")
	}
	indextest.Fill(t, tr, indextest.RandomKey, 20000, 15)
	d.Checkpoint(tr)
	must(t, tr.DeleteRange(nil, nil, nil))
	if root := d.Checkpoint(tr); len(root) > 0 || d.Audit(root) != 0 || tr.Stats().Blobs != 1 {
		t.Fatalf("an emptied tree has root %x and %d leaves", root, tr.Stats().Blobs)
	}
}

func TestOpenAndSaveTouchOnePath(t *testing.T) {
	f := newFixture(t)
	tr := f.Open(f.Root, 0)
	if loads := tr.Stats().Loads; loads != 1 {
		t.Errorf("Open loaded %d blobs", loads)
	}
	indextest.Put(t, tr, []byte(f.Model[100].Key), []byte("new"))
	path, before := int(tr.Stats().Loads), f.Written
	root := f.Checkpoint(tr)
	if path > 4 || f.Written-before != path || len(f.Dropped) != path {
		t.Errorf("one put loaded %d blobs, wrote %d and dropped %d", path, f.Written-before, len(f.Dropped))
	}
	_, _, err := tr.Delete([]byte("missing"), nil)
	must(t, errors.Join(err, tr.DeleteRange([]byte("m"), []byte("n"), nil)))
	if !slices.Equal(f.Checkpoint(tr), root) || f.Written-before != path {
		t.Error("deleting nothing caused writes")
	}
}

func TestBlobsAreCompactAndMerge(t *testing.T) {
	for _, shape := range indextest.KeyShapes {
		t.Run(shape.Name, func(t *testing.T) {
			n, d := 30000/min(indextest.Shrink, 2), newDisk(t)
			if len(shape.Key(nil, 4000)) > 1000 {
				n = 3000
			}
			tr := d.Open(nil, 0)
			indextest.Fill(t, tr, shape.Key, n, 15)
			blocks, stored := d.Audit(d.Checkpoint(tr)), 0
			for _, blob := range d.Blobs {
				stored += len(blob)
			}
			full, bound := tr.Stats(), tr.MaxBlocks(0, 0)
			t.Logf("%d bytes in %d blocks, bound %d, %+v", stored, blocks, bound, full)
			if int64(stored) < blocks*core.BlockBytes*2/3 || bound > blocks*7/4+tree.TopBlobs+2 || full.ResidentBytes > int64(stored)*3/2 {
				t.Error("the tree is not compact")
			}
			for i := range uint64(n) {
				if i%32 != 0 {
					_, _, err := tr.Delete(shape.Key(nil, i), nil)
					must(t, err)
				}
			}
			if left := tr.Stats().Blobs; left > full.Blobs/4+1 {
				t.Errorf("%d of %d blobs are left", left, full.Blobs)
			}
		})
	}
}

func TestMaxBlocksOfALargeBatch(t *testing.T) {
	d := newDisk(t)
	tr := d.Open(nil, 0)
	bound := tr.MaxBlocks(10000, 10000*31)
	indextest.Fill(t, tr, indextest.RandomKey, 10000, 15)
	if blocks := d.Audit(d.Checkpoint(tr)); bound < blocks || bound > 5*blocks {
		t.Errorf("MaxBlocks said %d, and the tree takes %d", bound, blocks)
	}
}

func TestEveryNodeSize(t *testing.T) {
	d := newDisk(t)
	tr := d.Open(nil, 0)
	var model indextest.SortedMap
	loc := string(make([]byte, tree.SplitBytes))
	for b := range 256 {
		for _, key := range []string{string([]byte{byte(b)}), string([]byte{byte(b), 1})} {
			model = append(model, &indextest.Pair{Key: key, Loc: loc})
			indextest.Put(t, tr, []byte(key), []byte(loc))
		}
		indextest.CheckScan(t, tr.Scan, model, tree.Query{Start: []byte{byte(b / 2)}, Limit: 3}, 1)
		indextest.CheckScan(t, tr.Scan, model, tree.Query{End: []byte{byte(b / 2), 0}, Reverse: true, Limit: 3}, 1)
	}
	tr = d.Open(d.Checkpoint(tr), 0)
	for _, size := range []int{256, 48, 16, 4} {
		if got := tr.TopCapacity(); got != size {
			t.Fatalf("the top has room for %d edges, want %d", got, size)
		}
		indextest.CheckScan(t, tr.Scan, model, tree.Query{Reverse: true}, 100)
		keep := max(size/6, 3)
		must(t, tr.DeleteRange([]byte{byte(keep)}, nil, nil))
		model = model[:2*keep]
	}
}

func TestBudget(t *testing.T) {
	const keys, budget = 20000 / indextest.Shrink, 512 << 10
	d := newDisk(t)
	tr := d.Open(nil, budget)
	for i := range uint64(keys) {
		if indextest.Put(t, tr, indextest.CounterKey(nil, i), make([]byte, 200)); tr.Stats().DirtyBytes > budget/2 {
			d.Checkpoint(tr)
		}
		if _, found, err := tr.Get(indextest.CounterKey(nil, indextest.Mix(i)%(i+1)), nil); !found {
			t.Fatalf("a key is missing: %v", err)
		}
		if s := tr.Stats(); s.ResidentBytes > budget+2*tree.SplitBytes {
			t.Fatalf("over budget: %+v", s)
		}
	}
}

func TestOwnedLeavesAllocateNothing(t *testing.T) {
	tr := newDisk(t).Open(nil, 0)
	indextest.Fill(t, tr, indextest.RandomKey, 5000, 15)
	var i uint64
	allocs := testing.AllocsPerRun(5, func() {
		for range 1000 {
			var key, loc, buf [16]byte // on the stack, unless they escape
			i++
			k := indextest.RandomKey(key[:], i%5000)
			_, _, err1 := tr.Delete(k, buf[:])
			_, _, err2 := tr.Put(k, loc[:15], buf[:])
			if _, found, err3 := tr.Get(k, buf[:]); !found || err1 != nil || err2 != nil || tr.Prefetch(k) != nil {
				t.Fatal(err1, err2, err3)
			}
		}
	})
	if allocs > 10 {
		t.Errorf("%v allocations for 1,000 rounds", allocs)
	}
}

func TestBadCalls(t *testing.T) {
	d := newDisk(t)
	tr := d.Open(nil, 0)
	for _, n := range [][2]int{{0, 1}, {core.MaxKeyBytes + 1, 1}, {1, core.MaxLocBytes + 1}} {
		if _, _, err := tr.Put(make([]byte, n[0]), make([]byte, n[1]), nil); err == nil {
			t.Errorf("Put took a key of %d bytes and a location of %d", n[0], n[1])
		}
	}
	older := tr.Snapshot()
	model := indextest.SortedMap{{Key: core.Beyond[1:], Loc: "last"}}
	indextest.Put(t, tr, []byte(model[0].Key), []byte("last"))
	for _, long := range [][]byte{[]byte(core.Beyond), []byte(core.Beyond + "\x01"), {}} {
		for _, reverse := range []bool{false, true} {
			indextest.CheckScan(t, tr.Scan, model, tree.Query{Start: long, Reverse: reverse}, 1)
			indextest.CheckScan(t, tr.Scan, model, tree.Query{End: long, Reverse: reverse}, 1)
		}
	}
	d.Checkpoint(tr)
	if _, err := older.Save(d); err == nil {
		t.Error("saved an older snapshot over a newer")
	}
	tr.Close()
	older.Release()
	older.Release()
}

func TestSelectiveScanRefusesReverse(t *testing.T) {
	x := newDisk(t).Open(nil, 0)
	if _, err := x.Scan(tree.Query{MinVersion: 1, Reverse: true}, new(tree.Page)); !errors.Is(err, tree.ErrReverseSelection) {
		t.Errorf("got %v", err)
	}
}
