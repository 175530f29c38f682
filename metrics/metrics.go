// Package metrics exports an engine's statistics to Prometheus:
//
//	prometheus.MustRegister(metrics.NewCollector(db))
//
// docs/operations.md lists the metrics, and says which ones to alert on.
//
// The package uses only the public API of untorn. A collector keeps no state and has no lock of its
// own: each scrape calls [untorn.Engine.Stats] and [untorn.Engine.Contract] once.
package metrics

import (
	"math"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/contract"
)

// NewCollector returns a Prometheus collector for the engine's metrics, whose names all start with
// "untorn_". To register several engines in one registry, give each a distinguishing label with
// [prometheus.WrapRegistererWith].
func NewCollector(engine *untorn.Engine) prometheus.Collector { return collector{engine} }

type collector struct{ engine *untorn.Engine }

func (c collector) Collect(out chan<- prometheus.Metric) {
	scrape(out).all(c.engine.Stats(), c.engine.Contract())
}

func (c collector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

// A scrape sends metrics as they are made. It makes the same families every
// time, so one collection also serves to describe them.
type scrape chan<- prometheus.Metric

func (s scrape) all(stats untorn.Stats, report contract.Report) {
	s.state(stats)
	s.contract(report)
	s.space(stats)
	s.snapshots(stats)
	s.watchers(stats)
	s.expiry(stats)
	s.activity(stats)
	s.distributions(stats)
}

func (s scrape) state(stats untorn.Stats) {
	s.gauge("info", "Always 1; the labels describe the volume and its I/O path.",
		"volume_id", "format_version", "io_uring", "direct_io", "read_only")(1,
		stats.VolumeID, strconv.Itoa(stats.FormatVersion),
		strconv.FormatBool(stats.IOUring), strconv.FormatBool(stats.DirectIO), strconv.FormatBool(stats.ReadOnly))
	mode := s.gauge("mode", "1 for the mode in force.", "mode")
	for _, m := range []untorn.Mode{untorn.ModeFsyncFree, untorn.ModeSync} {
		mode(oneIf(stats.Mode == m), m.String())
	}
	calls := s.gauge("io", "1 for the system calls that do the I/O.", "calls")
	calls(oneIf(stats.IOUring), "io_uring")
	calls(oneIf(stats.AIO), "aio")
	calls(oneIf(!stats.IOUring && !stats.AIO), "pread")
	s.gauge("failed", "1 if writing has stopped until the volume is reopened.")(oneIf(stats.Failed))
	s.age("oldest_request_age_seconds", "Age of the oldest request that the device has not answered.", stats.OldestRequestAge)
}

func (s scrape) contract(report contract.Report) {
	s.gauge("contract_met", "1 if the device contract held at the latest check.")(oneIf(report.Met))
	s.gauge("contract_warnings", "Warnings of the latest contract check.")(int64(len(report.Warnings)))
	clause := s.gauge("contract_clause", "1 for the status of each clause of the device contract.", "clause", "status")
	for _, c := range report.Clauses {
		for _, status := range []contract.Status{contract.Met, contract.Assumed, contract.NotRead, contract.NotMet, contract.Unknown} {
			clause(oneIf(c.Status == status), c.ID, string(status))
		}
	}
}

func (s scrape) space(stats untorn.Stats) {
	s.gauge("keys", "Keys stored.")(stats.Keys)
	s.gauge("key_bytes", "Length of all keys.")(stats.KeyBytes)
	s.gauge("value_bytes", "Length of all values.")(stats.ValueBytes)
	s.gauge("unsettled_writes", "Writes whose old values the totals may still include.")(stats.Unsettled)
	s.gauge("volume_bytes", "Size of the volume.")(stats.Space.Total)
	s.gauge("volume_max_bytes", "Size that the volume may reach by itself; its size, if it will not grow.")(stats.MaxSize)
	space := s.gauge("space_bytes", "The volume's bytes by use; they add up to its size.", "use")
	space(stats.Space.Live, "live")
	space(stats.Space.Index, "index")
	space(stats.Space.Journal, "journal")
	space(stats.Space.Reclaimable, "reclaimable")
	space(stats.Space.Reserve, "reserve")
	space(stats.Space.Free, "free")
	s.gauge("journal_used_bytes", "Journal that a crash would replay.")(stats.JournalUsedBytes)
	s.gauge("index_memory_bytes", "The part of the index that is in memory.")(stats.IndexMemoryBytes)
	s.gauge("memory_budget_bytes", "The engine's part of the memory that the kernel cannot take back, or 0 for no limit.")(stats.MemoryBudget)
	s.gauge("cache_table_bytes", "The table of the value cache, which comes out of the memory budget.")(stats.CacheTableBytes)
	s.gauge("cache_bytes", "The size of the value cache.")(stats.CacheBytes)
	s.gauge("cache_reclaimable_bytes", "The part of the value cache that the kernel may take back. It counts as resident until then.")(stats.ReclaimableBytes)
}

func (s scrape) expiry(stats untorn.Stats) {
	s.counter("expired_keys_total", "Keys that were deleted because they had expired.")(stats.ExpiredKeys)
	next := int64(0)
	if !stats.NextExpiry.IsZero() {
		next = stats.NextExpiry.Unix()
	}
	s.gauge("next_expiry_timestamp_seconds", "A time before which no stored key expires, or 0 if no key has an expiry.")(next)
	s.age("clock_jump_seconds", "How far the system clock is ahead of the time by which expired keys are deleted.", stats.ClockJump)
}

func (s scrape) snapshots(stats untorn.Stats) {
	s.gauge("snapshots", "Open snapshots, and running scans, transactions, backups and checks.")(int64(stats.Snapshots))
	s.age("oldest_snapshot_age_seconds", "Age of the oldest of them.", stats.OldestSnapshotAge)
	s.gauge("snapshot_held_bytes", "Freed space that they keep from reuse.")(stats.HeldBytes)
	s.counter("expired_snapshots_total", "Those that were ended because writers needed their space.")(stats.ExpiredSnapshots)
}

func (s scrape) watchers(stats untorn.Stats) {
	s.gauge("watchers", "Running calls of Watch.")(int64(stats.Watchers))
	s.gauge("watch_queue_bytes", "Memory of the changes that watchers have yet to take.")(stats.WatchQueueBytes)
	s.counter("watchers_fell_behind_total", "Times that a watcher was too slow for every commit, and had to catch up.")(stats.WatchersFellBehind)
	s.gauge("delete_log_bytes", "The log of recent deletes, which is part of the index's space.")(stats.DeleteLogBytes)
}

func (s scrape) activity(stats untorn.Stats) {
	operations := s.counter("operations_total", "Operations; those in a batch count too.", "op")
	operations(stats.Puts, "put")
	operations(stats.Deletes, "delete")
	operations(stats.RangeDeletes, "delete_range")
	operations(stats.Batches, "batch")
	operations(stats.Gets, "get")
	operations(stats.Lists, "list")
	operations(stats.Scans, "scan")
	operations(stats.Transactions, "transaction")
	s.counter("transaction_reruns_total", "Runs of a transaction that met a conflict and were thrown away.")(stats.Reruns)
	s.counter("refused_full_total", "Writes refused because the volume was full.")(stats.RefusedFull)
	s.counter("commits_total", "Commits, with the empty ones that confirm the journal's tail.")(stats.Commits)
	s.counter("checkpoints_total", "Checkpoints.")(stats.Checkpoints)
	s.counter("flushes_total", "Flushes that the engine asked for. Linux sends none of them to a drive that reports no cache.")(stats.Flushes)
	s.counter("device_written_bytes_total", "Bytes written to the device.")(stats.BytesWritten)
	s.counter("device_read_bytes_total", "Bytes read from the device.")(stats.BytesRead)
	s.counter("device_discarded_bytes_total", "Bytes that the device was told are free.")(stats.DiscardedBytes)
	s.counter("moves_total", "Values moved out of sparse blocks.")(stats.Moves)
	s.counter("moved_bytes_total", "Bytes moved out of sparse blocks.")(stats.MovedBytes)
	s.counter("rereads_total", "Second reads after a bad hash.")(stats.Rereads)
	s.counter("damaged_total", "Second reads that were bad too.")(stats.Damaged)
	s.counter("cache_hits_total", "Values that were read from the cache, by gets and scans.")(stats.CacheHits)
	s.counter("cache_misses_total", "Values that gets and scans did not find in the cache.")(stats.CacheMisses)
}

func (s scrape) distributions(stats untorn.Stats) {
	const second = 1e9
	s.histogram("commit_duration_seconds", "Time from a commit's first write to its acknowledgement.",
		&stats.CommitLatency, bounds{first: 13, last: 34, perUnit: second}) // 8 µs to 17 s
	s.histogram("get_duration_seconds", "Time that a Get takes.",
		&stats.GetLatency, bounds{first: 9, last: 32, perUnit: second}) // 0.5 µs to 4 s
	s.histogram("checkpoint_duration_seconds", "Time that a checkpoint takes.",
		&stats.CheckpointLatency, bounds{first: 19, last: 38, perUnit: second}) // 0.5 ms to 275 s
	s.histogram("commit_operations", "Operations in a commit.",
		&stats.CommitOps, bounds{first: 0, last: 16, perUnit: 1})
	s.histogram("commit_bytes", "Bytes that a commit wrote.",
		&stats.CommitBytes, bounds{first: 12, last: 26, perUnit: 1})
}

func (s scrape) gauge(name, help string, labels ...string) func(value int64, labelValues ...string) {
	desc := describe(name, help, labels)
	return func(value int64, labelValues ...string) {
		s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labelValues...)
	}
}

func (s scrape) age(name, help string, age time.Duration) {
	s <- prometheus.MustNewConstMetric(describe(name, help, nil), prometheus.GaugeValue, age.Seconds())
}

func (s scrape) counter(name, help string, labels ...string) func(value uint64, labelValues ...string) {
	desc := describe(name, help, labels)
	return func(value uint64, labelValues ...string) {
		s <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labelValues...)
	}
}

// bounds picks the buckets worth a time series each, from 2^first to 2^last in
// the engine's unit, of which perUnit make the metric's.
type bounds struct {
	first, last int
	perUnit     float64
}

func (s scrape) histogram(name, help string, h *untorn.Histogram, b bounds) {
	// The count is taken from the buckets: h.Count may be a moment behind them,
	// and Prometheus needs the two to agree.
	var count uint64
	buckets := make(map[float64]uint64, b.last-b.first+1)
	for i, n := range &h.Buckets {
		count += n
		if b.first <= i && i <= b.last {
			buckets[math.Ldexp(1, i)/b.perUnit] = count
		}
	}
	s <- prometheus.MustNewConstHistogram(describe(name, help, nil), count, float64(h.Sum)/b.perUnit, buckets)
}

func describe(name, help string, labels []string) *prometheus.Desc {
	return prometheus.NewDesc("untorn_"+name, help, labels, nil)
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
