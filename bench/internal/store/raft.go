package store

import (
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	wal "github.com/hashicorp/raft-wal"
)

// OpenRaftBolt opens raft-boltdb. With its default options every append after
// a truncation would write the whole free list, which these spare it.
func OpenRaftBolt(c Config) (Log, error) {
	return raftboltdb.New(raftboltdb.Options{
		Path:                    filepath.Join(c.Dir, "raft.db"),
		BoltOptions:             boltOptions(),
		MsgpackUseNewTimeFormat: true,
	})
}

// OpenRaftWAL opens raft-wal with its defaults.
func OpenRaftWAL(c Config) (Log, error) {
	return wal.Open(c.Dir, wal.WithLogger(hclog.NewNullLogger()))
}
