package crashtest

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// fillUp puts values of whole blocks until the volume is full, and adds them to m.
func (m model) fillUp(e *untorn.Engine) error {
	for n, size := 0, len(ballastValue); size >= blockdev.BlockSize; n++ {
		switch err := e.Put(ballastKey(n), ballastValue[:size]); {
		case err == nil:
			m[string(ballastKey(n))] = string(ballastValue[:size])
		case errors.Is(err, untorn.ErrFull):
			size /= 2
		default:
			return err
		}
	}
	return nil
}

// hasLeftover says that a disk's checkpoint has saved some of the index's buffer as it was.
func hasLeftover(disk *simdisk.Disk) (found bool) {
	_ = with(disk, untorn.Options{ReadOnly: true, Logger: enginetest.Quiet}, func(e *untorn.Engine) error {
		found = enginetest.Part[*store.Store](e).Index().Bound().LeftoverBlocks() > 0
		return nil
	})
	return found
}

// scatteredChanges returns a batch of one kind whose changes lie all over the index, and makes them in m.
func (m model) scatteredChanges(rng *rand.Rand, keys []string, kind int) *untorn.Batch {
	var b untorn.Batch
	put := map[string]bool{}
	for range []int{60, 700, 40, 3}[kind] {
		i := rng.IntN(len(keys) - 1500)
		switch key := keys[i]; kind {
		case 0:
			if old, found := m[key]; found && !put[key] {
				put[key] = true
				m[key] = string(noise[rng.IntN(1000):][:len(old)])
				b.Put([]byte(key), []byte(m[key]))
			}
		case 1:
			delete(m, key)
			b.Delete([]byte(key))
		default:
			last := i + []int{20, 1500}[kind-2]
			b.DeleteRange([]byte(key), []byte(keys[last]))
			for _, key := range keys[i:last] {
				delete(m, key)
			}
		}
	}
	return &b
}

// The index here is several times the reserve, so each checkpoint pushes only some of the changes.
func TestCrashOnAFullVolumeWhoseCheckpointsGoInSteps(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		const maxRounds = 10
		for round := uint64(0); !cutStepwiseCheckpoints(t, r, seed+round) && !testing.Short(); round++ {
			if round == maxRounds {
				t.Fatal("no cut has a checkpoint that stopped at its limit")
			}
		}
	})
}

// cutStepwiseCheckpoints returns whether a checkpoint stopped at its limit. That depends on when the few checkpoints begin.
func cutStepwiseCheckpoints(t *testing.T, r rig, seed uint64) (stopped bool) {
	disk, opts, all := r.format(t, seed), r.options(), model{}
	rng := rand.New(rand.NewPCG(seed, 0))
	for range 14_000 {
		key := fmt.Sprintf("%016x%s", rng.Uint64(), strings.Repeat("-", 200))
		all[key] = string(noise[rng.IntN(1000):][:[]int{100, 128, 100, 300}[rng.IntN(4)]])
	}
	keys := slices.Sorted(maps.Keys(all))
	disk.Guard()
	must(t, with(disk, opts, func(e *untorn.Engine) error { return errors.Join(all.store(e), all.fillUp(e)) }))
	if r == freeOnTearing {
		opts.IndexBytes = 1 << 20 // Writes are then blind once deletes have made some room.
	}

	states := []model{all}
	cuts, err := cutter{skip: 0.985, keen: endsACheckpoint}.during(disk, seed, func() error {
		return with(disk, opts, func(e *untorn.Engine) (err error) {
			if !enginetest.Part[*store.Store](e).Space().Stepwise() {
				return errors.New("the volume has room for a rewrite of its whole index")
			}
			for _, kind := range []int{0, 0, 1, 2, 0, 1, 3, 0, 1, 2, 1, 0, 1} {
				next := maps.Clone(states[len(states)-1])
				b := next.scatteredChanges(rng, keys, kind)
				states, err = append(states, next), errors.Join(err, e.Apply(b))
			}
			return err
		})
	})
	must(t, err)
	stopped = slices.ContainsFunc(cuts, func(c cut) bool { return hasLeftover(c.disk) }) || hasLeftover(disk)
	for i, c := range cuts {
		must(t, with(c.disk, opts, oneOf(states...)))
		if i%4 == 0 {
			must(t, with(c.disk, opts, deleteEverything))
		}
	}
	must(t, with(disk, opts, oneOf(states[len(states)-1])))
	return stopped
}
