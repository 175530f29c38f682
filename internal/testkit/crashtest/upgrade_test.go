package crashtest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/crc32"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// releasedVolumes are the files in testdata, each as a release left it. They never change.
var releasedVolumes = []struct {
	name    string
	version int
	// keys and overwritten are what testdata/make_volume.go printed, for a volume that it generated.
	// The tests of package untorn check the contents of the others.
	keys, overwritten int
}{
	{"format1", 1, 0, 0}, // killed
	{"format1-closed", 1, 400, 100},
	{"format1-full-closed", 1, 2559, 1},
	{"format1-full-killed", 1, 2559, 1},
	{"format2", 2, 0, 0}, // killed, with runs
	{"format2-closed", 2, 400, 100},
	{"format2-grown", 2, 0, 0}, // killed, with a journal that has moved
	{"format2-full", 2, 0, 0},  // closed
	{"format2-full-killed", 2, 2469, 100},
	{"format3", 3, 400, 100}, // killed
}

// generated returns what testdata/make_volume.go stored.
func generated(keys, overwritten int) model {
	m := model{}
	for n := range keys {
		fill := "a"
		if n%3 == 0 && n/3 < overwritten {
			fill = "b"
		}
		m[fmt.Sprintf("%04x%296s", n*40503&0xffff, "")] = strings.Repeat(fill, []int{20, 100, 700, 4096, 20000}[n%5])
	}
	return m
}

// released returns a disk with a volume in testdata, and what the volume holds. The disk is a
// device of exactly the volume's size, so the engine has no other space to use.
func (r rig) released(t *testing.T, name string, seed uint64) (disk *simdisk.Disk, held model) {
	image := enginetest.Unzipped(t, "../../../testdata/"+name+".volume.gz")
	disk = simdisk.New(t, simdisk.Config{Character: r.character, Size: int64(len(image)), Seed: seed})
	disk.Poke(0, image)
	readOnly := r.options()
	readOnly.ReadOnly = true
	must(t, with(disk, readOnly, func(e *untorn.Engine) (err error) {
		held, err = contents(e)
		return err
	}))
	return disk, held
}

// refusedByEarlierReleases says whether a superblock copy makes the releases of formats 1 and 2 return
// ErrVersion, which they do before they write anything. They ignore a copy whose magic or checksum
// is wrong. It spells out the bytes, so that no change to package superblock can move them unnoticed.
func refusedByEarlierReleases(disk *simdisk.Disk, block int64) bool {
	b, le := disk.Peek(block*4096, 4096), binary.LittleEndian
	valid := string(b[:8]) == "untornSB" && le.Uint32(b[4092:]) == crc32.Checksum(b[:4092], crc32.MakeTable(crc32.Castagnoli))
	return valid && le.Uint32(b[8:]) > 2 && le.Uint32(b[12:])&^0xf != 0
}

// The first writable Open upgrades a volume. The power is cut at each write and flush of that Open,
// of a delete and of the Close.
func TestCrashDuringTheUpgradeOfEachReleasedVolume(t *testing.T) {
	seed := testenv.Seed(t)
	for i, v := range releasedVolumes {
		t.Run(v.name, func(t *testing.T) {
			t.Parallel()
			r := harshRigs[(seed+uint64(i))%2]
			disk, before := r.released(t, v.name, seed)
			if v.keys > 0 && !maps.Equal(before, generated(v.keys, v.overwritten)) {
				t.Fatalf("the volume's %d keys and values are not the %d that were stored", len(before), v.keys)
			}
			if sb, err := superblockCopy(disk, 0); err != nil || sb.Version() != v.version || disk.Counts().Writes > 0 {
				t.Fatalf("a read-only Open made %d writes and left format %d, %v", disk.Counts().Writes, sb.Version(), err)
			}
			after, doomed := maps.Clone(before), slices.Min(slices.Collect(maps.Keys(before)))
			delete(after, doomed)

			disk.Guard()
			cuts, err := cutter{}.during(disk, seed, func() error {
				return with(disk, r.options(), func(e *untorn.Engine) error { return e.Delete([]byte(doomed)) })
			})
			must(t, err)
			for _, c := range cuts {
				// An earlier release opens the volume unless a copy refuses it, so until then nothing may be new.
				allowed := []model{before}
				if refusedByEarlierReleases(c.disk, 1) || refusedByEarlierReleases(c.disk, 8) {
					allowed = append(allowed, after)
				}
				if err := with(c.disk, r.options(), oneOf(allowed...)); err != nil {
					t.Fatalf("after %s on %v: %v", c.where, r, err)
				}
			}
			for _, block := range []int64{1, 8, disk.Size()/4096 - 1} {
				if !refusedByEarlierReleases(disk, block) {
					t.Errorf("an earlier release would accept the superblock copy in block %d", block)
				}
			}
			if sb, err := superblockCopy(disk, 1); err != nil || sb.Features&superblock.Written != superblock.Written {
				t.Errorf("the volume has the features %#x, %v", sb.Features, err)
			}
			must(t, with(disk, r.options(), oneOf(after)))
			must(t, with(disk, r.options(), deleteEverything))
		})
	}
}

// The second release left this volume full. The reserve for its index is smaller now, so it is filled up first.
func TestCrashWhileOverwritingAVolumeThatAnEarlierReleaseFilled(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		const batches, batchKeys = 40, 16
		disk, held := r.released(t, "format2-full", seed)
		states := []model{held}
		keys, rng := slices.Sorted(maps.Keys(states[0])), rand.New(rand.NewPCG(seed, 0))
		must(t, with(disk, r.options(), held.fillUp))
		var moves uint64
		disk.Guard()
		cuts, err := cutter{skip: 0.99, keen: endsACheckpoint}.during(disk, seed, func() error {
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
		if moves == 0 || len(cuts) == 0 {
			t.Errorf("%d moves and %d cuts", moves, len(cuts))
		}
		for _, c := range cuts {
			err = errors.Join(err, with(c.disk, r.options(), oneOf(states...)))
		}
		must(t, errors.Join(err, with(disk, r.options(), oneOf(states[len(states)-1]))))
	})
}
