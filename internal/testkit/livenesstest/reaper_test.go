package livenesstest

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// Deletes need checkpoints on such a volume. The mover, which makes those for a write that waits, itself waits for the reaper.
func TestKeysExpireOnAFullVolumeThatIsMostlyIndex(t *testing.T) {
	rng, disk := rand.New(rand.NewPCG(testenv.Seed(t), 0)), enginetest.SimulatedVolume(t, 0)
	clock := enginetest.SimulateClock(t, disk.Path())
	e := enginetest.Open(t, disk.Path(), untorn.Options{})
	stored, expiring := 0, 0
	for step := 256; step > 2; {
		var b untorn.Batch
		for i := range step {
			key := append(binary.BigEndian.AppendUint64(nil, rng.Uint64()), make([]byte, 200)...)
			if i%4 == 0 {
				b.PutUntil(key, nil, clock.In(time.Hour))
			} else {
				b.Put(key, nil)
			}
		}
		if err := e.Apply(&b); err == nil {
			stored, expiring = stored+step, expiring+step/4
		} else {
			enginetest.WantError(t, err, untorn.ErrFull)
			step /= 4
		}
	}
	clock.Pass(time.Hour)
	must(t, e.Put([]byte("large"), make([]byte, 1<<20)))
	enginetest.Reap(e)
	if got, want := enginetest.SettledStats(e).Keys, int64(stored-expiring+1); got != want {
		t.Errorf("%d keys are stored, want %d", got, want)
	}
}
