package index

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

const ampleRoom = 1 << 30

func (d *disk) openTiered(root []byte, opts TieredOptions) *Tiered {
	d.tb.Helper()
	x, err := OpenTiered(d, root, opts)
	must(d.tb, err)
	d.tb.Cleanup(x.Close)
	return x
}

func (d *disk) saveOptions(room int64) SaveOptions {
	return SaveOptions{RoomBlocks: room, Superseded: d.superseded, Drain: func() error { d.sync(); return nil }}
}

func (d *disk) saveTiered(x *Tiered, room int64) []byte {
	d.tb.Helper()
	c := x.Checkpoint()
	defer c.Release()
	root, err := c.Save(d, d.saveOptions(room))
	must(d.tb, err)
	d.sync()
	c.Saved()
	c.Finish()
	return root
}

// tieredTrial drives a Tiered and the model together.
type tieredTrial struct {
	trial
	x     *Tiered
	views []tieredView
	// mostRuns is the most that a partition has had.
	mostRuns int
	// superseded counts the entries that blind writes have replaced, and that no checkpoint has reported.
	superseded map[pair]int
}

type tieredView struct {
	*TieredSnapshot
	model sortedMap
}

func TestTieredModel(t *testing.T) {
	for _, shape := range keyShapes {
		for _, locs := range []int{40, 1500} {
			t.Run(fmt.Sprintf("%s/locations%d", shape.name, locs), func(t *testing.T) {
				r := &tieredTrial{trial: trial{t: t, rng: newRand(testenv.Seed(t)), shape: shape.key, locs: locs, disk: newDisk(t)}}
				r.keys = 8000
				if len(shape.key(nil, 4000)) > 1000 || locs > 40 {
					r.keys = 1500
				}
				r.disk.longRefs = true
				r.x = r.disk.openTiered(nil, TieredOptions{RewriteBytes: 1})
				for range testenv.Scale(1) {
					for range r.keys {
						r.write(100)
					}
					r.checkpoint()
					for _, putShare := range []int{90, 50, 10} {
						for range 1500 / shrink {
							r.step(putShare)
						}
					}
				}
				r.reopen()
				if shape.name == "random" && r.mostRuns < 2 {
					t.Errorf("no partition has had more than %d runs", r.mostRuns)
				}
			})
		}
	}
}

func (r *tieredTrial) step(putShare int) {
	switch n := r.rng.IntN(1000); {
	case n < 2:
		r.reopen()
	case n < 14:
		r.checkpoint()
	default:
		r.useBesideCheckpoint(putShare)
	}
}

func (r *tieredTrial) useBesideCheckpoint(putShare int) {
	switch n := r.rng.IntN(1000); {
	case n < 2:
		r.snapshot()
	case n < 6:
		r.deleteRange()
	case n < 12:
		r.putOrdered()
	case n < 36:
		checkScan(r.t, r.x.Scan, r.model, r.query(), 3)
	case n < 39:
		checkExpiries(r.t, r.x, r.model, r.expiry())
	case n < 200:
		key := r.nearKey()
		if !r.x.AtHand(key) {
			must(r.t, r.x.Prefetch([][]byte{key}))
		}
		loc, found, err := r.x.Get(key, nil)
		r.expect("get", key, loc, found, err)
	default:
		r.write(putShare)
	}
}

// putOrdered puts neighbouring keys, of which some are new, as a sorted batch does.
func (r *tieredTrial) putOrdered() {
	start := r.key()
	keys, allNew := []string{string(start)}, r.rng.IntN(2) == 0
	for i, _ := r.model.search(start); len(keys) < MinTogether+r.rng.IntN(40); {
		if next := keys[len(keys)-1]; i < len(r.model) && !allNew && r.rng.IntN(2) == 0 {
			keys, i = append(keys, r.model[i].key), i+1
		} else {
			keys = append(keys, next[:min(len(next), maxKeyBytes-1)]+string([]byte{byte(r.rng.IntN(256))}))
		}
	}
	slices.Sort(keys)
	var items []Item
	for _, key := range slices.Compact(keys) {
		loc := randomKey(nil, r.rng.Uint64())[:1+r.rng.IntN(16)]
		r.stamp(loc)
		items = append(items, Item{[]byte(key), loc})
	}
	for n, old := range r.x.PutOrdered(items) {
		r.expect("ordered put", items[n].Key, old.Loc, len(old.Loc) > 0, nil)
		i, found := r.model.search(items[n].Key)
		if found {
			r.model = slices.Delete(r.model, i, i+1)
		}
		r.model = slices.Insert(r.model, i, &pair{string(items[n].Key), string(items[n].Loc)})
	}
}

func (r *tieredTrial) write(putShare int) {
	key := r.key()
	if r.rng.IntN(10) == 0 {
		r.x.Warm([][]byte{key, r.nearKey(), nil})
	}
	var loc []byte
	if r.rng.IntN(100) < putShare {
		n := r.locs - r.rng.IntN(2)*r.rng.IntN(r.locs)
		if r.locs > 40 && r.rng.IntN(200) == 0 {
			n = maxChangeLocBytes - r.rng.IntN(2)*r.rng.IntN(maxChangeLocBytes)
		}
		loc = bytes.Repeat(randomKey(nil, r.rng.Uint64()), n/16+1)[:n]
		r.stamp(loc)
	} else {
		defer r.boundMayNotRise()()
	}
	old, found, err := r.x.Get(key, nil)
	r.expect("get", key, old, found, err)
	var got []byte
	switch {
	case r.rng.IntN(50) == 0:
		err = r.x.Set(key, loc)
	case r.rng.IntN(4) == 0:
		var settled bool
		if got, settled, err = r.x.PutBlind(key, loc, nil); settled {
			old, found = got, len(got) > 0
		} else if found {
			r.supersede(pair{string(key), string(old)})
		}
	case loc == nil:
		old, found, err = r.x.Delete(key, nil)
	default:
		old, found, err = r.x.Put(key, loc, nil)
	}
	r.expect("write", key, old, found, err)
	i, ok := r.model.search(key)
	if ok {
		r.model = slices.Delete(r.model, i, i+1)
	}
	if loc != nil {
		r.model = slices.Insert(r.model, i, &pair{key: string(key), loc: string(loc)})
	}
}

func (r *tieredTrial) boundMayNotRise() func() {
	was := r.x.Bound().MaxBlocks(0, 0)
	return func() {
		if now := r.x.Bound().MaxBlocks(0, 0); now > was {
			r.t.Fatalf("the bound rose from %d to %d with no put", was, now)
		}
	}
}

func (r *tieredTrial) deleteRange() {
	start := r.nearKey()
	i, _ := r.model.search(start)
	j := min(i+r.rng.IntN(1<<r.rng.IntN(13)), len(r.model))
	var end []byte
	if j < len(r.model) {
		end = []byte(r.model[j].key)
	}
	defer r.boundMayNotRise()()
	must(r.t, r.x.PrefetchRange(start, end))
	next := i
	before, err := r.x.DeleteRange(start, end, func(key, loc []byte) {
		if next == j || *r.model[next] != (pair{key: string(key), loc: string(loc)}) {
			r.t.Fatalf("DeleteRange removed %.40q out of turn", key)
		}
		next++
	})
	must(r.t, err)
	if before != nil && next == i {
		r.views = append(r.views, tieredView{before, slices.Clone(r.model)})
	} else if next != j {
		r.t.Fatalf("DeleteRange removed %d keys, want %d", next-i, j-i)
	}
	r.model = slices.Delete(r.model, i, j)
}

func (r *tieredTrial) snapshot() {
	r.views = append(r.views, tieredView{r.x.Snapshot(), slices.Clone(r.model)})
	r.checkSuperseded(maps.Clone(r.superseded), r.views[len(r.views)-1].allSuperseded)
	r.endViews(r.rng.IntN(4))
}

func (r *tieredTrial) endViews(keep int) {
	for len(r.views) > keep {
		i := r.rng.IntN(len(r.views))
		v := r.views[i]
		checkScan(r.t, v.Scan, v.model, Query{Reverse: r.rng.IntN(2) == 0}, math.MaxInt)
		checkScan(r.t, v.Scan, v.model, r.query(), 3)
		checkExpiries(r.t, v, v.model, r.expiry())
		key := r.key()
		want, _ := v.model.get(key)
		if loc, _, err := v.Get(key, nil); string(loc) != want || err != nil {
			r.t.Fatalf("a snapshot has %.40q = %.20q, %v; want %.20q", key, loc, err, want)
		}
		v.Release()
		r.views = slices.Delete(r.views, i, i+1)
	}
}

// checkpoint saves the index, which is used between all the steps, and holds it to its room.
func (r *tieredTrial) checkpoint() (root []byte) {
	meanwhile := func() {
		for range r.rng.IntN(10) {
			r.useBesideCheckpoint(60)
		}
	}
	room := []int64{0, r.rng.Int64N(200), r.rng.Int64N(2000)}[r.rng.IntN(3)]
	if r.rng.IntN(10) > 0 {
		room = ampleRoom
	}
	if r.rng.IntN(10) == 0 {
		r.x.SettleNext()
	}
	c, model, limit, blocks := r.x.Checkpoint(), slices.Clone(r.model), r.x.Bound().MaxBlocks(0, 0)+room, r.disk.blocks
	superseded := maps.Clone(r.superseded)
	meanwhile()
	opts, hurry := r.disk.saveOptions(room), r.rng.IntN(8) == 0
	var reported []pair
	opts.Superseded = func(key, loc []byte) error {
		reported = append(reported, pair{string(key), string(loc)})
		return nil
	}
	opts.Hurry = func() bool { meanwhile(); return hurry }
	root, err := c.Save(r.disk, opts)
	must(r.t, err)
	meanwhile()
	r.disk.sync()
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
		r.t.Fatalf("a checkpoint with no room left %d entries superseded", len(superseded))
	}
	c.Release()
	if len(r.views) == 0 {
		r.disk.forget()
	}
	if written, taken := int64(r.disk.blocks-blocks), r.disk.audit(root); max(written, taken) > limit {
		r.t.Fatalf("a checkpoint wrote %d blocks and takes %d, with a bound and room of %d", written, taken, limit)
	}
	partitions := r.x.now.Load().shelf.partitions
	if room == 0 && len(partitions) > 0 {
		r.t.Fatalf("a checkpoint with no room left %d partitions", len(partitions))
	}
	for _, p := range partitions {
		r.mostRuns = max(r.mostRuns, len(p.runs))
	}
	if r.rng.IntN(4) == 0 {
		checkWalk(r.t, r.disk, root, model)
		r.checkSuperseded(superseded, func(visit func(key, loc []byte) error) error {
			return Walk(r.disk, root, Visitor{Entry: func(_, _ []byte) error { return nil }, Superseded: visit})
		})
	}
	return root
}

func (r *tieredTrial) reopen() {
	r.endViews(0)
	root := r.disk.saveTiered(r.x, ampleRoom)
	r.disk.forget()
	checkTieredCounters(r.t, r.x)
	checkScan(r.t, r.x.Scan, r.model, Query{}, math.MaxInt)
	if got, want := r.x.EarliestExpiry(), r.model.nextExpiry(math.MinInt64); r.x.Flat() && got != want {
		r.t.Fatalf("a flat index that is saved gives %d as its earliest expiry, want %d", got, want)
	}
	was := r.x.Bound().MaxBlocks(0, 0)
	r.x.Close()
	r.x = r.disk.openTiered(root, TieredOptions{
		BudgetBytes: []int64{0, 1, 200 << 10}[r.rng.IntN(3)], RewriteBytes: []int64{1, 30 << 10}[r.rng.IntN(2)],
	})
	if bound := r.x.Bound().MaxBlocks(0, 0); bound > was {
		r.t.Fatalf("the bound is %d after Open, and was %d before", bound, was)
	}
}

// checkTieredCounters checks that an index which is saved and has no snapshots keeps no more than it reaches.
func checkTieredCounters(t *testing.T, x *Tiered) {
	t.Helper()
	var chunks []*leaf
	filterBytes := int64(0)
	count := func(f *filter) {
		if f != nil && f.loaded.Load() != nil {
			filterBytes += int64(x.filters.chunk(f.mem.addr).grains) * grainBytes
		}
	}
	for _, p := range x.now.Load().shelf.partitions {
		chunks = append(chunks, chunksOf(p.runs)...)
		count(p.filter)
		for _, r := range p.runs {
			count(r.filter)
		}
	}
	checkCounters(t, x.base, chunks...)
	if used := x.filters.usedBytes.Load(); used != filterBytes || len(x.buffers) > 0 {
		t.Fatalf("filters take %d bytes, and should take %d; %d buffers are left", used, filterBytes, len(x.buffers))
	}
}

// supersede notes what a blind write has replaced.
func (r *tieredTrial) supersede(p pair) {
	if r.superseded == nil {
		r.superseded = map[pair]int{}
		r.disk.superseded = func(key, loc []byte) error {
			r.settled(pair{string(key), string(loc)}, r.superseded)
			return nil
		}
	}
	r.superseded[p]++
}

// settled takes an entry that the index has reported out of those that are expected.
func (r *tieredTrial) settled(p pair, expected map[pair]int) {
	if expected[p]--; expected[p] < 0 {
		r.t.Fatalf("%.40q is reported as superseded with %.20q, once too often", p.key, p.loc)
	} else if expected[p] == 0 {
		delete(expected, p)
	}
}

// checkSuperseded uses up want.
func (r *tieredTrial) checkSuperseded(want map[pair]int, list func(visit func(key, loc []byte) error) error) {
	must(r.t, list(func(key, loc []byte) error {
		r.settled(pair{string(key), string(loc)}, want)
		return nil
	}))
	if len(want) > 0 {
		r.t.Fatalf("%d superseded entries are not listed", len(want))
	}
}
