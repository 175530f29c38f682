package core

// BlockBytes is the unit in which blobs are stored.
const BlockBytes = 4096

// BlocksFor returns how many blocks so many bytes take.
func BlocksFor(bytes int64) int64 { return (bytes + BlockBytes - 1) / BlockBytes }

// WholeBlocks rounds a length up to whole blocks.
func WholeBlocks(bytes int) int64 { return int64(bytes+BlockBytes-1) / BlockBytes * BlockBytes }
