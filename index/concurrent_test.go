package index

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// race is a writer that gives all the watched keys a new version in each
// group, and splits and merges the leaves around them.
type race struct {
	t    *testing.T
	disk *disk
	tree *Tree

	acknowledged atomic.Uint64
	done         atomic.Bool
}

const watchedKeys = 8

func watchedKey(i int) []byte { return fmt.Appendf(nil, "%d/watched", i) }

func TestConcurrentUse(t *testing.T) {
	for _, budget := range []int64{0, 100 << 10} {
		t.Run(fmt.Sprint("budget", budget), func(t *testing.T) {
			seed, r := testenv.Seed(t), &race{t: t, disk: newDisk(t)}
			rng := newRand(seed)
			r.tree = r.disk.open(nil, 0)
			for range 300 {
				r.write(rng, 0)
			}
			r.tree = r.disk.open(r.disk.checkpoint(r.tree), budget)

			var others sync.WaitGroup
			snapshots := make(chan *Snapshot)
			others.Go(func() { r.save(snapshots) })
			others.Go(func() { r.read(newRand(seed + 1)) })
			others.Go(func() { r.read(newRand(seed + 2)) })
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
			r.disk.audit(r.disk.checkpoint(r.tree))
			checkCounters(t, r.tree)
			if evictions := r.tree.Stats().Evictions; (evictions > 0) != (budget > 0) {
				t.Errorf("%d evictions", evictions)
			}
		})
	}
}

func (r *race) write(rng *rand.Rand, version uint64) {
	filler := func() []byte {
		return fmt.Appendf(nil, "%d/%c%d", rng.IntN(watchedKeys), 'm'+rng.IntN(14), rng.IntN(20))
	}
	r.tree.Warm([][]byte{filler(), watchedKey(0)})
	if from := filler(); rng.IntN(20) == 0 {
		must(r.t, r.tree.DeleteRange(from, append(from[:2:2], 'w'), nil))
	}
	for i := range watchedKeys {
		_, _, err := r.tree.Delete(filler(), nil)
		must(r.t, err)
		put(r.t, r.tree, filler(), make([]byte, 1500))
		put(r.t, r.tree, watchedKey(i), binary.BigEndian.AppendUint64(nil, version))
	}
	r.acknowledged.Store(version)
}

// read checks that no watched key is ever missing, or older than one read before.
func (r *race) read(rng *rand.Rand) {
	var versions [watchedKeys]uint64
	for !r.done.Load() {
		n := rng.IntN(watchedKeys)
		key, seen := watchedKey(n), max(versions[n], r.acknowledged.Load())
		loc, found, err := r.tree.Get(key, nil)
		if !found || binary.BigEndian.Uint64(loc) < seen {
			r.t.Errorf("%s = %x, %v after version %d", key, loc, err, seen)
			return
		}
		versions[n] = binary.BigEndian.Uint64(loc)
		if rng.IntN(50) > 0 {
			continue
		}
		var p Page
		watched := 0
		for q, more := (Query{Reverse: rng.IntN(2) == 0}), true; more; q = q.After(&p) {
			more, err = r.tree.Scan(q, &p)
			for _, item := range p.Items {
				if len(item.Key) == len(key) && item.Key[len(key)-1] == key[len(key)-1] {
					watched++
				}
			}
		}
		if watched != watchedKeys {
			r.t.Errorf("a scan met %d of the watched keys, %v", watched, err)
		}
	}
}

// save saves each snapshot, and checks that it is of one moment.
func (r *race) save(snapshots <-chan *Snapshot) {
	for s := range snapshots {
		if _, err := s.Save(r.disk); err != nil {
			r.t.Error(err)
		}
		r.disk.sync()
		s.Saved()
		versions := map[string]int{}
		for i := range watchedKeys {
			var p Page
			if _, err := s.Scan(prefixed(watchedKey(i)), &p); err == nil && len(p.Items) == 1 {
				versions[string(p.Items[0].Loc)]++
			}
		}
		for _, n := range versions {
			if n == watchedKeys {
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
	*disk
	armed            atomic.Bool
	entered, proceed chan struct{}
}

func (g *gate) pass() {
	if g.armed.Swap(false) {
		g.entered <- struct{}{}
		<-g.proceed
	}
}

func (g *gate) Load(ref, buf []byte) ([]byte, error) { g.pass(); return g.disk.Load(ref, buf) }
func (g *gate) Save(blob []byte) ([]byte, error)     { g.pass(); return g.disk.Save(blob) }

// A fault here shows as a deadlock.
func TestNobodyWaitsForAnothersWork(t *testing.T) {
	f := newFixture(t)
	g := &gate{disk: f.disk, entered: make(chan struct{}), proceed: make(chan struct{})}
	tree, err := Open(g, f.root, 0)
	must(t, err)
	defer tree.Close()
	get := func(p *pair) {
		if _, found, err := tree.Get([]byte(p.key), nil); !found {
			t.Errorf("%q is missing: %v", p.key, err)
		}
	}
	first, last := f.model[0], f.model[len(f.model)-1]
	during := func(slow func()) {
		var wg sync.WaitGroup
		g.armed.Store(true)
		wg.Go(slow)
		<-g.entered
		get(first)
		put(t, tree, []byte(first.key), []byte("new"))
		g.proceed <- struct{}{}
		wg.Wait()
	}
	during(func() { get(last) })
	s := tree.Snapshot()
	defer s.Release()
	during(func() {
		if _, err := s.Save(g); err != nil {
			t.Error(err)
		}
	})
}

// A reader can be descheduled between finding its leaf and locking it.
func TestReaderRefusesAReplacedLeaf(t *testing.T) {
	tree, key := newDisk(t).open(nil, 0), []byte("key")
	put(t, tree, key, []byte("old"))
	found, _, err := tree.find(tree.top.Load(), key, holding)
	must(t, err)
	defer tree.Snapshot().Release()
	put(t, tree, key, []byte("new"))
	if _, err := tree.lock(found, true); !errors.Is(err, errReplaced) {
		t.Errorf("locking the old leaf gave %v", err)
	}
}

func TestEachBlobIsReadOnceHoweverManyWantIt(t *testing.T) {
	f := newFixture(t)
	tree, err := Open(yielding{f}, f.root, 0)
	must(t, err)
	defer tree.Close()
	var readers sync.WaitGroup
	for i := range 5 * len(f.model) {
		readers.Go(func() {
			if _, found, err := tree.Get([]byte(f.model[i/5].key), nil); !found {
				t.Errorf("%q is missing: %v", f.model[i/5].key, err)
			}
		})
	}
	readers.Wait()
	if loads, blobs := tree.Stats().Loads, 1+len(f.pages)+len(f.leaves); loads != int64(blobs) {
		t.Errorf("%d reads of %d blobs", loads, blobs)
	}
}

// yielding lets other goroutines run during each read, as a device does.
type yielding struct{ Loader }

func (y yielding) Load(ref, buf []byte) ([]byte, error) {
	runtime.Gosched()
	return y.Loader.Load(ref, buf)
}
