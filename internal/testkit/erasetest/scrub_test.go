package erasetest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/clock"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/volume"
	"github.com/untorn-kv/untorn/internal/engine/mover"
	"github.com/untorn-kv/untorn/internal/engine/state"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// Each shape keeps old data in other places. Every other scrub runs beside writes.
func TestScrubLeavesNoMarkOfWhatIsGone(t *testing.T) {
	seed := testenv.Seed(t)
	for name, c := range map[string]struct {
		opts          untorn.Options
		keys, padding int
		sizes         []int
	}{
		"mixed sizes":      {keys: 500, sizes: []int{32, 128, 1000, 5000, 40_000}},
		"inline values":    {keys: 5000, sizes: []int{16, 100}},
		"runs on a budget": {opts: untorn.Options{IndexBytes: 512 << 10}, keys: 2000, padding: 800, sizes: []int{16, 1000}},
		"full":             {keys: math.MaxInt, sizes: []int{1000, 5000, 20_000}},
		"full of keys":     {keys: math.MaxInt, padding: 4000, sizes: []int{16, 500}},
		"growing":          {opts: untorn.Options{MaxSize: 64 << 20}, keys: 700, sizes: []int{1000, 100_000}},
		"discarding":       {opts: untorn.Options{Discard: true}, keys: 60, sizes: []int{1000, 300_000}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg := simdisk.Config{Character: []simdisk.Character{simdisk.Volatile, simdisk.Tearing}[seed%2], FUA: seed%4 < 2, File: c.opts.MaxSize > 0}
			m := newMarked(t, seed, cfg, c.opts)
			m.padding, m.sizes = c.padding, c.sizes
			if name == "full of keys" {
				m.dropGuard()
			}
			for round := range testenv.Scale(2) {
				m.load(c.keys - len(m.live))
				m.churn(60)
				if m.rng.IntN(3) == 0 {
					m.crash()
				}
				if round%2 == 0 {
					m.scrub()
					continue
				}
				before := maps.Clone(m.gone)
				done := m.start(t.Context())
				for len(done) == 0 {
					m.churn(1)
				}
				must(t, <-done)
				m.wantErased(before)
				m.wantIntact()
			}
		})
	}
}

// It runs on a real file. Writing on does not get rid of deleted values, since large writes go elsewhere.
func TestScrubErasesDeletedValuesFromAFile(t *testing.T) {
	e := enginetest.OpenFast(t, 32<<20)
	writes := e.NewWriteGroup()
	for n := range 1000 {
		writes.PutAsync(enginetest.Numbered(n), enginetest.Mark(uint64(n), 1000))
	}
	must(t, writes.Wait())
	must(t, e.DeleteRange(nil, nil))
	for n := range 40 {
		must(t, e.Put([]byte("other"), enginetest.Value(uint64(n), 100_000)))
	}
	marks := func() int {
		raw, err := os.ReadFile(e.Path())
		must(t, err)
		return len(enginetest.MarksIn(raw))
	}
	before := marks()
	must(t, e.Scrub(t.Context(), untorn.ScrubOptions{}))
	if after := marks(); before < 900 || after > 0 {
		t.Errorf("the file had %d deleted values, and now has %d", before, after)
	}
	enginetest.WantValue(t, e, []byte("other"), enginetest.Value(39, 100_000))
}

// A fence is the start of a key, as far as it differs from the key before. The keys of a group
// differ only after their mark and fill several leaves, so the fences between those spell the mark.
func TestScrubErasesFencesThatSpellDeletedKeys(t *testing.T) {
	// On the full volume, each checkpoint has room for only a small part of the index.
	for _, c := range []struct {
		keys       int
		indexBytes int64
	}{{1000, 0}, {1000, 256 << 10}, {math.MaxInt, 0}} {
		m := newMarked(t, testenv.Seed(t), simdisk.Config{}, untorn.Options{IndexBytes: c.indexBytes})
		m.dropGuard()
		m.sizes = []int{1}
		groups := times(12, m.newKey)
		for _, group := range groups {
			for i := range 100 {
				m.put(group + string(enginetest.Value(uint64(i), 900)))
			}
		}
		m.padding = 2000
		m.load(c.keys)
		must(t, enginetest.Checkpoint(m.e))
		for key := range m.live {
			if slices.Contains(groups, key[:24]) {
				m.delete(key)
			}
		}
		m.scrub()
	}
}

func TestScrubErasesFormerJournalsAndWhatLiesBeyondTheVolume(t *testing.T) {
	for _, file := range []bool{false, true} {
		m := newMarked(t, testenv.Seed(t), simdisk.Config{File: file}, untorn.Options{})
		for _, size := range []int64{19 << 20, 48 << 20} {
			m.load(100)
			m.churn(40)
			journal := m.e.Stats().Space.Journal
			if !file {
				m.disk.SetSize(size)
			}
			must(t, m.e.Grow(t.Context(), untorn.GrowOptions{Size: size}))
			if m.e.Stats().Space.Journal == journal {
				t.Fatal("the journal has not moved")
			}
		}
		// A crash between a shrink and the truncation of its file leaves such a tail.
		tail := m.newValue()
		m.noteGone("the tail", tail)
		m.disk.SetSize(49 << 20)
		m.disk.Poke(48<<20+5000, tail)
		m.scrub()
		dev, err := m.disk.Crash(0).Open(blockdev.Options{ReadOnly: true})
		must(t, err)
		if _, found := volume.FindSignpost(dev); !found {
			t.Error("the signpost has been erased")
		}
	}
}

func TestScrubErasesWhatEarlierReleasesLeft(t *testing.T) {
	for _, name := range []string{"format1-closed", "format1-full-killed", "format2-full-killed", "format2-full"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk := simdisk.New(t, simdisk.Config{})
			disk.Poke(0, enginetest.Unzipped(t, "../../../testdata/"+name+".volume.gz"))
			disk.Guard()
			e := enginetest.Open(t, disk.Path(), untorn.Options{})
			want := enginetest.Everything(t, e)
			must(t, e.Scrub(t.Context(), untorn.ScrubOptions{}))
			enginetest.WantEverything(t, e, want)

			must(t, e.DeleteRange(nil, nil))
			must(t, e.Scrub(t.Context(), untorn.ScrubOptions{}))
			// Keys are padded with spaces there, as the label is, and values repeat a letter.
			for _, b := range []byte(" ab") {
				if at := bytes.Index(disk.Peek(4096, int(disk.Size())-4096), bytes.Repeat([]byte{b}, 12)); at >= 0 {
					t.Errorf("block %d still has a run of %q", 1+at/4096, b)
				}
			}
		})
	}
}

func TestScrubWaitsForASnapshotAndLeavesItWhole(t *testing.T) {
	m := newMarked(t, testenv.Seed(t), simdisk.Config{}, untorn.Options{})
	m.load(300)
	snapshot, err := m.e.Snapshot()
	must(t, err)
	then := maps.Clone(m.live)
	m.churn(40)

	// The scrub is cancelled once it has done all else, and waits.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	reports, done := new(atomic.Int64), make(chan error)
	go func() {
		done <- m.e.Scrub(ctx, untorn.ScrubOptions{Progress: func(done, _ int64) { reports.Store(done) }})
	}()
	enginetest.Eventually(t, "the scrub has passed all free blocks", func() bool {
		return reports.Load() > untorn.MinVolumeSize-m.e.Stats().HeldBytes-1<<20
	})
	enginetest.AwaitRest(t, m.e)
	cancel()
	enginetest.WantError(t, <-done, context.Canceled, "snapshots", "close them")
	for key, value := range then {
		enginetest.WantValue(t, snapshot, []byte(key), value)
	}

	m.wantTraces()
	finished := m.start(t.Context())
	must(t, snapshot.Close())
	must(t, <-finished)
	m.wantErased(m.gone)
}

// The mover has read a value, and is held up before it stores the copy. The value is deleted meanwhile.
func TestScrubWaitsForAMoveOfAValueThatHasBeenDeleted(t *testing.T) {
	m := newMarked(t, testenv.Seed(t), simdisk.Config{}, untorn.Options{CacheBytes: -1})
	m.sizes = []int{1000}
	m.load(40)
	var first atomic.Bool
	read, resume := make(chan struct{}), make(chan struct{})
	m.disk.Watch(func(op simdisk.Op) {
		if op.Kind == simdisk.Read && op.Done && first.CompareAndSwap(false, true) {
			close(read)
			<-resume
		}
	})
	moved := make(chan error)
	go func() {
		moved <- enginetest.Part[*mover.Mover](m.e).Evacuate(t.Context(), func(int64) bool { return true }, nil)
	}()
	<-read
	m.delete(slices.Collect(maps.Keys(m.live))...)
	done := m.start(t.Context())
	enginetest.AwaitRest(t, m.e)
	close(resume)
	must(t, errors.Join(<-moved, <-done))
	m.wantErased(m.gone)
}

func TestScrubReportsProgressAndCanBeCancelledAtEachReport(t *testing.T) {
	m := newMarked(t, testenv.Seed(t), simdisk.Config{}, untorn.Options{})
	m.load(300)
	for cancelAt, finished := 1, false; !finished; cancelAt++ {
		m.churn(5)
		ctx, cancel := context.WithCancel(t.Context())
		var reports int
		var done, total int64
		err := m.e.Scrub(ctx, untorn.ScrubOptions{Progress: func(nowDone, nowTotal int64) {
			if nowDone < done || nowDone > nowTotal {
				t.Errorf("%d of %d follows %d of %d", nowDone, nowTotal, done, total)
			}
			done, total = nowDone, nowTotal
			if reports++; reports == cancelAt {
				cancel()
			}
		}})
		cancel()
		if finished = err == nil; !finished {
			enginetest.WantError(t, err, context.Canceled, "scrub")
		} else if done != total || total < untorn.MinVolumeSize || cancelAt < 6 {
			t.Errorf("it ended at %d of %d, and could be cancelled at %d reports", done, total, cancelAt-1)
		}
	}
	m.wantErased(m.gone)
	m.wantIntact()
}

func TestSecondScrubWritesLittle(t *testing.T) {
	m := newMarked(t, testenv.Seed(t), simdisk.Config{}, untorn.Options{})
	m.sizes = []int{100_000}
	m.load(150)
	m.deleteRange(0.5)
	m.scrub()
	before := m.e.Stats().BytesWritten
	must(t, m.e.Scrub(t.Context(), untorn.ScrubOptions{}))
	if written := m.e.Stats().BytesWritten - before; written > 1<<20 {
		t.Errorf("it wrote %d bytes", written)
	}
}

func TestScrubsOverlapAndCloseEndsThem(t *testing.T) {
	m := newMarked(t, testenv.Seed(t), simdisk.Config{}, untorn.Options{})
	m.load(300)
	m.churn(20)
	first, second := m.start(t.Context()), m.start(t.Context())
	must(t, errors.Join(<-first, <-second))
	m.wantErased(m.gone)

	for range 10 {
		m.churn(5)
		first, second = m.start(t.Context()), m.start(t.Context())
		time.Sleep(time.Duration(m.rng.IntN(3000)) * time.Microsecond)
		must(t, m.e.Close())
		for _, err := range []error{<-first, <-second} {
			if err != nil {
				enginetest.WantError(t, err, untorn.ErrClosed)
			}
		}
		m.open()
	}
	m.wantIntact()
}

func TestReadOnlyEngineRefusesToScrub(t *testing.T) {
	e := enginetest.Open(t, enginetest.SimulatedVolume(t, 0).Path(), untorn.Options{ReadOnly: true})
	enginetest.WantError(t, e.Scrub(t.Context(), untorn.ScrubOptions{}), untorn.ErrReadOnly, "scrub")
}

func TestPanicInProgressLeavesTheEngineWorking(t *testing.T) {
	m := newMarked(t, testenv.Seed(t), simdisk.Config{}, untorn.Options{})
	m.load(100)
	m.churn(20)
	func() {
		defer func() { _ = recover() }()
		_ = m.e.Scrub(t.Context(), untorn.ScrubOptions{Progress: func(done, total int64) {
			if done > total/2 {
				panic("the caller's own")
			}
		}})
		t.Error("the scrub did not panic")
	}()
	m.churn(20)
	m.scrub()
}

func TestScrubOfADamagedVolumeErasesWhatItCanAndSaysSo(t *testing.T) {
	for _, part := range []string{"value", "index"} {
		t.Run(part, func(t *testing.T) {
			m := newMarked(t, testenv.Seed(t), simdisk.Config{}, untorn.Options{})
			m.sizes = []int{1000}
			m.load(2000)
			victim := m.newKey()
			m.lastID++
			value := enginetest.Mark(m.lastID, 1000)
			must(t, m.e.Put([]byte(victim), value))
			m.stored(victim, value)
			m.delete(times(100, func() string { return m.keys[m.rng.IntN(2000)] })...)
			must(t, m.e.Close())
			m.disk = m.disk.Crash(0) // The copy has no guard, which would object to the damage.
			damaged := map[string][]byte{"value": value, "index": []byte(victim[8:])}[part]
			for raw, at := m.disk.Peek(0, int(m.disk.Size())), 1<<19+1<<16; bytes.Contains(raw[at:], damaged); at++ {
				at += bytes.Index(raw[at:], damaged)
				m.disk.FlipBit(int64(at), 0)
			}

			m.open()
			enginetest.WantError(t, m.e.Scrub(t.Context(), untorn.ScrubOptions{}), untorn.ErrCorrupt, "may remain", "scrub it again")
			if left := m.left(m.gone); len(left) > len(m.gone)/2 {
				t.Errorf("%d of %d marks are left", len(left), len(m.gone))
			}

			// This is the way out that the error gives.
			report, err := m.e.Verify(t.Context(), untorn.VerifyOptions{})
			must(t, err)
			for _, d := range report.Damage {
				start, end := d.Start, d.End
				if d.Key != nil {
					start, end = d.Key, append(bytes.Clone(d.Key), 0)
				}
				must(t, m.e.DeleteRange(start, end))
				for key := range m.live {
					if key >= string(start) && (end == nil || key < string(end)) {
						m.deleted(key)
					}
				}
			}
			must(t, m.e.Close())
			m.open()
			m.scrub()
		})
	}
}

func TestScrubOverwritesAFreeBlockThatCannotBeRead(t *testing.T) {
	m := newMarked(t, testenv.Seed(t), simdisk.Config{}, untorn.Options{})
	key, value := []byte("key"), enginetest.Mark(1, 64<<10)
	must(t, errors.Join(m.e.Put(key, value), m.e.Delete(key)))
	m.noteGone("a deleted value", value)
	m.disk.BreakSector(int64(bytes.Index(m.disk.Peek(0, int(m.disk.Size())), value)))
	m.scrub()
}

func TestFailedWriteOfZerosStopsTheEngine(t *testing.T) {
	m := newMarked(t, testenv.Seed(t), simdisk.Config{}, untorn.Options{})
	m.load(100)
	m.churn(20)
	m.disk.Intercept(func(op simdisk.Op) simdisk.Fault {
		return simdisk.Fault{Fail: op.Kind == simdisk.Write && bytes.Count(op.Data, []byte{0}) == len(op.Data)}
	})
	enginetest.WantError(t, m.e.Scrub(t.Context(), untorn.ScrubOptions{}), untorn.ErrFailed)
	enginetest.WantError(t, m.e.Put([]byte("key"), nil), untorn.ErrFailed)
	enginetest.WantError(t, m.e.Close(), untorn.ErrFailed)
	m.disk = m.disk.Crash(0)
	m.open()
	m.scrub()
}

// The log of deletes names deleted keys, so a scrub empties it. A watcher must learn that it has missed them.
func TestScrubExpiresOnlyThePositionsBeforeTheLastDelete(t *testing.T) {
	m := newMarked(t, testenv.Seed(t), simdisk.Config{}, untorn.Options{})
	position := func() untorn.Position {
		s, err := m.e.Snapshot()
		must(t, err)
		defer s.Close()
		return s.Position()
	}
	watch := func(after untorn.Position) error {
		for _, err := range m.e.Watch(t.Context(), untorn.WatchOptions{After: after}) {
			return err
		}
		return errors.New("the watch has ended")
	}
	m.load(300)
	before := position()
	m.delete(times(20, m.liveKey)...)
	must(t, enginetest.Checkpoint(m.e))
	after := position()
	must(t, watch(before))
	m.scrub()
	for range 2 {
		enginetest.WantError(t, watch(before), untorn.ErrExpired)
		must(t, watch(after))
		m.crash()
	}
}

func init() { state.BlindAfterWrites = 0 }

// An unsettled write has replaced a value that the ledger still counts. Some are made before the scrub. Others come
// once it has rewritten the index, and hide values that share their blocks with older dead bytes.
func TestScrubSettlesBlindWrites(t *testing.T) {
	m := newMarked(t, testenv.Seed(t), simdisk.Config{}, untorn.Options{IndexBytes: 256 << 10})
	m.padding, m.sizes = 1000, []int{2000}
	m.load(2000)
	blind := func() {
		for tries := 0; tries < 4 || m.e.Stats().Unsettled < 20; tries++ {
			if tries == 100 {
				t.Fatal("no write is blind")
			}
			m.put(times(10, m.liveKey)...)
			m.delete(times(10, m.liveKey)...)
		}
	}
	blind()
	m.wantTraces()
	before := maps.Clone(m.gone)
	var firstTotal int64
	wrote := false
	must(t, m.e.Scrub(t.Context(), untorn.ScrubOptions{Progress: func(_, total int64) {
		// The total rises when the values to move are known.
		if firstTotal = cmp.Or(firstTotal, total); total > firstTotal && !wrote {
			wrote = true
			blind()
		}
	}}))
	if !wrote {
		t.Fatal("the total has not risen")
	}
	m.wantErased(before)
	m.wantIntact()
}

// A hash would let someone confirm a guess of an old value. A commit's note has the pointers that it
// replaced, with their hashes, and travels with a later commit.
func TestScrubLeavesNoHashOfAnOldValue(t *testing.T) {
	m := newMarked(t, testenv.Seed(t), simdisk.Config{}, untorn.Options{IndexBytes: 1 << 20})
	m.padding, m.sizes = 400, []int{1000}
	m.load(2000)
	must(t, enginetest.Checkpoint(m.e))
	keys := times(200, m.liveKey) // Only an index with tiers has notes made, and scattered writes give it tiers.
	var hashes [][]byte
	for _, key := range keys[:40] {
		hashes = append(hashes, binary.LittleEndian.AppendUint64(nil, datazone.Hash(m.live[key])))
	}
	anyLeft := func() bool {
		raw := m.disk.Peek(0, int(m.disk.Size()))
		return slices.ContainsFunc(hashes, func(hash []byte) bool { return bytes.Contains(raw, hash) })
	}
	before := anyLeft()
	m.put(keys...)
	must(t, m.e.Scrub(t.Context(), untorn.ScrubOptions{}))
	for range 3 {
		m.load(1)
	}
	if after := anyLeft(); !before || after {
		t.Errorf("hashes of the old values were on the disk before: %v, and after: %v", before, after)
	}
}

func TestScrubbedStandbyGoesOnFollowing(t *testing.T) {
	m := newMarked(t, testenv.Seed(t), simdisk.Config{}, untorn.Options{})
	path := enginetest.Path(t)
	t.Cleanup(clock.Simulate(path, m.clock))
	catchUp := func() {
		must(t, enginetest.CatchUp(t, path, m.e, untorn.StandbyOptions{MaxSize: 64 << 20}))
	}
	scrub := func() error {
		e := enginetest.Open(t, path, untorn.Options{})
		defer enginetest.Close(t, e)
		return e.Scrub(t.Context(), untorn.ScrubOptions{})
	}
	m.load(200)
	key, value := m.newKey(), m.newValue()
	must(t, m.e.PutUntil([]byte(key), value, m.clock.In(time.Minute)))
	m.stored(key, value)
	catchUp()

	// Only the primary deletes an expired key.
	m.clock.Pass(time.Hour)
	m.deleted(key)
	enginetest.WantError(t, scrub(), nil, "expired keys remain", "standby")
	m.churn(20)
	enginetest.Reap(m.e)
	catchUp()
	must(t, scrub())
	raw, err := os.ReadFile(path)
	must(t, err)
	for id := range enginetest.MarksIn(raw) {
		if what, gone := m.gone[id]; gone {
			t.Errorf("the standby still has %s", what)
		}
	}
	m.churn(20)
	catchUp()
	enginetest.WantCopy(t, path, enginetest.AllStored(t, m.e))
}

// A shrink moves values and the journal, and leaves old copies of both behind. On a device they stay beyond the volume.
func TestScrubBesideAndAfterAShrink(t *testing.T) {
	for _, file := range []bool{false, true} {
		m := newMarked(t, testenv.Seed(t), simdisk.Config{File: file, Character: simdisk.Volatile}, untorn.Options{})
		for round := range testenv.Scale(2) {
			if !file {
				m.disk.SetSize(40 << 20)
			}
			must(t, m.e.Grow(t.Context(), untorn.GrowOptions{Size: 40 << 20}))
			m.load(1500 - len(m.live))
			m.churn(20)
			m.delete(times(2*len(m.live), m.liveKey)...)
			done := m.start(t.Context())
			time.Sleep(time.Duration(m.rng.IntN(20_000)) * time.Microsecond)
			must(t, errors.Join(m.e.Shrink(t.Context(), untorn.ShrinkOptions{Size: 20 << 20}), <-done))
			m.wantErased(m.gone)
			if round%2 == 1 {
				m.crash()
			}
			m.churn(20)
			m.scrub()
		}
	}
}
