package crashtest

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
)

// cutsWhileMoving returns cuts of a volume whose mover packs the values of kept, while
// ballast takes the blocks that they leave.
func (r rig) cutsWhileMoving(t *testing.T, seed uint64) (cuts []cut, kept model) {
	disk, kept := r.format(t, seed), model{}
	for n := range 900 {
		kept[fmt.Sprintf("%06d%s", n, noise[n:][:200])] = string(noise[n:][:1500])
	}
	var thinning untorn.Batch
	must(t, with(disk, r.options(), kept.store))
	for n, key := range slices.Sorted(maps.Keys(kept)) {
		if n%3 != 0 {
			thinning.Delete([]byte(key))
			delete(kept, key)
		}
	}
	must(t, with(disk, r.options(), func(e *untorn.Engine) error {
		_, err := loadBallast(e, 1)
		return errors.Join(err, e.Apply(&thinning))
	}))
	cuts, err := cutter{skip: 0.97, kills: 0.3}.during(disk, seed, func() error {
		return with(disk, r.options(), func(e *untorn.Engine) (err error) {
			for n := 1000; err == nil; n++ {
				if err = e.Put(ballastKey(n), ballastValue); errors.Is(err, untorn.ErrFull) {
					return nil
				}
			}
			return err
		})
	})
	must(t, err)
	return cuts, kept
}

// leavesOfReplay returns where the leaves are that a disk's recovery reads. Recovery also reads
// the blocks of values that never arrived, where an old leaf may still lie. But a listing,
// which has no memory to keep a leaf in, does not read those again.
func (r rig) leavesOfReplay(disk *simdisk.Disk) (offsets []int64, err error) {
	var mu sync.Mutex
	inOpen, opened := map[int64]bool{}, false
	scout, opts := disk.Kill(0), r.options()
	opts.ReadOnly, opts.IndexBytes = true, 1
	scout.Watch(func(op simdisk.Op) {
		if op.Kind != simdisk.Read || !op.Done || scout.Peek(op.Offset, 1)[0] != 'L' {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		if !opened {
			inOpen[op.Offset] = true
		} else if inOpen[op.Offset] {
			offsets = append(offsets, op.Offset)
		}
	})
	err = with(scout, opts, func(e *untorn.Engine) error {
		mu.Lock()
		opened = true
		mu.Unlock()
		return readIndex(e)
	})
	slices.Sort(offsets)
	return offsets, err
}

// rightOrDamaged checks that no key is missing or stale in silence. It counts the values that replay gave up.
func (m model) rightOrDamaged(e *untorn.Engine) (givenUp int, err error) {
	for key, want := range m {
		got, err := e.Get([]byte(key))
		if errors.Is(err, untorn.ErrCorrupt) && strings.Contains(err.Error(), "lost in a recovery") {
			givenUp++
		} else if err != nil && !errors.Is(err, untorn.ErrCorrupt) || err == nil && string(got) != want {
			return 0, errors.Join(fmt.Errorf("%w: key %.6s has %d other bytes", errLost, key, len(got)), err)
		}
	}
	return givenUp, nil
}

// The sector is bad during one recovery only, so the entries from before the moves can be read again.
func TestReplayOfMovesOverABadSectorBringsBackNoOldPlace(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		t.Parallel()
		for round, givenUp := uint64(0), 0; round < rounds(1) || givenUp == 0; round++ {
			if round == rounds(1)+20 {
				t.Fatal("no replay meets a move that it cannot decide")
			}
			cuts, kept := r.cutsWhileMoving(t, seed+round)
			random := rand.New(rand.NewPCG(seed, round))
			for _, c := range cuts {
				leaves, err := r.leavesOfReplay(c.disk)
				must(t, err)
				if len(leaves) == 0 {
					continue
				}
				mend := c.disk.BreakSector(leaves[random.IntN(len(leaves))])
				again := r.crashAfter(t, c.disk, func(*untorn.Engine) error { mend(); return nil })
				err = with(c.disk, r.options(), func(e *untorn.Engine) error {
					n, err := kept.rightOrDamaged(e)
					givenUp += n
					return errors.Join(err, e.DeleteRange(nil, nil))
				})
				err = errors.Join(err, with(c.disk, r.options(), deleteEverything), with(again, r.options(), func(e *untorn.Engine) error {
					_, err := kept.rightOrDamaged(e)
					return err
				}))
				if err != nil {
					t.Fatalf("after %s: %v", c.where, err)
				}
			}
		}
	})
}
