package shrinktest

import (
	"sync"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// stall blocks the first request that matches, until release is called. reached is closed once that request has come.
func (v *volume) stall(matches func(simdisk.Op) bool) (reached <-chan struct{}, release func()) {
	came, released := make(chan struct{}), make(chan struct{})
	first := make(chan struct{}, 1)
	v.disk.Intercept(func(op simdisk.Op) simdisk.Fault {
		if matches(op) {
			select {
			case first <- struct{}{}:
				close(came)
				<-released
			default:
			}
		}
		return simdisk.Fault{}
	})
	release = sync.OnceFunc(func() { close(released) })
	v.t.Cleanup(release)
	return came, release
}

func (v *volume) wantSizeToStay(want int64) {
	v.t.Helper()
	time.Sleep(4 * patience)
	enginetest.AwaitRest(v.t, v.Engine)
	if size := v.disk.Size(); size != want {
		v.t.Errorf("the file has %d MiB, want %d", size/mib, want/mib)
	}
}

// A program that allocates its space with Grow at each start finds the size right from the second start on.
func TestAGrowToThePresentSizeKeepsThatSize(t *testing.T) {
	enginetest.ShrinkSooner(t, patience)
	v := newVolume(t, untorn.Options{})
	must(t, v.Grow(t.Context(), untorn.GrowOptions{Size: 64 * mib}))
	v.fill(0, 24, mib)
	enginetest.Close(t, v.Engine)
	v.Engine = enginetest.Open(t, v.disk.Path(), growing)
	must(t, v.Grow(t.Context(), untorn.GrowOptions{Size: 64 * mib}))
	v.thin(24, 24)
	v.wantSizeToStay(64 * mib)
}

func TestAShrinkInTheBackgroundDoesNotUndoAGrowThatOvertakesIt(t *testing.T) {
	enginetest.ShrinkSooner(t, patience)
	v := newVolume(t, untorn.Options{Size: 96 * mib})
	v.fill(0, 60, mib)
	v.thin(60, 10)
	enginetest.Close(t, v.Engine)
	moving, release := v.stall(func(op simdisk.Op) bool { return op.Kind == simdisk.Read && op.Offset > 32*mib && op.Length == mib })
	v.Engine = enginetest.Open(t, v.disk.Path(), growing)
	<-moving
	must(t, v.Grow(t.Context(), untorn.GrowOptions{Size: 100 * mib}))
	release()
	v.wantSizeToStay(100 * mib)
	v.check()
}

func TestShrinkWaitsForASlowDiscardOfTheTail(t *testing.T) {
	v := volumeOn(t, simdisk.New(t, simdisk.Config{Size: 96 * mib}), 0, untorn.Options{Discard: true})
	v.fill(0, 70, mib)
	discarding, release := v.stall(func(op simdisk.Op) bool { return op.Discard && op.Offset+op.Length > 40*mib })
	v.thin(70, 70)
	must(t, enginetest.Checkpoint(v.Engine))
	<-discarding
	time.AfterFunc(300*time.Millisecond, release)
	must(t, v.shrink(24*mib))
	v.check()
}
