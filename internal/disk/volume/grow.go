package volume

import (
	"context"
	"fmt"

	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/journal"
)

// GrowOptions is package untorn's type of that name, which documents it.
type GrowOptions struct {
	Size     int64
	Progress func(done, total int64)
	Assume   contract.Assumptions
}

// Grow makes the closed volume at path larger.
func Grow(ctx context.Context, path string, opts GrowOptions) (err error) {
	v, err := Open(path, Options{})
	if err != nil {
		return err
	}
	defer closeInto(&err, v)
	// Without working flushes, a power cut could leave superblocks that name a journal which is not there.
	if err := checkOnce(path, Options{Assume: opts.Assume}); err != nil {
		return err
	}
	return v.grow(ctx, opts)
}

// grow needs no recovery, so it works also on a volume that lacks the room for one.
// The space map takes blocks that it does not mention as free.
func (v *Volume) grow(ctx context.Context, opts GrowOptions) error {
	header, err := v.ReadHeader()
	if err != nil {
		return err
	}
	sb, err := Identify(v, &header, superblock.Ready)
	if err != nil {
		return err
	}
	next, err := v.Plan(&sb, opts.Size)
	if err != nil || next.Blocks == sb.Blocks {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := v.Extend(&sb, &next, func() (bool, error) { return false, ctx.Err() }, opts.Progress); err != nil {
		return err
	}
	if err := v.carryJournal(&sb, &next); err != nil {
		return fmt.Errorf("%w%s", err, SalvageHint(err))
	}
	next.Epoch++
	if err := superblock.Write(v, &next, header.Stale()); err != nil {
		return err
	}
	return v.Signpost(&next, unpaced)
}

// carryJournal copies what a crash left to replay, if the journal is to move.
func (v *Volume) carryJournal(sb, next *superblock.Superblock) error {
	replay := journal.Replay{Ring: sb.Ring(), From: sb.JournalSeq, Epoch: sb.Epoch}
	if next.RingStart() == sb.RingStart() || sb.Clean && !replay.Ring.Outdates(v, sb.JournalSeq, sb.Epoch) {
		return nil
	}
	return replay.MoveTo(v, next.Ring())
}
