package raftstore_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/raft"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
	"github.com/untorn-kv/untorn/raftstore"
)

// oldStore has a vote, and a log with a gap that takes several batches to copy.
func oldStore(t *testing.T) *raft.InmemStore {
	old := raft.NewInmemStore()
	must(t, old.StoreLogs(entries(append(span(5, 10), span(100, 1100)...)...)))
	must(t, old.SetUint64([]byte("CurrentTerm"), 7))
	must(t, old.Set([]byte("LastVoteCand"), []byte("n1")))
	return old
}

// A meddledLog runs meddle before it reads the entry at 1150.
type meddledLog struct {
	raft.LogStore
	meddle func() error
}

func (m meddledLog) GetLog(index uint64, log *raft.Log) error {
	if index == 1150 {
		if err := m.meddle(); err != nil {
			return err
		}
	}
	return m.LogStore.GetLog(index, log)
}

func TestUnfinishedCopyIsRefusedUntilItIsRunAgain(t *testing.T) {
	old, engine := oldStore(t), newEngine(t, untorn.MinVolumeSize)
	storeOn(t, engine) // A store that was opened and never used is still blank.
	must(t, engine.Put([]byte("!raft0"), []byte("the application's")))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, c := range []struct {
		want   string
		meddle func() error
	}{
		{"entry 1150 to copy it: bad sector", func() error { return errors.New("bad sector") }},
		{"shut raft down", func() error { return old.StoreLogs(entries(1200)) }},
		{"canceled", func() error { cancel(); return nil }},
	} {
		err := raftstore.Copy(ctx, engine, meddledLog{old, c.meddle}, old, raftstore.CopyOptions{})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Fatalf("Copy = %v, want %q", err, c.want)
		}
		if _, err := raftstore.New(engine); err == nil || !strings.Contains(err.Error(), "Copy") {
			t.Fatalf("New after an unfinished copy = %v, want the way out", err)
		}
	}
	must(t, old.DeleteRange(5, 9)) // The node has run on its old store meanwhile.
	must(t, raftstore.Copy(t.Context(), engine, old, old, raftstore.CopyOptions{}))
	if diff := cmp.Diff(look(t, old), look(t, storeOn(t, engine))); diff != "" {
		t.Errorf("(-old +copy):\n%s", diff)
	}
	_, err := engine.Get([]byte("!raft0"))
	must(t, err)
}

func TestCopyReplacesNoState(t *testing.T) {
	for _, write := range []func(stores) error{
		func(s stores) error { return s.StoreLogs(entries(1)) },
		func(s stores) error { return s.SetUint64([]byte("CurrentTerm"), 9) },
	} {
		store, engine := newStore(t)
		must(t, write(store))
		before, old := contents(t, engine), oldStore(t)
		if err := raftstore.Copy(t.Context(), engine, old, old, raftstore.CopyOptions{}); !errors.Is(err, untorn.ErrNotBlank) {
			t.Errorf("Copy = %v, want ErrNotBlank", err)
		}
		if diff := cmp.Diff(before, contents(t, engine)); diff != "" {
			t.Errorf("(-before +after):\n%s", diff)
		}
	}
}

func TestPowerCutNeverPassesPartOfACopyForAll(t *testing.T) {
	random := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	disk := simdisk.New(t, simdisk.Config{Character: simdisk.Volatile, Seed: random.Uint64()})
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{JournalSize: 256 << 10}))
	old, engine := oldStore(t), openAt(t, disk.Path())
	cuts := watchForCuts(disk, random.Uint64())
	must(t, raftstore.Copy(t.Context(), engine, old, old, raftstore.CopyOptions{}))
	disk.Watch(nil)
	enginetest.Close(t, engine)

	whole, blank := look(t, old), look(t, raft.NewInmemStore())
	for _, cut := range cuts() {
		path, detach := cut.Attach()
		engine := openAt(t, path)
		store, err := raftstore.New(engine)
		if err != nil || cmp.Equal(look(t, store), blank) {
			must(t, raftstore.Copy(t.Context(), engine, old, old, raftstore.CopyOptions{}))
		}
		if diff := cmp.Diff(whole, look(t, storeOn(t, engine))); diff != "" {
			t.Fatalf("(-old +copy):\n%s", diff)
		}
		enginetest.Close(t, engine)
		detach()
	}
}
