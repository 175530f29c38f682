package volume

import (
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// Once the journal has moved, its first place holds zeros, and in its last block a
// signpost: a superblock of which only the layout counts. That is for the salvage of
// a volume that has lost all three copies. Without the zeros it would replay the
// journal of long ago, and without the signpost it would not find the present one.

// Signpost brings the first journal's place up to date with sb, which both copies hold.
// No commit may still be writing there.
func (v *Volume) Signpost(sb *superblock.Superblock, pace Pace) error {
	if sb.RingStart() == superblock.JournalStart {
		return nil
	}
	block := blockdev.Request{Offset: (sb.DataStart() - 1) * blockSize, Buf: blockdev.Alloc(blockSize)}
	defer blockdev.Free(block.Buf)
	if v.Read([]blockdev.Request{block}) != nil {
		clear(block.Buf) // Writing it is the cure.
	}
	old, err := superblock.Decode(block.Buf)
	if err == nil && old.RingStart() == sb.RingStart() {
		return nil
	}
	if err != nil {
		// The signpost says that the zeros are there, so they are durable before it.
		if err := zeroInSteps(span{superblock.JournalStart, sb.DataStart() - 1}, v.writeOne, pace, nil); err != nil {
			return err
		}
		if err := v.stopOn(v.Flush()); err != nil {
			return err
		}
	}
	sb.Encode(block.Buf)
	return v.stopOn(v.Commit([]blockdev.Request{block}))
}

// HasSignpost says whether the block before sb's data zone holds one, and so is no block of a journal.
func (v *Volume) HasSignpost(sb *superblock.Superblock) bool {
	block := blockdev.Request{Offset: (sb.DataStart() - 1) * blockSize, Buf: blockdev.Alloc(blockSize)}
	defer blockdev.Free(block.Buf)
	if v.Read([]blockdev.Request{block}) != nil {
		return false
	}
	_, err := superblock.Decode(block.Buf)
	return err == nil
}

// FindSignpost looks for one in all the places where a first journal can end.
func FindSignpost(dev blockdev.Device) (sb superblock.Superblock, found bool) {
	const window = 256
	buf := blockdev.Alloc(window * blockSize)
	defer blockdev.Free(buf)
	end := superblock.JournalStart + min(superblock.MaxJournalBlocks, dev.Size()/blockSize/4)
	for first := int64(superblock.JournalStart); first < end; first += window {
		if dev.Read([]blockdev.Request{{Offset: first * blockSize, Buf: buf}}) != nil {
			continue
		}
		for i := range int64(window) {
			sb, err := superblock.Decode(buf[i*blockSize:][:blockSize])
			if err == nil && sb.RingStart() != superblock.JournalStart && sb.DataStart()-1 == first+i {
				return sb, true
			}
		}
	}
	return superblock.Superblock{}, false
}

// unpaced is the [Pace] of work that nobody competes with, and that nothing ends.
func unpaced() (gently bool, err error) { return false, nil }
