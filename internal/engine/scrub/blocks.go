package scrub

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/volume"
)

const (
	// gentleBlocks is the length of a step while others write, since a commit may have to wait behind it.
	gentleBlocks = 128 << 10 / blockSize
	// lookupBlocks is how many blocks the space manager is asked about at once.
	lookupBlocks = 4096

	// A scrub that waits for blocks looks again at growing intervals, and logs why it waits after a while.
	firstInterval, lastInterval = 200 * time.Microsecond, 100 * time.Millisecond
	warnAfter                   = 10 * time.Second

	// maxEvacuations is more than it takes: see [scrub.emptySharedBlocks].
	maxEvacuations = 4
)

// emptySharedBlocks moves the live values out of the pending blocks. The ledger does not say which bytes
// of a block are dead, so that includes the blocks whose only dead bytes are padding.
//
// A value whose overwrite is unsettled cannot be moved, and keeps its block in use. A purge settles it.
func (s *scrub) emptySharedBlocks() error {
	start := s.Store.Zone().Start
	pending := func(block int64) bool { return s.erasure.Pending(start + block) }
	for round := 0; ; round++ {
		if err := s.evacuate(pending); err != nil {
			return err
		}
		if round > 0 {
			if err := s.purge(nil); err != nil {
				return err
			}
		}
		inUse := false
		for block := range s.Store.Ledger().InUse(wholeZone) {
			if !pending(block) {
				continue
			}
			if round == maxEvacuations-1 {
				s.damage = cmp.Or(s.damage, fault.Corrupt("block %d of the data zone is in use, but by no key", block))
			}
			if inUse = s.damage == nil; inUse {
				break
			}
			s.erasure.Forget(start+block, start+block+1)
		}
		if !inUse {
			return nil
		}
	}
}

// evacuate moves the values that touch a selected block. It waits for views that keep the room for that.
func (s *scrub) evacuate(selected func(block int64) bool) error {
	for w := s.newWaiter(); ; {
		err := s.Mover.Evacuate(s.ctx, selected, s.meter.Add)
		if !errors.Is(err, fault.ErrFull) || s.Store.Space().Pressure().Kept == 0 {
			return s.tolerate(err)
		}
		if err := w.wait(); err != nil {
			return err
		}
	}
}

// purge rewrites the whole index. It waits for views that keep the room for that, and then begins again.
func (s *scrub) purge(rewritten func(bytes int64)) error {
	for w := s.newWaiter(); ; {
		err := s.Checkpoints.Purge(s.ctx, rewritten)
		if !errors.Is(err, fault.ErrFull) {
			return s.tolerate(err)
		}
		for kept := s.Store.Space().Pressure().Kept; kept > 0 && s.Store.Space().Pressure().Kept >= kept; {
			if err := w.wait(); err != nil {
				return err
			}
		}
	}
}

// zeroPendingBlocks returns once none is left. Each pass skips the blocks that are not free yet.
func (s *scrub) zeroPendingBlocks() error {
	z := zeroer{scrub: s, pause: s.Pipeline.Pacer(func() bool { return false }), stepBlocks: gentleBlocks}
	for w := s.newWaiter(); ; z.betweenCheckpoints = true {
		if err := s.Mover.Settle(); err != nil {
			return err
		}
		if err := z.pass(); err != nil || s.erasure.Left() == 0 {
			return err
		}
		if err := w.wait(); err != nil {
			return err
		}
	}
}

// A zeroer goes through the pending blocks in steps.
type zeroer struct {
	*scrub
	pause func()
	// betweenCheckpoints looks for free blocks while no checkpoint is under way. Each checkpoint
	// sets aside much the same blocks, so on a busy volume those are seldom free.
	betweenCheckpoints bool
	// stepBlocks is the length of the next step, and seq the journal's position after the last.
	stepBlocks int64
	seq        uint64
	blocks     []int64
}

func (z *zeroer) pass() error {
	for next, more := z.erasure.Next(0); more; {
		z.blocks = z.blocks[:0]
		for ; more && len(z.blocks) < lookupBlocks; next, more = z.erasure.Next(next + 1) {
			z.blocks = append(z.blocks, next)
		}
		// A block that is vacant now may be zeroed for as long as it stays pending.
		for blocks := z.vacant(); len(blocks) > 0; {
			n, _ := slices.BinarySearch(blocks, blocks[0]+z.stepBlocks)
			if err := z.step(blocks[:n]); err != nil {
				return err
			}
			blocks = blocks[n:]
		}
	}
	return nil
}

func (z *zeroer) vacant() []int64 {
	if z.betweenCheckpoints {
		defer z.Checkpoints.Pause()()
	}
	return z.Store.Space().Vacant(z.blocks)
}

func (z *zeroer) step(blocks []int64) error {
	if err := z.interrupted(); err != nil {
		return err
	}
	if err := z.erasure.Erase(blocks); err != nil {
		return err
	}
	z.countErased()
	z.pause()

	// The steps grow for as long as nobody else writes.
	z.stepBlocks = min(2*z.stepBlocks, volume.MaxEraseBlocks)
	if seq := z.Store.LatestSeq(); seq != z.seq {
		z.stepBlocks, z.seq = gentleBlocks, seq
	}
	return nil
}

// A waiter paces the attempts of a scrub that needs blocks which are not free yet.
type waiter struct {
	*scrub
	interval, waited time.Duration
}

func (s *scrub) newWaiter() *waiter { return &waiter{scrub: s, interval: firstInterval} }

func (w *waiter) wait() error {
	select {
	case <-time.After(w.interval):
	case <-w.ctx.Done():
	case <-w.Health.Refusing():
	}
	before := w.waited
	w.waited, w.interval = before+w.interval, min(2*w.interval, lastInterval)
	kept := w.Store.Space().Pressure().Kept * blockSize
	if kept > 0 && before < warnAfter && w.waited >= warnAfter {
		w.Log.Warn("a scrub is waiting for open snapshots, transactions or backups, which keep old data", "bytes", kept)
	}
	err := w.interrupted()
	if err != nil && kept > 0 {
		return fmt.Errorf("%w, while open snapshots, transactions or backups kept %d bytes of old data: close them, and scrub again", err, kept)
	}
	return err
}
