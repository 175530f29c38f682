package crashtest

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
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

// fill gives every key a value, so that the index is large from the start.
func (ks *keyspace) fill(e *untorn.Engine, r *rand.Rand, sizes []int) (state, error) {
	s := ks.blank()
	var last untorn.Pending
	for row, keys := range ks.keys[:len(ks.keys)-1] {
		for i, key := range keys {
			s[row][i] = newValue(r, 8+r.IntN(sizes[r.IntN(len(sizes))]))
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
