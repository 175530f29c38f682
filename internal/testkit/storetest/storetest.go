// Package storetest runs a store on a disk in memory, with no
// pipeline. A test makes each commit and each checkpoint itself, so it knows
// exactly what is confirmed, saved and free.
package storetest

import (
	"bytes"
	"cmp"
	"log/slog"
	"testing"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/checkpoint"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/engine/view"
	"github.com/untorn-kv/untorn/internal/testkit/memdisk"
	"github.com/untorn-kv/untorn/journal"
)

// Quiet discards what is logged.
var Quiet = slog.New(slog.DiscardHandler)

// A Rig is an open store. One goroutine at a time may commit to it.
type Rig struct {
	Disk        *memdisk.Disk
	Health      *health.Health
	Store       *store.Store
	Checkpoints *checkpoint.Checkpointer
	// Notes, if set, are encoded notes for the next commit to carry.
	Notes []byte

	tb   testing.TB
	ring journal.Ring
	id   uint64
}

// Must ends the test if err is set.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// New opens an empty volume of 16 MiB.
func New(tb testing.TB, opts store.Options) *Rig {
	tb.Helper()
	disk := memdisk.New(superblock.MinBlocks)
	Must(tb, superblock.WriteLabel(disk))
	Must(tb, superblock.Write(disk, &superblock.Superblock{
		State: superblock.Ready, Clean: true, VolumeID: [16]byte{1}, Epoch: 1, JournalSeq: 1,
		Blocks: superblock.MinBlocks, JournalBlocks: 256,
	}, 0))
	return Open(tb, disk, opts)
}

// Open recovers the volume on a disk, and begins a new generation.
func Open(tb testing.TB, disk *memdisk.Disk, opts store.Options) *Rig {
	tb.Helper()
	header, err := superblock.ReadHeader(disk)
	Must(tb, err)
	sb, err := header.Newest()
	Must(tb, err)
	r := &Rig{tb: tb, Disk: disk, Health: health.New(health.Serving, Quiet), ring: sb.Ring()}
	opts.Health, opts.Log = r.Health, cmp.Or(opts.Log, Quiet)
	r.Store, err = store.Open(disk, sb, opts)
	Must(tb, err)
	tb.Cleanup(r.Store.Close)
	r.Store.Start()
	r.ring.Generation++
	r.Checkpoints = checkpoint.New(r.Health, disk, r.Store, NoJournal{})
	Must(tb, r.Checkpoints.Save(func(sb *superblock.Superblock) { sb.Generation, sb.Clean = r.ring.Generation, false }))
	return r
}

// NoJournal is a [checkpoint.Journal] that never wants a checkpoint.
type NoJournal struct{}

// CheckpointWanted never receives.
func (NoJournal) CheckpointWanted() <-chan struct{} { return nil }

// Backlog is empty.
func (NoJournal) Backlog() commit.Backlog { return commit.Backlog{} }

// Checkpointed does nothing.
func (NoJournal) Checkpointed(_, _ uint64, _ int64) {}

// Relieved does nothing.
func (NoJournal) Relieved(int64) {}

// Pacer never pauses.
func (NoJournal) Pacer(func() bool) func() { return func() {} }

// Checkpoint makes one now.
func (r *Rig) Checkpoint() {
	r.tb.Helper()
	Must(r.tb, r.Checkpoints.Save(nil))
}

// Commit stores writes, publishes them, and applies what the views allow. It confirms all commits before
// it, and comes after a checkpoint if the journal is half full.
func (r *Rig) Commit(writes ...commit.Write) {
	r.tb.Helper()
	Must(r.tb, r.TryCommit(writes...))
}

// Confirm makes the two empty commits after which all that has been freed may be reused.
func (r *Rig) Confirm() {
	r.tb.Helper()
	r.Commit()
	r.Commit()
}

// TryCommit is Commit, but returns the error of applying the commit.
func (r *Rig) TryCommit(writes ...commit.Write) error {
	r.tb.Helper()
	seq := r.Store.LatestSeq()
	if int64(seq+1-r.Store.Superblock().JournalSeq) > r.ring.Blocks/2 {
		r.Checkpoint()
	}
	r.id++
	c := &store.Commit{ID: r.id}
	defer c.Stage.Reset()
	c.Seq, c.Confirmed, c.Epoch = seq+1, seq, r.Store.Superblock().Epoch
	if r.Notes != nil {
		c.Records, r.Notes = journal.AppendNotes(nil, r.Notes), nil
	}
	reqs := r.place(c, writes)
	blocks := make([]byte, journal.BlocksFor(int64(len(c.Records)))*blockdev.BlockSize)
	Must(r.tb, r.Disk.Write(r.ring.Append(reqs, blocks, &c.Commit)))
	r.Store.Publish(c)
	r.Store.Follow(c)
	r.Store.ApplyDue()
	return r.Store.Failure()
}

// place gives the values their blocks, fills in c's records, and returns the requests that write the values.
func (r *Rig) place(c *store.Commit, writes []commit.Write) []blockdev.Request {
	r.tb.Helper()
	for _, w := range writes {
		var slot datazone.Slot
		if w.Kind.HasValue() {
			slot = c.Stage.Add(w.Value, datazone.Hash(w.Value), datazone.ClassOf(int64(len(w.Value))))
		}
		c.Slots = append(c.Slots, slot)
	}
	c.Promised.Blocks = c.Stage.Blocks()
	if c.Promised.Blocks > 0 && !r.Store.Space().TryReserve(c.Promised, space.Moving) {
		r.tb.Fatal("the test has filled its volume")
	}
	reqs := r.Store.Space().Place(&c.Stage, c.Promised, nil)
	for i, w := range writes {
		record := journal.Record{Kind: w.Kind, Key: w.Key, Arg: w.Arg}
		if w.Kind.HasValue() {
			record.Pointer = c.Stage.AppendPointer(nil, c.Slots[i])
		}
		c.Records, c.Keys = record.Append(c.Records), append(c.Keys, w.Key)
		if w.Kind == journal.DeleteRange {
			c.Ranges++
		}
	}
	return reqs
}

// Pointer returns where a key's value lies now, or nil.
func (r *Rig) Pointer(key []byte) []byte {
	r.tb.Helper()
	c := r.Store.Cursor(view.CursorOptions{})
	defer c.Close()
	if !c.Seek(keyrange.Only(key), false) {
		Must(r.tb, c.Err())
		return nil
	}
	return bytes.Clone(c.Pointer())
}

// Offset returns where on the disk the bytes of a pointer start.
func (r *Rig) Offset(pointer []byte) int64 {
	r.tb.Helper()
	p, err := r.Store.Zone().Parse(pointer)
	Must(r.tb, err)
	return r.Store.Zone().Start*blockdev.BlockSize + p.Address()
}
