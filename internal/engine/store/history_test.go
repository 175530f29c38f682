package store

import (
	"math/rand/v2"
	"testing"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

func TestHistoryGivesTheFirstChangeAfterEachCommit(t *testing.T) {
	rng := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	var h history
	var all []superseded
	oldest := uint64(0)
	for commit := uint64(1); commit <= 300; commit++ {
		var entries []superseded
		for i := range rng.IntN(4) {
			entries = append(entries, superseded{commit: commit, key: string(rune('a' + rng.IntN(6))), pointer: []byte{byte(i)}})
		}
		h.add(entries)
		all = append(all, entries...)
		if rng.IntN(8) == 0 {
			oldest += rng.Uint64N(commit - oldest + 1)
			h.dropUpTo(oldest)
		}
		since := oldest + rng.Uint64N(commit-oldest+1)
		want := map[string]superseded{}
		for _, e := range all {
			if _, seen := want[e.key]; !seen && e.commit > since {
				want[e.key] = e
			}
		}
		for _, key := range "abcdef" {
			got, found := h.firstAfter(since, []byte{byte(key)})
			if w, changed := want[string(key)]; found != changed || got.commit != w.commit || string(got.pointer) != string(w.pointer) {
				t.Fatalf("key %c after commit %d: got %+v, want %+v", key, since, got, w)
			}
		}
		if got := h.firstsAfter(since, keyrange.Range{}); len(got) != len(want) {
			t.Fatalf("%d keys have changed after commit %d, want %d", len(got), since, len(want))
		}
	}
	h.dropUpTo(300)
	if len(h.entries) > 0 || len(h.latest) > 0 {
		t.Errorf("%d entries and %d keys are left", len(h.entries), len(h.latest))
	}
}

// A reader may see that its view is young, and ask the history only after the view
// was frozen. The entries that it would need are then gone.
func TestAViewFrozenDuringALookUpDoesNotAskTheHistory(t *testing.T) {
	var vs views
	vs.start(0, superblock.Totals{}, datazone.Zone{Blocks: 4096})
	opened := []*View{{}, {}}
	for i, v := range opened {
		commit := uint64(i + 1)
		if err := vs.add(v); err != nil {
			t.Fatal(err)
		}
		vs.beginApply(commit, commit)
		vs.keep([]superseded{{commit: commit, key: "hot"}})
		vs.endApply(superblock.Totals{}, 0)
	}
	opened[0].frozen.Store(&frozen{})
	vs.remove(opened[0], false)
	if _, _, young := vs.lookUp(opened[0], []byte("hot")); young {
		t.Error("the frozen view counts as young")
	}
	if was, changed, young := vs.lookUp(opened[1], []byte("hot")); !young || !changed || was.commit != 2 {
		t.Errorf("the young view finds %+v, changed: %v, young: %v", was, changed, young)
	}
}
