package main

import (
	"fmt"
	"time"

	"github.com/untorn-kv/untorn/bench/internal/report"
	"github.com/untorn-kv/untorn/bench/internal/store"
)

const kib, mib, gib = 1 << 10, 1 << 20, 1 << 30

// A workload is what every one of its subjects is given.
type workload struct {
	name, title, note string
	subjects          []subject
	charted           bool
	// drive sets a Go store up and measures it.
	drive func(*trial) (report.Figures, error)
	// share is the length of a trial, as a multiple of -duration.
	share float64

	workers, valueBytes int
	// inFlight is how many PutAsync calls a worker keeps going.
	inFlight int64
	// entries is how many values an append to a raft log holds.
	entries int
	// readShare is the part of the operations that are reads.
	readShare float64
	// busy keeps every P spinning beside the workers.
	busy bool
	// transacts says that the writes depend on reads.
	transacts bool
	// burstReaders is how many large values are stored first, and may be read all at once.
	burstReaders int64
	// noFlush runs the trials on a stand-in for a drive that needs no flush.
	noFlush bool
	// uncached makes untorn read every value from the disk.
	uncached bool
	// memoryBytes limits each trial's memory, with its part of the page cache.
	memoryBytes int64

	// records is the size of the data set that is loaded first.
	records int64
	// shuffled loads it in random order, and not in key order.
	shuffled bool
	// dataSet is shared by workloads that can use the same one.
	dataSet string
	// lapRate bounds the data of a long trial. It has this many keys for each
	// second of its length, and once they are all put, the oldest are overwritten.
	lapRate int64
	// maxRate is set where the data grows. A trial ends early after this many
	// operations for each second of its length, as untorn's volume has a size.
	maxRate int64
	// fullness is the most that values take of untorn's volume.
	fullness float64
	// journalRate sizes untorn's journal, in bytes for each second of a trial
	// up to the default size, so that a short trial has checkpoints too.
	// Zero means the default journal.
	journalRate int64
}

const (
	freshKeys = "Every put has a new key, in random order."
	lapped    = "Keys come in random order. There are 50,000 for each second of the trial, and once they are all put, the oldest are overwritten."
	aged      = "Values take 80% of the whole volume. Before the first trial, there are twice as many random overwrites as keys."
	standIn   = " The disk is a loop device that is sent no flushes. It stands in for a drive that meets the contract, and is not one."
	audited   = "A value is a number of 8 bytes. Afterwards, each must have gained just what its transactions added. " +
		"Pebble has no transactions that read, so it is given striped locks."
	scanned = "A value has 1,000 bytes, and an operation is one value. The cache is off, so every value comes from the disk."
)

// burstBytes is the size of the values in a burst of large reads.
const burstBytes = 256 * kib

var workloads = []workload{
	{
		name: "put-4k", title: "100 writers, 4 KiB", note: lapped, charted: true,
		drive: drivePuts, share: 10, workers: 100, valueBytes: 4 * kib, lapRate: 50_000, fullness: 0.75,
		subjects: []subject{
			untornSync, untornNoRing, untornSyncPread, pebble, pebbleBlobs, badger, bolt, files, filesDirect, rocksDB, fioSequential,
		},
	},
	{
		name: "noflush-put-4k", title: "No-flush disk (a stand-in): 100 writers, 4 KiB", note: lapped + standIn, charted: true,
		drive: drivePuts, share: 10, workers: 100, valueBytes: 4 * kib, noFlush: true, lapRate: 50_000, fullness: 0.75,
		subjects: []subject{untornFree, untornSync, pebble, pebbleBlobs, badger, bolt, files, rocksDB, fioSequential},
	},
	{
		name: "noflush-one-4k", title: "No-flush disk (a stand-in): one writer, 4 KiB", note: freshKeys + standIn, charted: true,
		drive: drivePuts, share: 1.5, workers: 1, valueBytes: 4 * kib, noFlush: true, maxRate: 40_000, fullness: 0.75,
		subjects: []subject{untornFree, untornSync, pebble, pebbleBlobs, badger, bolt, files, rocksDB, fioSync},
	},
	{
		name: "noflush-aged-4k", title: "No-flush disk (a stand-in): 100 writers, 4 KiB overwrites, aged", note: aged + standIn,
		drive: driveAged, share: 1, workers: 100, valueBytes: 4 * kib, noFlush: true, records: 100_000, fullness: 0.8,
		subjects: []subject{untornFree, fioWrite1, fioWrite2},
	},
	{
		name: "async-4k", title: "One goroutine, 100 PutAsync in flight, 4 KiB", note: freshKeys,
		drive: drivePuts, share: 1, workers: 1, inFlight: 100, valueBytes: 4 * kib, maxRate: 350_000, fullness: 0.85, journalRate: 12 * mib,
		subjects: []subject{untornSync},
	},
	{
		name: "one-4k", title: "One writer, 4 KiB", note: freshKeys, charted: true,
		drive: drivePuts, share: 0.5, workers: 1, valueBytes: 4 * kib, maxRate: 50_000, fullness: 0.5, journalRate: 12 * mib,
		subjects: []subject{
			untornSync, untornSyncPread, untornFallocated, pebble, pebbleBlobs, badger, bolt, files, rocksDB, fioSync,
		},
	},
	{
		name: "put-100", title: "100 writers, 100 B", note: freshKeys, charted: true,
		drive: drivePuts, share: 1, workers: 100, valueBytes: 100, maxRate: 1_500_000, fullness: 0.25, journalRate: 64 * mib,
		subjects: []subject{untornSync, untornSyncPread, pebble, badger, bolt, rocksDB},
	},
	{
		name: "put-256k", title: "100 writers, 256 KiB", note: freshKeys, charted: true,
		drive: drivePuts, share: 0.5, workers: 100, valueBytes: 256 * kib, maxRate: 12_000, fullness: 0.85, journalRate: 256 * kib,
		subjects: []subject{untornSync, untornSyncPread, pebbleBlobs, badger, files, filesDirect},
	},
	{
		name: "busy-4k", title: "100 writers, 4 KiB, in a busy program",
		note:  freshKeys + " Two more goroutines spin and never yield, so CPU is left out.",
		drive: drivePuts, share: 1, workers: 100, valueBytes: 4 * kib, busy: true, maxRate: 100_000, fullness: 0.7, journalRate: 1 * mib,
		subjects: []subject{untornSync, untornNoRing, untornSyncPread, pebbleBlobs},
	},
	{
		name: "aged-4k", title: "100 writers, 4 KiB overwrites, aged, 80% full", charted: true,
		note:  aged,
		drive: driveAged, share: 1, workers: 100, valueBytes: 4 * kib, records: 100_000, fullness: 0.8,
		subjects: []subject{untornSync, untornNoRing, untornSyncPread, fioWrite1, fioWrite2},
	},
	{
		name: "get-4k", title: "100 readers, 4 KiB, from disk", charted: true,
		note: "Keys of a 1 GiB data set are read in random order, each at most once. The store's files are first dropped from " +
			"the page cache, and readahead is off. A value that shares a page with one read earlier is still partly in memory for a peer.",
		drive: driveColdReads, share: 0.75, workers: 100, valueBytes: 4 * kib, readShare: 1, records: 1 << 18, fullness: 0.8,
		subjects: []subject{untornSync, untornNoRing, untornSyncPread, pebble, pebbleBlobs, badger, bolt, fioRead1, fioRead2},
	},
	{
		name: "burst-4k", title: "One writer, 4 KiB, after large reads",
		note:  freshKeys + " The burst is 400 goroutines that read values of 256 KiB, which are stored for both rows.",
		drive: driveBurst, share: 0.5, workers: 1, valueBytes: 4 * kib, burstReaders: 400, maxRate: 30_000, fullness: 0.7,
		subjects: []subject{untornAfterBurst, untornSync},
	},
	{
		name: "tx-counter", title: "100 goroutines increment one key", note: audited, charted: true,
		drive: driveCounter, share: 0.75, workers: 100, valueBytes: store.NumberBytes, transacts: true, records: 1, fullness: 1,
		subjects: []subject{untornSync, bolt, boltHalves, pebble},
	},
	{
		name: "tx-transfer", title: "100 goroutines move money among 100,000 accounts", note: audited, charted: true,
		drive: driveTransfers, share: 0.75, workers: 100, valueBytes: store.NumberBytes, transacts: true, records: 100_000, fullness: 0.002,
		subjects: []subject{untornSync, bolt, badger, pebble},
	},
	{
		name: "tx-put", title: "100 writers, 4 KiB, each put a transaction", note: freshKeys,
		drive: drivePuts, share: 0.75, workers: 100, valueBytes: 4 * kib, maxRate: 200_000, fullness: 0.85, journalRate: 12 * mib,
		subjects: []subject{untornInTx, untornSync},
	},
	{
		name: "scan-ordered", title: "Scan of 400,000 values written in key order", note: scanned,
		drive: driveScan, share: 0.5, workers: 1, valueBytes: 1000, readShare: 1, records: 400_000, fullness: 0.6, uncached: true,
		subjects: []subject{untornSync, untornBackup},
	},
	{
		name: "scan-random", title: "Scan of 400,000 values written in random order", note: scanned + " One of fio's is a read of 4 KiB.",
		drive: driveScan, share: 0.5, workers: 1, valueBytes: 1000, readShare: 1, records: 400_000, shuffled: true, fullness: 0.6, uncached: true,
		subjects: []subject{untornSync, fioRead1, fioRead2, fioReadDeep},
	},
	ycsb("a", 0.5), ycsb("b", 0.95), ycsb("c", 1),
	beyondMemory(ycsb("a", 0.5)), beyondMemory(ycsb("b", 0.95)), beyondMemory(ycsb("c", 1)),
	raftAppends("raft-1x256", "1 entry of 256 B", 1, 256, 50_000),
	raftAppends("raft-64x256", "64 entries of 256 B", 64, 256, 15_000),
	raftAppends("raft-1x4k", "1 entry of 4 KiB", 1, 4*kib, 40_000),
	raftAppends("raft-64x4k", "64 entries of 4 KiB", 64, 4*kib, 5_000),
	{
		name: "raft-truncated", title: "Raft log, appends of 1 entry of 256 B after a truncation",
		note:  fmt.Sprintf("The log is first given 262,144 entries, and all but the last %d are deleted in one call.", trailingLogs),
		drive: driveRaft, share: 0.5, workers: 1, entries: 1, valueBytes: 256, records: 1 << 18, maxRate: 50_000, fullness: 0.2, journalRate: 12 * mib,
		subjects: []subject{untornSync, raftBolt, raftWAL},
	},
}

// ycsb is a mix of reads and overwrites, on data that fits in every store's cache.
func ycsb(letter string, readShare float64) workload {
	return workload{
		name: "ycsb-" + letter, title: fmt.Sprintf("YCSB %c, %.0f%% reads", letter[0]-'a'+'A', 100*readShare), charted: true,
		note: "100 workers on 50,000 records of 1 KiB, Zipfian, each read once before the clock starts. They fit in the page cache, " +
			"in untorn's default cache, and in Pebble's cache of 64 MiB.",
		drive: driveYCSB, share: 0.75, workers: 100, valueBytes: kib, readShare: readShare, dataSet: "ycsb", records: 50_000, fullness: 0.047,
		subjects: []subject{untornSync, pebble, badger, bolt},
	}
}

// beyondMemory gives a YCSB workload ten times as much data as memory.
func beyondMemory(w workload) workload {
	w.name, w.title, w.dataSet = w.name+"-10x", w.title+", data ten times memory", "ycsb-10x"
	w.note = "100 workers on 2.5 GiB of 1 KiB records, Zipfian. A cgroup holds each store to 256 MiB, its part of the page cache included. " +
		"Its files are first dropped from the page cache, readahead is off, and the warm-up is as long as the trial."
	w.memoryBytes, w.fullness = 256*mib, 0.7
	w.records = 10 * w.memoryBytes / int64(w.valueBytes)
	return w
}

func raftAppends(name, what string, entries, valueBytes int, maxRate int64) workload {
	// An append is a commit of its own, which takes whole blocks.
	bytes := float64(entries * valueBytes)
	return workload{
		name: name, title: "Raft log, appends of " + what, note: "An operation is one StoreLogs call.", charted: valueBytes == 256,
		drive: driveRaft, share: 0.5, workers: 1, entries: entries, valueBytes: valueBytes,
		maxRate: maxRate, fullness: 0.75 * bytes / (bytes + 4*kib), journalRate: min(12*mib, maxRate*kib),
		subjects: []subject{untornSync, raftBolt, raftWAL},
	}
}

// opBytes is the bytes of value in one operation.
func (w *workload) opBytes() int64 { return int64(max(w.entries, 1) * w.valueBytes) }

// sizes says how long a trial is, how many operations it may do with its
// warm-up, and what untorn needs to hold them.
func (w *workload) sizes(duration time.Duration) (s sizes) {
	s.duration = time.Duration(float64(duration) * w.share)
	s.warmUp = min(s.duration/10, time.Second)
	if w.memoryBytes > 0 {
		s.warmUp = s.duration // the caches start empty
	}
	if w.lapRate > 0 {
		s.lap = max(int64(float64(w.lapRate)*s.duration.Seconds()), 20*int64(w.workers))
	}
	if w.maxRate > 0 {
		s.maxOps = max(int64(float64(w.maxRate)*(s.warmUp+s.duration).Seconds()), 20*int64(w.workers))
	}
	valueBytes := w.records*int64(w.valueBytes) + (s.maxOps+s.lap)*w.opBytes() + w.burstReaders*burstBytes
	s.volumeBytes = max(int64(float64(valueBytes)/w.fullness), 64*mib) &^ (4*kib - 1)
	if w.journalRate > 0 {
		defaultJournal := min(s.volumeBytes/32, 64*mib)
		s.journalBytes = max(min(int64(float64(w.journalRate)*s.duration.Seconds()), defaultJournal), 256*kib) &^ (4*kib - 1)
	}
	return s
}

type sizes struct {
	warmUp, duration time.Duration
	// maxOps is zero where the data does not grow without end, and lap where no key is put again.
	maxOps, lap               int64
	volumeBytes, journalBytes int64
}
