package livenesstest

import (
	"errors"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// The snapshot keeps each leaf that the scrub replaces, and the volume has no room for two indexes.
func TestAScrubOfALargeIndexRestsWhileItWaitsForASnapshot(t *testing.T) {
	enginetest.LosePatience(t)
	e := enginetest.Open(t, enginetest.SimulatedVolume(t, 0).Path(), untorn.Options{})
	for n := 0; n < 9000; n += 100 {
		var b untorn.Batch
		for i := range 100 {
			b.Put(enginetest.Value(uint64(n+i), 1000), nil)
		}
		must(t, e.Apply(&b))
	}
	must(t, enginetest.Checkpoint(e))
	snapshot, err := e.Snapshot()
	must(t, err)
	done := make(chan error, 1)
	go func() { done <- e.Scrub(t.Context(), untorn.ScrubOptions{}) }()
	enginetest.Eventually(t, "the scrub's first step", func() bool { return e.Stats().Space.Reclaimable > 1<<20 })
	enginetest.AwaitRest(t, e)
	if len(done) > 0 {
		t.Fatalf("the scrub did not wait, and returned %v", <-done)
	}
	_, err = snapshot.Get(enginetest.Value(0, 1000))
	must(t, errors.Join(err, snapshot.Close()))
	must(t, <-done)
}
