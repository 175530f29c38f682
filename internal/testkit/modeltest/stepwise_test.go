package modeltest

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// The keys that the model never touches make the index too large for a rewrite of all of it. So
// all writes are buffered, and checkpoints have a limit.
func TestModelUnderTheStepwiseReserve(t *testing.T) {
	seed := testenv.Seed(t)
	for name, indexBytes := range map[string]int64{"resident": 0, "blind": 1 << 20} {
		t.Run(name, func(t *testing.T) {
			opts := untorn.Options{IndexBytes: indexBytes, Assume: enginetest.AssumeAll}
			m := &model{t: t, rng: rand.New(rand.NewPCG(seed, 0)), path: enginetest.Path(t), opts: opts, want: map[string][]byte{}, scattered: true}
			m.e = enginetest.Open(t, m.path, opts)
			limited := 0
			for range testenv.Scale(4) {
				for s := m.e.Stats(); s.KeyBytes < 6<<20; s = m.e.Stats() {
					var b untorn.Batch
					for range 100 {
						key := slices.Concat(m.key()[:2], enginetest.Value(m.rng.Uint64(), 3000))
						m.want[string(key)] = m.value()
						b.Put(key, m.want[string(key)])
					}
					must(t, m.e.Apply(&b))
				}
				m.scatter(1000)
				checkpoint := make(chan error, 1)
				go func() { checkpoint <- enginetest.Checkpoint(m.e) }()
				m.scatter(100)
				m.cursor(m.e, nil)
				m.read(m.e)
				m.update()
				must(t, <-checkpoint)
				if enginetest.Part[*store.Store](m.e).Space().Stepwise() {
					limited++
				}
				if m.rng.IntN(3) == 0 {
					m.reopen()
				}
			}
			m.reopen()
			m.wantEverything()
			if limited == 0 {
				t.Error("the stepwise reserve has never been in force")
			}
		})
	}
}
