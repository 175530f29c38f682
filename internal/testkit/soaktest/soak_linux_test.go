package soaktest

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

var (
	soakLength = flag.Duration("soak", 0, "run TestSoakLevelsOff for this long")
	soakPace   = flag.Float64("soak-pace", 0, "the most MiB a second that TestSoakLevelsOff puts, if set")
)

const (
	soakWriters = 8
	// Each writer makes this many calls in a round.
	soakRoundCalls = 60
)

// A reopen would hide what one engine leaks, and one engine what a reopen leaks. So
// the soak does each for two parts, after one part to warm up.
var soakParts = []struct {
	name    string
	reopens bool
}{{"warm-up", true}, {"reopens 1", true}, {"reopens 2", true}, {"one engine 1", false}, {"one engine 2", false}}

// A gauge is a figure that is taken after each round. Its median may rise from one
// part to the next by no more than a share and a slack.
type gauge struct {
	name         string
	share, slack float64
	read         func(*soak) float64
}

var gauges = []gauge{
	{"heap MiB", 0.1, 1, func(*soak) float64 {
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc) / (1 << 20)
	}},
	// The pool of I/O buffers grows with each new peak, up to its bound.
	{"resident MiB", 0.25, 16, func(s *soak) float64 { return enginetest.ResidentMiB(s.t) }},
	{"goroutines", 0, 2, func(*soak) float64 { return float64(runtime.NumGoroutine()) }},
	{"descriptors", 0, 2, func(s *soak) float64 {
		open, err := os.ReadDir("/proc/self/fd")
		must(s.t, err)
		return float64(len(open))
	}},
	{"bytes written for each byte put", 0.2, 0.2, func(s *soak) float64 { return s.amplification }},
}

// TestSoakLevelsOff keeps a volume at one fill under writes of mixed sizes, deletes, backups,
// checks and reopens. The seed chooses the volume's size, the fill and how small the small
// values are. No write may be refused, and no gauge may keep rising.
func TestSoakLevelsOff(t *testing.T) {
	s := newSoak(t)
	rounds := testenv.Scale(3)
	if testing.Short() {
		rounds = 1
	}
	medians := make([][]float64, len(gauges))
	for _, part := range soakParts {
		samples := make([][]float64, len(gauges))
		end := time.Now().Add(*soakLength / time.Duration(len(soakParts)))
		for len(samples[0]) < rounds || time.Now().Before(end) {
			if part.reopens {
				s.reopen()
			}
			s.round()
			runtime.GC() // The second collection, in the next line, empties the pools.
			debug.FreeOSMemory()
			for i, g := range gauges {
				samples[i] = append(samples[i], g.read(s))
			}
		}
		line := fmt.Sprintf("%s: %d rounds, %.0f%% full, %d MiB put and %d moves so far",
			part.name, len(samples[0]), 100*enginetest.LiveShare(s.e), s.put>>20, s.moves)
		for i, g := range gauges {
			medians[i] = append(medians[i], enginetest.Median(samples[i]))
			line += fmt.Sprintf(", %s %.2f", g.name, enginetest.Median(samples[i]))
		}
		t.Log(line)
	}
	for i, g := range gauges {
		for _, later := range []int{2, 4} {
			// One round is no median, and the race detector's own memory grows.
			if was, is := medians[i][later-1], medians[i][later]; is > was*(1+g.share)+g.slack && !testing.Short() {
				t.Errorf("%s rose from %.2f to %.2f in %q", g.name, was, is, soakParts[later].name)
			}
		}
	}
	s.reopen()
	s.wantEveryValue()
}

type soak struct {
	t       *testing.T
	path    string
	size    int64
	e       *untorn.Engine
	writers []*soakWriter
	// amplification is that of the last round.
	amplification float64
	// put and moves are of all rounds.
	put, moves uint64
}

func newSoak(t *testing.T) *soak {
	s, seed := &soak{t: t, path: enginetest.Path(t)}, testenv.Seed(t)
	source := enginetest.Value(seed, 512<<10)
	rng := rand.New(rand.NewPCG(seed, soakWriters))
	s.size = int64(24+rng.IntN(25)) << 20
	fill, smallBytes := 0.5+0.48*rng.Float64(), enginetest.LogUniform(rng, 1000, 6000)
	t.Logf("%d MiB, %.0f%% full, with small values of up to %d bytes", s.size>>20, 100*fill, smallBytes)
	for id := range soakWriters {
		s.writers = append(s.writers, &soakWriter{id: id, rng: rand.New(rand.NewPCG(seed, uint64(id))), source: source, smallBytes: smallBytes})
	}
	s.reopen()
	t.Cleanup(func() { enginetest.Close(t, s.e) })
	// Each writer may go past its share by a batch of two values, and those must fit too.
	const overshoot = soakWriters / 2 * 2 * 256 << 10
	for most := min(fill, 0.98-overshoot/float64(s.size)); enginetest.FillOf(s.e) < most; {
		for _, w := range s.writers {
			must(t, w.fill(s.e, int((most-enginetest.FillOf(s.e))*float64(s.size))/(2*soakWriters)))
		}
	}
	return s
}

// reopen does not use enginetest.Open, which keeps each engine until the test ends.
func (s *soak) reopen() {
	if s.e != nil {
		must(s.t, s.e.Close())
	}
	e, err := untorn.Open(s.path, untorn.Options{
		Size: s.size, Assume: enginetest.AssumeAll, Logger: enginetest.Quiet, CacheBytes: 1 << 20,
	})
	must(s.t, err)
	s.e = e
}

func (s *soak) eachWriter(do func(*soakWriter) error) error {
	errs := make([]error, len(s.writers))
	var wg sync.WaitGroup
	for i, w := range s.writers {
		wg.Go(func() { errs[i] = do(w) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// round writes beside one backup and one check, then rests if it is ahead of the pace.
func (s *soak) round() {
	start, before := time.Now(), s.e.Stats()
	var readers sync.WaitGroup
	readers.Go(func() { enginetest.Verify(s.t, s.e) })
	readers.Go(func() {
		if err := s.e.Backup(s.t.Context(), io.Discard); err != nil {
			s.t.Error(err)
		}
	})
	err := s.eachWriter(func(w *soakWriter) (err error) {
		w.put = 0
		for n := 0; n < soakRoundCalls && err == nil; n++ {
			err = w.step(s.e)
		}
		return err
	})
	readers.Wait()
	must(s.t, err)
	if s.t.Failed() {
		s.t.FailNow()
	}
	put := 0
	for _, w := range s.writers {
		put += w.put
	}
	after := s.e.Stats()
	s.amplification = float64(after.BytesWritten-before.BytesWritten) / float64(put)
	s.put, s.moves = s.put+uint64(put), s.moves+after.Moves-before.Moves
	if *soakPace > 0 {
		time.Sleep(time.Duration(float64(put)/(1<<20) / *soakPace * float64(time.Second)) - time.Since(start))
	}
}

func (s *soak) wantEveryValue() {
	keys := 0
	for _, w := range s.writers {
		keys += len(w.entries)
		for _, entry := range w.entries {
			enginetest.WantValue(s.t, s.e, entry.key, entry.value)
		}
	}
	if got := s.e.Stats().Keys; got != int64(keys) {
		s.t.Errorf("the volume has %d keys, want %d", got, keys)
	}
}

// A soakWriter keeps its share of the volume filled. It never uses a deleted key again.
type soakWriter struct {
	id     int
	rng    *rand.Rand
	source []byte
	// smallBytes bounds its values if it writes only small ones.
	smallBytes int
	// It deletes once live is past share.
	share int
	// entries are in key order, and live is the sum of their values' lengths.
	entries []soakEntry
	live    int
	// keys counts those ever made, and put the bytes of this round.
	keys, put int
}

type soakEntry struct{ key, value []byte }

// newValue gives every other writer small values only, which share blocks and keep the mover at work.
func (w *soakWriter) newValue() []byte {
	size := enginetest.MixedSize(w.rng)
	if w.id%2 == 1 {
		size = w.rng.IntN(w.smallBytes)
	}
	value := w.source[w.rng.IntN(256<<10):][:size]
	w.live, w.put = w.live+len(value), w.put+len(value)
	return value
}

func (w *soakWriter) add() (key, value []byte) {
	w.keys++
	entry := soakEntry{fmt.Appendf(nil, "%d/%012d", w.id, w.keys), w.newValue()}
	w.entries = append(w.entries, entry)
	return entry.key, entry.value
}

// remove forgets n entries from the i-th on, and returns the range that they take.
func (w *soakWriter) remove(i, n int) (start, end []byte) {
	start, end = w.entries[i].key, w.entries[i+n].key
	for _, entry := range w.entries[i : i+n] {
		w.live -= len(entry.value)
	}
	w.entries = slices.Delete(w.entries, i, i+n)
	return start, end
}

// fill raises the writer's share, and puts values until it is reached.
func (w *soakWriter) fill(e *untorn.Engine, more int) error {
	var b untorn.Batch
	for w.share += max(more, 4096); w.live < w.share; {
		b.Put(w.add())
	}
	return e.Apply(&b)
}

func (w *soakWriter) step(e *untorn.Engine) error {
	const longestRange = 4
	i := w.rng.IntN(len(w.entries) - longestRange)
	entry := &w.entries[i]
	switch n, full := w.rng.IntN(8), w.live > w.share; {
	case n == 0:
		got, err := e.Get(entry.key)
		if err == nil && !bytes.Equal(got, entry.value) {
			err = fmt.Errorf("key %s has the wrong value", entry.key)
		}
		return err
	case full && n == 1:
		return e.DeleteRange(w.remove(i, 1+w.rng.IntN(longestRange)))
	case full:
		key, _ := w.remove(i, 1)
		return e.Delete(key)
	case n < 5:
		w.live -= len(entry.value)
		entry.value = w.newValue()
		return e.Put(entry.key, entry.value)
	case n == 5:
		var b untorn.Batch
		key, _ := w.remove(i, 1)
		b.Delete(key)
		b.Put(w.add())
		b.Put(w.add())
		return e.Apply(&b)
	}
	return e.PutAsync(w.add()).Wait()
}
