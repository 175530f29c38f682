package raftstore_test

import (
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/raftstore"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A cluster of one node, whose log and stable state are both in the store.
func Example() {
	dir, err := os.MkdirTemp("", "raftstore")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	engine, err := untorn.Open(filepath.Join(dir, "raft.untorn"), untorn.Options{Size: 32 << 20})
	check(err)
	store, err := raftstore.New(engine)
	check(err)

	config := raft.DefaultConfig()
	config.LocalID, config.LogOutput = "solo", io.Discard
	config.HeartbeatTimeout, config.LeaderLeaseTimeout = 50*time.Millisecond, 50*time.Millisecond
	address, transport := raft.NewInmemTransport("")
	node, err := raft.NewRaft(config, &raft.MockFSM{}, store, store, raft.NewInmemSnapshotStore(), transport)
	check(err)
	check(node.BootstrapCluster(raft.Configuration{Servers: []raft.Server{{ID: "solo", Address: address}}}).Error())
	<-node.LeaderCh()

	future := node.Apply([]byte("hello"), 0)
	check(future.Error())
	var entry raft.Log
	check(store.GetLog(future.Index(), &entry))
	fmt.Printf("%s\n", entry.Data)

	check(node.Shutdown().Error())
	check(engine.Close())
	// Output: hello
}
