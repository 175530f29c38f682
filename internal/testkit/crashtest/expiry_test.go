package crashtest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/base/clock"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/engine/expire"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// withClock is with, on a clock of the test's.
func withClock(disk *simdisk.Disk, c *enginetest.Clock, opts untorn.Options, do func(*untorn.Engine) error) error {
	return at(disk, func(path string) error {
		defer clock.Simulate(path, c)()
		e, err := untorn.Open(path, opts)
		if err != nil {
			return err
		}
		defer e.Close() // In case do ends the test.
		return errors.Join(do(e), e.Close())
	})
}

// An expiring is keys of which a third expire after an hour, a third after a year, and a third never.
type expiring struct {
	clock        *enginetest.Clock
	all, lasting model
	// shortLived has the keys that expire first, in order, and late is the expiry of those that expire last.
	shortLived []string
	late       time.Time
}

func (x *expiring) store(e *untorn.Engine, r *rand.Rand, keys int) error {
	x.all, x.lasting, x.late = model{}, model{}, x.clock.In(365*24*time.Hour)
	for range keys / 30 {
		var b untorn.Batch
		for i := range 30 {
			key := fmt.Sprintf("%016x%s", r.Uint64(), noise[:900])
			value := string(noise[r.IntN(1000):][:[]int{20, 1500, 6000}[r.IntN(3)]])
			b.PutUntil([]byte(key), []byte(value), []time.Time{x.clock.In(time.Hour), x.late, {}}[i%3])
			if x.all[key] = value; i%3 > 0 {
				x.lasting[key] = value
			}
			if i%3 == 0 {
				x.shortLived = append(x.shortLived, key)
			}
		}
		if err := e.Apply(&b); err != nil {
			return err
		}
	}
	slices.Sort(x.shortLived)
	return nil
}

// check is for a crash state in which the first few of some short-lived keys have been put again, for good.
// It then reaps, and checks that nothing else takes space.
func (x *expiring) check(e *untorn.Engine, revived []string, least, most int) error {
	want, late := maps.Clone(x.lasting), 0
	var allowed []model
	for n, key := range revived {
		if n >= least && n <= most {
			allowed = append(allowed, maps.Clone(want))
		}
		want[key] = "revived"
	}
	if most == len(revived) {
		allowed = append(allowed, want)
	}
	err := errors.Join(oneOf(allowed...)(e), enginetest.Part[*expire.Reaper](e).ReapAll(context.Background()), oneOf(allowed...)(e))
	visible := int64(0)
	for entry, listErr := range e.List(untorn.ListOptions{}) {
		if err, visible = errors.Join(err, listErr), visible+1; entry.Expires.Equal(x.late) {
			late++
		}
	}
	// An unsettled delete leaves its key in the totals.
	if s := e.Stats(); s.Keys < visible || s.Keys > visible+s.Unsettled || late != len(x.lasting)/2 {
		err = errors.Join(err, fmt.Errorf("%d keys are stored and %d visible; %d have kept their expiry, want %d", s.Keys, visible, late, len(x.lasting)/2))
	}
	return err
}

// The reaper takes several batches, beside a writer that puts expired keys again, and beside a checkpoint.
func TestCrashWhileExpiredKeysAreDeleted(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		for round := range rounds(2) {
			disk, opts, x := r.format(t, seed+round), r.options(), expiring{clock: enginetest.NewClock()}
			opts.IndexBytes = []int64{64 << 10, 0}[(seed+round)%2]
			disk.Guard()
			var revived []string
			var begun history
			var cuts []cut
			must(t, withClock(disk, x.clock, opts, func(e *untorn.Engine) (err error) {
				must(t, x.store(e, rand.New(rand.NewPCG(seed, round)), 600))
				for i := 0; i < len(x.shortLived); i += 25 {
					revived = append(revived, x.shortLived[i])
				}
				x.clock.Pass(time.Hour)
				c := cutter{skip: 0.85, kills: 0.2, now: func() tick { return tick(begun.clock.Load()) }, keen: inHeader}
				cuts, err = c.during(disk, seed+round, func() (err error) {
					var background sync.WaitGroup
					background.Go(func() { enginetest.Reap(e) })
					for _, key := range revived {
						begun.now()
						err = errors.Join(err, e.Put([]byte(key), []byte("revived")))
					}
					begun.now()
					err = errors.Join(err, enginetest.Checkpoint(e))
					background.Wait()
					return err
				})
				if reaped := int(e.Stats().ExpiredKeys); reaped < len(x.shortLived)-len(revived) {
					t.Errorf("only %d keys were deleted", reaped)
				}
				return err
			}))
			for _, c := range cuts {
				least, most := int(c.from)-1, min(int(c.to), len(revived))
				if err := withClock(c.disk, x.clock, opts, func(e *untorn.Engine) error { return x.check(e, revived, least, most) }); err != nil {
					t.Fatalf("after %s: %v", c.where, err)
				}
			}
		}
	})
}

// No superblock that is written while the clock is wrong may make the next Open trust it.
func TestCrashWhileTheClockIsYearsAhead(t *testing.T) {
	const years = 5 * 365 * 24 * time.Hour
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		disk, opts, x := r.format(t, seed), r.options(), expiring{clock: enginetest.NewClock()}
		disk.Guard()
		reap := func(e *untorn.Engine) error {
			enginetest.Reap(e)
			return nil
		}
		must(t, withClock(disk, x.clock, opts, func(e *untorn.Engine) error { return x.store(e, rand.New(rand.NewPCG(seed, 0)), 60) }))
		x.clock.Jump(years)
		cuts, err := cutter{skip: 0.5, kills: 0.2, keen: inHeader}.during(disk, seed, func() error { return withClock(disk, x.clock, opts, reap) })
		for _, c := range cuts {
			err = errors.Join(err, withClock(c.disk, x.clock, opts, reap))
		}
		x.clock.Jump(-years)
		for _, c := range cuts {
			err = errors.Join(err, withClock(c.disk, x.clock, opts, oneOf(x.all)))
		}
		must(t, err)
	})
}
