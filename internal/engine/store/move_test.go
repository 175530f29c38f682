package store_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/state"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/testkit/memdisk"
	"github.com/untorn-kv/untorn/internal/testkit/storetest"
)

// blockOf returns a value that has a block to itself.
func blockOf(b byte) []byte { return bytes.Repeat([]byte{b}, blockdev.BlockSize) }

func failReads(disk *memdisk.Disk, bad int64) {
	disk.AfterRead = func(block int64, _ []byte) error {
		if block == bad {
			return errSector
		}
		return nil
	}
}

// withSavedVictim returns a store that has loaded no index, and the block that has the
// victim's entry: that of a leaf, or of a run's chunk. It returns the victim's pointer too.
func withSavedVictim(t *testing.T, inRun bool) (r *storetest.Rig, block int64, pointer []byte) {
	r = withSavedKeys(t, 6*modelKeys, nil)
	if inRun {
		// So small a budget lets few writes through to the tree.
		r = storetest.Open(t, r.Disk.Clone(), store.Options{IndexBytes: 1})
		r.Commit(commit.Put(key(5*modelKeys), nil), commit.Put(key(0), nil), commit.Put(key(victim/2), nil), commit.Put(key(victim*3/2), nil))
	}
	r.Commit(commit.Put(key(victim), blockOf('v')))
	r.Checkpoint()
	if tiered := r.Store.Space().Pressure().Tiered; tiered != inRun {
		t.Fatalf("the index is tiered: %v", tiered)
	}
	scout := storetest.Open(t, r.Disk.Clone(), victimOptions)
	scout.Disk.AfterRead = func(last int64, _ []byte) error {
		block = last
		return nil
	}
	pointer = r.Pointer(key(victim))
	_, err := scout.Store.Stat(key(victim))
	must(t, err)
	return storetest.Open(t, r.Disk.Clone(), victimOptions), block, pointer
}

// victimOptions make the index too large for Open's checkpoint to flatten it.
var victimOptions = store.Options{IndexBytes: 1 << 20}

// reuse writes one key over and over, until that has been through all free blocks or
// has come to the block of a pointer.
func reuse(r *storetest.Rig, pointer []byte) {
	r.Confirm()
	const batch = 64
	for round := range 100 {
		var writes []commit.Write
		for n := range batch {
			writes = append(writes, commit.Put([]byte{'~', byte(n)}, blockOf(byte(round))))
		}
		r.Commit(writes...)
		for _, w := range writes {
			if r.Offset(r.Pointer(w.Key)) == r.Offset(pointer) {
				return
			}
		}
	}
}

// wantOverwriteFreesNoOtherKey also reopens the store, which then counts its blocks afresh.
func wantOverwriteFreesNoOtherKey(t *testing.T, r *storetest.Rig) {
	t.Helper()
	r = storetest.Open(t, r.Disk.Clone(), victimOptions)
	r.Commit(commit.Put(key(victim), []byte("again")))
	r.Checkpoint()
	sb, recount := r.Store.Superblock(), state.NewRecount(r.Store.Zone())
	reader := &datazone.Reader{Dev: r.Disk, Zone: r.Store.Zone(), Mishaps: &datazone.Mishaps{}}
	must(t, recount.AddCheckpoint(reader, &sb, nil, index.Visitor{Entry: recount.AddEntry, Superseded: recount.AddEntry}))
	if got, want := r.Store.Ledger().Usage(), recount.Ledger.Usage(); got != want || sb.Totals != recount.Totals {
		t.Errorf("the ledger has %d blocks and %+v, and the index reaches %d and %+v", got.Blocks, sb.Totals, want.Blocks, recount.Totals)
	}
}

func TestReplayOverABadSectorLeavesAKeyRightOrLost(t *testing.T) {
	for _, tier := range []string{"leaf", "run"} {
		for _, kind := range []string{"move", "put", "delete", "range delete"} {
			t.Run(kind+" in a "+tier, func(t *testing.T) {
				r, bad, old := withSavedVictim(t, tier == "run")
				var want []byte
				switch kind {
				case "move":
					want = blockOf('v')
					r.Commit(commit.Move(key(victim), old, want, datazone.Hash(want)))
				case "put":
					want = blockOf('w')
					r.Commit(commit.Put(key(victim), want))
				case "delete":
					r.Commit(commit.Delete(key(victim)))
				default:
					r.Commit(commit.DeleteRange(key(victim), key(victim+1)))
				}
				reuse(r, old)

				disk := r.Disk.Clone()
				failReads(disk, bad)
				r = storetest.Open(t, disk, victimOptions)
				disk.AfterRead = nil
				got, err := r.Store.Get(key(victim), nil)
				right := want == nil && errors.Is(err, fault.ErrNotFound) || want != nil && bytes.Equal(got, want)
				if !right && !errors.Is(err, fault.ErrCorrupt) || bytes.Equal(r.Pointer(key(victim)), old) {
					t.Errorf("the key has %.8q, %v, at %x, and was at %x", got, err, r.Pointer(key(victim)), old)
				}
				wantOverwriteFreesNoOtherKey(t, r)
			})
		}
	}
}

// The sector is bad while the engine runs, and reads again in replay, which makes the move.
func TestAMoveThatMeetsABadSectorKeepsBothCopies(t *testing.T) {
	r, bad, old := withSavedVictim(t, false)
	value, used := blockOf('v'), r.Store.Ledger().Usage().Blocks
	failReads(r.Disk, bad)
	r.Commit(commit.Move(key(victim), old, value, datazone.Hash(value)))
	r.Disk.AfterRead = nil
	if now := r.Store.Ledger().Usage().Blocks; now != used+1 {
		t.Errorf("%d blocks were in use, and now %d", used, now)
	}
	reuse(r, old)
	for _, r := range []*storetest.Rig{r, storetest.Open(t, r.Disk.Clone(), victimOptions)} {
		if got, err := r.Store.Get(key(victim), nil); err != nil || !bytes.Equal(got, value) {
			t.Errorf("the key has %.8q, %v", got, err)
		}
	}
}
