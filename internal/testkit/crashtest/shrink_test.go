package crashtest

import (
	"errors"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
)

var shrinkingRun = shape{writers: 3, keys: 40, ops: 120, keyBytes: 300, sizes: []int{20, 600, 5000, 20000}, batchLimit: 4, filled: true}

// spread grows a volume to 72 MiB, which moves its journal past the middle and gives its space map a second
// sheet. It leaves a few values of ballast from one end to the other, and returns their count.
func spread(t *testing.T, e *untorn.Engine) (ballast int, err error) {
	const all, oneIn = 440, 40
	for _, size := range []int64{44 * mib, 72 * mib} {
		err = errors.Join(err, e.Grow(t.Context(), untorn.GrowOptions{Size: size}))
	}
	var puts, deletes untorn.Batch
	for n := range all {
		puts.Put(ballastKey(n), ballastValue)
		if n%oneIn != oneIn-1 {
			deletes.Delete(ballastKey(n))
		}
	}
	return all / oneIn, errors.Join(err, e.Apply(&puts), e.Apply(&deletes))
}

func (t *trial) spread() {
	must(t.test, with(t.disk, t.options(), func(e *untorn.Engine) (err error) {
		t.keys.ballast, err = spread(t.test, e)
		return err
	}))
}

// A flush comes before and after the truncation, so these are the cuts around it and at every superblock write.
func shrinkStep(disk *simdisk.Disk) func(simdisk.Op) bool {
	size := disk.Size()
	return func(op simdisk.Op) bool {
		truncated := op.Kind == simdisk.Flush && disk.Size() != size
		if truncated && op.Done {
			size = disk.Size()
		}
		return truncated || inHeader(op)
	}
}

func TestCrashWhileAFileShrinksUnderWriters(t *testing.T) {
	for name, run := range map[string]shape{"flat": shrinkingRun, "with runs": tiersRun.withIndexBudget()} {
		t.Run(name, func(t *testing.T) {
			eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
				t.Parallel()
				for round := range rounds(1) {
					tr, watcher := newTrial(t, r, run, seed+round), &moveWatcher{seen: map[[2]uint64]bool{}}
					tr.onFile()
					tr.spread()
					tr.disk.Intercept(watcher.intercept)
					cuts, s, err := tr.beside(tr.options(), cutter{skip: 0.99, keen: shrinkStep(tr.disk)}, func(w *workload) error {
						return w.e.Shrink(t.Context(), untorn.ShrinkOptions{Size: 24 * mib})
					})
					must(t, err)
					if s.Space.Total != 24*mib || tr.disk.Size() != 24*mib || s.RefusedFull > 0 {
						t.Fatalf("the file has %d bytes and its volume %d, with %d writes refused", tr.disk.Size(), s.Space.Total, s.RefusedFull)
					}
					checkTruncationIsFinished(t, tr, cuts)
				}
			})
		})
	}
}

// checkTruncationIsFinished opens the cuts that have the new size in a file of the old one.
func checkTruncationIsFinished(t *testing.T, tr *trial, cuts []cut) {
	cuts = slices.DeleteFunc(cuts, func(c cut) bool { return c.disk.Size() == sizeOf(t, c.disk) })
	if len(cuts) == 0 {
		t.Fatal("no cut falls between the new size and the truncation")
	}
	for _, c := range cuts {
		must(t, with(c.disk, tr.options(), func(*untorn.Engine) error { return nil }))
		if file, volume := c.disk.Size(), sizeOf(t, c.disk); file != volume {
			t.Fatalf("after %s and an Open, a file of %d bytes has a volume of %d", c.where, file, volume)
		}
	}
}

func TestCrashWhileADeviceShrinksAndGrowsAgain(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		t.Parallel()
		for round := range rounds(1) {
			tr := newTrial(t, r, shrinkingRun, seed+round)
			tr.disk.SetSize(72 * mib)
			tr.spread()
			cuts, _, err := tr.beside(tr.options(), cutter{skip: 0.995, keen: inHeader}, func(w *workload) error {
				return errors.Join(
					w.e.Shrink(t.Context(), untorn.ShrinkOptions{Size: 21*mib + 4096}), w.e.Grow(t.Context(), untorn.GrowOptions{Size: 48 * mib}))
			})
			must(t, err)
			// Whatever size a cut has left, nothing past it is needed, and another shrink works.
			for range 4 {
				c := cuts[tr.rand.IntN(len(cuts))]
				disk := c.disk.Kill(0)
				disk.SetSize(sizeOf(t, disk))
				must(t, with(disk, tr.options(), func(e *untorn.Engine) error {
					return errors.Join(verify(e), e.Shrink(t.Context(), untorn.ShrinkOptions{Size: 20 * mib}), verify(e))
				}))
			}
		}
	})
}

func TestFailRequestsOfAShrink(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		t.Parallel()
		tr := newTrial(t, r, shrinkingRun, seed)
		tr.onFile()
		tr.spread()
		for _, kind := range []simdisk.Kind{simdisk.Write, simdisk.Flush} {
			// Each run fails a share of the requests, and the seed says which.
			for n, fired := 1+tr.rand.IntN(6), true; fired; n += 1 + tr.rand.IntN(12) {
				disk := tr.disk.Kill(seed)
				disk.Guard()
				_ = with(disk, tr.options(), func(e *untorn.Engine) error { // Close reports the failure again.
					hasFired := disk.Inject(kind, n, simdisk.Fault{Fail: true, DropCache: true})
					err := e.Shrink(t.Context(), untorn.ShrinkOptions{Size: 24 * mib})
					disk.Intercept(nil)
					if fired = hasFired(); err != nil && (!fired || !errors.Is(err, untorn.ErrFailed) && !errors.Is(err, simdisk.ErrInjected)) {
						t.Errorf("with a failure of %v %d, Shrink returns %v", kind, n, err)
					}
					return nil
				})
				_, err := tr.check(cut{disk: disk.Crash(seed)}, func(s state) error { return tr.workload().allows(s, 0, 0) }, 0)
				if err != nil {
					t.Fatalf("after a failure of %v %d: %v", kind, n, err)
				}
			}
		}
	})
}
