package livenesstest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// A crowding is a well-filled volume, and the writers and readers that work on it.
type crowding struct {
	volumeBytes int64
	// fill is the share of the volume that is neither free nor reclaimable.
	fill float64
	// Each key keeps one length of value, drawn log-uniformly from between these.
	minValue, maxValue int
	keyBytes           int
	indexBytes         int64
	// listBytes, if set, limits the mover's list as a far larger volume would.
	listBytes int64
	writers   int
	// deletesFirst has a writer delete each key and then put it again, so that the put is not an overwrite.
	deletesFirst bool
	// Each reader keeps a view open for hold, again and again.
	readers []habit
	hold    time.Duration
}

// A habit is a way to keep a view open.
type habit string

const (
	snapshots    habit = "snapshots"
	scans        habit = "scans"
	transactions habit = "transactions"
)

func (h habit) keepOpen(e *untorn.Engine, hold time.Duration) error {
	switch h {
	case snapshots:
		snapshot, err := e.Snapshot()
		if err != nil {
			return err
		}
		time.Sleep(hold)
		return snapshot.Close()
	case scans:
		for _, err := range e.Scan(untorn.ScanOptions{}) {
			time.Sleep(hold)
			return err //nolint:staticcheck // the loop's body is where a scan is open
		}
		return nil
	}
	return e.Update(context.Background(), func(tx *untorn.Tx) error {
		_, err := tx.Get([]byte("absent"))
		time.Sleep(hold)
		if errors.Is(err, untorn.ErrNotFound) {
			return nil
		}
		return err
	})
}

// startReaders staggers them, so that some view is open at every moment. They have begun when it returns.
func startReaders(t *testing.T, e *untorn.Engine, habits []habit, hold time.Duration) (stop func()) {
	var stopped atomic.Bool
	var readers sync.WaitGroup
	for _, h := range habits {
		readers.Go(func() {
			for !stopped.Load() {
				// On a busy machine, a reader may stand still for long enough to expire.
				if err := h.keepOpen(e, hold); err != nil && !errors.Is(err, untorn.ErrExpired) && !errors.Is(err, untorn.ErrClosed) {
					t.Errorf("a reader of %s: %v", h, err)
					return
				}
			}
		})
		time.Sleep(hold / time.Duration(len(habits)))
	}
	return func() {
		stopped.Store(true)
		readers.Wait()
	}
}

func randomCrowding(rng *rand.Rand) crowding {
	c := crowding{
		volumeBytes: int64(enginetest.LogUniform(rng, 16, 65)) << 20,
		fill:        1 - float64(enginetest.LogUniform(rng, 200, 5000))/10000, // Most of the trouble is near the top.
		// Short values make a large index, which is the other half of the trouble.
		minValue: enginetest.LogUniform(rng, 40, []int{1000, 20_000}[rng.IntN(2)]), keyBytes: enginetest.LogUniform(rng, 8, 100),
		writers: enginetest.LogUniform(rng, 1, 32), deletesFirst: rng.IntN(4) == 0,
		hold: time.Duration(enginetest.LogUniform(rng, 100, 10_000)) * time.Microsecond,
	}
	c.maxValue = c.minValue << max(0, rng.IntN(10)-4)
	if rng.IntN(3) == 0 {
		c.indexBytes = int64(enginetest.LogUniform(rng, 256<<10, 16<<20))
	}
	if rng.IntN(3) == 0 {
		c.listBytes = 512 << 10
	}
	for range max(0, rng.IntN(8)-3) {
		c.readers = append(c.readers, []habit{snapshots, scans, transactions}[rng.IntN(3)])
	}
	return c
}

// meanValue is the mean of the log-uniform lengths.
func (c *crowding) meanValue() float64 {
	if c.minValue == c.maxValue {
		return float64(c.minValue)
	}
	return float64(c.maxValue-c.minValue) / math.Log(float64(c.maxValue)/float64(c.minValue))
}

// putsToUseFreeSpace returns about how many puts take all that is free, so many times over.
// The writers of a commit share the padding of its last block.
func (c *crowding) putsToUseFreeSpace(times float64) int {
	free := float64(c.volumeBytes) * (1 - c.fill + 1.0/64)
	return int(times * free / (c.meanValue() + 4096/float64(c.writers)))
}

// A crowdedVolume is an engine that has been filled for a crowding.
type crowdedVolume struct {
	crowding
	e      *untorn.Engine
	seed   uint64
	source []byte
	keys   [][]byte
	// values are slices of source. Each belongs to one writer.
	values [][]byte
}

// load puts random keys until the volume has its fill.
func (c *crowding) load(tb testing.TB, e *untorn.Engine, seed uint64) *crowdedVolume {
	v := &crowdedVolume{crowding: *c, e: e, seed: seed, source: enginetest.Value(seed, 2*c.maxValue)}
	rng := rand.New(rand.NewPCG(seed, 0))
	missing, little := func() int { return int((c.fill - enginetest.FillOf(e)) * float64(c.volumeBytes)) }, 4*c.minValue+8192
	for {
		if missing() < little {
			must(tb, enginetest.Checkpoint(e)) // One that is under way, and the index's tiers, take room only for a while.
		}
		left := missing()
		// A key may take ten times its entry in the index and its reserve.
		var b untorn.Batch
		for budget, n := min(left/2, 1<<20), 0; n < 1000; n++ {
			size := min(enginetest.LogUniform(rng, c.minValue, c.maxValue), max(left/4, c.minValue))
			if budget -= size + 10*(c.keyBytes+32); budget < 0 && n > 0 {
				break
			}
			var key []byte
			for len(key) < c.keyBytes {
				key = binary.LittleEndian.AppendUint64(key, rng.Uint64())
			}
			v.keys, v.values = append(v.keys, key[:c.keyBytes]), append(v.values, v.source[:size])
			b.Put(key[:c.keyBytes], v.source[:size])
		}
		must(tb, e.Apply(&b))
		if left < little {
			return v
		}
	}
}

// overwrite makes some puts from all writers, and tells done how long each took.
func (v *crowdedVolume) overwrite(puts int, done func(time.Duration)) error {
	var left atomic.Int64
	left.Store(int64(puts))
	errs := make([]error, v.writers)
	var writers sync.WaitGroup
	v.seed++
	for w := range v.writers {
		writers.Go(func() {
			for rng := rand.New(rand.NewPCG(v.seed, uint64(w))); errs[w] == nil && left.Add(-1) >= 0; {
				n, start := rng.IntN(len(v.keys)/v.writers)*v.writers+w, time.Now()
				v.values[n] = v.source[rng.IntN(v.maxValue):][:len(v.values[n])]
				if v.deletesFirst {
					errs[w] = v.e.Delete(v.keys[n])
				}
				errs[w] = cmp.Or(errs[w], v.e.Put(v.keys[n], v.values[n]))
				done(time.Since(start))
			}
			left.Store(0)
		})
	}
	writers.Wait()
	return cmp.Or(errs...)
}

// A workMeter counts what a disk is asked to do, in all and since a write was last answered.
type workMeter struct {
	mu sync.Mutex
	// answers counts the writes that were answered.
	answers                int
	total, since, greatest work
}

type work struct{ requests, bytes int64 }

func (w work) exceeds(limit work) bool { return w.requests > limit.requests || w.bytes > limit.bytes }

func (m *workMeter) count(op simdisk.Op) {
	if op.Done {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.total = work{m.total.requests + 1, m.total.bytes + op.Length}
	m.since = work{m.since.requests + 1, m.since.bytes + op.Length}
	m.greatest = work{max(m.greatest.requests, m.since.requests), max(m.greatest.bytes, m.since.bytes)}
}

func (m *workMeter) answered(time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.answers, m.since = m.answers+1, work{}
}

// bound runs some writes, and stops them once the disk has done more than allowed for all of them, or
// more than between for one answer. Writes that get no answer and cause no work are a deadlock.
func (m *workMeter) bound(e *untorn.Engine, allowed, between work, writes func() error) error {
	finished := make(chan error, 1)
	go func() { finished <- writes() }()
	for seen, since, done := 0, time.Now(), false; !done; {
		select {
		case err := <-finished:
			if done = true; err != nil {
				return err
			}
		case <-time.After(10 * time.Millisecond):
		}
		m.mu.Lock()
		answers, total, greatest := m.answers, m.total, m.greatest
		m.mu.Unlock()
		var err error
		switch {
		case total.exceeds(allowed):
			err = fmt.Errorf("%d writes have taken %+v, and all of them may take %+v", answers, total, allowed)
		case greatest.exceeds(between):
			err = fmt.Errorf("the disk did %+v while no write was answered, and may do %+v", greatest, between)
		case answers != seen:
			seen, since = answers, time.Now()
		case time.Since(since) > 20*time.Second:
			err = fmt.Errorf("write %d gets no answer", answers+1)
		}
		if err != nil {
			return errors.Join(err, e.Close())
		}
	}
	return nil
}

// allowance is the work that some puts may take. A put costs its commit and its value. A cleaner
// then moves about 1/(2 × slack) bytes for each byte that it gains, and reads and writes each.
func (v *crowdedVolume) allowance(puts int) work {
	const block, leafBytes = 4096, 16 << 10
	s := v.e.Stats()
	slack := 1 - v.fill + 1.0/128
	values := 1 + (1+block/float64(v.writers)/v.meanValue()/4)/slack
	perValue := 3*v.meanValue() + 512
	if v.indexBytes > 0 && v.indexBytes < 8*s.Space.Index {
		perValue += 2 * leafBytes // Each put or move may read a leaf and write it back.
	}
	// Each commit has its share of a checkpoint, which may rewrite the index once in half a journal.
	perCommit := 4 * block * (1 + 2*float64(s.Space.Index)/float64(s.Space.Journal))
	bytes := int64(float64(puts)*(perCommit*min(1, 4/float64(v.writers))+values*perValue)) + v.volumeBytes/4
	return work{requests: bytes/(2*block) + 4*int64(puts), bytes: bytes}
}

// check requires that puts which use the free space twice over are all taken, for bounded work.
func (c *crowding) check(t *testing.T, seed uint64) {
	t.Logf("%+v", *c)
	if c.listBytes > 0 {
		enginetest.ShortenMoverList(t, c.listBytes)
	}
	disk := enginetest.SimulatedVolume(t, c.volumeBytes)
	v := c.load(t, enginetest.Open(t, disk.Path(), untorn.Options{IndexBytes: c.indexBytes}), seed)
	v.writers = min(v.writers, len(v.keys))
	defer startReaders(t, v.e, c.readers, c.hold)()
	puts := c.putsToUseFreeSpace(2)
	allowed, between := v.allowance(puts), work{requests: c.volumeBytes / 1024, bytes: 4 * c.volumeBytes}
	var meter workMeter
	before := v.e.Stats()
	disk.Watch(meter.count)
	must(t, meter.bound(v.e, allowed, between, func() error { return v.overwrite(puts, meter.answered) }))
	disk.Watch(nil)
	meter.mu.Lock()
	defer meter.mu.Unlock()
	after := v.e.Stats()
	t.Logf("%d puts to %d keys took %d moves, %d checkpoints and %+v: %.2f and %.2f of what they may. The most for one answer was %.2f of the volume",
		puts, len(v.keys), after.Moves-before.Moves, after.Checkpoints-before.Checkpoints, meter.total,
		float64(meter.total.requests)/float64(allowed.requests), float64(meter.total.bytes)/float64(allowed.bytes),
		float64(meter.greatest.bytes)/float64(c.volumeBytes))
	for n := 0; n < len(v.keys); n += 1 + len(v.keys)/1000 {
		if got, err := v.e.Get(v.keys[n]); err != nil || !bytes.Equal(got, v.values[n]) {
			t.Fatalf("key %d has the wrong value: %v", n, err)
		}
	}
}

// The seed chooses the volume's size and fill, the keys and values, the index's budget, and the writers and readers.
func TestWritesThatFitFinishWithBoundedWork(t *testing.T) {
	seed, cases := testenv.Seed(t), testenv.Scale(6)
	if testing.Short() {
		cases = 2
	}
	for n := range uint64(cases) {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			c := randomCrowding(rand.New(rand.NewPCG(seed, n)))
			c.check(t, seed+n)
		})
	}
}

func TestSmallValuesAreOverwrittenOnANearlyFullVolume(t *testing.T) {
	for _, fill := range []float64{0.85, 0.95} {
		t.Run(fmt.Sprint(fill), func(t *testing.T) {
			c := crowding{volumeBytes: 64 << 20, fill: fill, minValue: 300, maxValue: 300, keyBytes: 16, writers: 16}
			c.check(t, testenv.Seed(t))
		})
	}
}

func TestLargePutsFinishBesideReadersThatAlwaysOverlap(t *testing.T) {
	const volumeBytes = 32 << 20
	disk := enginetest.SimulatedVolume(t, volumeBytes)
	e := enginetest.Open(t, disk.Path(), untorn.Options{})
	keys := enginetest.Fill(t, e, enginetest.Value(1, 500))
	defer startReaders(t, e, []habit{snapshots, scans, transactions, snapshots}, 400*time.Millisecond)()
	for first := 0; first < keys; first += 3000 {
		var b untorn.Batch
		for n := first; n < min(first+3000, keys); n++ {
			if n%3 > 0 {
				b.Delete(enginetest.Numbered(n))
			}
		}
		must(t, e.Apply(&b))
	}
	var meter workMeter
	disk.Watch(meter.count)
	allowed := work{requests: 2 * volumeBytes / 4096, bytes: 3 * volumeBytes}
	must(t, meter.bound(e, allowed, allowed, func() (err error) {
		for n := 0; n < 8 && err == nil; n++ {
			err = e.Put(enginetest.Numbered(-1-n), make([]byte, 1<<20))
			meter.answered(0)
		}
		return err
	}))
}

// dgraph-io/badger 1995.
func TestGrowingVolumeReclaimsBeforeItGrows(t *testing.T) {
	const keys, valueBytes = 12_000, 2000
	disk := simdisk.New(t, simdisk.Config{File: true})
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{}))
	e := enginetest.Open(t, disk.Path(), untorn.Options{MaxSize: 1 << 30})
	enginetest.PutNumbered(t, e, keys, valueBytes, 0)
	rng, value := rand.New(rand.NewPCG(testenv.Seed(t), 0)), enginetest.Value(1, valueBytes)
	for range 300 {
		var b untorn.Batch
		for range keys / 100 {
			b.Put(enginetest.Numbered(rng.IntN(keys)), value)
		}
		must(t, e.Apply(&b))
	}
	if size := e.Stats().Space.Total; size > 2*keys*valueBytes {
		t.Errorf("%d bytes of values have grown the volume to %d", keys*valueBytes, size)
	}
}
