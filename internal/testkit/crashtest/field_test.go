package crashtest

// Each test here is a way in which another engine has failed its users.

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

var tinyRun = shape{writers: 2, keys: 4, ops: 8, keyBytes: 3000, sizes: mixedSizes, batchLimit: 4}

// etcd-io/bbolt 537: a panic at start after a power cut.
func TestOpensAfterACutAtEveryRequest(t *testing.T) {
	eachRig(t, safeRigs, func(t *testing.T, r rig, seed uint64) {
		must(t, newTrial(t, r, tinyRun, seed).live())
	})
}

// cockroachdb/cockroach 68319: a second crash turned a torn tail into corruption.
func TestOpensAfterACutAtEveryRequestOfRecovery(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		tr := newTrial(t, r, tinyRun, seed)
		tr.again = 1
		must(t, tr.live())
		if tr.secondCuts == 0 {
			t.Error("no recovery was cut")
		}
	})
}

// cockroachdb/pebble 567: leftovers in a reused log replayed.
func TestLeftoversInTheJournalStayDead(t *testing.T) {
	// writeOn fills the gap before the leftovers with one commit.
	writeOn := func(r rig, disk *simdisk.Disk, seed uint64, before model) error {
		after := maps.Clone(before)
		after["new"] = "value"
		cuts, err := cutter{}.during(disk, seed, func() error {
			return with(disk, r.options(), model{"new": "value"}.store)
		})
		for _, c := range cuts {
			err = errors.Join(err, with(c.disk, r.options(), oneOf(before, after)))
		}
		return err
	}
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		// The second number of keys takes the journal round and round.
		for _, keys := range []int{3, 1500} {
			held := sample("held", keys, 8)
			disk := r.format(t, seed)
			disk = r.crashAfter(t, disk, held.store)
			disk = r.crashAfter(t, disk, func(e *untorn.Engine) error { return e.Delete([]byte("missing")) })
			// Two commits were in flight, and only the second landed.
			forge(t, disk, 1, deleteAll, nil)
			must(t, writeOn(r, disk, seed, held))
		}

		// A new format starts the same generation and numbers again, and here its zeros are lost.
		disk := r.crashAfter(t, r.format(t, seed), sample("old", 100, 0).store)
		ring := disk.Peek(superblock.JournalStart*blockdev.BlockSize, int(formatOptions.JournalSize))
		must(t, at(disk, func(path string) error {
			return untorn.Format(t.Context(), path, untorn.FormatOptions{JournalSize: formatOptions.JournalSize, Force: true})
		}))
		disk.Poke(superblock.JournalStart*blockdev.BlockSize, ring)
		must(t, writeOn(r, disk, seed, model{}))
	})
}

// Aerospike: deleted records came back after a restart. Here keys are deleted and
// overwritten at the worst moment, while the mover is reading their values.
func TestDeletedKeysStayGoneAfterAMove(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		disk, held := r.format(t, seed), sample("", 4000, 900)
		must(t, with(disk, r.options(), held.store))
		var thin, race untorn.Batch
		for i, key := range slices.Sorted(maps.Keys(held)) {
			switch {
			case i%8 > 0:
				thin.Delete([]byte(key))
				delete(held, key)
			case i%24 == 0:
				race.Delete([]byte(key))
				delete(held, key)
			case i%24 == 8:
				race.Put([]byte(key), []byte("newer"))
				held[key] = "newer"
			}
		}
		disk.Guard()
		must(t, with(disk, r.options(), func(e *untorn.Engine) error {
			reading, resume := holdNextRead(t, disk, e)
			defer resume()
			must(t, e.Apply(&thin))
			await(t, "the mover's first read", reading)
			must(t, e.Apply(&race))
			cuts, err := cutter{}.during(disk, seed, func() error {
				resume()
				await(t, "a move", func() bool { return e.Stats().Moves > 0 })
				return oneOf(held)(e)
			})
			for _, c := range cuts {
				err = errors.Join(err, with(c.disk, r.options(), oneOf(held)))
			}
			return err
		}))
	})
}

// holdNextRead loads the whole index, then stalls the next read, which is of a value.
func holdNextRead(t *testing.T, disk *simdisk.Disk, e *untorn.Engine) (reading func() bool, resume func()) {
	t.Helper()
	must(t, readIndex(e))
	next, resumed := disk.Counts().Reads+1, make(chan struct{})
	disk.Intercept(func(op simdisk.Op) simdisk.Fault {
		if op.Kind == simdisk.Read && op.N == next {
			<-resumed
		}
		return simdisk.Fault{}
	})
	return func() bool { return disk.Counts().Reads >= next }, sync.OnceFunc(func() { close(resumed) })
}

// rook/rook 9885: a full store could not start.
func TestAFullVolumeOpensAndEmpties(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		// Keys that share nothing make the index, and so each checkpoint, large.
		key := func(n int) []byte { return fmt.Appendf(nil, "%s%d", noise[n*8:][:500], n) }
		keys := 0
		disk := r.format(t, seed)
		disk.Guard()
		disk = r.crashAfter(t, disk, func(e *untorn.Engine) error {
			for _, size := range []int{40000, 3000, 0} {
				var err error
				for ; err == nil; keys++ {
					err = e.Put(key(keys), ballastValue[:size])
				}
				keys--
				if !errors.Is(err, untorn.ErrFull) {
					return err
				}
			}
			return nil
		})
		for n := range 4 {
			disk.Guard()
			disk = r.crashAfter(t, disk, func(e *untorn.Engine) (err error) {
				if got, want := e.Stats().Keys, keys-keys*n/4; got != int64(want) {
					return fmt.Errorf("%d keys are left, want %d", got, want)
				}
				for i := keys * n / 4; i < keys*(n+1)/4 && err == nil; i++ {
					err = e.Delete(key(i))
				}
				return errors.Join(err, verify(e))
			})
		}
		must(t, with(disk, r.options(), func(e *untorn.Engine) error { return errors.Join(oneOf(model{})(e), deleteEverything(e)) }))
	})
}
