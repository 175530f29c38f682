package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/admin"
	"github.com/untorn-kv/untorn/raftstore"
)

const volumeName, socketName = "data.untorn", "admin.sock"

// snapshotInterval is how often a node checks whether it needs a snapshot.
const snapshotInterval = 250 * time.Millisecond

type nodeConfig struct {
	member
	bootstrap     string
	volumeMiB     int64
	maxVolumeMiB  int64
	snapshotEvery uint64
}

// runNode serves until ctx ends, or the state machine halts.
func runNode(ctx context.Context, c nodeConfig) (err error) {
	founders, err := c.validate()
	if err != nil {
		return err
	}
	logger := hclog.New(&hclog.LoggerOptions{Name: c.httpAddress, Level: hclog.Warn})
	// The ports come first, so that one in use leaves no volume behind.
	listener, err := net.Listen("tcp", c.httpAddress)
	if err != nil {
		return fmt.Errorf("-http: %w", err)
	}
	defer func() { _ = listener.Close() }() // the server may have closed it
	transport, err := raft.NewTCPTransportWithLogger(c.raftAddress, nil, 3, 10*time.Second, logger)
	if err != nil {
		return fmt.Errorf("-raft: %w", err)
	}
	defer func() { err = errors.Join(err, transport.Close()) }()

	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	engine, err := untorn.Open(filepath.Join(c.dir, volumeName), untorn.Options{Size: c.volumeMiB << 20, MaxSize: c.maxVolumeMiB << 20})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, engine.Close()) }()
	// The socket is read-only, because a put through it would go around raft.
	commands, err := admin.ListenReadOnly(engine, filepath.Join(c.dir, socketName))
	if err == nil {
		defer func() { err = errors.Join(err, commands.Close()) }()
	} else {
		logger.Warn("going on without an admin socket", "error", err)
	}
	state, err := openMachine(engine)
	if err != nil {
		return err
	}
	node, err := startRaft(c, state, transport, logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Shutdown().Error()) }()
	if founders != nil {
		err := node.BootstrapCluster(raft.Configuration{Servers: founders}).Error()
		if err != nil && !errors.Is(err, raft.ErrCantBootstrap) { // which means that it exists
			return err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(state.halted, cancel)
	go trimLogWhenLow(ctx, node, engine, logger)
	err = serve(ctx, listener, api{node, state, &putLimit{engine: engine}}.handler())
	return errors.Join(err, context.Cause(state.halted))
}

// validate returns the members that -bootstrap names.
func (c nodeConfig) validate() (founders []raft.Server, err error) {
	if c.volumeMiB < untorn.MinVolumeSize>>20 || c.volumeMiB > math.MaxInt64>>20 {
		return nil, fmt.Errorf("-size %d is not a volume's size in MiB: the least is %d", c.volumeMiB, untorn.MinVolumeSize>>20)
	}
	if c.maxVolumeMiB != 0 && c.maxVolumeMiB < c.volumeMiB || c.maxVolumeMiB > math.MaxInt64>>20 {
		return nil, fmt.Errorf("-max-size %d is not a limit in MiB for a volume of -size %d", c.maxVolumeMiB, c.volumeMiB)
	}
	if c.bootstrap == "" {
		return nil, nil
	}
	for _, pair := range strings.Split(c.bootstrap, ",") {
		name, address, _ := strings.Cut(strings.TrimSpace(pair), "=")
		if err := errors.Join(checkAddress(name), checkAddress(address)); err != nil {
			return nil, fmt.Errorf("-bootstrap: %q is not HTTP=RAFT, as in 127.0.0.1:7001=127.0.0.1:7004", pair)
		}
		founders = append(founders, raft.Server{ID: raft.ServerID(name), Address: raft.ServerAddress(address)})
	}
	return founders, nil
}

func checkAddress(address string) error {
	_, _, err := net.SplitHostPort(address)
	return err
}

func startRaft(c nodeConfig, state *machine, transport raft.Transport, logger hclog.Logger) (*raft.Raft, error) {
	store, err := raftstore.New(state.engine)
	if err != nil {
		return nil, err
	}
	// untorn bypasses the page cache, and raft reads each entry back at once,
	// to replicate it and to apply it.
	log, err := raft.NewLogCache(512, store)
	if err != nil {
		return nil, err
	}
	snapshots, err := openSnapshots(c.dir, logger)
	if err != nil {
		return nil, err
	}
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = raft.ServerID(c.httpAddress), logger
	config.BatchApplyCh = true // concurrent writes share an append
	config.HeartbeatTimeout, config.ElectionTimeout = 500*time.Millisecond, 500*time.Millisecond
	config.SnapshotThreshold, config.TrailingLogs = c.snapshotEvery, c.snapshotEvery
	config.SnapshotInterval = snapshotInterval
	return raft.NewRaft(config, state, log, store, snapshots, transport)
}

func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadTimeout: 30 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	slog.Info("serving", "url", "http://"+listener.Addr().String())
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
