package crashtest

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
)

// A cut is a disk as it was left at some moment between from and to.
type cut struct {
	disk     *simdisk.Disk
	where    string
	from, to tick
	// killed says that only the process died.
	killed bool
}

// A cutter says when to take cuts. The zero value is a power cut at every chance.
type cutter struct {
	// skip is the share of chances to pass up, and kills the share of cuts that are kills.
	skip, kills float64
	now         func() tick
	// keen, if set, picks chances that skip does not apply to.
	keen func(simdisk.Op) bool
}

// during returns the cuts taken while do runs. The chances are the start and the end
// of each write and flush: a read changes nothing that a crash could leave.
func (c cutter) during(disk *simdisk.Disk, seed uint64, do func() error) ([]cut, error) {
	var mu sync.Mutex
	var cuts []cut
	r := rand.New(rand.NewPCG(seed, 0))
	if testing.Short() {
		c.skip = 1 - (1-c.skip)/5
	}
	if c.now == nil {
		c.now = func() tick { return 0 }
	}
	disk.Watch(func(op simdisk.Op) {
		if op.Kind == simdisk.Read {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		// With nothing to flush, the disk is as the last write left it.
		if op.Kind == simdisk.Flush && !op.Done && disk.Unsettled() == 0 || r.Float64() < c.skip && (c.keen == nil || !c.keen(op)) {
			return
		}
		next, clone := cut{where: fmt.Sprintf("a power cut at %v", op), killed: r.Float64() < c.kills, from: c.now()}, disk.Crash
		if next.killed {
			next.where, clone = fmt.Sprintf("a kill at %v", op), disk.Kill
		}
		next.disk = clone(r.Uint64())
		next.to = c.now()
		cuts = append(cuts, next)
	})
	defer disk.Watch(nil)
	err := do()
	mu.Lock() // An engine that is still open may be at work.
	defer mu.Unlock()
	return slices.Clone(cuts), err
}

// A tally counts what trials went through, so that a test can tell that it was not idle.
type tally struct {
	// states counts the disks recovered and checked, and the next two some of them.
	states, kills, secondCuts int
	checkpoints, moves        uint64
	refusals, backups         int
	// withRuns counts the states whose checkpoint has runs above its tree.
	withRuns int
	// unsettled counts the states that have unsettled writes once they are recovered.
	unsettled int
	// calms counts the calm phases, and tightPuts those whose put took all the room.
	calms, tightPuts int
}

// A trial follows one volume through crash after crash.
type trial struct {
	rig
	shape
	*tally
	test *testing.T
	rand *rand.Rand
	keys *keyspace
	// skip is as in cutter, and again the share of recoveries that are cut in turn.
	skip, again float64
	// lied says that the rig is not safe, so the disk is not to be guarded.
	lied bool

	disk  *simdisk.Disk
	holds state
}

func newTrial(tb *testing.T, r rig, s shape, seed uint64) *trial {
	tb.Helper()
	t := &trial{
		rig: r, shape: s, tally: &tally{}, test: tb, rand: rand.New(rand.NewPCG(seed, 0)),
		keys: newKeyspace(s.writers, s.keys, s.keyBytes), disk: r.formatSized(tb, seed, untorn.MinVolumeSize+s.extraBytes, s.extraJournalBytes),
	}
	t.holds = t.keys.blank()
	if s.filled {
		must(tb, with(t.disk, t.options(), func(e *untorn.Engine) (err error) {
			t.holds, err = t.keys.fill(e, t.rand, s.sizes)
			return err
		}))
	}
	if s.room > 0 {
		must(tb, with(t.disk, t.options(), func(e *untorn.Engine) (err error) {
			t.keys.ballast, err = loadBallast(e, s.room)
			return err
		}))
	}
	return t
}

func (t *trial) options() untorn.Options {
	opts := t.rig.options()
	opts.IndexBytes, opts.CacheBytes = t.indexBytes, cmp.Or(t.cacheBytes, opts.CacheBytes)
	return opts
}

func (t *trial) workload() *workload {
	return &workload{shape: t.shape, keyspace: t.keys, history: &history{initial: t.holds}}
}

// live opens the volume, works on it and closes it, and checks each cut taken
// meanwhile. One of them becomes the disk of the next life.
func (t *trial) live() error {
	if !t.lied {
		t.disk.Guard()
	}
	w := t.workload()
	cuts, err := cutter{skip: t.skip, kills: 0.1, now: w.now}.during(t.disk, t.rand.Uint64(), func() error {
		return t.calmly(t.disk, t.options(), func(e *untorn.Engine) error {
			w.e = e
			err := w.run(t.rand.Uint64())
			s := e.Stats()
			t.checkpoints, t.moves = t.checkpoints+s.Checkpoints-1, t.moves+s.Moves // Open makes one.
			t.refusals, t.tally.backups = t.refusals+int(s.RefusedFull), t.tally.backups+len(w.copies)
			return err
		}, func(e *untorn.Engine) error { return e.Delete(calmKey) })
	})
	if err != nil {
		return fmt.Errorf("with the power on: %w", err)
	}
	cuts = append(cuts, cut{disk: t.disk.Crash(t.rand.Uint64()), where: "a power cut after Close", from: w.now(), to: w.now()})
	heir := t.rand.IntN(len(cuts))
	for i, c := range cuts {
		before := c.disk.Kill(0) // A copy: nothing is in flight.
		found, err := t.check(c, func(s state) error { return w.allows(s, c.from, c.to) }, t.again)
		cuts[i].disk = nil
		if err != nil {
			return fmt.Errorf("after %s: %w", c.where, err)
		}
		if i == heir {
			t.disk, t.holds = before, found
			before.Settle() // What was found after a kill is there for good only now.
		}
	}
	return nil
}

// check recovers a cut and returns what it holds. With the chance again, and always
// after a kill, it cuts the power once more, during recovery and after it.
func (t *trial) check(c cut, allowed func(state) error, again float64) (found state, err error) {
	t.states++
	if hasRuns(c.disk) {
		t.withRuns++
	}
	var second []cut
	visit := func(e *untorn.Engine) error {
		if e.Stats().Unsettled > 0 {
			t.unsettled++
		}
		found, err = t.keys.read(e)
		if err != nil {
			return err
		}
		if c.killed {
			second = append(second, cut{disk: c.disk.Crash(t.rand.Uint64()), where: "a power cut once it had been read"})
		}
		return errors.Join(allowed(found), verify(e))
	}
	opts := t.options()
	opts.ReadOnly = t.rand.IntN(16) == 0 || c.killed && t.rand.IntN(2) == 0
	if c.killed {
		t.kills++
	}
	if !t.lied && t.rand.IntN(4) == 0 {
		c.disk.Guard() // It costs a walk of the index.
	}
	var during []cut
	var last func(*untorn.Engine) error
	reopen := func() error { return inNoTime(t.test, func() error { return t.calmly(c.disk, opts, visit, last) }) }
	if t.rand.Float64() < again {
		during, err = cutter{}.during(c.disk, t.rand.Uint64(), reopen)
	} else {
		if t.room > 0 {
			last = deleteEverything
		}
		err = reopen()
	}
	if err != nil {
		return nil, err
	}
	for i, next := range slices.Concat(second, during) {
		judge := exactly(found)
		if c.killed && i >= len(second) {
			judge = allowed // Until recovery has flushed, what the kill left may still be lost.
		}
		t.secondCuts++
		if _, err := t.check(next, judge, min(again, 0.005)); err != nil {
			return nil, fmt.Errorf("and %s: %w", next.where, err)
		}
	}
	return found, nil
}

func exactly(want state) func(state) error {
	return func(got state) error {
		if !got.equal(want) {
			return fmt.Errorf("%w: it has changed: %s", errLost, differences(slices.Concat(got...), slices.Concat(want...)))
		}
		return nil
	}
}
