package index

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// trial drives a tree and the model together.
type trial struct {
	t     *testing.T
	rng   *rand.Rand
	shape keyShape
	keys  uint64
	locs  int // the usual limit on a location's length

	disk   *disk
	tree   *Tree
	model  sortedMap
	frozen []frozen
	// version is that of the last stamp.
	version uint64

	// The tree promised to fit in bound blocks after this much more.
	bound, puts, bytes int64
}

type frozen struct {
	*Snapshot
	model sortedMap
}

func TestModel(t *testing.T) {
	for _, shape := range keyShapes {
		for _, locs := range []int{20, 3000} {
			t.Run(fmt.Sprintf("%s/locations%d", shape.name, locs), func(t *testing.T) {
				r := &trial{t: t, rng: newRand(testenv.Seed(t)), shape: shape.key, locs: locs, disk: newDisk(t)}
				r.keys = 12000
				if len(shape.key(nil, 4000)) > 1000 {
					r.keys = 1500
				} else if locs > 20 {
					r.keys = 3000
				}
				r.disk.longRefs = true
				r.tree = r.disk.open(nil, 0)
				for range testenv.Scale(1) {
					for _, putShare := range []int{95, 60, 10} {
						for range r.keys / 2 / shrink {
							r.step(putShare)
						}
					}
				}
				r.reopen()
			})
		}
	}
}

func (r *trial) step(putShare int) {
	switch n := r.rng.IntN(2000); {
	case n < 2:
		r.reopen()
	case n < 6:
		r.checkpoint()
	case n < 10:
		r.snapshot()
	case n < 14:
		r.deleteRange()
	case n < 40:
		checkScan(r.t, r.tree.Scan, r.model, r.query(), 3)
	case n < 200:
		r.get()
	default:
		r.write(putShare)
	}
}

func (r *trial) key() []byte { return r.shape(nil, r.rng.Uint64N(r.keys)) }

// nearKey returns a key, a part of one, or something just after one.
func (r *trial) nearKey() []byte {
	key := r.key()
	switch r.rng.IntN(4) {
	case 0:
		return key[:r.rng.IntN(len(key))]
	case 1:
		return append(key, byte(r.rng.IntN(2)*255))
	}
	return key
}

func (r *trial) query() Query {
	var q Query
	key := r.nearKey()
	if r.rng.IntN(2) == 0 {
		q = prefixed(key[:r.rng.IntN(len(key)+1)])
	}
	if n := r.rng.IntN(5); n < 4 {
		*[]*[]byte{&q.Start, &q.End}[n/2] = [][]byte{key, r.nearKey()}[n%2]
	}
	q.Reverse, q.Limit = r.rng.IntN(2) == 0, 1<<r.rng.IntN(9)
	if !q.Reverse && r.rng.IntN(2) == 0 {
		return r.selection(q)
	}
	return q
}

func (r *trial) expect(op string, key, loc []byte, found bool, err error) {
	must(r.t, err)
	if want, ok := r.model.get(key); found != ok || string(loc) != want {
		r.t.Fatalf("%s %.40q = %.20q, %v; want %.20q, %v", op, key, loc, found, want, ok)
	}
}

func (r *trial) get() {
	key := r.nearKey()
	must(r.t, r.tree.Prefetch(key))
	loc, found, err := r.tree.Get(key, nil)
	r.expect("get", key, loc, found, err)
}

func (r *trial) write(putShare int) {
	key := r.key()
	if r.rng.IntN(10) == 0 {
		r.tree.Warm([][]byte{key, r.nearKey(), nil})
	}
	if r.rng.IntN(100) >= putShare {
		if len(r.model) > 0 && r.rng.IntN(4) > 0 {
			key = []byte(r.model[r.rng.IntN(len(r.model))].key)
		}
		defer r.boundMayNotRise()()
		old, found, err := r.tree.Delete(key, nil)
		r.expect("delete", key, old, found, err)
		if i, ok := r.model.search(key); ok {
			r.model = slices.Delete(r.model, i, i+1)
		}
		return
	}
	n := r.locs - r.rng.IntN(2)*r.rng.IntN(r.locs)
	if r.locs > 20 && r.rng.IntN(50) == 0 {
		n = maxLocBytes - r.rng.IntN(2)*r.rng.IntN(maxLocBytes)
	}
	loc := bytes.Repeat(randomKey(nil, r.rng.Uint64()), n/16+1)[:n]
	r.stamp(loc)
	old, replaced, err := r.tree.Put(key, loc, nil)
	r.expect("put", key, old, replaced, err)
	r.puts, r.bytes = r.puts-1, r.bytes-int64(len(key)+n)
	i, ok := r.model.search(key)
	if !ok {
		r.model = slices.Insert(r.model, i, nil)
	}
	r.model[i] = &pair{key: string(key), loc: string(loc)}
}

func (r *trial) boundMayNotRise() func() {
	bounds := func() [2]int64 { return [2]int64{r.tree.MaxBlocks(0, 0), r.tree.MaxBlocks(1000, 30000)} }
	was := bounds()
	return func() {
		if now := bounds(); now[0] > was[0] || now[1] > was[1] {
			r.t.Fatalf("a delete raised MaxBlocks from %d to %d", was, now)
		}
	}
}

func (r *trial) deleteRange() {
	start := r.nearKey()
	i, _ := r.model.search(start)
	j := min(i+r.rng.IntN(1<<r.rng.IntN(10)), len(r.model))
	var end []byte
	if j < len(r.model) {
		end = []byte(r.model[j].key)
	}
	defer r.boundMayNotRise()()
	must(r.t, r.tree.PrefetchRange(start, end))
	next := i
	must(r.t, r.tree.DeleteRange(start, end, func(key, loc []byte) {
		if next == j || *r.model[next] != (pair{key: string(key), loc: string(loc)}) {
			r.t.Fatalf("DeleteRange removed %.40q out of turn", key)
		}
		next++
	}))
	if next != j {
		r.t.Fatalf("DeleteRange removed %d keys, want %d", next-i, j-i)
	}
	r.model = slices.Delete(r.model, i, j)
}

func (r *trial) snapshot() {
	r.frozen = append(r.frozen, frozen{r.tree.Snapshot(), slices.Clone(r.model)})
	for len(r.frozen) > r.rng.IntN(4) {
		i := r.rng.IntN(len(r.frozen))
		f := r.frozen[i]
		checkScan(r.t, f.Scan, f.model, Query{Reverse: r.rng.IntN(2) == 0}, math.MaxInt)
		checkScan(r.t, f.Scan, f.model, r.query(), 3)
		f.Release()
		r.frozen = slices.Delete(r.frozen, i, i+1)
	}
}

// checkpoint saves the tree, with writes between all the steps.
func (r *trial) checkpoint() {
	meanwhile := func() {
		for range r.rng.IntN(20) {
			r.write(60)
		}
	}
	s, model, bound := r.tree.Snapshot(), slices.Clone(r.model), r.tree.MaxBlocks(0, 0)
	if r.bound > 0 && r.puts >= 0 && r.bytes >= 0 && bound > r.bound {
		r.t.Fatalf("MaxBlocks is %d, after promising %d", bound, r.bound)
	}
	r.puts, r.bytes = 1<<r.rng.IntN(11), 1<<(12+r.rng.IntN(10))
	r.bound = r.tree.MaxBlocks(r.puts, r.bytes)
	meanwhile()
	root, err := s.Save(r.disk)
	must(r.t, err)
	meanwhile()
	r.disk.sync()
	s.Saved()
	meanwhile()
	checkScan(r.t, s.Scan, model, r.query(), 3)
	s.Release()
	if len(r.frozen) == 0 {
		r.disk.forget()
	}
	if blocks := r.disk.audit(root); blocks > bound {
		r.t.Fatalf("the tree takes %d blocks, and MaxBlocks said %d", blocks, bound)
	}
	checkWalk(r.t, r.disk, root, model)
}

func checkWalk(t *testing.T, l Loader, root []byte, model sortedMap) {
	t.Helper()
	must(t, Walk(l, root, Visitor{Entry: func(key, loc []byte) error {
		if len(model) == 0 || model[0].key != string(key) || model[0].loc != string(loc) {
			return fmt.Errorf("Walk gave %.40q out of turn", key)
		}
		model = model[1:]
		return nil
	}}))
	if len(model) > 0 {
		t.Fatalf("Walk missed %d keys", len(model))
	}
}

func (r *trial) reopen() {
	for _, f := range r.frozen {
		f.Release()
	}
	r.frozen = nil
	root := r.disk.checkpoint(r.tree)
	r.disk.forget()
	checkCounters(r.t, r.tree)
	checkScan(r.t, r.tree.Scan, r.model, Query{}, math.MaxInt)
	was := r.tree.MaxBlocks(0, 0)
	r.tree.Close()
	r.tree = r.disk.open(root, []int64{0, 1, 200 << 10}[r.rng.IntN(3)])
	if bound, blocks := r.tree.MaxBlocks(0, 0), r.disk.audit(root); bound < blocks || bound > was {
		r.t.Fatalf("MaxBlocks is %d after Open, %d before, and the tree takes %d", bound, was, blocks)
	}
}
