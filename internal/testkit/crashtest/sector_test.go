package crashtest

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
)

// A sectorTrial follows a volume that has an unreadable sector in its index.
type sectorTrial struct {
	opts untorn.Options
	disk *simdisk.Disk
	keys [][]byte
	// holds has each key's value, and "" for none.
	holds []string
	// under marks the keys that need the sector, which is at offset.
	under  []bool
	offset int64
}

func newSectorTrial(t *testing.T, r rig, seed uint64, keys, keyBytes int, indexBytes int64) *sectorTrial {
	t.Helper()
	s, all := &sectorTrial{opts: r.options(), disk: r.format(t, seed)}, model{}
	for n := range keys {
		key := fmt.Sprintf("%06d%s", n, noise[n:][:keyBytes])
		all[key] = "first"
		s.keys, s.holds = append(s.keys, []byte(key)), append(s.holds, all[key])
	}
	must(t, with(s.disk, s.opts, all.store))
	s.opts.IndexBytes = indexBytes
	return s
}

// choose finds the sector of a key's leaf, and tries on a copy which keys need it.
func (s *sectorTrial) choose(t *testing.T, key int) {
	t.Helper()
	disk, opts := s.disk.Kill(0), s.opts
	opts.ReadOnly = true
	must(t, with(disk, opts, func(e *untorn.Engine) error {
		disk.Watch(func(op simdisk.Op) { s.offset = op.Offset })
		defer disk.Watch(nil)
		for _, err := range e.List(untorn.ListOptions{Prefix: s.keys[key], Limit: 1}) {
			return err
		}
		return errLost
	}))
	disk.BreakSector(s.offset)
	count := 0
	must(t, with(disk, opts, func(e *untorn.Engine) error {
		for _, key := range s.keys {
			_, err := e.Get(key)
			s.under = append(s.under, err != nil)
			if err != nil {
				count++
			}
		}
		return nil
	}))
	if count == 0 || count > len(s.keys)/10 {
		t.Fatalf("%d of %d keys need the sector, so it is no leaf's", count, len(s.keys))
	}
}

// serves checks that every key reads as one of the states has it. Only a key under the
// sector may return an error instead, and no key may be missing or stale in silence.
func (s *sectorTrial) serves(e *untorn.Engine, states ...[]string) error {
	for n, key := range s.keys {
		got, err := e.Get(key)
		if s.under[n] && (errors.Is(err, simdisk.ErrInjected) || errors.Is(err, untorn.ErrCorrupt)) {
			continue
		}
		if err != nil && !errors.Is(err, untorn.ErrNotFound) {
			return fmt.Errorf("key %d is not under the sector: %w", n, err)
		}
		states = slices.DeleteFunc(states, func(state []string) bool { return state[n] != string(got) })
		if len(states) == 0 {
			return fmt.Errorf("%w: key %d is %q", errLost, n, got)
		}
	}
	return nil
}

// recovers opens a crashed disk, whose sector is still bad, and checks that it serves, comes to rest and writes.
func (s *sectorTrial) recovers(t *testing.T, disk *simdisk.Disk, states ...[]string) error {
	return inNoTime(t, func() error {
		return with(disk, s.opts, func(e *untorn.Engine) error {
			return errors.Join(s.serves(e, states...), awaitSilence(disk), e.Put(calmKey, nil))
		})
	})
}

// empties shows that deleting everything ends the damage, and that a reopen then finds all space again.
func (s *sectorTrial) empties(disk *simdisk.Disk) error {
	err := with(disk, s.opts, func(e *untorn.Engine) error { return e.DeleteRange(nil, nil) })
	return errors.Join(err, with(disk, s.opts, deleteEverything))
}

// change adds a random write to a batch, and makes it in state. Most are near the sector.
func (s *sectorTrial) change(r *rand.Rand, b *untorn.Batch, state []string) {
	first := slices.Index(s.under, true)
	pick := func() int {
		spread := [...]int{30, 150, len(s.keys) / 2}[r.IntN(3)]
		return min(max(first+r.IntN(2*spread)-spread/2*r.IntN(3), 1), len(s.keys)-1)
	}
	switch n := pick(); r.IntN(8) {
	case 0:
		other := pick()
		from, to := min(n, other), max(n, other)
		b.DeleteRange(s.keys[from], s.keys[to])
		clear(state[from:to])
	case 1:
		b.Delete(s.keys[n])
		state[n] = ""
	default:
		for end := min(n+1+r.IntN(20), len(s.keys)); n < end; n++ {
			state[n] = fmt.Sprint(r.Uint32())
			b.Put(s.keys[n], []byte(state[n]))
		}
	}
}

// write applies one random batch, which may be refused, and checks the cuts taken meanwhile.
func (s *sectorTrial) write(t *testing.T, e *untorn.Engine, r *rand.Rand) error {
	var b untorn.Batch
	before, after := s.holds, slices.Clone(s.holds)
	for range 1 + r.IntN(3) {
		s.change(r, &b, after)
	}
	cuts, err := cutter{skip: 0.97, kills: 0.1}.during(s.disk, r.Uint64(), func() error { return e.Apply(&b) })
	switch {
	case err == nil:
		s.holds = after
	case errors.Is(err, untorn.ErrFailed) || !errors.Is(err, simdisk.ErrInjected):
		return err
	}
	for _, c := range cuts {
		if err := s.recovers(t, c.disk, before, s.holds); err != nil {
			return fmt.Errorf("after %s: %w", c.where, err)
		}
	}
	return nil
}

func TestABadSectorCostsOnlyTheKeysUnderIt(t *testing.T) {
	const keys, writes = 1000, 24
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		for round := range rounds(4) {
			random := rand.New(rand.NewPCG(seed, round))
			s := newSectorTrial(t, r, seed+round, keys, 300, [...]int64{1, 64 << 10, 256 << 10, 0}[round%4])
			s.choose(t, keys/4+random.IntN(keys/2))
			leaf, breaksAt := s.disk.Peek(s.offset, blockdev.BlockSize), random.IntN(writes/2)
			must(t, with(s.disk, s.opts, func(e *untorn.Engine) error {
				for n := range writes {
					if n == breaksAt {
						mend := s.disk.BreakSector(s.offset)
						if !bytes.Equal(leaf, s.disk.Peek(s.offset, blockdev.BlockSize)) {
							mend() // The block has been reused, so other keys are under it now.
						}
					}
					if err := s.write(t, e, random); err != nil {
						return fmt.Errorf("round %d, write %d: %w", round, n, err)
					}
				}
				crashed := s.disk.Crash(seed)
				return errors.Join(s.serves(e, s.holds), s.recovers(t, crashed, s.holds), s.empties(crashed))
			}))
		}
	})
}

// The sector lies past all that the index loads ahead of the delete, which therefore reaches the journal first.
func TestARangeDeleteAcrossABadSectorLeavesOtherKeysServed(t *testing.T) {
	keys, indexBytes := 60_000, int64(1<<20)
	if testing.Short() {
		keys, indexBytes = keys/4, indexBytes/4
	}
	s := newSectorTrial(t, freeOnTearing, 0, keys, 4, indexBytes)
	s.choose(t, keys*9/10)
	s.disk.BreakSector(s.offset)
	must(t, with(s.disk, s.opts, func(e *untorn.Engine) error {
		from, to := keys/100, keys*99/100
		if err := e.DeleteRange(s.keys[from], s.keys[to]); err != nil {
			return err
		}
		clear(s.holds[from:to])
		clear(s.under) // The delete covers the sector's keys, so nothing is in doubt.
		crashed := s.disk.Crash(0)
		return errors.Join(s.serves(e, s.holds), s.recovers(t, crashed, s.holds), s.empties(crashed))
	}))
}
