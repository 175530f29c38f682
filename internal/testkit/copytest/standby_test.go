package copytest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

var fast = untorn.StandbyOptions{Assume: enginetest.AssumeAll}

// newPair returns a primary with 1,000 numbered keys, and the path of a standby that has caught up with it.
func newPair(t *testing.T, size int64) (primary *untorn.Engine, standby string) {
	primary, standby = enginetest.OpenFast(t, size), enginetest.Path(t)
	enginetest.PutNumbered(t, primary, 1000, 1000, 0)
	must(t, enginetest.CatchUp(t, standby, primary, fast))
	return primary, standby
}

func TestStandbyFollowsAndResumes(t *testing.T) {
	primary, path := newPair(t, 0)
	enginetest.WantCopy(t, path, enginetest.AllStored(t, primary))

	changeEveryWay(t, primary, 0)
	f := enginetest.Follow(t, path, primary, fast)
	must(t, f.Reach(primary))
	changeEveryWay(t, primary, 1)
	must(t, f.Reach(primary))
	_, err := untorn.Open(path, untorn.Options{LockWait: -1})
	enginetest.WantError(t, err, untorn.ErrLocked)
	must(t, f.Stop())
	enginetest.WantCopy(t, path, enginetest.AllStored(t, primary))
}

// The primary's position is 16 bytes, which must never be mistaken for a key of the same bytes.
func TestStandbysPositionIsNoKey(t *testing.T) {
	primary, path := enginetest.OpenFast(t, 0), enginetest.Path(t)
	must(t, enginetest.CatchUp(t, path, primary, fast))
	e := enginetest.Open(t, path, untorn.Options{ReadOnly: true})
	if keys := e.Stats().Keys; keys != 0 {
		t.Errorf("the standby of an empty volume has %d keys", keys)
	}
	enginetest.Close(t, e)

	var b untorn.Batch
	now := enginetest.PositionOf(t, primary)
	for ahead := range byte(20) {
		key, err := now.MarshalBinary()
		must(t, err)
		key[8] += ahead
		b.Put(key, []byte("a value"))
	}
	must(t, primary.Apply(&b))
	must(t, enginetest.CatchUp(t, path, primary, fast))
	enginetest.WantCopy(t, path, enginetest.AllStored(t, primary))
}

func TestStandbyThatWasOnlyOpenedGoesOnFollowing(t *testing.T) {
	primary, path := newPair(t, 0)
	const life = 300 * time.Millisecond
	must(t, primary.PutUntil([]byte("soon gone"), []byte("value"), time.Now().Add(life)))
	must(t, enginetest.CatchUp(t, path, primary, fast))
	e := enginetest.Open(t, path, untorn.Options{})
	time.Sleep(2 * life) // An ordinary volume would delete the key meanwhile.
	enginetest.Close(t, e)
	changeEveryWay(t, primary, 0)
	must(t, enginetest.CatchUp(t, path, primary, fast))
	enginetest.WantCopy(t, path, enginetest.AllStored(t, primary))
}

func TestFollowingRefusesAVolumeWithKeysOfItsOwn(t *testing.T) {
	primary, standby := newPair(t, 0)
	image, err := os.ReadFile(standby)
	must(t, err)
	for name, c := range map[string]struct {
		image []byte
		write func(e *untorn.Engine) error
	}{
		"never a standby": {nil, func(e *untorn.Engine) error { return e.Put([]byte("mine"), nil) }},
		"a put":           {image, func(e *untorn.Engine) error { return e.Put([]byte("mine"), nil) }},
		"a delete":        {image, func(e *untorn.Engine) error { return e.Delete(numbered(1)) }},
		"a range delete":  {image, func(e *untorn.Engine) error { return e.DeleteRange(numbered(1), nil) }},
	} {
		t.Run(name, func(t *testing.T) {
			closed, crashed := enginetest.Path(t), enginetest.Path(t)
			must(t, os.WriteFile(closed, c.image, 0o600))
			e := enginetest.Open(t, closed, untorn.Options{})
			must(t, c.write(e))
			must(t, os.WriteFile(crashed, readFile(t, closed), 0o600)) // The write is only in its journal.
			enginetest.Close(t, e)
			for _, path := range []string{closed, crashed} {
				before := readFile(t, path)
				enginetest.WantError(t, enginetest.CatchUp(t, path, primary, untorn.StandbyOptions{Recopy: true}), untorn.ErrNotBlank, "new path")
				if !bytes.Equal(readFile(t, path), before) {
					t.Error("the refusal changed the volume")
				}
			}
		})
	}
}

func readFile(t *testing.T, path string) []byte {
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func TestStandbyOfAnotherVolumeIsReplacedOnlyOnRequest(t *testing.T) {
	primary, path := newPair(t, 0)
	for _, keys := range []int{5, 20_000} { // The second is more than a batch.
		other := enginetest.OpenFast(t, 0)
		enginetest.PutNumbered(t, other, keys, 50, 1)
		f := enginetest.Follow(t, path, other, fast)
		enginetest.WantError(t, f.Reach(other), untorn.ErrDiverged, "another volume")
		if f.Status().CaughtUp {
			t.Error("it claims to have caught up")
		}
		enginetest.WantCopy(t, path, enginetest.AllStored(t, primary))

		f = enginetest.Follow(t, path, other, untorn.StandbyOptions{Recopy: true})
		must(t, f.Await(func(s untorn.StandbyStatus) bool { return s.CaughtUp }))
		must(t, f.Stop())
		enginetest.WantCopy(t, path, enginetest.AllStored(t, other))
		primary = other
	}
}

func TestStandbyCopiesAgainOnceThePrimaryHasForgottenItsDeletes(t *testing.T) {
	primary, path := newPair(t, 0)
	full := backUp(t, primary, nil)
	changeEveryWay(t, primary, 0)
	must(t, primary.Scrub(t.Context(), untorn.ScrubOptions{}))
	since, err := untorn.BackupPosition(bytes.NewReader(full))
	must(t, err)
	_, err = primary.BackupWith(t.Context(), io.Discard, untorn.BackupOptions{Since: since})
	enginetest.WantError(t, err, untorn.ErrExpired, "too old")

	must(t, enginetest.CatchUp(t, path, primary, fast))
	enginetest.WantCopy(t, path, enginetest.AllStored(t, primary))
}

// The standby holds writes that exist nowhere else, even once the primary's position has passed its own.
func TestStandbyRefusesAPrimaryThatWasPutBack(t *testing.T) {
	primary, path := newPair(t, 0)
	older := enginetest.Path(t)
	enginetest.AwaitRest(t, primary)
	must(t, os.WriteFile(older, readFile(t, primary.Path()), 0o600))
	must(t, primary.Put([]byte("later"), nil))
	must(t, enginetest.CatchUp(t, path, primary, fast))

	putBack := enginetest.Open(t, older, untorn.Options{})
	for round := range 3 {
		enginetest.WantError(t, enginetest.CatchUp(t, path, putBack, fast), untorn.ErrDiverged)
		changeEveryWay(t, putBack, round)
	}
	// The standby's position is now too old as well, which alone would start a new copy.
	must(t, putBack.Scrub(t.Context(), untorn.ScrubOptions{}))
	enginetest.WantError(t, enginetest.CatchUp(t, path, putBack, fast), untorn.ErrDiverged)
	enginetest.WantCopy(t, path, enginetest.AllStored(t, primary))
}

// A flakyPrimary breaks each watch after some changes, and answers nothing while it is down.
type flakyPrimary struct {
	*untorn.Engine
	changes atomic.Int64
	down    atomic.Bool
}

var errUnreachable = errors.New("the network is unreachable")

func (p *flakyPrimary) Position(ctx context.Context) (untorn.Position, error) {
	if p.down.Load() {
		return untorn.Position{}, errUnreachable
	}
	return p.Engine.Position(ctx)
}

func (p *flakyPrimary) Watch(ctx context.Context, opts untorn.WatchOptions) iter.Seq2[untorn.Change, error] {
	return func(yield func(untorn.Change, error) bool) {
		left := p.changes.Load()
		for change, err := range p.Engine.Watch(ctx, opts) {
			if left--; left < 0 || p.down.Load() {
				change, err = untorn.Change{}, errUnreachable
			}
			if !yield(change, err) || err != nil {
				return
			}
		}
	}
}

func connections(n uint64) func(untorn.StandbyStatus) bool {
	return func(s untorn.StandbyStatus) bool { return s.Connections >= n }
}

func TestFirstCopyThatIsCutOffLeavesNoVolumeAndStartsAgain(t *testing.T) {
	primary, path := &flakyPrimary{Engine: enginetest.OpenFast(t, 0)}, enginetest.Path(t)
	enginetest.PutNumbered(t, primary.Engine, 5000, 1000, 0)
	primary.down.Store(true)
	enginetest.WantError(t, untorn.NewStandby(path, primary, fast).Follow(t.Context()), errUnreachable)

	primary.down.Store(false)
	primary.changes.Store(4000)
	f := enginetest.Follow(t, path, primary, fast)
	must(t, f.Await(connections(2)))
	must(t, f.Stop())
	if _, err := os.Stat(path); err == nil {
		t.Fatal("a part of the first copy is left")
	}

	f = enginetest.Follow(t, path, primary, fast)
	must(t, f.Await(connections(1)))
	must(t, primary.Delete(numbered(0)))
	primary.changes.Store(1 << 40)
	must(t, f.Reach(primary))
	must(t, f.Stop())
	enginetest.WantCopy(t, path, enginetest.AllStored(t, primary))
}

func TestLargeCatchUpThatIsCutOffIsUndone(t *testing.T) {
	engine, path := newPair(t, 64<<20)
	before, primary := enginetest.AllStored(t, engine), &flakyPrimary{Engine: engine}
	enginetest.PutNumbered(t, engine, 30_000, 1000, 1) // The standby has to grow for it, and to move its journal.
	primary.changes.Store(25_000)
	f := enginetest.Follow(t, path, primary, fast)
	must(t, f.Await(connections(2)))
	must(t, f.Stop())
	enginetest.WantCopy(t, path, before)

	primary.changes.Store(1 << 40)
	must(t, enginetest.CatchUp(t, path, primary, fast))
	enginetest.WantCopy(t, path, enginetest.AllStored(t, engine))
}

func TestStandbyWithoutRoomForBothStatesKeepsTheEarlierOne(t *testing.T) {
	for name, c := range map[string]struct{ keys, size int }{"values": {20_000, 500}, "index": {60_000, 120}} {
		t.Run(name, func(t *testing.T) {
			primary, path := enginetest.OpenFast(t, 64<<20), enginetest.Path(t)
			small := untorn.StandbyOptions{MaxSize: untorn.MinVolumeSize, Assume: enginetest.AssumeAll}
			enginetest.PutNumbered(t, primary, c.keys, c.size, 0)
			must(t, enginetest.CatchUp(t, path, primary, small))
			before := enginetest.AllStored(t, primary)
			enginetest.PutNumbered(t, primary, c.keys*3/2, c.size, 1)
			enginetest.WantError(t, enginetest.CatchUp(t, path, primary, small), untorn.ErrFull)
			enginetest.WantCopy(t, path, before)

			must(t, enginetest.CatchUp(t, path, primary, fast))
			enginetest.WantCopy(t, path, enginetest.AllStored(t, primary))
		})
	}
}

func TestLagRisesWhileThePrimaryIsAwayAndFallsAfterwards(t *testing.T) {
	engine, path := newPair(t, 0)
	primary := &flakyPrimary{Engine: engine}
	primary.changes.Store(1 << 40)
	primary.down.Store(true)
	f := enginetest.Follow(t, path, primary, fast)
	must(t, f.Await(func(s untorn.StandbyStatus) bool { return !s.Position.IsZero() }))
	if s := f.Status(); s.CaughtUp || s.Connected {
		t.Fatalf("before any answer, the status is %+v", s)
	}
	primary.down.Store(false)
	must(t, f.Await(func(s untorn.StandbyStatus) bool { return s.CaughtUp }))

	primary.down.Store(true)
	must(t, engine.Put([]byte("missed"), nil))
	missed := time.Now()
	must(t, f.Await(func(s untorn.StandbyStatus) bool { return !s.Connected }))
	time.Sleep(50 * time.Millisecond)
	if behind, s := time.Since(missed), f.Status(); s.Lag < behind {
		t.Fatalf("the standby has lacked a write for %v, and its lag is %v", behind, s.Lag)
	}
	primary.down.Store(false)
	must(t, f.Await(func(s untorn.StandbyStatus) bool { return s.Lag < time.Since(missed)/2 }))
	must(t, f.Stop())
	enginetest.WantCopy(t, path, enginetest.AllStored(t, engine))
}

func TestStandbyEndsWithAPrimaryOfItsOwnProcess(t *testing.T) {
	primary, path := newPair(t, 0)
	f := enginetest.Follow(t, path, primary, fast)
	must(t, f.Reach(primary))
	must(t, primary.Close())
	enginetest.WantError(t, f.Await(connections(2)), untorn.ErrClosed, "the primary")
}

// The status tells an operator whether the volume can be promoted, and the earlier state can be.
func TestStandbyReportsItsEarlierStateAfterANewCopyIsCutOff(t *testing.T) {
	for _, changes := range []int64{10, 19_000} { // The second is more than a batch.
		primary, path := newPair(t, 0)
		f := enginetest.Follow(t, path, primary, fast)
		must(t, f.Reach(primary))
		must(t, f.Stop())
		want := f.Status().Position

		other := &flakyPrimary{Engine: enginetest.OpenFast(t, 0)}
		enginetest.PutNumbered(t, other.Engine, 20_000, 50, 1)
		other.changes.Store(changes)
		f = enginetest.Follow(t, path, other, untorn.StandbyOptions{Recopy: true, Assume: enginetest.AssumeAll})
		must(t, f.Await(connections(1)))
		must(t, f.Stop())
		if got := f.Status().Position; got != want {
			t.Errorf("cut off after %d changes, the standby reports position %v, and holds %v", changes, got, want)
		}
		enginetest.WantCopy(t, path, enginetest.AllStored(t, primary))
	}
}

func TestFirstCopyThatDoesNotFitSaysWhereNotToDeleteKeys(t *testing.T) {
	primary, path := enginetest.OpenFast(t, 64<<20), enginetest.Path(t)
	must(t, primary.Put([]byte("large"), make([]byte, untorn.MaxValueSize)))
	err := enginetest.CatchUp(t, path, primary, untorn.StandbyOptions{MaxSize: untorn.MinVolumeSize, Assume: enginetest.AssumeAll})
	enginetest.WantError(t, err, untorn.ErrFull, "only on the primary")
	if strings.Count(err.Error(), path) != 1 {
		t.Errorf("the path is not named once: %v", err)
	}
}
