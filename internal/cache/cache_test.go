package cache

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// A shelf is values that lie end to end on a disk, as a commit leaves them.
type shelf struct {
	disk     []byte
	pointers []datazone.Pointer
}

// newShelf makes count values, whose sizes come from a function. Those that are no whole number of blocks share blocks.
func newShelf(seed uint64, count int, size func(n int) int) *shelf {
	s, rng := &shelf{}, rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)})
	for n := range count {
		value, head := make([]byte, size(n)), uint64(size(n))<<2
		_, _ = rng.Read(value)
		shared := len(value)%blockBytes != 0
		if shared {
			head |= 2
		} else {
			s.pad()
		}
		encoded := binary.LittleEndian.AppendUint64(binary.AppendUvarint(nil, head), datazone.Hash(value))
		if shared {
			encoded = binary.LittleEndian.AppendUint16(encoded, uint16(len(s.disk)%blockBytes))
		}
		p, err := datazone.Zone{Blocks: 1 << 30}.Parse(binary.AppendUvarint(encoded, uint64(len(s.disk)/blockBytes)))
		if err != nil {
			panic(err)
		}
		s.disk, s.pointers = append(s.disk, value...), append(s.pointers, p)
	}
	s.pad()
	return s
}

func (s *shelf) pad() { s.disk = append(s.disk, make([]byte, -len(s.disk)&(blockBytes-1))...) }

func (s *shelf) value(n int) []byte { return s.disk[s.pointers[n].Address():][:s.pointers[n].Size] }

func (s *shelf) blocks(n int) []byte {
	p := &s.pointers[n]
	return s.disk[p.Address()/blockBytes*blockBytes:][:p.Blocks()*blockBytes]
}

// get reads one value through a cache.
func (s *shelf) get(t *testing.T, c *Cache, n int, use Use) (hit bool) {
	lookups := []Lookup{{Pointer: s.pointers[n], Value: make([]byte, s.pointers[n].Size)}}
	if use == ForScan {
		hit = c.GetAll(lookups, use) == 0
	} else {
		hit = c.Get(&s.pointers[n], lookups[0].Value, use)
	}
	if !hit {
		c.Admit(&s.pointers[n], s.blocks(n), use)
	} else if !bytes.Equal(lookups[0].Value, s.value(n)) {
		t.Errorf("value %d came back wrong", n)
	}
	return hit
}

// read gets the values from one number up to another, and returns the share that missed.
func (s *shelf) read(t *testing.T, c *Cache, from, to int, use Use) float64 {
	missed := 0
	for n := from; n < to; n++ {
		if !s.get(t, c, n, use) {
			missed++
		}
	}
	return float64(missed) / float64(to-from)
}

func each(size int) func(int) int { return func(int) int { return size } }

func newCache(t *testing.T, cfg Config) *Cache {
	cfg.Reclaimable = Reclaimable()
	c := New(cfg)
	c.SetTableBytes(1 << 30)
	t.Cleanup(c.Close)
	return c
}

// A cache of this size has room for about 2,000 values of 1,000 bytes.
const testBytes = 2 << 20

func TestWhatIsReadOftenStays(t *testing.T) {
	const size = 400_000
	seed := testenv.Seed(t)
	rng, c := rand.New(rand.NewPCG(seed, 0)), newCache(t, Config{MaxBytes: size})
	s := newShelf(seed, 400, func(n int) int { return 1 + n*37%9000 })
	s.get(t, c, 0, ForGet)
	for range testenv.Scale(20_000) {
		s.get(t, c, rng.IntN(400), ForGet)
		if !s.get(t, c, 0, ForGet) {
			t.Fatal("the hottest value was pushed out")
		}
	}
	if held := c.Stats().Bytes; held < size*9/10 || held > size {
		t.Errorf("a cache of %d bytes held %d", size, held)
	}
}

func TestOneReadBringsInTheNeighbours(t *testing.T) {
	c, s := newCache(t, Config{MaxBytes: testBytes}), newShelf(1, 4000, each(100))
	if missed := s.read(t, c, 0, 4000, ForGet); missed > 0.03 {
		t.Errorf("%.2f of the values missed, though 40 share a block", missed)
	}
}

func TestBlockThatIsUsedAgainIsReplaced(t *testing.T) {
	c := newCache(t, Config{MaxBytes: testBytes})
	for seed := range uint64(3) {
		s := newShelf(seed, 100, each(1000))
		if first, second := s.read(t, c, 0, 100, ForGet), s.read(t, c, 0, 100, ForGet); first < 0.2 || second > 0 {
			t.Errorf("%.2f of new values in old blocks missed at first, and %.2f afterwards", first, second)
		}
	}
}

func TestScanLeavesTheHotValues(t *testing.T) {
	c, s := newCache(t, Config{MaxBytes: testBytes}), newShelf(1, 20_000, each(1000))
	s.read(t, c, 0, 1500, ForGet)
	if missed := s.read(t, c, 0, 1500, ForGet); missed > 0 {
		t.Errorf("%.2f of a set that fits missed on its second reading", missed)
	}
	for range 3 {
		s.read(t, c, 10_000, 20_000, ForScan)
	}
	if missed := s.read(t, c, 0, 1500, ForGet); missed > 0.01 {
		t.Errorf("the scans pushed out %.2f of the hot values", missed)
	}
}

func TestNewHotValuesReplaceTheOld(t *testing.T) {
	for use, hot := range map[Use]int{ForGet: 1500, ForScan: 800} {
		c, s := newCache(t, Config{MaxBytes: testBytes}), newShelf(1, 10_000, each(1000))
		for from := 0; from < 10_000; from += 2000 {
			for range 7 {
				s.read(t, c, from, from+hot, use)
			}
			if missed := s.read(t, c, from, from+hot, use); missed > 0.02 {
				t.Errorf("use %d: %.2f of the set from %d still miss", use, missed, from)
			}
		}
	}
}

func TestFullCacheKeepsSmallValuesWithoutTheirBlocks(t *testing.T) {
	const values, hotEvery = 200_000, 40
	c, s := newCache(t, Config{MaxBytes: testBytes}), newShelf(1, values, each(100))
	missed := 0
	for range 12 {
		missed = 0
		for n := 0; n < values; n += hotEvery {
			if !s.get(t, c, n, ForGet) {
				missed++
			}
		}
	}
	// The blocks of these values would take ten times the cache.
	if missed > values/hotEvery/10 {
		t.Errorf("%d of %d hot values still miss", missed, values/hotEvery)
	}
}

func TestTableKeepsToItsShare(t *testing.T) {
	const share = 1 << 20
	c, s := newCache(t, Config{MaxBytes: 8 << 20}), newShelf(1, 300_000, each(33))
	c.SetTableBytes(share)
	s.read(t, c, 0, 300_000, ForGet)
	for from := 250_000; from < 300_000; from += 5000 {
		for range 3 {
			s.read(t, c, from, from+5000, ForGet)
		}
	}
	if missed, table := s.read(t, c, 295_000, 300_000, ForGet), c.Stats().TableBytes; missed > 0.2 || table > share {
		t.Errorf("%.2f of the latest values miss, with a table of %d bytes", missed, table)
	}
}

func TestCacheFollowsItsRoom(t *testing.T) {
	var room atomic.Int64
	c := newCache(t, Config{MaxBytes: 4 * testBytes, Room: func(int64, bool) int64 { return room.Load() }})
	s := newShelf(1, 10_000, each(1000))
	for _, bytes := range []int64{2 * testBytes, testBytes, 3 * testBytes} {
		room.Store(bytes)
		c.log.limits.asked.Store(-int64(roomInterval))
		s.read(t, c, 0, 10_000, ForScan)
		if got := c.Stats().Bytes; got != bytes {
			t.Errorf("with room for %d bytes the cache has %d", bytes, got)
		}
	}
}

func TestCacheIsNotMuchLargerThanItsVolume(t *testing.T) {
	c := newCache(t, Config{MaxBytes: 8 * testBytes})
	c.SetVolumeBytes(1 << 20)
	for seed := range uint64(10) {
		s := newShelf(seed, 1000, each(1000))
		s.read(t, c, 0, 1000, ForScan)
		if missed, size := s.read(t, c, 0, 1000, ForScan), c.Stats().Bytes; missed > 0 || size > volumesInLog<<20 {
			t.Fatalf("%.2f of the volume missed, in a cache of %d bytes", missed, size)
		}
	}
}

func TestOnlyReadsEarnTheCopyOfWhatIsWritten(t *testing.T) {
	c, s := newCache(t, Config{MaxBytes: testBytes}), newShelf(1, 1, each(1000))
	if c.WantsWritten(blockBytes) {
		t.Error("a cache that nobody reads wants written values")
	}
	s.get(t, c, 0, ForGet)
	if !c.WantsWritten(creditPerRead) || c.WantsWritten(blockBytes) {
		t.Error("one read did not earn just its share")
	}
}

// readAtRandom has several goroutines read values of all sizes, through a cache that is too small for them.
func readAtRandom(t *testing.T, c *Cache, rounds int) {
	const readers, values = 4, 60
	seed := testenv.Seed(t)
	s := newShelf(seed, values, func(n int) int { return []int{1 + n*n*3, (1 + n/4) * blockBytes}[n%4/3] })
	if rounds = testenv.Scale(rounds); testing.Short() {
		rounds /= 10
	}
	var wg sync.WaitGroup
	for reader := range uint64(readers) {
		wg.Go(func() {
			rng := rand.New(rand.NewPCG(seed, reader))
			for range rounds {
				s.get(t, c, rng.IntN(values), Use(rng.IntN(2)))
			}
		})
	}
	wg.Wait()
	if stats := c.Stats(); stats.Hits == 0 || stats.Misses == 0 || stats.Hits+stats.Misses != readers*uint64(rounds) {
		t.Errorf("%d hits and %d misses of %d gets", stats.Hits, stats.Misses, readers*rounds)
	}
}

func TestReadersBesideWritersGetWholeValues(t *testing.T) {
	readAtRandom(t, newCache(t, Config{MaxBytes: 500_000}), 30_000)
}

func TestMissesAndHitsAllocateNothing(t *testing.T) {
	c, s := newCache(t, Config{MaxBytes: testBytes}), newShelf(1, 10_000, each(1000))
	s.read(t, c, 0, 5000, ForGet)
	buf, n := make([]byte, 1000), 5000
	allocs := testing.AllocsPerRun(1000, func() {
		n++
		for range 3 {
			if !c.Get(&s.pointers[n], buf, ForGet) {
				c.Admit(&s.pointers[n], s.blocks(n), ForGet)
			}
		}
	})
	if allocs > 0 {
		t.Errorf("%v allocations a round", allocs)
	}
}

// scan reads some values as a cursor would, and returns how many no ordered copy had.
func (s *shelf) scan(t *testing.T, c *Cache, order []int, reverse bool) (unordered int) {
	scan := Scan{Reverse: reverse, Lookups: make([]Lookup, len(order))}
	for i, n := range order {
		*scan.at(i) = Lookup{Pointer: s.pointers[n], Value: make([]byte, s.pointers[n].Size)}
	}
	c.GetScan(&scan)
	for i, n := range order {
		if l := scan.at(i); !l.Done {
			c.Admit(&l.Pointer, s.blocks(n), ForScan)
			copy(l.Value, s.value(n))
		} else if !bytes.Equal(l.Value, s.value(n)) {
			t.Errorf("value %d came back wrong", n)
		}
	}
	c.AdmitScan(&scan)
	return scan.unordered
}

func TestSecondScanReadsAnOrderedCopyWhereverItStarts(t *testing.T) {
	const values = 5000
	s := newShelf(1, values+1, func(n int) int { return 40 + n%200 })
	order := rand.New(rand.NewPCG(1, 0)).Perm(values)
	pass := func(c *Cache, order []int, window int, reverse bool) (unordered int) {
		for some := range slices.Chunk(order, window) {
			unordered += s.scan(t, c, some, reverse)
		}
		return unordered
	}
	c := newCache(t, Config{MaxBytes: 4 * testBytes})
	pass(c, order, 64, false)
	changed := slices.Insert(slices.Delete(slices.Clone(order), 100, 101), 200, values)
	for _, reverse := range []bool{false, true} {
		if unordered := pass(c, changed, 50, reverse); unordered > values/20 {
			t.Errorf("reverse %v: %d values were looked up one by one", reverse, unordered)
		}
	}

	// No copy is made of what lies in key order already, nor where it would take the room of other values.
	inOrder, tight := newCache(t, Config{MaxBytes: 4 * testBytes}), newCache(t, Config{MaxBytes: 1 << 20})
	pass(inOrder, slices.Sorted(slices.Values(order)), 64, false)
	s.read(t, tight, 0, values, ForGet)
	pass(tight, order, 64, false)
	if inOrder.hasOrdered.Load() || tight.hasOrdered.Load() {
		t.Error("an ordered copy was made in vain")
	}
}
