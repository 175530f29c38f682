package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/testkit/storetest"
)

// Writers that ran at full speed beside that long checkpoint would fill the journal, and wait for all the rest of it.
func TestCommitsStillYieldWhileACheckpointDropsALargeRange(t *testing.T) {
	const limit = 5 * time.Millisecond
	r := storetest.New(t, store.Options{})
	var puts []commit.Write
	for n := range 3000 {
		puts = append(puts, commit.Put(fmt.Append(nil, n), []byte("value")))
	}
	r.Commit(puts...)
	r.Commit(commit.DeleteRange(nil, nil))
	r.Store.AwaitSweeps()
	for _, want := range []bool{true, false} {
		storetest.Must(t, r.Checkpoints.Save(func(*superblock.Superblock) {
			start := time.Now()
			r.Store.YieldToSweeps(limit)
			if r.Store.Dropping() != want || want && time.Since(start) < limit {
				t.Errorf("dropping is %v, want %v, and a commit has yielded for %v", r.Store.Dropping(), want, time.Since(start))
			}
		}))
		if r.Store.Dropping() {
			t.Error("commits yield to a checkpoint that has ended")
		}
	}
}
