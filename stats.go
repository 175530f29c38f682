package untorn

import (
	"encoding/hex"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
)

// Stats describes an engine at about one moment. Counters start at Open.
type Stats struct {
	// VolumeID is chosen at random by Format, and written as 32 hex digits.
	VolumeID      string
	FormatVersion int

	// Mode is the mode in force, never ModeAuto.
	Mode     Mode
	ReadOnly bool
	// IOUring says that I/O goes through io_uring, and AIO that it goes through
	// Linux AIO. With neither, it is pread and pwrite.
	IOUring, AIO bool
	// DirectIO is false on buffered I/O.
	DirectIO bool
	// Failed says that writing has stopped: see [ErrFailed].
	Failed bool
	// OldestRequestAge is how long the device has left a read, write or flush
	// unanswered, or zero if none is in flight. From five seconds on it is logged.
	OldestRequestAge time.Duration

	// Keys counts the keys stored, and the others add up their lengths and
	// their values' lengths.
	Keys, KeyBytes, ValueBytes int64
	Space                      SpaceStats
	// MaxSize is the size that the volume may reach by itself. It is Space.Total if it will not grow.
	MaxSize int64
	// JournalUsedBytes is how much of the journal a crash would replay.
	JournalUsedBytes int64
	// MaxBatchBytes is the limit on a batch's journal records: see [Batch]. With
	// Options.MaxSize it follows that size, since the volume grows for a batch that needs it.
	MaxBatchBytes int64

	// Snapshots counts all that read one moment now: open snapshots, and running scans,
	// transactions, backups and checks. OldestSnapshotAge is the age of the oldest.
	Snapshots         int
	OldestSnapshotAge time.Duration
	// HeldBytes is about what they keep from being free. It is part of Space.Reclaimable.
	HeldBytes int64
	// ExpiredSnapshots counts those that got [ErrExpired].
	ExpiredSnapshots uint64

	// Acknowledged operations. Those in a batch count here too.
	Puts, Deletes, RangeDeletes uint64
	Batches, Gets, Lists        uint64
	Scans                       uint64
	// Transactions counts those that succeeded, and Reruns the runs that met a conflict and were thrown away.
	Transactions, Reruns uint64
	// RefusedFull counts the writes that got [ErrFull].
	RefusedFull uint64

	// Commits includes the empty ones that confirm the journal's tail.
	Commits, Checkpoints uint64
	// Flushes, BytesWritten and BytesRead count what was asked of the system. It sends
	// no flush on to a drive that reports no cache.
	Flushes, BytesWritten, BytesRead uint64
	// Moves and MovedBytes count the values moved out of sparse blocks.
	Moves, MovedBytes uint64
	// DiscardedBytes counts what the device was told is free: see Options.Discard.
	DiscardedBytes uint64
	// Rereads counts second reads after a bad hash, and Damaged how often the
	// second was bad too.
	Rereads, Damaged uint64

	// CacheHits and CacheMisses count the values that were looked for in the cache, by any kind of read.
	CacheHits, CacheMisses uint64
	// CacheBytes is the size of the value cache, and ReclaimableBytes the part of that which the kernel may take
	// back: all or none. Pages that the kernel has taken still count until the cache drops them.
	CacheBytes, ReclaimableBytes int64
	// MemoryBudget is the engine's part of the memory that the kernel cannot take back. It is zero where there is no limit.
	// CacheTableBytes and IndexMemoryBytes come out of it.
	MemoryBudget, CacheTableBytes int64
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
	// Journal is the ring, with the label, the superblocks and any first ring that it has outgrown.
	Journal int64
	// Live is what values take, with their padding.
	Live int64
	// Index is the saved index and space map.
	Index int64
	// Reclaimable is waiting to become free: the dead parts of shared blocks,
	// and blocks that a commit in flight, a reader or a backup still holds.
	Reclaimable int64
	// Reserve is kept so that a full volume can still checkpoint, delete and overwrite.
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

// Stats returns the engine's figures. It does no I/O, and works after Close too.
func (e *Engine) Stats() Stats {
	const block = blockdev.BlockSize
	vol, stored, commits, blocks := e.volume.Stats(), e.store.Stats(), e.intake.Stats(), e.store.Space().Stats()
	gets, checkpoints := e.getLatency.Read(), e.checkpoints.Latency()
	transactions, reruns := e.runner.Counts()
	return Stats{
		VolumeID: hex.EncodeToString(e.volumeID[:]), FormatVersion: stored.FormatVersion,
		Mode: e.Mode(), ReadOnly: e.readOnly,
		IOUring: vol.Info.NoRing == nil, AIO: vol.Info.AIO, DirectIO: vol.Info.NoDirect == nil,
		Failed: e.health.Failure() != nil, OldestRequestAge: vol.OldestRequest,

		Keys: stored.Totals.Keys, KeyBytes: stored.Totals.KeyBytes, ValueBytes: stored.Totals.ValueBytes,
		Space: SpaceStats{
			Total: blocks.Total, Journal: blocks.Journal,
			Live: blocks.Live, Index: blocks.Index, Reclaimable: blocks.Reclaimable, Reserve: blocks.Reserve, Free: blocks.Free,
		},
		MaxSize: max(blocks.Total, e.grower.Policy.Limit*block), DiscardedBytes: e.discarder.Bytes(),
		JournalUsedBytes: e.intake.Backlog().Used * block, MaxBatchBytes: e.intake.BatchLimit(),

		Snapshots: stored.Open, OldestSnapshotAge: stored.OldestAge, ExpiredSnapshots: stored.Expired,
		HeldBytes: blocks.Held + stored.YoungKeptBytes,

		Puts: commits.Puts, Deletes: commits.Deletes, RangeDeletes: commits.RangeDeletes,
		Batches: e.batches.Load(), Gets: gets.Count + e.manyGets.Load(), Lists: e.lists.Load(), RefusedFull: blocks.Refused,
		Scans: e.scans.Load(), Transactions: transactions, Reruns: reruns,
		Commits: commits.Ops.Count, Checkpoints: checkpoints.Count,
		Flushes: vol.Flushes, BytesWritten: vol.BytesWritten, BytesRead: vol.BytesRead,
		Moves: commits.Moves, MovedBytes: commits.MovedBytes, Rereads: stored.Rereads, Damaged: stored.Damaged,
		CacheHits: stored.Cache.Hits, CacheMisses: stored.Cache.Misses, IndexMemoryBytes: stored.IndexBytes,
		CacheBytes: stored.Cache.Bytes, ReclaimableBytes: stored.Cache.ReclaimableBytes, CacheTableBytes: stored.Cache.TableBytes,
		MemoryBudget: e.memory.Budget(),

		CommitLatency: Histogram(commits.Latency), GetLatency: Histogram(gets), CheckpointLatency: Histogram(checkpoints),
		CommitOps: Histogram(commits.Ops), CommitBytes: Histogram(commits.Bytes),
	}
}

// Occupancy divides the data zone into equal slices, and returns the share of each
// that is not free, from 0 to 1.
func (e *Engine) Occupancy(slices int) []float64 { return e.store.Space().Occupancy(max(0, slices)) }
