package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/raft"

	"github.com/untorn-kv/untorn"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openEngine(t *testing.T, dir string) *untorn.Engine {
	t.Helper()
	engine, err := untorn.Open(filepath.Join(dir, volumeName), untorn.Options{Size: 32 << 20, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() {
		if err := engine.Close(); !errors.Is(err, untorn.ErrClosed) {
			must(t, err)
		}
	})
	return engine
}

func machineOn(t *testing.T, engine *untorn.Engine) *machine {
	t.Helper()
	m, err := openMachine(engine)
	must(t, err)
	return m
}

func newMachine(t *testing.T) *machine { return machineOn(t, openEngine(t, t.TempDir())) }

func dataIn(t *testing.T, engine *untorn.Engine) map[string]string {
	t.Helper()
	data := map[string]string{}
	for entry, err := range engine.List(untorn.ListOptions{Prefix: []byte(dataPrefix)}) {
		must(t, err)
		value, err := engine.Get(entry.Key)
		must(t, err)
		data[string(entry.Key[len(dataPrefix):])] = string(value)
	}
	return data
}

// puts returns entries from first to last, each of which puts its own key.
func puts(first, last uint64, value string) (logs []*raft.Log) {
	for index := first; index <= last; index++ {
		logs = append(logs, entry(index, putCommand, fmt.Sprint("key", index), value))
	}
	return logs
}

func entry(index uint64, kind byte, key, value string) *raft.Log {
	return &raft.Log{Index: index, Data: command{kind, []byte(key), []byte(value)}.encode()}
}

// A meddler is a writer that does something before its first write.
type meddler struct {
	bytes.Buffer
	meddle func()
}

func (m *meddler) Write(p []byte) (int, error) {
	if m.Len() == 0 && m.meddle != nil {
		m.meddle()
	}
	return m.Buffer.Write(p)
}

func takeSnapshot(t *testing.T, m *machine, meddle func()) ([]byte, error) {
	t.Helper()
	s, err := m.Snapshot()
	must(t, err)
	out := &meddler{meddle: meddle}
	err = s.(snapshot).write(out)
	return out.Bytes(), err
}

func restore(m *machine, stream []byte) error {
	return m.Restore(io.NopCloser(bytes.NewReader(stream)))
}

func TestSnapshotUnderWritesConvergesOnReplay(t *testing.T) {
	leader, follower := newMachine(t), newMachine(t)
	must(t, leader.apply(puts(1, 1500, "old")))
	must(t, follower.apply([]*raft.Log{entry(1, putCommand, "stale", "x")}))
	later := []*raft.Log{
		entry(1501, putCommand, "key1", "behind the listing"), entry(1502, deleteCommand, "key999", ""),
		entry(1503, putCommand, "key998", "ahead of it"), entry(1504, putCommand, "key998", "twice"),
	}
	stream, err := takeSnapshot(t, leader, func() { must(t, leader.apply(later)) })
	must(t, err)
	must(t, restore(follower, stream))
	if applied := follower.applied.Load(); applied != 1500 {
		t.Errorf("the follower is at %d, want the snapshot's 1500", applied)
	}
	if batches := follower.engine.Stats().Batches; batches < 5 {
		t.Errorf("%d batches in all, so the restore did not stream", batches)
	}
	must(t, follower.apply(later))
	if diff := cmp.Diff(dataIn(t, leader.engine), dataIn(t, follower.engine)); diff != "" {
		t.Errorf("(-leader +follower):\n%s", diff)
	}
}

func TestRestartSkipsWhatIsAlreadyApplied(t *testing.T) {
	m := newMachine(t)
	must(t, m.apply(puts(1, 3, "old")))
	stream, err := takeSnapshot(t, m, nil)
	must(t, err)
	must(t, m.apply([]*raft.Log{entry(4, putCommand, "key1", "new")}))

	m = machineOn(t, m.engine)
	must(t, restore(m, stream))
	must(t, m.apply(puts(1, 3, "old")))
	if value, err := m.get([]byte("key1")); string(value) != "new" || m.restores.Load() != 0 {
		t.Errorf("got %q, %v after %d restores, want the newer value and none", value, err, m.restores.Load())
	}
}

func TestInterruptedRestoreBeginsAgain(t *testing.T) {
	leader, follower := newMachine(t), newMachine(t)
	must(t, leader.apply(puts(1, 1500, "value")))
	must(t, follower.apply(puts(1, 2, "value")))
	stream, err := takeSnapshot(t, leader, nil)
	must(t, err)
	for _, size := range []int{8, len(stream) / 2, len(stream) - 4, len(stream) - 1} {
		if err := restore(follower, stream[:size]); err == nil {
			t.Fatalf("restored %d bytes of %d with no error", size, len(stream))
		}
		_, snapshotErr := follower.Snapshot()
		if err := follower.apply(puts(3, 3, "value")); !errors.Is(err, errPartial) || !errors.Is(snapshotErr, errPartial) {
			t.Fatalf("on part of the data, apply = %v and Snapshot = %v", err, snapshotErr)
		}
		follower = machineOn(t, follower.engine)
	}
	must(t, restore(follower, stream))
	if diff := cmp.Diff(dataIn(t, leader.engine), dataIn(t, follower.engine)); diff != "" {
		t.Errorf("(-leader +follower):\n%s", diff)
	}
}

func TestRestoreSpoilsASnapshotInProgress(t *testing.T) {
	leader, follower := newMachine(t), newMachine(t)
	must(t, leader.apply(puts(2000, 2000, "new")))
	must(t, follower.apply(puts(1, 1500, "old")))
	stream, err := takeSnapshot(t, leader, nil)
	must(t, err)
	if _, err := takeSnapshot(t, follower, func() { must(t, restore(follower, stream)) }); err == nil {
		t.Error("a snapshot succeeded though its data was replaced under it")
	}
}
