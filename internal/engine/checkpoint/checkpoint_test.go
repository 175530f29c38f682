package checkpoint_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/checkpoint"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/testkit/memdisk"
	"github.com/untorn-kv/untorn/internal/testkit/storetest"
)

const keys = 100

var must = storetest.Must

func key(n int) []byte { return fmt.Appendf(nil, "%03d%s", n, bytes.Repeat([]byte{'k'}, 400)) }

func putAll(r *storetest.Rig, value string) {
	var writes []commit.Write
	for n := range keys {
		writes = append(writes, commit.Put(key(n), []byte(value)))
	}
	r.Commit(writes...)
}

// wantAll recovers a copy of a disk, and reads every key.
func wantAll(t *testing.T, disk *memdisk.Disk, want string) {
	t.Helper()
	r := storetest.Open(t, disk.Clone(), store.Options{})
	for n := range keys {
		if got, err := r.Store.Get(key(n), nil); err != nil || string(got) != want {
			t.Fatalf("key %d has %q, %v; want %q", n, got, err, want)
		}
	}
}

// unsaved returns a store with one checkpoint, and changes to all of it in the journal.
func unsaved(t *testing.T) *storetest.Rig {
	r := storetest.New(t, store.Options{})
	putAll(r, "old")
	r.Checkpoint()
	putAll(r, "new")
	return r
}

func TestACheckpointNeedsNoJournal(t *testing.T) {
	r := unsaved(t)
	r.Checkpoint()
	for n := range r.Store.Superblock().JournalBlocks {
		r.Disk.SetBlock(superblock.JournalStart+n, nil)
	}
	wantAll(t, r.Disk, "new")
}

func TestEachStageIsFlushedBeforeTheNextIsWritten(t *testing.T) {
	r := unsaved(t)
	var got []string
	r.Disk.OnFlush = func() error {
		got = append(got, "flush")
		return nil
	}
	r.Disk.BeforeWrite = func(block int64) error {
		switch {
		case slices.Contains(superblock.CopyBlocks[:], block):
			got = append(got, "copy")
		case block < superblock.MinBlocks-1: // The last block has the third copy, which only Salvage reads.
			got = append(got, "blobs")
		}
		return nil
	}
	r.Checkpoint()
	if got, want := slices.Compact(got), []string{"blobs", "flush", "copy", "flush", "copy", "flush"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAFailureAtAnyRequestStopsWritingAndLosesNothing(t *testing.T) {
	errDevice := errors.New("the device failed")
	for victim := 1; ; victim++ {
		r, requests := unsaved(t), 0
		r.Disk.OnFlush = func() error {
			requests++
			if requests == victim {
				return errDevice
			}
			return nil
		}
		r.Disk.BeforeWrite = func(int64) error { return r.Disk.OnFlush() }
		err := r.Checkpoints.Save(nil)
		if requests < victim {
			must(t, err)
			return
		}
		if !errors.Is(err, errDevice) || !errors.Is(r.Health.Admit(), fault.ErrFailed) {
			t.Fatalf("request %d failed, Save returns %v, and a write %v", victim, err, r.Health.Admit())
		}
		sent := requests
		if err := r.Checkpoints.Save(nil); !errors.Is(err, errDevice) || requests > sent {
			t.Fatalf("the next Save returns %v, after %d requests", err, requests-sent)
		}
		wantAll(t, r.Disk, "new")
	}
}

func TestCommitsGoOnDuringACheckpointAndAreNotPartOfIt(t *testing.T) {
	r := unsaved(t)
	seq := r.Store.Seq()
	r.Disk.BeforeWrite = func(int64) error {
		r.Disk.BeforeWrite = nil
		putAll(r, "newest")
		r.Confirm()
		return nil
	}
	r.Checkpoint()
	if got := r.Store.Superblock().JournalSeq; got != seq+1 {
		t.Errorf("the checkpoint is followed by journal block %d, want %d", got, seq+1)
	}
	wantAll(t, r.Disk, "newest")
}

func TestRewritingTheSameKeysTakesNoMoreSpace(t *testing.T) {
	r := storetest.New(t, store.Options{})
	var most int64
	for lap := range 60 {
		putAll(r, "value")
		r.Checkpoint()
		s := r.Store.Space().Stats()
		if lap < 30 {
			most = max(most, s.Index)
		}
		if s.Unaccounted != 0 || s.Index > most {
			t.Fatalf("lap %d ends with %+v, and the index took at most %d bytes before", lap, s, most)
		}
	}
}

// An eagerJournal asks for a checkpoint when the test does, and hands over what it is told of each.
type eagerJournal struct {
	storetest.NoJournal
	wanted  chan struct{}
	backlog chan commit.Backlog
	saved   chan [2]uint64
}

func (j eagerJournal) CheckpointWanted() <-chan struct{}       { return j.wanted }
func (j eagerJournal) Backlog() commit.Backlog                 { return <-j.backlog }
func (j eagerJournal) Checkpointed(epoch, seq uint64, _ int64) { j.saved <- [2]uint64{epoch, seq} }

func TestOneIsMadeUnaskedOnlyWhenItIsDue(t *testing.T) {
	r := unsaved(t)
	want := [2]uint64{r.Store.Superblock().Epoch + 1, r.Store.Seq()}
	j := eagerJournal{wanted: make(chan struct{}), backlog: make(chan commit.Backlog), saved: make(chan [2]uint64, 3)}
	c := checkpoint.New(r.Health, r.Disk, r.Store, j)
	c.Start()
	for _, used := range []int64{1, 60, 1} {
		j.wanted <- struct{}{}
		j.backlog <- commit.Backlog{Unsaved: true, Used: used, Ring: 64}
	}
	c.Stop()
	if len(j.saved) != 1 {
		t.Fatalf("%d checkpoints were made, want 1", len(j.saved))
	}
	if got := <-j.saved; got != want {
		t.Errorf("the journal is told of the epoch and block %v, want %v", got, want)
	}
}
