package volume

import (
	"fmt"

	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// truncateStep bounds what one call takes off a file. The file system locks the file while
// it frees the blocks, and commits wait for that lock.
const truncateStep = 32 << 20

// ClearLastCopy writes zeros over the third superblock copy of a volume that is about to shrink. A salvage
// would otherwise go by that copy for as long as the file or device ends there. It does not flush.
func (v *Volume) ClearLastCopy(sb *superblock.Superblock) error {
	return zeroInSteps(span{sb.Blocks - 1, sb.Blocks}, v.writeOne, unpaced, nil)
}

// Release gives up all that lies past the end of sb, which both copies hold. A file is truncated
// there, with a pause between the steps. A device may be made that short from now on.
func (v *Volume) Release(sb *superblock.Superblock, pause func()) error {
	size := sb.Blocks * blockSize
	v.place.keep(size)
	if v.target.Info().Raw {
		return nil
	}
	for length := v.Size(); length > size; pause() {
		length = max(size, (length-truncateStep)/blockSize*blockSize)
		if err := v.meter.Shorten(length); err != nil {
			return fmt.Errorf("truncate the file to %d bytes, which the next Open tries again: %w", length, err)
		}
	}
	return v.stopOn(v.Flush())
}
