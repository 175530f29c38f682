package livenesstest

import (
	"fmt"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// Keys take the place of others so that the leaves first thin out until they merge, and then swell until
// they split. Either shape needs a larger reserve for checkpoints than the shape that filled the volume.
func TestFullVolumeKeepsItsReserveHoweverItsLeavesChange(t *testing.T) {
	for _, size := range []int{200, 500} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			e := enginetest.Open(t, enginetest.SimulatedVolume(t, 0).Path(), untorn.Options{})
			value, last := enginetest.Value(1, size), 0
			nextKey := func() []byte { last += 2; return enginetest.Numbered(last) }
			keys := fillWith(t, e, nextKey, value)
			rename := func(first, end, stride int, to func(i int) []byte) {
				t.Helper()
				for i := first; i < end; {
					var b untorn.Batch
					for ; i < end && b.Len() < 2*64; i += stride {
						b.Delete(keys[i])
						keys[i] = to(i)
						b.Put(keys[i], value)
					}
					must(t, e.Apply(&b))
				}
			}
			for quarter := range 3 {
				rename(quarter, len(keys), 4, func(int) []byte { return nextKey() })
			}
			rename(0, len(keys), 1, func(int) []byte { return nextKey() })
			// The first half of the keys goes into the gaps of the second half, in four even rounds.
			round := len(keys) / 8
			rename(0, 4*round, 1, func(i int) []byte { return enginetest.Numbered(last - 1 - 2*(i%round*4+i/round)) })
			if got := enginetest.SettledStats(e).Keys; got != int64(len(keys)) {
				t.Errorf("%d keys have become %d", len(keys), got)
			}
		})
	}
}
