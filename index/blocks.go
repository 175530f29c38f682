package index

// blockBytes is the unit in which blobs are stored.
const blockBytes = 4096

// blocksFor returns how many blocks so many bytes take.
func blocksFor(bytes int64) int64 { return (bytes + blockBytes - 1) / blockBytes }

// wholeBlocks rounds a length up to whole blocks.
func wholeBlocks(bytes int) int64 { return int64(bytes+blockBytes-1) / blockBytes * blockBytes }
