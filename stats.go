package untorn

import (
	"encoding/hex"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
)

// Stats holds an engine's statistics. The fields are collected one after another, so under load
// they may not add up exactly. Counters start from zero at Open.
type Stats struct {
	// VolumeID identifies the volume. It is chosen at random when the volume is created, and is
	// shown as 32 hex digits.
	VolumeID string
	// FormatVersion is the version of the volume's on-disk format.
	FormatVersion int

	// Mode is the mode in use now, which is never ModeAuto.
	Mode     Mode
	ReadOnly bool
	// IOUring is true if the engine uses io_uring, and AIO is true if it uses Linux AIO. If both
	// are false, it uses pread and pwrite.
	IOUring, AIO bool
	// DirectIO is true if I/O bypasses the page cache, and false if it is buffered.
	DirectIO bool
	// Failed is true if the engine has stopped writing. See [ErrFailed].
	Failed bool
	// OldestRequestAge is how long the oldest read, write or flush has been waiting for the device,
	// or zero if none is in flight. The engine logs a request that takes five seconds or more.
	OldestRequestAge time.Duration

	// Keys is the number of keys stored. KeyBytes and ValueBytes are the total lengths of the keys
	// and of their values.
	Keys, KeyBytes, ValueBytes int64
	// Unsettled is the number of writes that have not yet looked up what they replaced. Until they
	// have, Keys, KeyBytes, ValueBytes and Space.Live still include the replaced values. It is zero while
	// the index fits in its memory, and returns to zero soon after a burst of writes.
	Unsettled int64
	Space     SpaceStats
	// MaxSize is the size up to which the volume may grow automatically. It equals Space.Total if
	// the volume will not grow.
	MaxSize int64
	// JournalUsedBytes is how much of the journal (the write-ahead log) would have to be replayed
	// after a crash.
	JournalUsedBytes int64
	// MaxBatchBytes is the limit on [Batch.Size], and on the size of a transaction. If
	// Options.MaxSize is set, the limit is based on that size, because the volume grows when a
	// batch needs a larger journal.
	MaxBatchBytes int64

	// Snapshots is the number of open point-in-time views. That includes snapshots, cursors, and
	// running scans, transactions, backups and verifications. OldestSnapshotAge is the age of the
	// oldest.
	Snapshots         int
	OldestSnapshotAge time.Duration
	// HeldBytes estimates the disk space that old versions of keys use because of those views. It
	// is part of Space.Reclaimable.
	HeldBytes int64
	// ExpiredSnapshots counts the views that were ended with [ErrExpired].
	ExpiredSnapshots uint64

	// Watchers is the number of running calls of [Engine.Watch]. WatchQueueBytes is the memory of the
	// changes that they have yet to take. WatchersFellBehind counts how often a watcher was too slow
	// to get every commit, and had to catch up.
	Watchers           int
	WatchQueueBytes    int64
	WatchersFellBehind uint64
	// DeleteLogBytes is the disk space of the log of recent deletes, from which watchers and
	// incremental backups catch up. It is part of Space.Index.
	DeleteLogBytes int64

	// These count operations. Writes are counted when they are acknowledged, and include those in
	// batches and transactions. Gets includes each key of a GetMany, and Scans includes cursors.
	Puts, Deletes, RangeDeletes uint64
	Batches, Gets, Lists        uint64
	Scans                       uint64
	// Transactions counts the transactions that succeeded. Reruns counts how often Update discarded
	// an attempt because of a conflict.
	Transactions, Reruns uint64
	// ExpiredKeys counts the keys that the engine has deleted because they had expired. Deletes
	// includes them. Until then, such a key is hidden but still counts in Keys, KeyBytes and ValueBytes.
	ExpiredKeys uint64
	// NextExpiry is a time before which no stored key expires, or the zero time if no key has an expiry.
	// It may be that of a key which has since been overwritten or deleted.
	NextExpiry time.Time
	// ClockJump is how far the system clock is ahead of the time that the engine trusts, or behind it if
	// negative. While it is not zero, a key is deleted only once it has expired by both times.
	ClockJump time.Duration
	// RefusedFull counts the writes that were refused with [ErrFull].
	RefusedFull uint64

	// Commits counts group commits, each of which may hold many writes. It includes the empty
	// commits that the engine writes to confirm the end of the journal. Checkpoints counts how
	// often the index was saved so that journal space could be reused.
	Commits, Checkpoints uint64
	// Flushes, BytesWritten and BytesRead count the I/O that the engine requested from the
	// operating system. The kernel does not pass a flush on to a drive that reports no volatile
	// cache.
	Flushes, BytesWritten, BytesRead uint64
	// Moves and MovedBytes count the values that compaction has moved out of partly empty blocks.
	Moves, MovedBytes uint64
	// DiscardedBytes counts the bytes discarded (TRIMmed) because of Options.Discard.
	DiscardedBytes uint64
	// Rereads counts the reads that were repeated after a checksum mismatch. Damaged counts those
	// that failed the checksum the second time too.
	Rereads, Damaged uint64

	// CacheHits and CacheMisses count lookups in the value cache, by every kind of read.
	CacheHits, CacheMisses uint64
	// CacheBytes is the size of the value cache. ReclaimableBytes is how much of that the kernel
	// may reclaim, which is either all of it or none. Pages that the kernel has already reclaimed
	// are counted until the cache drops them.
	CacheBytes, ReclaimableBytes int64
	// MemoryBudget is this engine's allowance of memory that the kernel cannot reclaim, or zero if
	// there is no limit. CacheTableBytes, the size of the cache's lookup table, and
	// IndexMemoryBytes both count against it.
	MemoryBudget, CacheTableBytes int64
	// IndexMemoryBytes is the size of the part of the key index that is in memory.
	IndexMemoryBytes int64

	// CommitLatency is the time in nanoseconds from the arrival of a commit's first write until the
	// commit is acknowledged. That is the latency of the slowest write in the commit.
	CommitLatency Histogram
	// GetLatency and CheckpointLatency are in nanoseconds.
	GetLatency, CheckpointLatency Histogram
	// CommitOps is the number of operations in each commit, and CommitBytes is the number of bytes
	// that each commit wrote.
	CommitOps, CommitBytes Histogram
}

// SpaceStats shows how a volume's space is used, in bytes. The other fields add up to Total.
type SpaceStats struct {
	Total int64
	// Journal is the space of the journal (the write-ahead log) and the volume's headers. If growth
	// has replaced the original journal with a larger one, both are counted.
	Journal int64
	// Live is the space used by current values, including their padding.
	Live int64
	// Index is the space used by the saved key index, the map of used blocks and the log of deletes.
	Index int64
	// Reclaimable is space that is no longer needed but is not yet free. It consists of deleted
	// values in blocks that also hold live values, and of blocks that a commit in flight, a reader
	// or a backup still holds.
	Reclaimable int64
	// Reserve is set aside so that a full volume can still delete keys, overwrite them and save
	// checkpoints.
	Reserve int64
	// Free is the space available for new values now.
	Free int64
}

// A Histogram counts observations in buckets whose bounds are powers of two. Buckets[i] counts the
// observations greater than 2^(i-1) and at most 2^i. The first bucket also counts zeros, and the
// last also counts everything larger. Count is the number of observations, and Sum is their total.
type Histogram struct {
	Count, Sum uint64
	Buckets    [40]uint64
}

// Stats returns the engine's current statistics. It does no I/O, and may be called after Close.
func (e *Engine) Stats() Stats {
	const block = blockdev.BlockSize
	vol, stored, commits, blocks := e.volume.Stats(), e.store.Stats(), e.intake.Stats(), e.store.Space().Stats()
	gets, checkpoints := e.getLatency.Read(), e.checkpoints.Latency()
	transactions, reruns := e.txns.Counts()
	watching := e.feed.Stats()
	return Stats{
		VolumeID: hex.EncodeToString(e.volumeID[:]), FormatVersion: stored.FormatVersion,
		Mode: e.Mode(), ReadOnly: e.readOnly,
		IOUring: vol.Info.NoRing == nil, AIO: vol.Info.AIO, DirectIO: vol.Info.NoDirect == nil,
		Failed: e.health.Failure() != nil, OldestRequestAge: vol.OldestRequest,

		Keys: stored.Totals.Keys, KeyBytes: stored.Totals.KeyBytes, ValueBytes: stored.Totals.ValueBytes, Unsettled: stored.Unsettled,
		Space: SpaceStats{
			Total: blocks.Total, Journal: blocks.Journal,
			Live: blocks.Live, Index: blocks.Index, Reclaimable: blocks.Reclaimable, Reserve: blocks.Reserve, Free: blocks.Free,
		},
		MaxSize: max(blocks.Total, e.resizer.Policy.Limit*block), DiscardedBytes: e.discarder.Bytes(),
		JournalUsedBytes: e.intake.Backlog().Used * block, MaxBatchBytes: e.intake.BatchLimit(),

		Snapshots: stored.Open, OldestSnapshotAge: stored.OldestAge, ExpiredSnapshots: stored.Expired,
		HeldBytes: blocks.Held,

		Watchers: watching.Watchers, WatchQueueBytes: watching.QueuedBytes, WatchersFellBehind: watching.FellBehind,
		DeleteLogBytes: blocks.DeleteLog,

		Puts: commits.Puts, Deletes: commits.Deletes, RangeDeletes: commits.RangeDeletes,
		Batches: e.batches.Load(), Gets: gets.Count + e.manyGets.Load(), Lists: e.lists.Load(), RefusedFull: blocks.Refused,
		Scans: e.scans.Load(), Transactions: transactions, Reruns: reruns,
		ExpiredKeys: e.reaper.Reaped(), NextExpiry: expiryTime(e.reaper.NextExpiry()), ClockJump: e.store.Clock.Read().Jump(),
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

// Occupancy divides the volume's data area into the given number of equal slices, and returns the
// fraction of each slice that is in use, from 0 to 1. The untorn info command draws its map from
// this.
func (e *Engine) Occupancy(slices int) []float64 { return e.store.Space().Occupancy(max(0, slices)) }
