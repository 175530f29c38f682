package tiers

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/testkit/indextest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// putEach puts some keys of a shape, and checkpoints whenever the index asks.
func putEach(d *indextest.Disk, x *Tiered, shape indextest.KeyShape, from, to uint64, after func()) (root []byte) {
	key, loc := []byte(nil), make([]byte, 14)
	for i := from; i < to; i++ {
		key = shape(key, i)
		_, _, err := x.Put(key, loc, nil)
		must(d.Tb, err)
		if x.Dirty() >= DirtyDue || i == to-1 {
			root = saveTiered(d, x, ampleRoom)
			d.Forget()
			after()
		}
	}
	return root
}

func TestRandomPutsCostTheSameAsTheIndexGrows(t *testing.T) {
	if indextest.Shrink > 1 || testing.Short() {
		t.Skip("one goroutine, and many keys")
	}
	const budget, keys = 5 << 20, 100_000
	d := newDisk(t)
	x := openTiered(d, nil, TieredOptions{BudgetBytes: budget})
	cost := func(from, to uint64) (written, reads float64) {
		blocks, loads := d.Blocks, x.Stats().Loads
		putEach(d, x, indextest.RandomKey, from, to, func() {
			if resident := x.Stats().ResidentBytes; resident > budget+budget/10 {
				t.Fatalf("the index takes %d bytes of memory", resident)
			}
		})
		return float64(d.Blocks-blocks) * core.BlockBytes / float64(to-from), float64(x.Stats().Loads-loads) / float64(to-from)
	}
	cost(0, keys)
	small, _ := cost(keys, 2*keys)
	cost(2*keys, 4*keys)
	large, reads := cost(4*keys, 6*keys)
	t.Logf("a put writes %.0f bytes, then %.0f bytes with %.3f reads", small, large, reads)
	if large > 1.5*small || large > 400 || reads > 0.1 {
		t.Error("that is too much")
	}

	loads := x.Stats().Loads
	for i := range uint64(2000) {
		if _, found, err := x.Get(indextest.RandomKey(nil, 1<<40+i), nil); found || err != nil {
			t.Fatal(found, err)
		}
	}
	if loads = x.Stats().Loads - loads; loads > 100 {
		t.Errorf("2,000 gets of missing keys took %d reads", loads)
	}
}

func TestOrderedKeysStayFlat(t *testing.T) {
	d := newDisk(t)
	x := openTiered(d, nil, TieredOptions{BudgetBytes: 1 << 20})
	root := putEach(d, x, indextest.CounterKey, 0, 100_000, func() {})
	if tr := d.Open(root, 0); !x.Flat() || int64(d.Blocks) > 2*tr.MaxBlocks(0, 0) {
		t.Errorf("flat: %v; %d blocks were written for a tree of %d", x.Flat(), d.Blocks, tr.MaxBlocks(0, 0))
	}
}

func TestScansOverManyDeletedKeysHaveThemRemoved(t *testing.T) {
	d := newDisk(t)
	x := openTiered(d, nil, TieredOptions{RewriteBytes: 1})
	putEach(d, x, indextest.RandomKey, 0, 30_000, func() {})
	var p tree.Page
	checkpoints := 0
	for i := 0; i < 3*urgingDeletions; i++ {
		_, err := x.Scan(tree.Query{Limit: 1}, &p)
		must(t, err)
		must(t, x.Set(p.Items[0].Key, nil))
		if x.Dirty() >= DirtyDue {
			checkpoints++
			saveTiered(d, x, ampleRoom)
			break
		}
	}
	if checkpoints != 1 || x.now.Load().runSet.find(p.Items[0].Key) != nil {
		t.Errorf("after %d checkpoints, the deleted keys are still in the tiers", checkpoints)
	}
}

func TestLargeRangeDeleteReadsLittle(t *testing.T) {
	d := newDisk(t)
	root := putEach(d, openTiered(d, nil, TieredOptions{}), indextest.RandomKey, 0, 50_000, func() {})
	x := openTiered(d, root, TieredOptions{})
	before, err := x.DeleteRange([]byte{0x10}, []byte{0xf0}, nil)
	must(t, err)
	before.Release()
	saveTiered(d, x, ampleRoom)
	if stats := x.Stats(); stats.Loads > 15 {
		t.Errorf("it took %d reads, and %d blobs are left", stats.Loads, stats.Blobs)
	}
}

// The writer gives all watched keys one new version after another, beside checkpoints
// that move them between the tiers. No reader may miss a key, or see an older version than before.
func TestTieredConcurrentUse(t *testing.T) {
	for _, opts := range []TieredOptions{{RewriteBytes: 40 << 10}, {BudgetBytes: 100 << 10}} {
		t.Run(fmt.Sprint("budget", opts.BudgetBytes), func(t *testing.T) {
			seed, d := testenv.Seed(t), newDisk(t)
			r := &tieredRace{t: t, x: openTiered(d, nil, opts)}
			rng := indextest.NewRand(seed)
			for i := range 4000 {
				must(t, r.x.Set(fmt.Appendf(nil, "%d/%c%d", i%indextest.WatchedKeys, 'm'+i%13, i), make([]byte, 100)))
			}
			r.write(rng, 0)
			saveTiered(d, r.x, ampleRoom)

			var others sync.WaitGroup
			others.Go(func() { r.read(indextest.NewRand(seed + 1)) })
			others.Go(func() { r.read(indextest.NewRand(seed + 2)) })
			others.Go(func() { r.save(d) })
			for version := range uint64(testenv.Scale(1500 / indextest.Shrink)) {
				r.write(rng, version)
			}
			r.done.Store(true)
			others.Wait()
			d.Audit(saveTiered(d, r.x, ampleRoom))
			checkTieredCounters(t, r.x)
		})
	}
}

type tieredRace struct {
	t *testing.T
	x *Tiered
	// writer is held by whoever is the writer.
	writer       sync.Mutex
	acknowledged atomic.Uint64
	done         atomic.Bool
}

func (r *tieredRace) write(rng *rand.Rand, version uint64) {
	r.writer.Lock()
	defer r.writer.Unlock()
	defer r.acknowledged.Store(version)
	if first := byte('0' + rng.IntN(indextest.WatchedKeys)); rng.IntN(100) == 0 {
		r.x.erase([]byte{first, '/', 't'}, []byte{first, '/', 'w'}).Release()
	}
	for i := range indextest.WatchedKeys {
		_, _, err := r.x.Delete(fmt.Appendf(nil, "%d/%c%d", i, 'm'+rng.IntN(14), rng.IntN(200)), nil)
		must(r.t, err)
		_, _, err = r.x.Put(fmt.Appendf(nil, "%d/%c%d", i, 'm'+rng.IntN(14), rng.IntN(200)), make([]byte, 100), nil)
		must(r.t, err)
		_, _, err = r.x.Put(indextest.WatchedKey(i), binary.BigEndian.AppendUint64(nil, version), nil)
		must(r.t, err)
	}
	runtime.Gosched()
}

func (r *tieredRace) read(rng *rand.Rand) {
	var versions [indextest.WatchedKeys]uint64
	var p tree.Page
	for !r.done.Load() {
		n := rng.IntN(indextest.WatchedKeys)
		key, seen := indextest.WatchedKey(n), max(versions[n], r.acknowledged.Load())
		loc, _, err := r.x.Get(key, nil)
		if rng.IntN(10) == 0 {
			loc = nil
			q := indextest.Prefixed(key)
			q.Reverse = rng.IntN(2) == 0
			if _, err = r.x.Scan(q, &p); len(p.Items) == 1 {
				loc = p.Items[0].Loc
			}
		}
		if len(loc) == 0 || binary.BigEndian.Uint64(loc) < seen {
			r.t.Errorf("%s = %x, %v after version %d", key, loc, err, seen)
			return
		}
		versions[n] = binary.BigEndian.Uint64(loc)
	}
}

// save checkpoints again and again, and checks that a snapshot from the middle of each is of one moment.
func (r *tieredRace) save(d *indextest.Disk) {
	asWriter := func(do func()) {
		r.writer.Lock()
		defer r.writer.Unlock()
		do()
	}
	for !r.done.Load() {
		var c *Checkpoint
		var s *TieredSnapshot
		asWriter(func() { c = r.x.Checkpoint() })
		if _, err := c.Save(d, saveOptions(d, ampleRoom)); err != nil {
			r.t.Error(err)
			return
		}
		asWriter(func() { s = r.x.Snapshot() })
		d.Sync()
		c.Saved()
		asWriter(func() { c.Finish() })
		c.Release()
		versions := map[string]int{}
		for i := range indextest.WatchedKeys {
			loc, _, _ := s.Get(indextest.WatchedKey(i), nil)
			versions[string(loc)]++
		}
		if len(versions) != 1 || versions[""] > 0 {
			r.t.Errorf("a snapshot has the versions %x", versions)
		}
		s.Release()
	}
}

func TestARunSetFindsKeysWhoseHeadsEqualItsBounds(t *testing.T) {
	bounds := []string{"", "\x00", "a", "a\x00", "a\x00\x00\x00\x00\x00\x00\x00\x00", "abcde", "longer than", "longer than a head", "z", core.Beyond}
	for kept := range 1 << (len(bounds) - 1) {
		var partitions []*partition
		for i := range len(bounds) - 1 {
			if kept>>i&1 != 0 {
				partitions = append(partitions, &partition{Span: core.Span{Lo: bounds[i], Hi: bounds[i+1]}})
			}
		}
		s := newRunSet(partitions)
		for _, bound := range bounds[:len(bounds)-1] {
			for _, key := range []string{bound, bound + "\x00", bound + "\xff\xff\xff\xff\xff\xff\xff\xff", bound[:len(bound)/2]} {
				if want, _ := s.around([]byte(key), core.Holding); s.find([]byte(key)) != want {
					t.Fatalf("with the partitions %b, %q is not found in %v", kept, key, want)
				}
			}
		}
	}
}
