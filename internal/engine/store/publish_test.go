package store_test

import (
	"testing"

	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/testkit/storetest"
	"github.com/untorn-kv/untorn/journal"
)

// The pipeline would otherwise ask for another checkpoint at once, or even make writers wait for one.
func TestACommitAfterACheckpointDoesNotReportTheSavedChangesAsDirty(t *testing.T) {
	r := storetest.New(t, store.Options{IndexBytes: 1 << 20})
	var writes []commit.Write
	for n := range modelKeys {
		writes = append(writes, commit.Put(key(n), nil))
	}
	r.Commit(writes...)
	before := r.Store.State.Dirty()
	r.Checkpoint()
	seq := r.Store.LatestSeq()
	if after := r.Store.Publish(&store.Commit{ID: 2, Commit: journal.Commit{Seq: seq + 1, Confirmed: seq}}); before == 0 || after != 0 {
		t.Errorf("%d%% were dirty before the checkpoint, and %d%% after it", before, after)
	}
}
