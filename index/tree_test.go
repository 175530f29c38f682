package index

import (
	"errors"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

func TestEmptyTreeTakesNoBlob(t *testing.T) {
	d := newDisk(t)
	tree := d.open(nil, 0)
	if root := d.checkpoint(tree); len(root) > 0 {
		t.Fatal("a new tree has a root")
	}
	fill(t, tree, randomKey, 20000, 15)
	d.checkpoint(tree)
	must(t, tree.DeleteRange(nil, nil, nil))
	if root := d.checkpoint(tree); len(root) > 0 || d.audit(root) != 0 || tree.Stats().Blobs != 1 {
		t.Fatalf("an emptied tree has root %x and %d leaves", root, tree.Stats().Blobs)
	}
}

func TestOpenAndSaveTouchOnePath(t *testing.T) {
	f := newFixture(t)
	tree := f.open(f.root, 0)
	if loads := tree.Stats().Loads; loads != 1 {
		t.Errorf("Open loaded %d blobs", loads)
	}
	put(t, tree, []byte(f.model[100].key), []byte("new"))
	path, before := int(tree.Stats().Loads), f.written
	root := f.checkpoint(tree)
	if path > 4 || f.written-before != path || len(f.dropped) != path {
		t.Errorf("one put loaded %d blobs, wrote %d and dropped %d", path, f.written-before, len(f.dropped))
	}
	_, _, err := tree.Delete([]byte("missing"), nil)
	must(t, errors.Join(err, tree.DeleteRange([]byte("m"), []byte("n"), nil)))
	if !slices.Equal(f.checkpoint(tree), root) || f.written-before != path {
		t.Error("deleting nothing caused writes")
	}
}

func TestBlobsAreCompactAndMerge(t *testing.T) {
	for _, shape := range keyShapes {
		t.Run(shape.name, func(t *testing.T) {
			n, d := 30000/min(shrink, 2), newDisk(t)
			if len(shape.key(nil, 4000)) > 1000 {
				n = 3000
			}
			tree := d.open(nil, 0)
			fill(t, tree, shape.key, n, 15)
			blocks, stored := d.audit(d.checkpoint(tree)), 0
			for _, blob := range d.blobs {
				stored += len(blob)
			}
			full, bound := tree.Stats(), tree.MaxBlocks(0, 0)
			t.Logf("%d bytes in %d blocks, bound %d, %+v", stored, blocks, bound, full)
			if int64(stored) < blocks*blockBytes*2/3 || bound > blocks*7/4+topBlobs+2 || full.ResidentBytes > int64(stored)*3/2 {
				t.Error("the tree is not compact")
			}
			for i := range uint64(n) {
				if i%32 != 0 {
					_, _, err := tree.Delete(shape.key(nil, i), nil)
					must(t, err)
				}
			}
			if left := tree.Stats().Blobs; left > full.Blobs/4+1 {
				t.Errorf("%d of %d blobs are left", left, full.Blobs)
			}
		})
	}
}

func TestMaxBlocksOfALargeBatch(t *testing.T) {
	d := newDisk(t)
	tree := d.open(nil, 0)
	bound := tree.MaxBlocks(10000, 10000*31)
	fill(t, tree, randomKey, 10000, 15)
	if blocks := d.audit(d.checkpoint(tree)); bound < blocks || bound > 5*blocks {
		t.Errorf("MaxBlocks said %d, and the tree takes %d", bound, blocks)
	}
}

func TestEveryNodeSize(t *testing.T) {
	d := newDisk(t)
	tree := d.open(nil, 0)
	var model sortedMap
	loc := string(make([]byte, splitBytes))
	for b := range 256 {
		for _, key := range []string{string([]byte{byte(b)}), string([]byte{byte(b), 1})} {
			model = append(model, &pair{key: key, loc: loc})
			put(t, tree, []byte(key), []byte(loc))
		}
		checkScan(t, tree.Scan, model, Query{Start: []byte{byte(b / 2)}, Limit: 3}, 1)
		checkScan(t, tree.Scan, model, Query{End: []byte{byte(b / 2), 0}, Reverse: true, Limit: 3}, 1)
	}
	tree = d.open(d.checkpoint(tree), 0)
	for _, size := range []int{256, 48, 16, 4} {
		if got := cap(tree.top.Load().links); got != size {
			t.Fatalf("the top has room for %d edges, want %d", got, size)
		}
		checkScan(t, tree.Scan, model, Query{Reverse: true}, 100)
		keep := max(size/6, 3)
		must(t, tree.DeleteRange([]byte{byte(keep)}, nil, nil))
		model = model[:2*keep]
	}
}

func TestBudget(t *testing.T) {
	const keys, budget = 20000 / shrink, 512 << 10
	d := newDisk(t)
	tree := d.open(nil, budget)
	for i := range uint64(keys) {
		if put(t, tree, counterKey(nil, i), make([]byte, 200)); tree.Stats().DirtyBytes > budget/2 {
			d.checkpoint(tree)
		}
		if _, found, err := tree.Get(counterKey(nil, mix(i)%(i+1)), nil); !found {
			t.Fatalf("a key is missing: %v", err)
		}
		if s := tree.Stats(); s.ResidentBytes > budget+2*splitBytes {
			t.Fatalf("over budget: %+v", s)
		}
	}
}

func TestOwnedLeavesAllocateNothing(t *testing.T) {
	tree := newDisk(t).open(nil, 0)
	fill(t, tree, randomKey, 5000, 15)
	var i uint64
	allocs := testing.AllocsPerRun(5, func() {
		for range 1000 {
			var key, loc, buf [16]byte // on the stack, unless they escape
			i++
			k := randomKey(key[:], i%5000)
			_, _, err1 := tree.Delete(k, buf[:])
			_, _, err2 := tree.Put(k, loc[:15], buf[:])
			if _, found, err3 := tree.Get(k, buf[:]); !found || err1 != nil || err2 != nil || tree.Prefetch(k) != nil {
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
	tree := d.open(nil, 0)
	for _, n := range [][2]int{{0, 1}, {maxKeyBytes + 1, 1}, {1, maxLocBytes + 1}} {
		if _, _, err := tree.Put(make([]byte, n[0]), make([]byte, n[1]), nil); err == nil {
			t.Errorf("Put took a key of %d bytes and a location of %d", n[0], n[1])
		}
	}
	older := tree.Snapshot()
	model := sortedMap{{key: beyond[1:], loc: "last"}}
	put(t, tree, []byte(model[0].key), []byte("last"))
	for _, long := range [][]byte{[]byte(beyond), []byte(beyond + "\x01"), {}} {
		for _, reverse := range []bool{false, true} {
			checkScan(t, tree.Scan, model, Query{Start: long, Reverse: reverse}, 1)
			checkScan(t, tree.Scan, model, Query{End: long, Reverse: reverse}, 1)
		}
	}
	d.checkpoint(tree)
	if _, err := older.Save(d); err == nil {
		t.Error("saved an older snapshot over a newer")
	}
	tree.Close()
	older.Release()
	older.Release()
}

func TestArenaReusesAndReturnsMemory(t *testing.T) {
	rng := newRand(testenv.Seed(t))
	var a arena
	defer a.close()
	blocks := make([]block, 1500)
	for range 20000 {
		i := rng.IntN(len(blocks))
		if b := blocks[i].b; b != nil && (b[0] != byte(i) || b[len(b)-1] != byte(i)) {
			t.Fatal("blocks overlap")
		}
		a.free(blocks[i])
		blocks[i] = a.alloc(1 + rng.IntN(1<<(10+rng.IntN(8))))
		blocks[i].b[0], blocks[i].b[len(blocks[i].b)-1] = byte(i), byte(i)
	}
	if used, held := a.usedBytes.Load(), int64(len(a.regions))*regionBytes; held > used*5/4+2*regionBytes {
		t.Errorf("holds %d bytes for %d in use", held, used)
	}
	for _, b := range blocks {
		a.free(b)
	}
	if held := slices.DeleteFunc(slices.Clone(a.regions), func(r region) bool { return r.mem == nil }); len(held) != 1 || a.usedBytes.Load() != 0 {
		t.Errorf("holds %d regions and %d bytes when empty", len(held), a.usedBytes.Load())
	}
}

// A budget moves memory from the leaves to the filters and nodes as an index grows.
func TestArenaReturnsMemoryWhenItsUseFalls(t *testing.T) {
	rng := newRand(testenv.Seed(t))
	var a arena
	defer a.close()
	blocks := make([]block, 6000)
	for _, count := range []int{len(blocks), len(blocks) / 4} {
		for _, b := range blocks[count:] {
			a.free(b)
		}
		blocks = blocks[:count]
		for range 3 {
			rng.Shuffle(count, func(i, j int) { blocks[i], blocks[j] = blocks[j], blocks[i] })
			for i := range blocks {
				a.free(blocks[i])
				blocks[i] = a.alloc(8<<10 + rng.IntN(8<<10))
			}
		}
	}
	held := slices.DeleteFunc(slices.Clone(a.regions), func(r region) bool { return r.mem == nil })
	if used := a.usedBytes.Load(); int64(len(held))*regionBytes > used*5/4+2*regionBytes {
		t.Errorf("holds %d regions for %d bytes in use", len(held), used)
	}
}
