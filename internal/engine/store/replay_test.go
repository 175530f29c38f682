package store_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/base/wire"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/testkit/storetest"
	"github.com/untorn-kv/untorn/journal"
)

// withSavedKeys returns a store whose checkpoint has this many keys, all with one value.
func withSavedKeys(t *testing.T, keys int, value []byte) *storetest.Rig {
	r := storetest.New(t, store.Options{})
	for first := 0; first < keys; first += modelKeys {
		var writes []commit.Write
		for n := first; n < min(first+modelKeys, keys); n++ {
			writes = append(writes, commit.Put(key(n), value))
		}
		r.Commit(writes...)
	}
	r.Checkpoint()
	return r
}

// leafOf returns a block of the saved leaf that has a key.
func leafOf(t *testing.T, r *storetest.Rig, key []byte) (last int64) {
	scout := storetest.Open(t, r.Disk.Clone(), store.Options{})
	scout.Disk.AfterRead = func(block int64, _ []byte) error {
		last = block
		return nil
	}
	_, err := scout.Store.Stat(key)
	must(t, err)
	return last
}

func TestReplayFreesAMovedValueOnceThoughItsLeafIsDamaged(t *testing.T) {
	value := bytes.Repeat([]byte{'v'}, 100)
	r := withSavedKeys(t, modelKeys, value)
	leaf := leafOf(t, r, key(victim))

	// The move has no note, so replay looks its key up, and drops it. The delete has one.
	r.Commit(commit.Move(key(victim), r.Pointer(key(victim)), value, datazone.Hash(value)))
	note := journal.Note{Seq: r.Store.Seq() + 1, Replaced: wire.AppendField(nil, r.Pointer(key(victim)))}
	r.Commit(commit.Delete(key(victim)))
	r.Notes = note.Append(nil)
	r.Confirm()

	disk := r.Disk.Clone()
	disk.Flip(leaf * blockdev.BlockSize)
	r = storetest.Open(t, disk, store.Options{})
	if _, err := r.Store.Get(key(victim), nil); !errors.Is(err, fault.ErrCorrupt) && !errors.Is(err, fault.ErrNotFound) {
		t.Errorf("the deleted key gives %v", err)
	}
	if got, err := r.Store.Get(key(0), nil); err != nil || !bytes.Equal(got, value) {
		t.Errorf("a key of another leaf has %.8q, %v", got, err)
	}
}

func TestReplayNeverCountsOnlyPartOfALargeRangeDelete(t *testing.T) {
	const keys = 1500
	r := withSavedKeys(t, keys, nil)
	leaf := leafOf(t, r, key(keys-1))
	r.Commit(commit.DeleteRange(nil, nil))

	// From the first read of the last leaf on, the device fails so many reads, and then works again.
	for outage := 1; outage <= 8; outage++ {
		disk, failed := r.Disk.Clone(), 0
		disk.AfterRead = func(block int64, _ []byte) error {
			if failed == outage || failed == 0 && block != leaf {
				return nil
			}
			failed++
			return errSector
		}
		opts := store.Options{Health: health.New(health.Serving, storetest.Quiet), Log: storetest.Quiet}
		s, err := store.Open(disk, r.Store.Superblock(), opts)
		if errors.Is(err, errSector) {
			continue
		}
		must(t, err)
		if left := s.Stats().Totals.Keys; left != 0 || failed == 0 {
			t.Errorf("after %d failed reads, %d deleted keys are still counted", failed, left)
		}
		s.Close()
	}
}
