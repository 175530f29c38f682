package checkpoint

import (
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/engine/commit"
)

// A checkpoint that scans have asked for is followed by a rest this many times as long. That bounds
// what a program which alternates between scattered writes and scans makes the engine rewrite.
const restAfterFlattening = 20

// Due says to begin a checkpoint, early enough that writers can go on meanwhile.
func Due(b commit.Backlog) bool {
	return b.Unsaved && (b.Blocked || b.Used > b.Ring/2 || b.Dirty >= index.DirtyDue)
}

// late says that writers are waiting for the checkpoint under way, or soon will be.
func late(b commit.Backlog) bool {
	return b.Blocked || b.Used > b.Ring*7/8 || b.Dirty >= index.DirtyDue/2
}
