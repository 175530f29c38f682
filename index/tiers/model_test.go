package tiers

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/testkit/indextest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

const ampleRoom = 1 << 30

func openTiered(d *indextest.Disk, root []byte, opts TieredOptions) *Tiered {
	d.Tb.Helper()
	x, err := OpenTiered(d, root, opts)
	must(d.Tb, err)
	d.Tb.Cleanup(x.Close)
	return x
}

func saveOptions(d *indextest.Disk, room int64) SaveOptions {
	return SaveOptions{RoomBlocks: room, Superseded: d.Superseded, Drain: func() error { d.Sync(); return nil }}
}

func saveTiered(d *indextest.Disk, x *Tiered, room int64) []byte {
	d.Tb.Helper()
	c := x.Checkpoint()
	defer c.Release()
	root, err := c.Save(d, saveOptions(d, room))
	must(d.Tb, err)
	d.Sync()
	c.Saved()
	c.Finish()
	return root
}

// tieredTrial drives a Tiered and the model together.
type tieredTrial struct {
	indextest.Trial
	x     *Tiered
	views []tieredView
	// mostRuns is the most that a partition has had.
	mostRuns int
	// superseded counts the entries that blind writes have replaced, and that no checkpoint has reported.
	superseded map[indextest.Pair]int
}

type tieredView struct {
	*TieredSnapshot
	model indextest.SortedMap
}

func TestTieredModel(t *testing.T) {
	for _, shape := range indextest.KeyShapes {
		for _, locs := range []int{40, 1500} {
			t.Run(fmt.Sprintf("%s/locations%d", shape.Name, locs), func(t *testing.T) {
				r := &tieredTrial{Trial: indextest.Trial{T: t, Rng: indextest.NewRand(testenv.Seed(t)), Shape: shape.Key, Locs: locs, Disk: newDisk(t)}}
				r.Keys = 8000
				if len(shape.Key(nil, 4000)) > 1000 || locs > 40 {
					r.Keys = 1500
				}
				r.Disk.LongRefs = true
				r.x = openTiered(r.Disk, nil, TieredOptions{RewriteBytes: 1})
				for range testenv.Scale(1) {
					for range r.Keys {
						r.write(100)
					}
					r.checkpoint()
					for _, putShare := range []int{90, 50, 10} {
						for range 1500 / indextest.Shrink {
							r.step(putShare)
						}
					}
				}
				r.reopen()
				if shape.Name == "random" && r.mostRuns < 2 {
					t.Errorf("no partition has had more than %d runs", r.mostRuns)
				}
			})
		}
	}
}

func (r *tieredTrial) step(putShare int) {
	switch n := r.Rng.IntN(1000); {
	case n < 2:
		r.reopen()
	case n < 14:
		r.checkpoint()
	default:
		r.useBesideCheckpoint(putShare)
	}
}

func (r *tieredTrial) useBesideCheckpoint(putShare int) {
	switch n := r.Rng.IntN(1000); {
	case n < 2:
		r.snapshot()
	case n < 6:
		r.deleteRange()
	case n < 12:
		r.putOrdered()
	case n < 36:
		indextest.CheckScan(r.T, r.x.Scan, r.Model, r.Query(), 3)
	case n < 39:
		checkExpiries(r.T, r.x, r.Model, r.Expiry())
	case n < 200:
		key := r.NearKey()
		if !r.x.AtHand(key) {
			must(r.T, r.x.Prefetch([][]byte{key}))
		}
		loc, found, err := r.x.Get(key, nil)
		r.Expect("get", key, loc, found, err)
	default:
		r.write(putShare)
	}
}

// putOrdered puts neighbouring keys, of which some are new, as a sorted batch does.
func (r *tieredTrial) putOrdered() {
	start := r.Key()
	keys, allNew := []string{string(start)}, r.Rng.IntN(2) == 0
	for i, _ := r.Model.Search(start); len(keys) < tree.MinTogether+r.Rng.IntN(40); {
		if next := keys[len(keys)-1]; i < len(r.Model) && !allNew && r.Rng.IntN(2) == 0 {
			keys, i = append(keys, r.Model[i].Key), i+1
		} else {
			keys = append(keys, next[:min(len(next), core.MaxKeyBytes-1)]+string([]byte{byte(r.Rng.IntN(256))}))
		}
	}
	slices.Sort(keys)
	var items []tree.Item
	for _, key := range slices.Compact(keys) {
		loc := indextest.RandomKey(nil, r.Rng.Uint64())[:1+r.Rng.IntN(16)]
		r.Stamp(loc)
		items = append(items, tree.Item{Key: []byte(key), Loc: loc})
	}
	for n, old := range r.x.PutOrdered(items) {
		r.Expect("ordered put", items[n].Key, old.Loc, len(old.Loc) > 0, nil)
		i, found := r.Model.Search(items[n].Key)
		if found {
			r.Model = slices.Delete(r.Model, i, i+1)
		}
		r.Model = slices.Insert(r.Model, i, &indextest.Pair{Key: string(items[n].Key), Loc: string(items[n].Loc)})
	}
}

func (r *tieredTrial) write(putShare int) {
	key := r.Key()
	if r.Rng.IntN(10) == 0 {
		r.x.Warm([][]byte{key, r.NearKey(), nil})
	}
	var loc []byte
	if r.Rng.IntN(100) < putShare {
		n := r.Locs - r.Rng.IntN(2)*r.Rng.IntN(r.Locs)
		if r.Locs > 40 && r.Rng.IntN(200) == 0 {
			n = core.MaxChangeLocBytes - r.Rng.IntN(2)*r.Rng.IntN(core.MaxChangeLocBytes)
		}
		loc = bytes.Repeat(indextest.RandomKey(nil, r.Rng.Uint64()), n/16+1)[:n]
		r.Stamp(loc)
	} else {
		defer r.boundMayNotRise()()
	}
	old, found, err := r.x.Get(key, nil)
	r.Expect("get", key, old, found, err)
	var got []byte
	switch {
	case r.Rng.IntN(50) == 0:
		err = r.x.Set(key, loc)
	case r.Rng.IntN(4) == 0:
		var settled bool
		if got, settled, err = r.x.PutBlind(key, loc, nil); settled {
			old, found = got, len(got) > 0
		} else if found {
			r.supersede(indextest.Pair{Key: string(key), Loc: string(old)})
		}
	case loc == nil:
		old, found, err = r.x.Delete(key, nil)
	default:
		old, found, err = r.x.Put(key, loc, nil)
	}
	r.Expect("write", key, old, found, err)
	i, ok := r.Model.Search(key)
	if ok {
		r.Model = slices.Delete(r.Model, i, i+1)
	}
	if loc != nil {
		r.Model = slices.Insert(r.Model, i, &indextest.Pair{Key: string(key), Loc: string(loc)})
	}
}

func (r *tieredTrial) boundMayNotRise() func() {
	was := r.x.Bound().MaxBlocks(0, 0)
	return func() {
		if now := r.x.Bound().MaxBlocks(0, 0); now > was {
			r.T.Fatalf("the bound rose from %d to %d with no put", was, now)
		}
	}
}

func (r *tieredTrial) deleteRange() {
	start, end, i, j := r.NearRange(13)
	defer r.boundMayNotRise()()
	must(r.T, r.x.PrefetchRange(start, end))
	next := i
	before, err := r.x.DeleteRange(start, end, func(key, loc []byte) {
		if next == j || *r.Model[next] != (indextest.Pair{Key: string(key), Loc: string(loc)}) {
			r.T.Fatalf("DeleteRange removed %.40q out of turn", key)
		}
		next++
	})
	must(r.T, err)
	if before != nil && next == i {
		r.views = append(r.views, tieredView{before, slices.Clone(r.Model)})
	} else if next != j {
		r.T.Fatalf("DeleteRange removed %d keys, want %d", next-i, j-i)
	}
	r.Model = slices.Delete(r.Model, i, j)
}

func (r *tieredTrial) snapshot() {
	r.views = append(r.views, tieredView{r.x.Snapshot(), slices.Clone(r.Model)})
	r.checkSuperseded(maps.Clone(r.superseded), r.views[len(r.views)-1].allSuperseded)
	r.endViews(r.Rng.IntN(4))
}

func (r *tieredTrial) endViews(keep int) {
	for len(r.views) > keep {
		i := r.Rng.IntN(len(r.views))
		v := r.views[i]
		indextest.CheckScan(r.T, v.Scan, v.model, tree.Query{Reverse: r.Rng.IntN(2) == 0}, math.MaxInt)
		indextest.CheckScan(r.T, v.Scan, v.model, r.Query(), 3)
		checkExpiries(r.T, v, v.model, r.Expiry())
		key := r.Key()
		want, _ := v.model.Get(key)
		if loc, _, err := v.Get(key, nil); string(loc) != want || err != nil {
			r.T.Fatalf("a snapshot has %.40q = %.20q, %v; want %.20q", key, loc, err, want)
		}
		v.Release()
		r.views = slices.Delete(r.views, i, i+1)
	}
}

// checkpoint saves the index, which is used between all the steps, and holds it to its room.
func (r *tieredTrial) checkpoint() (root []byte) {
	meanwhile := func() {
		for range r.Rng.IntN(10) {
			r.useBesideCheckpoint(60)
		}
	}
	room := []int64{0, r.Rng.Int64N(200), r.Rng.Int64N(2000)}[r.Rng.IntN(3)]
	if r.Rng.IntN(10) > 0 {
		room = ampleRoom
	}
	if r.Rng.IntN(10) == 0 {
		r.x.SettleNext()
	}
	c, model, limit, blocks := r.x.Checkpoint(), slices.Clone(r.Model), r.x.Bound().MaxBlocks(0, 0)+room, r.Disk.Blocks
	superseded := maps.Clone(r.superseded)
	meanwhile()
	opts, hurry := saveOptions(r.Disk, room), r.Rng.IntN(8) == 0
	var reported []indextest.Pair
	opts.Superseded = func(key, loc []byte) error {
		reported = append(reported, indextest.Pair{Key: string(key), Loc: string(loc)})
		return nil
	}
	opts.Hurry = func() bool { meanwhile(); return hurry }
	root, err := c.Save(r.Disk, opts)
	must(r.T, err)
	meanwhile()
	r.Disk.Sync()
	c.Saved()
	meanwhile()
	mayNotRise := r.boundMayNotRise()
	c.Finish()
	mayNotRise()
	for _, p := range reported {
		r.settled(p, r.superseded)
		r.settled(p, superseded)
	}
	if room == 0 && len(superseded) > 0 {
		r.T.Fatalf("a checkpoint with no room left %d entries superseded", len(superseded))
	}
	c.Release()
	if len(r.views) == 0 {
		r.Disk.Forget()
	}
	if written, taken := int64(r.Disk.Blocks-blocks), r.Disk.Audit(root); max(written, taken) > limit {
		r.T.Fatalf("a checkpoint wrote %d blocks and takes %d, with a bound and room of %d", written, taken, limit)
	}
	partitions := r.x.now.Load().runSet.partitions
	if room == 0 && len(partitions) > 0 {
		r.T.Fatalf("a checkpoint with no room left %d partitions", len(partitions))
	}
	for _, p := range partitions {
		r.mostRuns = max(r.mostRuns, len(p.runs))
	}
	if r.Rng.IntN(4) == 0 {
		indextest.CheckWalk(r.T, r.Disk, root, model)
		r.checkSuperseded(superseded, func(visit func(key, loc []byte) error) error {
			return Walk(r.Disk, root, tree.Visitor{Entry: func(_, _ []byte) error { return nil }, Superseded: visit})
		})
	}
	return root
}

func (r *tieredTrial) reopen() {
	r.endViews(0)
	root := saveTiered(r.Disk, r.x, ampleRoom)
	r.Disk.Forget()
	checkTieredCounters(r.T, r.x)
	indextest.CheckScan(r.T, r.x.Scan, r.Model, tree.Query{}, math.MaxInt)
	if got, want := r.x.EarliestExpiry(), r.Model.NextExpiry(math.MinInt64); r.x.Flat() && got != want {
		r.T.Fatalf("a flat index that is saved gives %d as its earliest expiry, want %d", got, want)
	}
	was := r.x.Bound().MaxBlocks(0, 0)
	r.x.Close()
	r.x = openTiered(r.Disk, root, TieredOptions{
		BudgetBytes: []int64{0, 1, 200 << 10}[r.Rng.IntN(3)], RewriteBytes: []int64{1, 30 << 10}[r.Rng.IntN(2)],
	})
	if bound := r.x.Bound().MaxBlocks(0, 0); bound > was {
		r.T.Fatalf("the bound is %d after Open, and was %d before", bound, was)
	}
}

// checkTieredCounters checks that an index which is saved and has no snapshots keeps no more than it reaches.
func checkTieredCounters(t *testing.T, x *Tiered) {
	t.Helper()
	var chunks []*tree.Leaf
	filterBytes := int64(0)
	count := func(f *filter) {
		if f != nil && f.loaded.Load() != nil {
			filterBytes += x.filters.SizeOf(f.mem)
		}
	}
	for _, p := range x.now.Load().runSet.partitions {
		chunks = append(chunks, chunksOf(p.runs)...)
		count(p.filter)
		for _, r := range p.runs {
			count(r.filter)
		}
	}
	must(t, x.base.Audit(chunks...))
	if used := x.filters.Used(); used != filterBytes || len(x.buffers) > 0 {
		t.Fatalf("filters take %d bytes, and should take %d; %d buffers are left", used, filterBytes, len(x.buffers))
	}
}

// supersede notes what a blind write has replaced.
func (r *tieredTrial) supersede(p indextest.Pair) {
	if r.superseded == nil {
		r.superseded = map[indextest.Pair]int{}
		r.Disk.Superseded = func(key, loc []byte) error {
			r.settled(indextest.Pair{Key: string(key), Loc: string(loc)}, r.superseded)
			return nil
		}
	}
	r.superseded[p]++
}

// settled takes an entry that the index has reported out of those that are expected.
func (r *tieredTrial) settled(p indextest.Pair, expected map[indextest.Pair]int) {
	if expected[p]--; expected[p] < 0 {
		r.T.Fatalf("%.40q is reported as superseded with %.20q, once too often", p.Key, p.Loc)
	} else if expected[p] == 0 {
		delete(expected, p)
	}
}

// checkSuperseded uses up want.
func (r *tieredTrial) checkSuperseded(want map[indextest.Pair]int, list func(visit func(key, loc []byte) error) error) {
	must(r.T, list(func(key, loc []byte) error {
		r.settled(indextest.Pair{Key: string(key), Loc: string(loc)}, want)
		return nil
	}))
	if len(want) > 0 {
		r.T.Fatalf("%d superseded entries are not listed", len(want))
	}
}
