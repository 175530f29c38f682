package cache_test

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn/internal/cache"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

func TestHitsAreRightAndWhatIsReadOftenStays(t *testing.T) {
	const size = 100_003 // Odd, so that entries wrap at every offset.
	rng := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	c := cache.New(size)
	defer c.Close()
	key := func(n uint64) cache.Key { return cache.Key{Address: int64(n % 7), Hash: n} }
	value := func(n uint64) []byte { return enginetest.Value(n, int(1+n*37%5000)) }
	c.Add(key(0), value(0))
	for range testenv.Scale(20_000) {
		n := 1 + rng.Uint64N(200)
		if got, hit := c.Get(key(n), nil); !hit {
			c.Add(key(n), value(n))
		} else if !bytes.Equal(got, value(n)) {
			t.Fatalf("value %d came back wrong", n)
		}
		if _, hit := c.Get(key(0), nil); !hit {
			t.Fatal("the hottest value was pushed out")
		}
	}
	held := 0
	for n := range uint64(201) {
		if c.Remove(key(n)) {
			held += len(value(n))
		}
	}
	if held < size/2 || held > size {
		t.Errorf("a cache of %d bytes held %d", size, held)
	}
	c.Add(key(1), make([]byte, size))
	if c.Remove(key(1)) {
		t.Error("a value as large as the cache was kept")
	}
}

func keyOf(n int) cache.Key {
	return cache.Key{Address: int64(n) << 12, Hash: uint64(n) * 0x2545F4914F6CDD1D}
}

var page = make([]byte, 4096)

// read reads the values from one number up to another through c, and returns the share that missed.
func read(c *cache.Cache, from, to int) float64 {
	buf, missed := make([]byte, len(page)), 0
	for n := from; n < to; n++ {
		if _, hit := c.Get(keyOf(n), buf); !hit {
			c.Add(keyOf(n), page)
			missed++
		}
	}
	return float64(missed) / float64(to-from)
}

// A cache of 8 MiB has room for about 2,000 pages.
const testBytes = 8 << 20

func TestScanLeavesTheHotValues(t *testing.T) {
	c := cache.New(testBytes)
	defer c.Close()
	read(c, 0, 1500)
	if missed := read(c, 0, 1500); missed > 0 {
		t.Errorf("%.2f of a set that fits missed on its second reading", missed)
	}
	for range 2 {
		read(c, 10_000, 30_000)
	}
	if missed := read(c, 0, 1500); missed > 0.01 {
		t.Errorf("the scans pushed out %.2f of the hot values", missed)
	}
}

func TestNewHotValuesReplaceTheOld(t *testing.T) {
	c := cache.New(testBytes)
	defer c.Close()
	for _, from := range []int{0, 10_000, 20_000} {
		for range 7 {
			read(c, from, from+1500)
		}
		if missed := read(c, from, from+1500); missed > 0.02 {
			t.Errorf("%.2f of the set from %d still miss", missed, from)
		}
	}
}

func TestOverwrittenValuesLeaveTheirRoomToOthers(t *testing.T) {
	c := cache.New(testBytes)
	defer c.Close()
	read(c, 0, 1000)
	// One value is replaced again and again, while the rest are not even read.
	for n := 999; n < 30_000; n++ {
		if !c.Remove(keyOf(n)) {
			t.Fatalf("value %d was not kept", n)
		}
		c.Add(keyOf(n+1), page)
	}
	if missed := read(c, 0, 999); missed > 0 {
		t.Errorf("%.2f of the other values were pushed out", missed)
	}
}

func TestReadersBesideWritersGetWholeValues(t *testing.T) {
	seed := testenv.Seed(t)
	c := cache.New(50_000)
	defer c.Close()
	values := make([][]byte, 40)
	for n := range values {
		values[n] = enginetest.Value(uint64(n), 1+n*n*7)
	}
	rounds := testenv.Scale(200_000)
	if testing.Short() {
		rounds /= 20
	}
	const readers = 4
	var wg sync.WaitGroup
	for reader := range uint64(readers) {
		wg.Go(func() {
			rng, buf := rand.New(rand.NewPCG(seed, reader)), make([]byte, 16<<10)
			for range rounds {
				n := rng.IntN(len(values))
				switch got, hit := c.Get(keyOf(n), buf); {
				case !hit:
					c.Add(keyOf(n), values[n])
				case !bytes.Equal(got, values[n]):
					t.Errorf("value %d came back wrong", n)
					return
				case rng.IntN(8) == 0:
					c.Remove(keyOf(n))
				}
			}
		})
	}
	wg.Wait()
	if hits, misses := c.Counts(); hits == 0 || hits+misses != readers*uint64(rounds) {
		t.Errorf("%d hits and %d misses of %d gets", hits, misses, readers*rounds)
	}
}

func TestMissesAndHitsAllocateNothing(t *testing.T) {
	c := cache.New(testBytes)
	defer c.Close()
	read(c, 0, 10_000)
	buf, n := make([]byte, len(page)), 10_000
	allocs := testing.AllocsPerRun(1000, func() {
		n++
		c.Get(keyOf(n), buf)
		c.Add(keyOf(n), page)
		c.Get(keyOf(n), buf)
	})
	if allocs > 0 {
		t.Errorf("%v allocations a round", allocs)
	}
}

func BenchmarkHit(b *testing.B) {
	c := cache.New(64 << 20)
	defer c.Close()
	for n := range 1000 {
		c.Add(keyOf(n), page[:1000])
	}
	b.RunParallel(func(pb *testing.PB) {
		buf := make([]byte, len(page))
		for n := 0; pb.Next(); n++ {
			c.Get(keyOf(n%1000), buf)
		}
	})
}
