package crashtest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// A sightedMark is a watcher's mirror at one of its marks, and when the watcher had it.
type sightedMark struct {
	*enginetest.Mirror
	when tick
}

// watchLife runs a workload beside a watcher that resumes from a mirror, and returns the marks and the cuts.
func (t *trial) watchLife(from *enginetest.Mirror) (marks []sightedMark, cuts []cut, err error) {
	w, mirror := t.workload(), from.Clone()
	t.disk.Guard()
	cuts, err = cutter{skip: t.skip, kills: 0.2, now: w.now}.during(t.disk, t.rand.Uint64(), func() error {
		watched := make(chan error, 1)
		err := with(t.disk, t.options(), func(e *untorn.Engine) error {
			caughtUp := make(chan struct{})
			go func() {
				watched <- mirror.Follow(context.Background(), e, func() bool {
					if marks = append(marks, sightedMark{mirror.Clone(), w.now()}); len(marks) == 1 {
						close(caughtUp)
					}
					return false
				})
			}()
			select {
			case <-caughtUp:
			case err := <-watched:
				watched <- err
				return err
			}
			w.e = e
			return w.run(t.rand.Uint64())
		})
		if ended := <-watched; !errors.Is(ended, untorn.ErrClosed) {
			return ended
		}
		return err
	})
	for i := 0; i < len(marks) && err == nil; i++ {
		s := t.keys.blank()
		for key, value := range marks[i].Contents(time.Now()) {
			err = errors.Join(err, t.keys.set(s, []byte(key), []byte(value)))
		}
		if err == nil {
			err = w.allows(s, 0, marks[i].when)
		}
	}
	return marks, cuts, err
}

// resume catches a copy of a mirror up, and compares it with the volume.
func resume(e *untorn.Engine, from *enginetest.Mirror) (*enginetest.Mirror, error) {
	mirror := from.Clone()
	if err := mirror.CatchUp(e); err != nil {
		return nil, err
	}
	want, err := contents(e)
	if got := mirror.Contents(time.Now()); err == nil && !maps.Equal(got, want) {
		err = fmt.Errorf("%w: from %v, a mirror comes to %d keys that differ from the volume's %d", errLost, from.At, len(got), len(want))
	}
	return mirror, err
}

// checkMarks recovers a cut. The latest mark that a watcher had before it must resume, and so must any
// earlier one. A mark from after the cut must resume rightly or be refused, also once its version has been used again.
func (t *trial) checkMarks(c cut, marks []sightedMark) (latest *enginetest.Mirror, refused int, err error) {
	seen := 0
	for seen < len(marks) && marks[seen].when <= c.from {
		seen++
	}
	for _, readOnly := range []bool{true, false} {
		opts := t.options()
		opts.ReadOnly = readOnly
		err := with(c.disk, opts, func(e *untorn.Engine) (err error) {
			for range 3 {
				if !readOnly {
					err = errors.Join(err, e.Delete(t.keys.keys[0][0]))
				}
			}
			for _, mark := range marks[seen:min(seen+3, len(marks))] {
				if _, lateErr := resume(e, mark.Mirror); errors.Is(lateErr, untorn.ErrDiverged) {
					refused++
				} else {
					err = errors.Join(err, lateErr)
				}
			}
			for _, i := range []int{t.rand.IntN(seen), seen - 1} {
				_, resumeErr := resume(e, marks[i].Mirror)
				err = errors.Join(err, resumeErr)
			}
			t.holds, _ = t.keys.read(e)
			return errors.Join(err, verify(e))
		})
		if err != nil {
			return nil, 0, err
		}
	}
	return marks[seen-1].Mirror, refused, nil
}

func TestWatcherResumesAfterEveryCrash(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		refused := 0
		for round := range rounds(1) {
			tr := newTrial(t, r, shape{writers: 3, keys: 8, ops: 60, keyBytes: 30, sizes: mixedSizes, batchLimit: 6}, seed+round)
			tr.skip = 0.92
			var from enginetest.Mirror
			must(t, with(tr.disk, tr.options(), from.CatchUp))
			mirror := &from
			for range livesPerVolume {
				marks, cuts, err := tr.watchLife(mirror)
				must(t, err)
				marks = append([]sightedMark{{Mirror: mirror}}, marks...)
				// The last cut to be checked becomes the disk of the next life.
				tr.rand.Shuffle(len(cuts), func(i, j int) { cuts[i], cuts[j] = cuts[j], cuts[i] })
				for _, c := range append([]cut{{disk: tr.disk, where: "Close", from: never}}, cuts...) {
					latest, late, err := tr.checkMarks(c, marks)
					if err != nil {
						t.Fatalf("after %s: %v", c.where, err)
					}
					tr.disk, mirror, refused = c.disk, latest, refused+late
				}
			}
		}
		if refused == 0 {
			t.Error("no cut lost a commit that a later mark has")
		}
	})
}

// A read-only engine shows what a killed process left in the disk's cache, and a power cut then takes it.
func TestPositionOfALostCommitIsRefused(t *testing.T) {
	refused := 0
	for seed := uint64(0); seed < 40; seed += 2 {
		r := syncOnVolatile
		disk := r.format(t, seed)
		cuts, err := cutter{kills: 1}.during(disk, seed, func() error {
			return with(disk, r.options(), func(e *untorn.Engine) error { return e.Put([]byte("key"), []byte("first")) })
		})
		must(t, err)
		for _, c := range cuts {
			var mirror enginetest.Mirror
			opts := r.options()
			opts.ReadOnly = true
			crashed := c.disk.Crash(seed)
			must(t, with(c.disk, opts, mirror.CatchUp))
			must(t, with(crashed, r.options(), func(e *untorn.Engine) error {
				must(t, e.Put([]byte("other"), nil))
				_, err := resume(e, &mirror)
				if errors.Is(err, untorn.ErrDiverged) {
					refused, err = refused+1, nil
				}
				return err
			}))
		}
		if refused > 0 {
			return
		}
	}
	t.Error("no power cut took a commit that a read-only engine had shown")
}
