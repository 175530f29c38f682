package untorn

import (
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// SizeFor returns a volume size, in bytes, that is large enough for the given number of keys.
// keyBytes is the total length of all the keys, and valueBytes is the total length of all the
// values. The result allows for the index, the journal and padding, whatever the lengths of
// individual keys and values.
func SizeFor(keys, keyBytes, valueBytes int64) int64 {
	const (
		mib        = 1 << 20
		limit      = superblock.MaxBlocks * blockdev.BlockSize
		entryBytes = 32
		// The index is stored twice at the worst, in blobs that may be poorly filled.
		indexFactor = 8
	)
	keys, keyBytes, valueBytes = min(max(keys, 0), limit), min(max(keyBytes, 0), limit), min(max(valueBytes, 0), limit)
	// Padding, or the dead bytes that the mover leaves, are under a seventh of the values.
	// What is kept for overwrites and for the mover is a fiftieth of the zone.
	zone := valueBytes + valueBytes/6 + indexFactor*(keyBytes+keys*entryBytes) + 8*mib
	size := zone + superblock.DefaultJournalBlocks(2*zone/blockdev.BlockSize)*blockdev.BlockSize
	return max(MinVolumeSize, (size+mib-1)/mib*mib)
}

// leastSizeFor returns a size that has room for these bytes of values, and little else.
func leastSizeFor(valueBytes int64) int64 {
	const mib = 1 << 20
	values := min(max(valueBytes, 0), superblock.MaxBlocks*blockdev.BlockSize)
	return max(MinVolumeSize, (values+values/8)/mib*mib)
}
