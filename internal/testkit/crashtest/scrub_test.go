package crashtest

import (
	"bytes"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// writesZeros says that a request is one with which a scrub erases.
func writesZeros(op simdisk.Op) bool {
	return op.Kind == simdisk.Write && len(op.Data) > 0 && bytes.Count(op.Data, []byte{0}) == len(op.Data)
}

// The power is cut at every superblock write, at every write of zeros, and at random in between. The
// disk's guard objects to zeros that cover anything which a recovery needs.
func TestCrashWhileScrubbingUnderWriters(t *testing.T) {
	for name, s := range map[string]shape{"roomy": longRun, "full": moverRun, "runs": blindRun} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			seed := testenv.Seed(t)
			for round := range rounds(1) {
				rng := rand.New(rand.NewPCG(seed, round))
				s := s.varied(rng)
				s.extraBytes %= 4 * mib
				s.ops, s.indexBytes = 30, 16*s.indexBytes
				tr := newTrial(t, harshRigs[rng.IntN(2)], s, rng.Uint64())
				tr.skip = 1
				must(t, tr.live()) // This leaves something to erase.

				var zeros atomic.Int64
				cutter := cutter{skip: 0.97, keen: func(op simdisk.Op) bool {
					return inHeader(op) || writesZeros(op) && zeros.Add(1) > 0
				}}
				_, _, err := tr.beside(tr.options(), cutter, func(w *workload) error {
					return w.e.Scrub(t.Context(), untorn.ScrubOptions{})
				})
				if err != nil || zeros.Load() == 0 {
					t.Fatalf("%v, %+v, with %d writes of zeros: %v", tr.rig, s, zeros.Load()/2, err)
				}
			}
		})
	}
}
