package manual

import "github.com/hashicorp/raft"

var (
	config    *raft.Config
	fsm       raft.FSM
	snapshots raft.SnapshotStore
	transport raft.Transport
	oldLog    raft.LogStore
	oldStable raft.StableStore
)
