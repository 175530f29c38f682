package store_test

import (
	"bytes"
	"testing"

	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/testkit/storetest"
)

// What a look ahead has learnt of a key must not outlive the commit that puts it, or the checkpoint that saves that.
func TestALookAheadLeavesTheTotalsExact(t *testing.T) {
	const saved, added = 6 * modelKeys, 80
	r := storetest.Open(t, withSavedKeys(t, saved, []byte("old")).Disk.Clone(), store.Options{IndexBytes: 1 << 20})
	for round := range 12 {
		var keys [][]byte
		var writes []commit.Write
		for n := range added {
			keys = append(keys, append(key(n*11), byte(round/3)))
			writes = append(writes, commit.Put(keys[n], []byte{byte(round)}))
		}
		stop := r.Store.Foresee(keys)
		r.Commit(writes...)
		if round%2 == 1 {
			r.Checkpoint()
			if got, want := r.Store.Superblock().Totals.Keys, int64(saved+added*(1+round/3)); got != want {
				t.Fatalf("round %d: %d keys are counted, want %d", round, got, want)
			}
		}
		stop()
		if got, err := r.Store.Get(keys[round], nil); err != nil || !bytes.Equal(got, []byte{byte(round)}) {
			t.Fatalf("round %d: a key has %q, %v", round, got, err)
		}
	}
	if !r.Store.Space().Pressure().Tiered {
		t.Error("the index has no tiers, so nothing was looked ahead for")
	}
}
