package crashtest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// growingRun starts on a full volume, so that its writes go to the added blocks at once.
var growingRun = shape{writers: 3, keys: 8, ops: 80, sizes: []int{600, 5000, 20000, 150000}, batchLimit: 4, room: 256 << 10}

func inHeader(op simdisk.Op) bool {
	return op.Kind == simdisk.Write && op.Offset < superblock.JournalStart*blockdev.BlockSize
}

// endsACheckpoint picks one of the chances of [inHeader] for each checkpoint.
func endsACheckpoint(op simdisk.Op) bool { return inHeader(op) && op.Offset == 0 && op.Done }

// A moveWatcher slows the superblock's updates, so that commits fall between their
// steps. It counts the commits that went to two journals.
type moveWatcher struct {
	mu       sync.Mutex
	seen     map[[2]uint64]bool
	mirrored int
}

func (m *moveWatcher) intercept(op simdisk.Op) simdisk.Fault {
	if inHeader(op) {
		time.Sleep(200 * time.Microsecond)
	}
	if len(op.Data) > 0 && bytes.HasPrefix(op.Data[4:], []byte("untJ")) {
		m.mu.Lock()
		defer m.mu.Unlock()
		generationAndSeq := [2]uint64{binary.LittleEndian.Uint64(op.Data[24:]), binary.LittleEndian.Uint64(op.Data[40:])}
		if m.seen[generationAndSeq] {
			m.mirrored++
		}
		m.seen[generationAndSeq] = true
	}
	return simdisk.Fault{}
}

// onFile moves a trial's volume to a simulated file.
func (t *trial) onFile() {
	file := simdisk.New(t.test, simdisk.Config{Character: t.character, File: true, Seed: t.rand.Uint64(), FUA: t.rand.IntN(2) == 0})
	file.Poke(0, t.disk.Peek(0, int(t.disk.Size())))
	t.disk = file
}

// beside runs a workload on the guarded disk, and task with it. It checks the cuts taken
// meanwhile, and returns them with the engine's last figures.
func (t *trial) beside(opts untorn.Options, c cutter, task func(*workload) error) (cuts []cut, s untorn.Stats, err error) {
	w := t.workload()
	c.now, c.kills = w.now, 0.1
	t.disk.Guard()
	cuts, err = c.during(t.disk, t.rand.Uint64(), func() error {
		return with(t.disk, opts, func(e *untorn.Engine) error {
			w.e = e
			done := make(chan error)
			go func() { done <- task(w) }()
			err := errors.Join(w.run(t.rand.Uint64()), <-done, verify(e))
			s = e.Stats()
			return err
		})
	})
	for i := 0; i < len(cuts) && err == nil; i++ {
		c := cuts[i]
		cuts[i].disk = c.disk.Kill(0)
		if _, err := t.check(c, func(s state) error { return w.allows(s, c.from, c.to) }, 0.005); err != nil {
			return nil, s, fmt.Errorf("after %s: %w", c.where, err)
		}
	}
	return cuts, s, err
}

func sizeOf(tb testing.TB, disk *simdisk.Disk) int64 {
	dev, err := disk.Open(blockdev.Options{ReadOnly: true})
	must(tb, err)
	defer dev.Close()
	sb := enginetest.Superblock(tb, dev)
	return sb.Blocks * blockdev.BlockSize
}

// eachMove repeats a test until commits have been seen to go to two journals.
func eachMove(t *testing.T, onFile bool, test func(t *testing.T, tr *trial)) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		t.Parallel()
		for round, mirrored := uint64(0), 0; round < rounds(1) || mirrored == 0; round++ {
			if round == rounds(1)+20 {
				t.Fatal("no commit falls into a move of the journal")
			}
			tr, m := newTrial(t, r, growingRun, seed+round), &moveWatcher{seen: map[[2]uint64]bool{}}
			if onFile {
				tr.onFile()
			}
			tr.disk.Intercept(m.intercept)
			test(t, tr)
			mirrored += m.mirrored
		}
	})
}

func TestCrashWhileADeviceGrowsUnderWriters(t *testing.T) {
	// The journal moves at the first size. It stays at the second, and moves again at the
	// third, which frees its blocks and gives the space map a second sheet.
	sizes := []int64{16 * mib, 18 * mib, 19 * mib, 72 * mib}
	eachMove(t, false, func(t *testing.T, tr *trial) {
		tr.disk.SetSize(72 * mib)
		grownAt := make([]tick, len(sizes))
		cuts, _, err := tr.beside(tr.options(), cutter{skip: 0.98, keen: inHeader}, func(w *workload) (err error) {
			for i := 1; i < len(sizes) && err == nil; i++ {
				err = w.e.Grow(t.Context(), untorn.GrowOptions{Size: sizes[i]})
				grownAt[i] = w.now()
			}
			return err
		})
		must(t, err)
		for _, c := range cuts {
			size := sizeOf(t, c.disk)
			if i := slices.Index(sizes, size); i < 0 || i+1 < len(sizes) && grownAt[i+1] < c.from {
				t.Fatalf("after %s, the volume has %d bytes", c.where, size)
			}
		}
	})
}

func TestCrashWhileAFileGrowsByItself(t *testing.T) {
	eachMove(t, true, func(t *testing.T, tr *trial) {
		opts := tr.options()
		opts.MaxSize = 64 * mib
		cuts, s, err := tr.beside(opts, cutter{skip: 0.98, keen: inHeader}, func(*workload) error { return nil })
		must(t, err)
		if s.RefusedFull > 0 || s.Space.Total == 16*mib {
			t.Fatalf("%d writes were refused, in %d bytes", s.RefusedFull, s.Space.Total)
		}
		// Whatever a growth left behind, the next one works.
		for _, c := range cuts[:min(len(cuts), 6)] {
			must(t, with(c.disk, opts, func(e *untorn.Engine) error {
				return errors.Join(e.Put(calmKey, make([]byte, 4*mib)), verify(e))
			}))
		}
	})
}

// The volume starts nearly full, so its index has room for runs only as it grows.
func TestCrashWhileAFileWithRunsGrows(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		t.Parallel()
		for round, met := uint64(0), false; round < rounds(1) || !met; round++ {
			if round == rounds(1)+20 {
				t.Fatal("no cut finds runs on a volume that has grown")
			}
			tr := newTrial(t, r, tiersRun.withIndexBudget().withRoom(256<<10), seed+round)
			tr.onFile()
			opts := tr.options()
			opts.MaxSize = 64 * mib
			cuts, s, err := tr.beside(opts, cutter{skip: 0.99, keen: inHeader}, func(*workload) error { return nil })
			must(t, err)
			if s.RefusedFull > 0 {
				t.Fatalf("%d writes were refused, in %d bytes", s.RefusedFull, s.Space.Total)
			}
			met = met || slices.ContainsFunc(cuts, func(c cut) bool { return hasRuns(c.disk) && sizeOf(t, c.disk) > 16*mib })
		}
	})
}

// The second growth frees the blocks of the journal that it copies.
func TestCrashWhileAnUnreplayedJournalMoves(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		disk, held := r.format(t, seed), model{}
		for _, size := range []int64{20 * mib, 48 * mib} {
			onlyInJournal := sample(fmt.Sprint(size), 40, 3000)
			maps.Copy(held, onlyInJournal)
			disk = r.crashAfter(t, disk, onlyInJournal.store)
			disk.SetSize(size)
			disk.Guard()
			grow := func(path string) error { return untorn.Grow(t.Context(), path, untorn.GrowOptions{}) }
			must(t, interrupt(disk, seed, grow, func(d *simdisk.Disk, _ bool) error { return with(d, r.options(), oneOf(held)) }))
		}
	})
}

func TestFailEveryRequestOfAGrowth(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		held := sample("held", 40, 3000)
		before := r.filled(t, simdisk.Config{Character: r.character, File: true, Seed: seed}, held)
		for _, kind := range []simdisk.Kind{simdisk.Write, simdisk.Flush} {
			for n, fired := 1, true; fired; n++ {
				disk := before.Kill(seed)
				disk.Guard()
				err := with(disk, r.options(), func(e *untorn.Engine) error {
					hasFired := disk.Inject(kind, n, simdisk.Fault{Fail: true, DropCache: true})
					err := errors.Join(
						e.Grow(t.Context(), untorn.GrowOptions{Size: 18 * mib}), e.Grow(t.Context(), untorn.GrowOptions{Size: 19 * mib}))
					fired = hasFired()
					disk.Intercept(nil)
					if fired != errors.Is(err, untorn.ErrFailed) || fired != e.Stats().Failed {
						t.Errorf("with a failure of %v %d, Grow returns %v", kind, n, err)
					}
					return nil
				})
				if !fired {
					must(t, err)
				}
				must(t, with(disk.Crash(seed), r.options(), oneOf(held)))
			}
		}
	})
}

func TestCrashWhileFreedRunsAreDiscarded(t *testing.T) {
	run := shape{writers: 2, keys: 4, ops: 60, sizes: []int{5000, 900_000, 900_000}, batchLimit: 2, room: 1}
	isDiscard := func(op simdisk.Op) bool { return op.Discard }
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		t.Parallel()
		for round, discarded := uint64(0), uint64(0); round < rounds(1) || discarded == 0; round++ {
			if round == rounds(1)+20 {
				t.Fatal("nothing is discarded")
			}
			tr := newTrial(t, r, shape{writers: run.writers, keys: run.keys}, seed+round)
			tr.shape = run // It may fill the volume, and has no ballast.
			opts := tr.options()
			opts.Discard = true
			_, s, err := tr.beside(opts, cutter{skip: 0.92, keen: isDiscard}, func(*workload) error { return nil })
			must(t, err)
			discarded += s.DiscardedBytes
		}
	})
}
