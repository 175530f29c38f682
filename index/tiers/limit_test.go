package tiers

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/testkit/indextest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// saveLimited makes one checkpoint whose limit is so many blocks more than it needs, and holds it to that.
func saveLimited(d *indextest.Disk, x *Tiered, spare int64, opts SaveOptions, meanwhile func()) (root []byte, lapped bool) {
	d.Tb.Helper()
	if opts.Tidy {
		x.BorrowNext()
	}
	before := d.Blocks
	opts.LimitBlocks, opts.Drain = x.Bound().LeastBlocks(0, 0)+spare, saveOptions(d, 0).Drain
	var superseded []tree.Item
	opts.Superseded = func(key, loc []byte) error {
		superseded = append(superseded, tree.Item{Key: slices.Clone(key), Loc: slices.Clone(loc)})
		return nil
	}
	c := x.Checkpoint()
	defer c.Release()
	meanwhile()
	root, err := c.Save(d, opts)
	must(d.Tb, err)
	d.Sync()
	c.Saved()
	meanwhile()
	for _, item := range append(superseded, c.Finish()...) {
		must(d.Tb, d.Superseded(item.Key, item.Loc))
	}
	if written := int64(d.Blocks - before); written > opts.LimitBlocks {
		d.Tb.Fatalf("a checkpoint wrote %d blocks, with a limit of %d", written, opts.LimitBlocks)
	}
	_, lapped = c.Reach()
	return root, lapped
}

// flattenLimited makes checkpoints with the room that the bound asks for, until the index is flat and packed.
func flattenLimited(d *indextest.Disk, x *Tiered) (root []byte, checkpoints int) {
	d.Tb.Helper()
	for laps := 0; laps < 2; checkpoints++ {
		var lapped bool
		if root, lapped = saveLimited(d, x, x.Bound().PushBlocks(0, 0), SaveOptions{Pack: true, Tidy: true}, func() {}); lapped {
			laps++
		}
	}
	if !x.Flat() {
		d.Tb.Fatalf("%d checkpoints have not made the index flat", checkpoints)
	}
	return root, checkpoints
}

func (r *tieredTrial) limitedCheckpoint() (root []byte) {
	model := slices.Clone(r.Model)
	opts := SaveOptions{RoomBlocks: []int64{0, r.Rng.Int64N(200), ampleRoom}[r.Rng.IntN(3)], Pack: r.Rng.IntN(2) == 0}
	opts.Tidy = opts.Pack && r.Rng.IntN(2) == 0
	root, _ = saveLimited(r.Disk, r.x, r.Rng.Int64N(1<<r.Rng.IntN(12)), opts, func() {
		for range r.Rng.IntN(20) {
			r.useBesideCheckpoint(60)
		}
	})
	if len(r.views) == 0 {
		r.Disk.Forget()
	}
	r.Disk.Audit(root)
	if r.Rng.IntN(4) == 0 {
		indextest.CheckWalk(r.T, r.Disk, root, model)
	}
	return root
}

// reopenLimited opens an index that may have a leftover.
func (r *tieredTrial) reopenLimited() {
	r.endViews(0)
	root, _ := saveLimited(r.Disk, r.x, r.Rng.Int64N(100), SaveOptions{}, func() {})
	was := r.x.Bound()
	r.x.Close()
	r.x = openTiered(r.Disk, root, TieredOptions{BudgetBytes: []int64{0, 1, 200 << 10}[r.Rng.IntN(3)]})
	r.x.SetWriteThrough(false)
	if now := r.x.Bound(); now.LeastBlocks(0, 0) > was.LeastBlocks(0, 0) || now.LeftoverBlocks() != was.LeftoverBlocks() {
		r.T.Fatalf("the bound is %+v after Open, and was %+v before", now, was)
	}
	indextest.CheckScan(r.T, r.x.Scan, r.Model, tree.Query{}, math.MaxInt)
}

func TestCheckpointsKeepToAnyLimit(t *testing.T) {
	for _, shape := range indextest.KeyShapes {
		for _, locs := range []int{140, 1500} {
			t.Run(fmt.Sprintf("%s/locations%d", shape.Name, locs), func(t *testing.T) {
				r := &tieredTrial{Trial: indextest.Trial{T: t, Rng: indextest.NewRand(testenv.Seed(t)), Shape: shape.Key, Locs: locs, Disk: newDisk(t), Keys: 6000}}
				if len(shape.Key(nil, 4000)) > 1000 || locs > 140 {
					r.Keys = 800
				}
				r.Disk.LongRefs = true
				r.x = openTiered(r.Disk, nil, TieredOptions{})
				r.x.SetWriteThrough(false)
				rewrite := &Rewrite{}
				for range testenv.Scale(1) {
					for range r.Keys {
						r.write(100)
					}
					flattenLimited(r.Disk, r.x)
					for i := range 2000 / indextest.Shrink {
						switch n := r.Rng.IntN(1000); {
						case n < 2:
							r.reopenLimited()
						case n < 14:
							r.limitedCheckpoint()
						case n < 20:
							if rewrite.Done() {
								rewrite = &Rewrite{}
							}
							r.x.RewriteNext(rewrite)
							r.limitedCheckpoint()
						default:
							r.useBesideCheckpoint([]int{90, 20}[i*indextest.Shrink/1000])
						}
					}
				}
				r.endViews(0)
				root, _ := flattenLimited(r.Disk, r.x)
				r.Disk.Forget()
				indextest.CheckWalk(t, r.Disk, root, r.Model)
				checkTieredCounters(t, r.x)
				if len(r.superseded) > 0 {
					t.Errorf("%d superseded entries were never reported", len(r.superseded))
				}
			})
		}
	}
}

// filledLimited returns a flat index of random keys, whose leaves have grown by splits.
func filledLimited(t *testing.T, keys int) (*indextest.Disk, *Tiered, []byte) {
	d := newDisk(t)
	x := openTiered(d, nil, TieredOptions{})
	indextest.Fill(t, x.base, indextest.RandomKey, keys, 106)
	x.SetWriteThrough(false)
	return d, x, saveTiered(d, x, 0)
}

func TestTheRoomForAPushCoversThePagesAboveTheDeepestLeaf(t *testing.T) {
	const keys = 16000
	d := newDisk(t)
	x := openTiered(d, nil, TieredOptions{})
	indextest.Fill(t, x.base, indextest.DeepKey, keys, 20)
	root := saveTiered(d, x, 0)
	x.Close()

	// Open reads only the top page, which must therefore say how deep the tree is.
	x = openTiered(d, root, TieredOptions{})
	x.SetWriteThrough(false)
	deepest := append(make([]byte, core.MaxKeyBytes-1), 1)
	must(t, x.Set(deepest, []byte("new")))
	for range 2 {
		saveLimited(d, x, x.Bound().PushBlocks(0, 0), SaveOptions{}, func() {})
	}
	if loc, _, err := x.base.Get(deepest, nil); string(loc) != "new" || !x.Flat() {
		t.Errorf("the tree has %q, %v under the deepest key", loc, err)
	}
}

func TestPackedLeavesFillTheirBlocks(t *testing.T) {
	d, x, root := filledLimited(t, 60_000)
	loose := d.Audit(root)
	root, checkpoints := flattenLimited(d, x)
	packed, entries := d.Audit(root), (x.base.Bytes()-2*tree.LeafOverheadBytes*x.base.Totals().Leaves)/core.BlockBytes
	if loose < entries*110/100 || packed > entries*104/100 || checkpoints < 5 {
		t.Errorf("%d blocks of entries took %d, and %d after %d checkpoints", entries, loose, packed, checkpoints)
	}
}

func TestPushesGrowAPackedTreeByNoMoreThanItsBoundKeeps(t *testing.T) {
	const keys = 60_000
	for _, puts := range []int{30, 300, 10_000} {
		d, x, _ := filledLimited(t, keys)
		root, _ := flattenLimited(d, x)
		before, step := d.Audit(root), x.Bound().PushBlocks(0, 0)
		for i := range puts {
			must(t, x.Set(indextest.RandomKey(nil, uint64(keys+i)), make([]byte, 106)))
		}
		kept := x.Bound().PushBlocks(0, 0) - step
		root, _ = flattenLimited(d, x)
		if grown := d.Audit(root) - before; grown > kept {
			t.Errorf("%d puts have grown the tree by %d blocks, and %d were kept for them", puts, grown, kept)
		}
	}
}

func TestShortRangeDeletesLeaveOnlyTheirBoundsInTheLeftover(t *testing.T) {
	d, x, _ := filledLimited(t, 20_000)
	flat := x.Bound().LeastBlocks(0, 0)
	for first := range 128 {
		before, err := x.DeleteRange([]byte{byte(2 * first)}, []byte{byte(2*first + 1)}, nil)
		if err != nil || before != nil {
			t.Fatalf("a range of about 80 keys gave %v and %v", before, err)
		}
	}
	if least := x.Bound().LeastBlocks(0, 0); least > flat+1 {
		t.Errorf("128 ranges have raised the least for a checkpoint from %d blocks to %d", flat, least)
	}
	root, _ := saveLimited(d, x, 0, SaveOptions{}, func() {})
	left := 0
	must(t, Walk(d, root, tree.Visitor{Entry: func(key, _ []byte) error {
		if left++; key[0]%2 == 0 {
			return fmt.Errorf("key %x is back", key)
		}
		return nil
	}}))
	if left < 9000 {
		t.Errorf("%d of 20,000 keys are left", left)
	}
}

func TestRewriteKeepsToALimit(t *testing.T) {
	d, x, root := filledLimited(t, 30_000)
	old := map[string]bool{}
	must(t, Walk(d, root, tree.Visitor{Blob: func(ref []byte) error { old[string(ref)] = true; return nil }}))
	r := &Rewrite{}
	for checkpoints := 0; !r.Done(); checkpoints++ {
		if checkpoints > 100 {
			t.Fatal("the rewrite does not end")
		}
		x.RewriteNext(r)
		root, _ = saveLimited(d, x, 100, SaveOptions{}, func() {})
	}
	must(t, Walk(d, root, tree.Visitor{Blob: func(ref []byte) error {
		if old[string(ref)] {
			return fmt.Errorf("blob %x is still there", ref)
		}
		return nil
	}}))
}

// Scattered writes give every checkpoint enough to push for the whole of its limit.
func TestRewriteUnderALimitIsNotStarvedByWrites(t *testing.T) {
	const keys = 60_000
	checkpoints := func(writes int) (n int) {
		d, x, _ := filledLimited(t, keys)
		rng, old := indextest.NewRand(1), d.Written
		var root []byte
		for r := (&Rewrite{}); !r.Done() && n < 200; n++ {
			for range writes {
				must(t, x.Set(indextest.RandomKey(nil, rng.Uint64N(keys)), make([]byte, 106)))
			}
			x.RewriteNext(r)
			root, _ = saveLimited(d, x, x.Bound().PushBlocks(0, 0), SaveOptions{}, func() {})
		}
		must(t, Walk(d, root, tree.Visitor{Blob: func(ref []byte) error {
			if serialOf(ref) <= old {
				return fmt.Errorf("after %d checkpoints, the root still reaches blob %d", n, serialOf(ref))
			}
			return nil
		}}))
		return n
	}
	quiet, busy := checkpoints(0), checkpoints(300)
	if busy > 8*quiet {
		t.Errorf("a rewrite takes %d checkpoints beside writes, and %d without", busy, quiet)
	}
}
