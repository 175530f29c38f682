package livenesstest

import (
	"math/rand/v2"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/indextest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// From UNTORN_SCALE=4 on, the pages above one leaf take more than the usual room for a push.
func TestVolumeFullOfTheDeepestKeysStillOverwritesAndEmpties(t *testing.T) {
	rng, value := rand.New(rand.NewPCG(testenv.Seed(t), 0)), enginetest.Value(1, 100)
	e := enginetest.Open(t, enginetest.SimulatedVolume(t, int64(testenv.Scale(16))<<20).Path(), untorn.Options{})
	keys := fillWith(t, e, func() []byte { return indextest.DeepKey(nil, rng.Uint64()) }, value)
	for range 20 {
		must(t, e.Put(keys[rng.IntN(len(keys))], value))
	}
	for limit := e.Stats().MaxBatchBytes; len(keys) > 0; {
		var b untorn.Batch
		for ; len(keys) > 0 && int64(b.Size()+2*untorn.MaxKeySize) < limit; keys = keys[1:] {
			b.Delete(keys[0])
		}
		must(t, e.Apply(&b))
	}
	if got := enginetest.SettledStats(e).Keys; got != 0 {
		t.Errorf("%d keys are left", got)
	}
	must(t, e.Put([]byte("large"), make([]byte, 13<<20)))
}
