package untorn

import "time"

// Stats describes an engine at about one moment. Counters start at Open.
type Stats struct {
	// VolumeID is chosen at random by Format, and written as 32 hex digits.
	VolumeID      string
	FormatVersion int

	// Mode is the mode in force, never ModeAuto.
	Mode     Mode
	ReadOnly bool
	// IOUring is false on pread and pwrite, and DirectIO on buffered I/O.
	IOUring, DirectIO bool
	// Failed says that writing has stopped: see [ErrFailed].
	Failed bool

	// Keys counts the keys stored, and the others add up their lengths and
	// their values' lengths.
	Keys, KeyBytes, ValueBytes int64
	Space                      SpaceStats
	// JournalUsedBytes is how much of the journal a crash would replay.
	JournalUsedBytes int64
	// MaxBatchBytes is the limit on a batch's journal records: see [Batch].
	MaxBatchBytes int64

	// Acknowledged operations. Those in a batch count here too.
	Puts, Deletes, RangeDeletes uint64
	Batches, Gets, Lists        uint64
	// RefusedFull counts the writes that got [ErrFull].
	RefusedFull uint64

	// Commits includes the empty ones that confirm the journal's tail.
	Commits, Checkpoints uint64
	// Flushes, BytesWritten and BytesRead count what the device was sent.
	Flushes, BytesWritten, BytesRead uint64
	// Moves and MovedBytes count the values moved out of sparse blocks.
	Moves, MovedBytes uint64
	// Rereads counts second reads after a bad hash, and Damaged how often the
	// second was bad too.
	Rereads, Damaged uint64

	CacheHits, CacheMisses uint64
	// IndexMemoryBytes is the part of the index that is in memory.
	IndexMemoryBytes int64

	// CommitLatency is in nanoseconds, from a commit's first write to its
	// acknowledgement: the latency of the slowest write in it.
	CommitLatency Histogram
	// GetLatency and CheckpointLatency are in nanoseconds.
	GetLatency, CheckpointLatency Histogram
	// CommitOps is the operations in a commit, and CommitBytes what it wrote.
	CommitOps, CommitBytes Histogram
}

// SpaceStats divides a volume's bytes. The other fields add up to Total.
type SpaceStats struct {
	Total int64
	// Journal is the ring, with the label and the superblocks.
	Journal int64
	// Live is what values take, with their padding.
	Live int64
	// Index is the saved index and space map.
	Index int64
	// Reclaimable is waiting to become free: the dead parts of shared blocks,
	// and blocks that a commit in flight, a reader or a backup still holds.
	Reclaimable int64
	// Reserve is kept so that a full volume can still checkpoint and delete.
	Reserve int64
	// Free is what puts can take now.
	Free int64
}

// A Histogram counts observations in buckets whose bounds double: Buckets[i]
// counts those greater than 2^(i-1) and at most 2^i. The first also counts
// zeros, and the last everything larger.
type Histogram struct {
	Count, Sum uint64
	Buckets    [40]uint64
}

// started is the origin of [clock].
var started = time.Now()

// clock reads the monotonic clock alone, at half the cost of time.Now.
func clock() time.Duration { return time.Since(started) }
