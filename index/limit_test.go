package index

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// saveLimited makes one checkpoint whose limit is so many blocks more than it needs, and holds it to that.
func (d *disk) saveLimited(x *Tiered, spare int64, opts SaveOptions, meanwhile func()) (root []byte, lapped bool) {
	d.tb.Helper()
	if opts.Tidy {
		x.BorrowNext()
	}
	before := d.blocks
	opts.LimitBlocks, opts.Drain = x.Bound().LeastBlocks(0, 0)+spare, d.saveOptions(0).Drain
	var superseded []Item
	opts.Superseded = func(key, loc []byte) error {
		superseded = append(superseded, Item{slices.Clone(key), slices.Clone(loc)})
		return nil
	}
	c := x.Checkpoint()
	defer c.Release()
	meanwhile()
	root, err := c.Save(d, opts)
	must(d.tb, err)
	d.sync()
	c.Saved()
	meanwhile()
	for _, item := range append(superseded, c.Finish()...) {
		must(d.tb, d.superseded(item.Key, item.Loc))
	}
	if written := int64(d.blocks - before); written > opts.LimitBlocks {
		d.tb.Fatalf("a checkpoint wrote %d blocks, with a limit of %d", written, opts.LimitBlocks)
	}
	_, lapped = c.Reach()
	return root, lapped
}

// flattenLimited makes checkpoints with the room that the bound asks for, until the index is flat and packed.
func (d *disk) flattenLimited(x *Tiered) (root []byte, checkpoints int) {
	d.tb.Helper()
	for laps := 0; laps < 2; checkpoints++ {
		var lapped bool
		if root, lapped = d.saveLimited(x, x.Bound().PushBlocks(0, 0), SaveOptions{Pack: true, Tidy: true}, func() {}); lapped {
			laps++
		}
	}
	if !x.Flat() {
		d.tb.Fatalf("%d checkpoints have not made the index flat", checkpoints)
	}
	return root, checkpoints
}

func (r *tieredTrial) limitedCheckpoint() (root []byte) {
	model := slices.Clone(r.model)
	opts := SaveOptions{RoomBlocks: []int64{0, r.rng.Int64N(200), ampleRoom}[r.rng.IntN(3)], Pack: r.rng.IntN(2) == 0}
	opts.Tidy = opts.Pack && r.rng.IntN(2) == 0
	root, _ = r.disk.saveLimited(r.x, r.rng.Int64N(1<<r.rng.IntN(12)), opts, func() {
		for range r.rng.IntN(20) {
			r.useBesideCheckpoint(60)
		}
	})
	if len(r.views) == 0 {
		r.disk.forget()
	}
	r.disk.audit(root)
	if r.rng.IntN(4) == 0 {
		checkWalk(r.t, r.disk, root, model)
	}
	return root
}

// reopenLimited opens an index that may have a leftover.
func (r *tieredTrial) reopenLimited() {
	r.endViews(0)
	root, _ := r.disk.saveLimited(r.x, r.rng.Int64N(100), SaveOptions{}, func() {})
	was := r.x.Bound()
	r.x.Close()
	r.x = r.disk.openTiered(root, TieredOptions{BudgetBytes: []int64{0, 1, 200 << 10}[r.rng.IntN(3)]})
	r.x.SetWriteThrough(false)
	if now := r.x.Bound(); now.LeastBlocks(0, 0) > was.LeastBlocks(0, 0) || now.LeftoverBlocks() != was.LeftoverBlocks() {
		r.t.Fatalf("the bound is %+v after Open, and was %+v before", now, was)
	}
	checkScan(r.t, r.x.Scan, r.model, Query{}, math.MaxInt)
}

func TestCheckpointsKeepToAnyLimit(t *testing.T) {
	for _, shape := range keyShapes {
		for _, locs := range []int{140, 1500} {
			t.Run(fmt.Sprintf("%s/locations%d", shape.name, locs), func(t *testing.T) {
				r := &tieredTrial{trial: trial{t: t, rng: newRand(testenv.Seed(t)), shape: shape.key, locs: locs, disk: newDisk(t), keys: 6000}}
				if len(shape.key(nil, 4000)) > 1000 || locs > 140 {
					r.keys = 800
				}
				r.disk.longRefs = true
				r.x = r.disk.openTiered(nil, TieredOptions{})
				r.x.SetWriteThrough(false)
				for range testenv.Scale(1) {
					for range r.keys {
						r.write(100)
					}
					r.disk.flattenLimited(r.x)
					for i := range 2000 / shrink {
						switch n := r.rng.IntN(1000); {
						case n < 2:
							r.reopenLimited()
						case n < 14:
							r.limitedCheckpoint()
						default:
							r.useBesideCheckpoint([]int{90, 20}[i*shrink/1000])
						}
					}
				}
				r.endViews(0)
				root, _ := r.disk.flattenLimited(r.x)
				r.disk.forget()
				checkWalk(t, r.disk, root, r.model)
				checkTieredCounters(t, r.x)
				if len(r.superseded) > 0 {
					t.Errorf("%d superseded entries were never reported", len(r.superseded))
				}
			})
		}
	}
}

// filledLimited returns a flat index of random keys, whose leaves have grown by splits.
func filledLimited(t *testing.T, keys int) (*disk, *Tiered, []byte) {
	d := newDisk(t)
	x := d.openTiered(nil, TieredOptions{})
	fill(t, x.base, randomKey, keys, 106)
	x.SetWriteThrough(false)
	return d, x, d.saveTiered(x, 0)
}

func TestPackedLeavesFillTheirBlocks(t *testing.T) {
	d, x, root := filledLimited(t, 60_000)
	loose := d.audit(root)
	root, checkpoints := d.flattenLimited(x)
	packed, entries := d.audit(root), (x.base.bytes.Load()-2*leafOverheadBytes*x.base.leaves.Load())/blockBytes
	if loose < entries*110/100 || packed > entries*104/100 || checkpoints < 5 {
		t.Errorf("%d blocks of entries took %d, and %d after %d checkpoints", entries, loose, packed, checkpoints)
	}
}

func TestPushesGrowAPackedTreeByNoMoreThanItsBoundKeeps(t *testing.T) {
	const keys = 60_000
	for _, puts := range []int{30, 300, 10_000} {
		d, x, _ := filledLimited(t, keys)
		root, _ := d.flattenLimited(x)
		before, step := d.audit(root), x.Bound().PushBlocks(0, 0)
		for i := range puts {
			must(t, x.Set(randomKey(nil, uint64(keys+i)), make([]byte, 106)))
		}
		kept := x.Bound().PushBlocks(0, 0) - step
		root, _ = d.flattenLimited(x)
		if grown := d.audit(root) - before; grown > kept {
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
	root, _ := d.saveLimited(x, 0, SaveOptions{}, func() {})
	left := 0
	must(t, Walk(d, root, Visitor{Entry: func(key, _ []byte) error {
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
	must(t, Walk(d, root, Visitor{Blob: func(ref []byte) error { old[string(ref)] = true; return nil }}))
	r := &Rewrite{}
	for checkpoints := 0; !r.Done(); checkpoints++ {
		if checkpoints > 100 {
			t.Fatal("the rewrite does not end")
		}
		x.RewriteNext(r)
		root, _ = d.saveLimited(x, 100, SaveOptions{}, func() {})
	}
	must(t, Walk(d, root, Visitor{Blob: func(ref []byte) error {
		if old[string(ref)] {
			return fmt.Errorf("blob %x is still there", ref)
		}
		return nil
	}}))
}
