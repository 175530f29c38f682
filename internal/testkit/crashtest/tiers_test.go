package crashtest

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	enginestate "github.com/untorn-kv/untorn/internal/engine/state"
)

func superblockCopy(disk *simdisk.Disk, n int) (superblock.Superblock, error) {
	return superblock.Decode(disk.Peek(superblock.CopyBlocks[n]*blockdev.BlockSize, blockdev.BlockSize))
}

// hasRuns says that a disk's checkpoint has runs above its tree.
func hasRuns(disk *simdisk.Disk) bool {
	sb, err := superblockCopy(disk, 0)
	if err != nil || len(sb.IndexRoot) == 0 {
		return false
	}
	zone := enginestate.ZoneOf(&sb)
	root, err := zone.Parse(sb.IndexRoot)
	return err == nil && disk.Peek(zone.Start*blockdev.BlockSize+root.Address(), blockdev.BlockSize)[0] == 'T'
}

// fill gives every key a small value, so that the index is large from the start.
func (ks *keyspace) fill(e *untorn.Engine, r *rand.Rand) (state, error) {
	s := ks.blank()
	var last untorn.Pending
	for row, keys := range ks.keys[:len(ks.keys)-1] {
		for i, key := range keys {
			s[row][i] = newValue(r, 8+r.IntN(100))
			last = e.PutAsync(key, s[row][i].bytes())
		}
	}
	return s, last.Wait()
}

// Its space comes back behind it, while other writes take what has come back.
func TestCrashDuringALargeRangeDelete(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		for round := range rounds(1) {
			disk, kept := r.format(t, seed+round), sample("kept", 50, 300)
			states := []model{sample("gone", 2500, 200), kept}
			maps.Copy(states[0], kept)
			for n := range 6 {
				next := maps.Clone(states[n+1])
				next[fmt.Sprint("gone0", n)] = string(noise[n:][:9000])
				states = append(states, next)
			}
			disk.Guard()
			must(t, with(disk, r.options(), states[0].store))
			cuts, err := cutter{skip: 0.5}.during(disk, seed+round, func() error {
				return with(disk, r.options(), func(e *untorn.Engine) error {
					var b untorn.Batch
					b.DeleteRange([]byte("gone"), []byte("gone~"))
					deleted := e.ApplyAsync(&b)
					for n := range 6 {
						must(t, e.Put(fmt.Append(nil, "gone0", n), noise[n:][:9000]))
					}
					if err := deleted.Wait(); err != nil || e.Stats().Keys != int64(len(kept)+6) {
						return fmt.Errorf("%d keys are counted once the delete has returned %w", e.Stats().Keys, err)
					}
					return nil
				})
			})
			for _, c := range cuts {
				err = errors.Join(err, with(c.disk, r.options(), oneOf(states...)))
			}
			must(t, errors.Join(err, with(disk, r.options(), oneOf(states[len(states)-1]))))
		}
	})
}

// released returns a disk with a volume in testdata, as an earlier release left it.
func (r rig) released(t *testing.T, name string, seed uint64) *simdisk.Disk {
	file, err := os.Open("../../../testdata/" + name)
	must(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	must(t, err)
	image, err := io.ReadAll(unzipped)
	must(t, err)
	disk := simdisk.New(t, simdisk.Config{Character: r.character, Seed: seed})
	disk.Poke(0, image)
	return disk
}

func contents(e *untorn.Engine) (model, error) {
	m := model{}
	for entry, err := range e.List(untorn.ListOptions{}) {
		var b []byte
		if err == nil {
			b, err = e.Get(entry.Key)
		}
		if err != nil {
			return nil, err
		}
		m[string(entry.Key)] = string(b)
	}
	return m, nil
}

func TestCrashDuringTheUpgradeFromFormat1(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		disk, readOnly := r.released(t, "format1.volume.gz", seed), r.options()
		readOnly.ReadOnly = true
		var before model
		must(t, with(disk, readOnly, func(e *untorn.Engine) (err error) {
			before, err = contents(e)
			return err
		}))
		if sb, err := superblockCopy(disk, 0); err != nil || sb.Version() != 1 {
			t.Fatalf("a read-only Open left format %d, %v", sb.Version(), err)
		}
		after := maps.Clone(before)
		after["small"] = "value"

		disk.Guard()
		cuts, err := cutter{}.during(disk, seed, func() error {
			return with(disk, r.options(), func(e *untorn.Engine) error { return e.Put([]byte("small"), []byte("value")) })
		})
		must(t, err)
		for _, c := range cuts {
			// The first release opens what neither copy keeps from it, so that may hold nothing new.
			allowed := []model{before}
			for n := range superblock.CopyBlocks {
				if sb, err := superblockCopy(c.disk, n); err == nil && sb.Version() == 3 {
					allowed = []model{before, after}
				}
			}
			if err := with(c.disk, r.options(), oneOf(allowed...)); err != nil {
				t.Fatalf("after %s: %v", c.where, err)
			}
		}
		if sb, err := superblockCopy(disk, 1); err != nil || sb.Features != superblock.Written {
			t.Errorf("the volume has the features %#x, %v", sb.Features, err)
		}
	})
}

// The second release left this volume full, and with less reserve than is kept now.
func TestCrashWhileOverwritingAVolumeThatLacksItsReserve(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		const batches, batchKeys = 40, 8
		disk, readOnly := r.released(t, "format2-full.volume.gz", seed), r.options()
		readOnly.ReadOnly = true
		states := make([]model, 1)
		must(t, with(disk, readOnly, func(e *untorn.Engine) (err error) {
			states[0], err = contents(e)
			return err
		}))
		keys, rng := slices.Sorted(maps.Keys(states[0])), rand.New(rand.NewPCG(seed, 0))
		var moves uint64
		disk.Guard()
		cuts, err := cutter{skip: 0.99}.during(disk, seed, func() error {
			return with(disk, r.options(), func(e *untorn.Engine) (err error) {
				for n := 0; n < batches && err == nil; n++ {
					changes := model{}
					for range batchKeys {
						key := keys[rng.IntN(len(keys))]
						changes[key] = string(noise[n:][:len(states[0][key])])
					}
					states = append(states, maps.Clone(states[n]))
					maps.Copy(states[n+1], changes)
					err = changes.store(e)
				}
				moves = e.Stats().Moves
				return err
			})
		})
		if moves == 0 || len(cuts) == 0 && !testing.Short() {
			t.Errorf("%d moves and %d cuts", moves, len(cuts))
		}
		for _, c := range cuts {
			err = errors.Join(err, with(c.disk, r.options(), oneOf(states...)))
		}
		must(t, errors.Join(err, with(disk, r.options(), oneOf(states[len(states)-1]))))
	})
}
