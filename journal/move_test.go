package journal

import (
	"errors"
	"reflect"
	"testing"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/testkit/memdisk"
)

func TestAMovedLogReplaysAsTheOldOneWould(t *testing.T) {
	moves := 0
	for name, c := range recoveryCases {
		for _, length := range []int64{8, 9, 11, 300} {
			l := standardLog(t)
			small := l.disk
			l.disk = memdisk.New(400)
			for n := range small.Size() / blockSize {
				l.disk.SetBlock(n, small.Block(n))
			}
			var before, after []Commit
			r := l.replay(&before)
			c.spoil(l, r)
			end, err := r.Run(l.disk)

			to := l.ring
			to.Start, to.Blocks = 50, length
			if moveErr := r.MoveTo(l.disk, to); moveErr != nil {
				if err == nil {
					t.Errorf("%s: it replays, and does not move: %v", name, moveErr)
				}
				continue
			}
			moves++
			r.Ring, r.Apply = to, l.replay(&after).Apply
			movedEnd, movedErr := r.Run(l.disk)
			if movedEnd != end || !reflect.DeepEqual(before, after) || errors.Is(err, fault.ErrCorrupt) != errors.Is(movedErr, fault.ErrCorrupt) {
				t.Errorf("%s, in %d blocks: got %v to %+v, %v; want %v to %+v, %v", name, length, numbers(after), movedEnd, movedErr, numbers(before), end, err)
			}
			if found, err := Discover(l.disk, to.Start, length); len(before) > 0 && (err != nil || found.Ring != to) {
				t.Errorf("%s: the moved blocks describe %+v, %v", name, found.Ring, err)
			}
		}
	}
	if moves == 0 {
		t.Error("nothing was moved")
	}
}
