package crashtest

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// A script is a primary whose history is written beforehand. Position n+1 names states[n], to which groups[n] leads.
type script struct {
	groups [][]untorn.Change
	states []model
	// resumed is the first position that a watch has asked to start after, plus one.
	resumed atomic.Int64
}

// newScript has small groups, and between them some that take the smallest journal many times over.
// Those overwrite and delete what is there, so that a standby would reuse its blocks if it could.
func newScript(rng *rand.Rand, largeBytes int) *script {
	s, now := &script{}, model{}
	key := func() []byte { n := rng.IntN(400); return append(fmt.Appendf(nil, "%03d", n), noise[n:][:n%3*700]...) }
	for _, changes := range []int{150, 3, 1, 600, 2, 5, 400, 400, 1} {
		now["round"] = fmt.Sprint(len(s.groups)) // No two states are alike.
		group := []untorn.Change{{Kind: untorn.ChangePut, Key: []byte("round"), Value: []byte(now["round"])}}
		for range changes {
			c := untorn.Change{Kind: untorn.ChangePut, Key: key(), Value: noise[rng.IntN(100):][:rng.IntN(3)*rng.IntN(2500)]}
			switch n := rng.IntN(100); {
			case n == 0:
				c = untorn.Change{Kind: untorn.ChangeDeleteRange, Key: c.Key[:2], End: append(c.Key[:2:2], 0xff)}
				maps.DeleteFunc(now, func(key, _ string) bool { return key[:2] == string(c.Key) })
			case n < 10:
				c = untorn.Change{Kind: untorn.ChangeDelete, Key: c.Key}
				delete(now, string(c.Key))
			default:
				now[string(c.Key)] = string(c.Value)
			}
			group = append(group, c)
		}
		for n := 0; changes == 600 && n < largeBytes/mib; n++ {
			large := untorn.Change{Kind: untorn.ChangePut, Key: fmt.Appendf(nil, "large%d", n), Value: make([]byte, mib)}
			group = append(group, large)
			now[string(large.Key)] = string(large.Value)
		}
		s.groups, s.states = append(s.groups, group), append(s.states, maps.Clone(now))
	}
	return s
}

func positionNumbered(n int) (p untorn.Position) {
	_ = p.UnmarshalBinary(binary.LittleEndian.AppendUint64([]byte("a branch"), uint64(n)))
	return p
}

func (s *script) numberOf(p untorn.Position) int {
	for n := len(s.groups); ; n-- {
		if n == 0 || p == positionNumbered(n) {
			return n
		}
	}
}

func (s *script) Position(context.Context) (untorn.Position, error) {
	return positionNumbered(len(s.groups)), nil
}

func (s *script) Watch(ctx context.Context, opts untorn.WatchOptions) iter.Seq2[untorn.Change, error] {
	return func(yield func(untorn.Change, error) bool) {
		from := s.numberOf(opts.After)
		s.resumed.CompareAndSwap(0, int64(from+1))
		if from > 0 && !yield(untorn.Change{Kind: untorn.ChangeMark, Position: opts.After}, nil) {
			return
		}
		for n := from; n < len(s.groups); n++ {
			for _, c := range append(slices.Clone(s.groups[n]), untorn.Change{Kind: untorn.ChangeMark, Position: positionNumbered(n + 1)}) {
				if !yield(c, nil) {
					return
				}
			}
		}
		<-ctx.Done()
		yield(untorn.Change{}, ctx.Err())
	}
}

// held returns the number of the position whose state a disk opens as, or zero if it holds no whole copy yet.
func (s *script) held(d *simdisk.Disk, opts untorn.Options) (number int, err error) {
	err = with(d, opts, func(e *untorn.Engine) error {
		got, err := contents(e)
		number = 1 + slices.IndexFunc(s.states, func(m model) bool { return maps.Equal(m, got) })
		if err == nil && number == 0 && len(got) > 0 {
			return fmt.Errorf("%w: its %d keys are no state of the primary", errLost, len(got))
		}
		return errors.Join(err, verify(e))
	})
	if errors.Is(err, untorn.ErrNotFormatted) {
		return 0, nil
	}
	return number, err
}

func TestCrashWhileFollowing(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		for round := range 2 * rounds(1) {
			r.cutStandby(t, simdisk.Config{Character: r.character, File: round%2 == 1, Seed: seed + round})
		}
	})
}

// cutStandby checks that a standby opens as a state of its primary, no older than the position that it has
// reported, and that it resumes from that very state.
func (r rig) cutStandby(t *testing.T, cfg simdisk.Config) {
	rng, largeBytes := rand.New(rand.NewPCG(cfg.Seed, 0)), 0
	if cfg.File {
		largeBytes = 18 * mib // The file grows, and its journal moves, inside a savepoint.
	}
	s, disk := newScript(rng, largeBytes), simdisk.New(t, cfg)
	must(t, untorn.Format(t.Context(), disk.Path(), formatOptions))
	disk.Guard()
	opts := untorn.StandbyOptions{Mode: r.mode, IndexBytes: rng.Int64N(2) * 64 << 10}

	var follower atomic.Pointer[enginetest.Follower]
	reported := func() tick {
		if f := follower.Load(); f != nil {
			return tick(s.numberOf(f.Status().Position))
		}
		return 0
	}
	onSuperblock := func(op simdisk.Op) bool { return op.Kind == simdisk.Write && op.Offset < 16*4096 && rng.IntN(4) == 0 }
	cuts, err := cutter{skip: 0.97, kills: 0.2, now: reported, keen: onSuperblock}.during(disk, cfg.Seed, func() error {
		follower.Store(enginetest.Follow(t, disk.Path(), s, opts))
		return errors.Join(follower.Load().Reach(s), follower.Load().Stop())
	})
	must(t, err)

	for i, c := range cuts {
		open := r.options()
		open.ReadOnly = i%2 == 0
		number, err := s.held(c.disk, open)
		if err != nil || tick(number) < c.from {
			t.Fatalf("after %s, the standby holds state %d, and had reported %d: %v", c.where, number, c.from, err)
		}
		if i%8 > 1 {
			continue
		}
		s.resumed.Store(0)
		must(t, at(c.disk, func(path string) error { return enginetest.CatchUp(t, path, s, opts) }))
		last, err := s.held(c.disk, open)
		if from := int(s.resumed.Load() - 1); err != nil || last != len(s.states) || from != number {
			t.Fatalf("after %s, the standby held state %d, resumed from %d and reached %d: %v", c.where, number, from, last, err)
		}
	}
}
