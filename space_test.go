package untorn_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// facebook/rocksdb 919.
func TestFullIsNotSticky(t *testing.T) {
	e := openFast(t, 0)
	value := enginetest.Value(1, 4096)
	keys := fill(t, e, value)
	for n := range 300 { // More than a lap of the journal, so a full volume checkpoints.
		wantError(t, e.Put(numbered(keys), append(value, value...)), untorn.ErrFull)
		must(t, e.Delete(numbered(n)))
		must(t, e.Put(numbered(n), value))
	}
	if s := e.Stats(); s.RefusedFull < 300 || s.Checkpoints < 3 {
		t.Errorf("%d refusals and %d checkpoints", s.RefusedFull, s.Checkpoints)
	}
	must(t, e.DeleteRange(nil, nil))
	if again := fill(t, e, value); again+int(e.Stats().DeleteLogBytes/4096) < keys-1 {
		t.Errorf("%d keys fitted at first, and %d after all were deleted", keys, again)
	}
}

// ceph/ceph 38438.
func TestLargeValueFitsWhereSmallOnesWereDeleted(t *testing.T) {
	for _, size := range []int{300, 2100, 4096} {
		e := openFast(t, 0)
		small, large := enginetest.Value(1, size), enginetest.Value(2, 256<<10)
		keys := fill(t, e, small)
		var b untorn.Batch
		for n := 0; n < keys; n += 2 {
			b.Delete(numbered(n))
		}
		must(t, e.Apply(&b))
		fitted := 0
		for ; e.Put(numbered(-1-fitted), large) == nil; fitted++ {
			wantValue(t, e, numbered(-1-fitted), large)
		}
		if freed := keys / 2 * size; fitted*len(large) < freed*3/4 {
			t.Errorf("%d-byte values: deleting %d bytes made room for %d", size, freed, fitted*len(large))
		}
		wantValue(t, e, numbered(1), small)
	}
}

func TestVolumeFullOfKeysGivesItsIndexBack(t *testing.T) {
	e := openFast(t, 0)
	key := func(n int) []byte { return enginetest.Value(uint64(n), untorn.MaxKeySize) }
	keys := 0
	for ; e.Put(key(keys), nil) == nil; keys++ {
		if keys > untorn.MinVolumeSize/untorn.MaxKeySize {
			t.Fatal("keys take no space")
		}
	}
	wantError(t, e.Put(key(keys), nil), untorn.ErrFull)
	must(t, e.Checkpoint())
	for n := range keys {
		must(t, e.Delete(key(n)))
	}
	must(t, e.Put([]byte("large"), make([]byte, 13<<20)))
}

func TestMoverRunsByItself(t *testing.T) {
	e := openFast(t, 0)
	const keys = 1500 // Each alone in a block, but far from filling the volume.
	for n := range keys {
		must(t, e.Put(numbered(n), enginetest.Value(uint64(n), 300)))
	}
	eventually(t, "the sparse blocks are emptied", func() bool { return e.Stats().Space.Reclaimable < keys*4096/4 })
	for n := range keys {
		wantValue(t, e, numbered(n), enginetest.Value(uint64(n), 300))
	}
}

// facebook/rocksdb 10296.
func TestChurnNeverFillsAndSpaceEqualsARecount(t *testing.T) {
	const size = 32 << 20
	seed := testenv.Seed(t)
	e := openFast(t, size)
	sizes := fillMixed(t, e, seed, 0.75)
	churn(t, e, sizes, seed, int64(testenv.Scale(10*size)))

	var values, live int64
	for _, entry := range list(t, e, untorn.ListOptions{}) {
		values += entry.Size
		if entry.Size <= 32 {
			continue // The last value may be this short, and is then stored in the index.
		}
		live += entry.Size
		if padding := -entry.Size & 4095; padding <= entry.Size/8 {
			live += padding
		}
	}
	s := e.Stats()
	if s.Keys != int64(len(sizes)) || s.ValueBytes != values || s.Space.Live != live {
		t.Errorf("Stats has %d keys, %d bytes and %d live; a recount %d, %d and %d", s.Keys, s.ValueBytes, s.Space.Live, len(sizes), values, live)
	}
	if p := s.Space; p.Journal+p.Live+p.Index+p.Reclaimable+p.Reserve+p.Free != size || p.Total != size || p.Free <= 0 {
		t.Errorf("the parts do not add up: %+v", p)
	}
	var busy float64
	for _, share := range e.Occupancy(7) {
		busy += share / 7
	}
	if busy < 0.75 || busy >= 1 {
		t.Errorf("Occupancy averages %.2f", busy)
	}
	must(t, e.Put([]byte("rest"), make([]byte, e.Stats().Space.Free/4096*4096-16*4096)))
}

// dgraph-io/badger 1143: on a stalled device, writers wait rather than pile up memory.
func TestSlowDeviceBoundsMemory(t *testing.T) {
	path := enginetest.Path(t)
	p := simulateFacts(t, path)
	e := enginetest.Open(t, path, untorn.Options{Size: 128 << 20})
	must(t, e.Put([]byte("old"), []byte("v")))
	const writers = 64
	value := enginetest.Value(1, 1<<20)
	var accepted atomic.Int64
	var wg sync.WaitGroup
	p.stall.Lock()
	for w := range writers {
		wg.Go(func() {
			pending := e.PutAsync(numbered(w), value)
			accepted.Add(1)
			if err := pending.Wait(); err != nil {
				t.Error(err)
			}
		})
	}
	eventually(t, "puts are accepted", func() bool { return accepted.Load() >= 4 })
	time.Sleep(100 * time.Millisecond) // A longer wait could only make the test stricter.
	n := accepted.Load()
	old, err := e.Get([]byte("old"))
	p.stall.Unlock()
	wg.Wait()
	const bound = 3 * 8 // MiB in the open commit and the two in flight
	if n > bound || err != nil || !bytes.Equal(old, []byte("v")) {
		t.Errorf("while the device stood still, %d MiB were accepted, and a read gave %q, %v", n, old, err)
	}
}

func TestDeletesPassPutsThatFindNoRoom(t *testing.T) {
	e := openFast(t, 0)
	keys := fill(t, e, enginetest.Value(1, 1000))
	var wg sync.WaitGroup
	for w := range 4 {
		wg.Go(func() {
			err := untorn.ErrFull
			for errors.Is(err, untorn.ErrFull) {
				err = e.Put(numbered(-1-w), make([]byte, 256<<10))
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	for n := 0; n < keys/2; n += 2 {
		must(t, e.Delete(numbered(n)))
	}
	wg.Wait()
}

// A checkpoint's blobs must not go into blocks that were freed after its position,
// which its own space map still gives to values.
func TestCheckpointBesideChurnKeepsToItsOwnBlocks(t *testing.T) {
	const size = 32 << 20
	e := openFast(t, size)
	const keys = 5500
	key := func(n int) []byte { return enginetest.Value(uint64(n), 200) }
	value := enginetest.Value(1, 4096)
	rng := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	for n := 0; e.Stats().Checkpoints < 12; n++ {
		var b untorn.Batch
		for range 50 {
			b.Put(key(rng.IntN(keys)), value)
		}
		must(t, e.Apply(&b))
	}
}
