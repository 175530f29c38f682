package journal

import (
	"encoding/binary"

	"github.com/klauspost/crc32"

	"github.com/untorn-kv/untorn/blockdev"
)

// MoveTo copies the blocks that follow the checkpoint into a longer ring of the same
// generation, which holds only zeros. It copies block by block and judges no commit,
// so a replay of either ring ends the same way. It does not flush.
func (r *Replay) MoveTo(dev blockdev.Device, to Ring) error {
	w := newWindow(dev, r.Ring, false)
	defer w.close()
	_, highest, err := r.survey(w)
	if err != nil {
		return err
	}
	buf := blockdev.Alloc(windowBlocks * blockSize)
	defer blockdev.Free(buf)
	for seq := r.From; seq <= highest; {
		at := to.position(seq)
		blocks := buf[:min(windowBlocks, to.Blocks-at, int64(highest-seq+1))*blockSize]
		for i := 0; i < len(blocks); i, seq = i+blockSize, seq+1 {
			h, err := w.block(r.Ring.position(seq))
			if err != nil {
				return err
			}
			block := blocks[i:][:blockSize]
			clear(block)
			if h.valid && h.volumeID == to.VolumeID && h.generation == to.Generation {
				copy(block, h.block)
				binary.LittleEndian.PutUint32(block[ringBlocksOffset:], uint32(to.Blocks))
				binary.LittleEndian.PutUint32(block, crc32.Checksum(block[4:], castagnoli))
			}
		}
		if err := dev.Write([]blockdev.Request{{Offset: (to.Start + at) * blockSize, Buf: blocks}}); err != nil {
			return err
		}
	}
	return nil
}
