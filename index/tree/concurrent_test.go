package tree_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/testkit/indextest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// race is a writer that gives all the watched keys a new version in each
// group, and splits and merges the leaves around them.
type race struct {
	t    *testing.T
	disk *indextest.Disk
	tree *tree.Tree

	acknowledged atomic.Uint64
	done         atomic.Bool
}

func TestConcurrentUse(t *testing.T) {
	for _, budget := range []int64{0, 100 << 10} {
		t.Run(fmt.Sprint("budget", budget), func(t *testing.T) {
			seed, r := testenv.Seed(t), &race{t: t, disk: newDisk(t)}
			rng := indextest.NewRand(seed)
			r.tree = r.disk.Open(nil, 0)
			for range 300 {
				r.write(rng, 0)
			}
			r.tree = r.disk.Open(r.disk.Checkpoint(r.tree), budget)

			var others sync.WaitGroup
			snapshots := make(chan *tree.Snapshot)
			others.Go(func() { r.save(snapshots) })
			others.Go(func() { r.read(indextest.NewRand(seed + 1)) })
			others.Go(func() { r.read(indextest.NewRand(seed + 2)) })
			func() {
				defer others.Wait()
				defer close(snapshots)
				defer r.done.Store(true)
				for version := range uint64(testenv.Scale(600)) {
					if r.write(rng, version); version%25 == 0 {
						snapshots <- r.tree.Snapshot()
					}
				}
			}()
			r.disk.Audit(r.disk.Checkpoint(r.tree))
			must(t, r.tree.Audit())
			if evictions := r.tree.Stats().Evictions; (evictions > 0) != (budget > 0) {
				t.Errorf("%d evictions", evictions)
			}
		})
	}
}

func (r *race) write(rng *rand.Rand, version uint64) {
	filler := func() []byte {
		return fmt.Appendf(nil, "%d/%c%d", rng.IntN(indextest.WatchedKeys), 'm'+rng.IntN(14), rng.IntN(20))
	}
	r.tree.Warm([][]byte{filler(), indextest.WatchedKey(0)})
	if from := filler(); rng.IntN(20) == 0 {
		must(r.t, r.tree.DeleteRange(from, append(from[:2:2], 'w'), nil))
	}
	for i := range indextest.WatchedKeys {
		_, _, err := r.tree.Delete(filler(), nil)
		must(r.t, err)
		indextest.Put(r.t, r.tree, filler(), make([]byte, 1500))
		indextest.Put(r.t, r.tree, indextest.WatchedKey(i), binary.BigEndian.AppendUint64(nil, version))
	}
	r.acknowledged.Store(version)
}

// read checks that no watched key is ever missing, or older than one read before.
func (r *race) read(rng *rand.Rand) {
	var versions [indextest.WatchedKeys]uint64
	for !r.done.Load() {
		n := rng.IntN(indextest.WatchedKeys)
		key, seen := indextest.WatchedKey(n), max(versions[n], r.acknowledged.Load())
		loc, found, err := r.tree.Get(key, nil)
		if !found || binary.BigEndian.Uint64(loc) < seen {
			r.t.Errorf("%s = %x, %v after version %d", key, loc, err, seen)
			return
		}
		versions[n] = binary.BigEndian.Uint64(loc)
		if rng.IntN(50) > 0 {
			continue
		}
		var p tree.Page
		watched := 0
		for q, more := (tree.Query{Reverse: rng.IntN(2) == 0}), true; more; q = q.After(&p) {
			more, err = r.tree.Scan(q, &p)
			for _, item := range p.Items {
				if len(item.Key) == len(key) && item.Key[len(key)-1] == key[len(key)-1] {
					watched++
				}
			}
		}
		if watched != indextest.WatchedKeys {
			r.t.Errorf("a scan met %d of the watched keys, %v", watched, err)
		}
	}
}

// save saves each snapshot, and checks that it is of one moment.
func (r *race) save(snapshots <-chan *tree.Snapshot) {
	for s := range snapshots {
		if _, err := s.Save(r.disk); err != nil {
			r.t.Error(err)
		}
		r.disk.Sync()
		s.Saved()
		versions := map[string]int{}
		for i := range indextest.WatchedKeys {
			var p tree.Page
			if _, err := s.Scan(indextest.Prefixed(indextest.WatchedKey(i)), &p); err == nil && len(p.Items) == 1 {
				versions[string(p.Items[0].Loc)]++
			}
		}
		for _, n := range versions {
			if n == indextest.WatchedKeys {
				versions = nil
			}
		}
		if versions != nil {
			r.t.Errorf("a snapshot has the versions %x", versions)
		}
		s.Release()
	}
}

// gate holds up the loads and saves that pass through it.
type gate struct {
	*indextest.Disk
	armed            atomic.Bool
	entered, proceed chan struct{}
}

func (g *gate) pass() {
	if g.armed.Swap(false) {
		g.entered <- struct{}{}
		<-g.proceed
	}
}

func (g *gate) Load(ref, buf []byte) ([]byte, error) { g.pass(); return g.Disk.Load(ref, buf) }
func (g *gate) Save(blob []byte) ([]byte, error)     { g.pass(); return g.Disk.Save(blob) }

// A fault here shows as a deadlock.
func TestNobodyWaitsForAnothersWork(t *testing.T) {
	f := newFixture(t)
	g := &gate{Disk: f.Disk, entered: make(chan struct{}), proceed: make(chan struct{})}
	tr, err := tree.Open(g, f.Root, 0)
	must(t, err)
	defer tr.Close()
	get := func(p *indextest.Pair) {
		if _, found, err := tr.Get([]byte(p.Key), nil); !found {
			t.Errorf("%q is missing: %v", p.Key, err)
		}
	}
	first, last := f.Model[0], f.Model[len(f.Model)-1]
	during := func(slow func()) {
		var wg sync.WaitGroup
		g.armed.Store(true)
		wg.Go(slow)
		<-g.entered
		get(first)
		indextest.Put(t, tr, []byte(first.Key), []byte("new"))
		g.proceed <- struct{}{}
		wg.Wait()
	}
	during(func() { get(last) })
	s := tr.Snapshot()
	defer s.Release()
	during(func() {
		if _, err := s.Save(g); err != nil {
			t.Error(err)
		}
	})
}

// A reader can be descheduled between finding its leaf and locking it.
func TestReaderRefusesAReplacedLeaf(t *testing.T) {
	tr, key := newDisk(t).Open(nil, 0), []byte("key")
	indextest.Put(t, tr, key, []byte("old"))
	found, _, err := tr.LeafAt(key)
	must(t, err)
	defer tr.Snapshot().Release()
	indextest.Put(t, tr, key, []byte("new"))
	if _, err := tr.LockLive(found); !errors.Is(err, tree.ErrReplaced) {
		t.Errorf("locking the old leaf gave %v", err)
	}
}

func TestEachBlobIsReadOnceHoweverManyWantIt(t *testing.T) {
	f := newFixture(t)
	tr, err := tree.Open(yielding{f}, f.Root, 0)
	must(t, err)
	defer tr.Close()
	var readers sync.WaitGroup
	for i := range 5 * len(f.Model) {
		readers.Go(func() {
			if _, found, err := tr.Get([]byte(f.Model[i/5].Key), nil); !found {
				t.Errorf("%q is missing: %v", f.Model[i/5].Key, err)
			}
		})
	}
	readers.Wait()
	if loads, blobs := tr.Stats().Loads, 1+len(f.Pages)+len(f.Leaves); loads != int64(blobs) {
		t.Errorf("%d reads of %d blobs", loads, blobs)
	}
}

// yielding lets other goroutines run during each read, as a device does.
type yielding struct{ tree.Loader }

func (y yielding) Load(ref, buf []byte) ([]byte, error) {
	runtime.Gosched()
	return y.Loader.Load(ref, buf)
}
