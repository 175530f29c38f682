package journal

import (
	"fmt"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/fault"
)

// A Replay reads back the commits that follow a checkpoint. Each falls into one
// of these cases, against the highest `confirmed` anywhere in the ring:
//
//	                  at or below confirmed     past confirmed
//	whole             Apply                     Apply if Intact, else the replay ends
//	a block is bad    damage                    the replay ends
//	cannot be read    an error                  an error
//
// A valid block after a bad one does not show that the bad one was ever durable, since
// a device may finish writes in any order. Only its `confirmed` can show that.
type Replay struct {
	Ring Ring
	// From is the first sequence number that the checkpoint lacks, and Epoch the checkpoint's.
	From, Epoch uint64
	// Durable, if set, is the last sequence number to replay, which the caller knows
	// to be durable. No later block is examined, so those may be changing meanwhile.
	Durable uint64
	// Intact says whether a commit's values reached the device. Confirmed commits
	// are not asked about: their values may since have been freed and overwritten.
	Intact func(c *Commit) (bool, error)
	// Apply takes each commit that counts, in order, and may keep it.
	Apply func(c *Commit) error
	// Damage, if set, is told of confirmed blocks that are bad or unreadable, and
	// the replay skips them. Otherwise they end it with an error.
	Damage func(err error)
}

// An End says where and why the replay ended.
type End struct {
	// Next is the first sequence number that was not replayed.
	Next uint64
	// Torn says that the replay ends in a commit of which only a part reached the device.
	Torn bool
}

type verdict int

const (
	apply verdict = iota
	applyIfIntact
	endOfLog
	damaged
)

// judge is the table in the comment on [Replay].
func judge(whole bool, seq, confirmed uint64) verdict {
	switch {
	case whole && seq <= confirmed:
		return apply
	case whole:
		return applyIfIntact
	case seq <= confirmed:
		return damaged
	}
	return endOfLog
}

// Run replays the journal on dev.
func (r *Replay) Run(dev blockdev.Device) (End, error) {
	w := newWindow(dev, r.Ring, r.Damage != nil)
	defer w.close()
	confirmed, highest, last := r.Durable, r.Durable, r.Durable
	if r.Durable == 0 {
		var err error
		confirmed, highest, err = r.survey(w)
		if err != nil {
			return End{}, err
		}
		last = r.From + uint64(r.Ring.Blocks) - 1
	}
	seq, inGap := r.From, false
	for seq <= last {
		c, whole, err := r.readCommit(w, seq)
		if err != nil {
			return End{}, err
		}
		v := judge(whole, seq, confirmed)
		if v == applyIfIntact {
			whole, err = r.Intact(c)
			if err != nil {
				return End{}, err
			}
		}
		switch {
		case v == damaged:
			if err := r.damage(seq, confirmed, inGap); err != nil {
				return End{}, err
			}
			seq, inGap = seq+1, true
		case !whole:
			return End{Next: seq, Torn: highest >= seq}, nil
		default:
			if err := r.Apply(c); err != nil {
				return End{}, err
			}
			seq, inGap = c.Last()+1, false
		}
	}
	return End{Next: seq}, nil
}

func (r *Replay) damage(seq, confirmed uint64, reported bool) error {
	err := fault.Corrupt("the commit at journal block %d (byte %d) is bad, though all up to block %d was durable",
		seq, (r.Ring.Start+r.Ring.position(seq))*blockSize, confirmed)
	if r.Damage == nil {
		return err
	}
	if !reported {
		r.Damage(err)
	}
	return nil
}

// survey finds the highest `confirmed` and sequence number of this generation.
func (r *Replay) survey(w *window) (confirmed, highest uint64, err error) {
	var stale error
	for at := range r.Ring.Blocks {
		h, err := w.block(at)
		if err != nil {
			return 0, 0, err
		}
		if !h.valid || h.volumeID != r.Ring.VolumeID {
			continue
		}
		if h.epoch > r.Epoch || h.generation == r.Ring.Generation && h.seq >= r.From+uint64(r.Ring.Blocks) {
			stale = fault.Corrupt("journal block %d follows checkpoint %d, but the superblock is at checkpoint %d: "+
				"writes to it were lost", h.seq, h.epoch, r.Epoch)
		}
		if h.generation == r.Ring.Generation {
			confirmed, highest = max(confirmed, h.confirmed), max(highest, h.seq)
		}
	}
	if r.Damage == nil {
		return confirmed, highest, stale
	}
	switch {
	case stale != nil:
		r.Damage(stale)
	case w.unreadable != nil:
		r.Damage(w.unreadable)
	}
	return confirmed, highest, nil
}

func (r *Replay) readCommit(w *window, seq uint64) (c *Commit, whole bool, err error) {
	c = &Commit{Seq: seq}
	for index, count := int64(0), int64(1); index < count; index++ {
		h, err := w.block(r.Ring.position(seq + uint64(index)))
		if err != nil {
			return nil, false, err
		}
		if index == 0 {
			count, c.Epoch, c.Confirmed = h.count, h.epoch, h.confirmed
		}
		if !h.valid || h.volumeID != r.Ring.VolumeID || h.generation != r.Ring.Generation ||
			h.seq != seq+uint64(index) || h.index != index || h.count != count {
			return nil, false, nil
		}
		c.Records = append(c.Records, h.payload...)
	}
	return c, true, nil
}

// Outdates says that block seq follows a later checkpoint than this epoch's, so a
// superblock that calls the volume clean is stale. It reads that one block.
func (r *Ring) Outdates(dev blockdev.Device, seq, epoch uint64) bool {
	buf := blockdev.Alloc(blockSize)
	defer blockdev.Free(buf)
	if dev.Read([]blockdev.Request{{Offset: (r.Start + r.position(seq)) * blockSize, Buf: buf}}) != nil {
		return false // A clean volume does not depend on its journal.
	}
	h := decode(buf)
	return h.valid && h.volumeID == r.VolumeID && h.epoch > epoch
}

// Discover works out a replay of the latest generation from the blocks alone, for
// a volume that has lost both superblocks. It starts at the oldest block left.
func Discover(dev blockdev.Device, start, maxBlocks int64) (Replay, error) {
	ring := Ring{Start: start, Blocks: min(maxBlocks, dev.Size()/blockSize-start)}
	w := newWindow(dev, ring, true)
	defer w.close()
	var r Replay
	for at := int64(0); at < ring.Blocks; at++ {
		h, _ := w.block(at) // A lenient window returns no error.
		if !h.valid || h.ringBlocks > ring.Blocks || int64(h.seq%uint64(h.ringBlocks)) != at {
			continue
		}
		if r.From == 0 {
			ring.Blocks, ring.VolumeID = h.ringBlocks, h.volumeID
		}
		if h.volumeID != ring.VolumeID || h.generation < ring.Generation {
			continue
		}
		if r.From == 0 || h.generation > ring.Generation || h.seq < r.From {
			ring.Generation, r.From = h.generation, h.seq
		}
		r.Epoch = max(r.Epoch, h.epoch)
	}
	r.Ring = ring
	if r.From == 0 {
		return r, fmt.Errorf("%w: the journal has no valid block", fault.ErrCorrupt)
	}
	return r, nil
}
