package main

import (
	"slices"

	"github.com/untorn-kv/untorn/bench/internal/report"
)

// summary returns the targets whose figures make the table of docs/performance.md.
// Each names only the stores that it needs, since -summary runs no others. Where
// that is the best peer alone, a full run says if another has overtaken it.
func summary() []report.Target {
	return []report.Target{
		ofPeer(target("100 writers, 4 KiB", "put-4k", untornSync, report.Rate, 4, pebbleBlobs)),
		target("100 writers, 4 KiB: p99", "put-4k", untornSync, report.P99, 0.1, pebbleBlobs),
		ofPeer(target("No-flush disk: 100 writers, 4 KiB", "noflush-put-4k", untornFree, report.Rate, 10, pebbleBlobs)),
		target("No-flush disk: 100 writers, bandwidth", "noflush-put-4k", untornFree, report.Bandwidth, 0.4, fioSequential),
		ofPeer(target("No-flush disk: one writer, 4 KiB", "noflush-one-4k", untornFree, report.Rate, 5, pebble, pebbleBlobs)),
		ofPeer(target("100 writers, 100 B", "put-100", untornSync, report.Rate, 3, pebble)),
		target("100 writers in a busy program: p99", "busy-4k", untornSync, report.P99, 1, pebbleBlobs),
		target("Raft appends of one 256 B entry", "raft-1x256", untornSync, report.Rate, 1.1, raftWAL),
		target("100 goroutines increment one key", "tx-counter", untornSync, report.Rate, 1.5, bolt, boltHalves),
		target("100 goroutines move money", "tx-transfer", untornSync, report.Rate, 3, bolt, badger, pebble),
		target("A transaction of one put, against Put", "tx-put", untornInTx, report.Rate, 0.9, untornSync),
		target("Scan from disk, written in key order", "scan-ordered", untornSync, report.Rate, 0.7, untornBackup),
		target("Scan from disk, written in random order", "scan-random", untornSync, report.Rate, 0.7, fioRead1, fioRead2, fioReadDeep),
		target("YCSB A, cached", "ycsb-a", untornSync, report.Rate, 1, pebble),
		target("YCSB B, cached", "ycsb-b", untornSync, report.Rate, 1, pebble),
		target("YCSB C, cached", "ycsb-c", untornSync, report.Rate, 1, pebble),
		target("YCSB C, cached", "ycsb-c", untornSync, report.Rate, 0.5, bolt),
		target("YCSB A, ten times memory", "ycsb-a-10x", untornSync, report.Rate, 1, pebble, badger, bolt),
		target("YCSB B, ten times memory", "ycsb-b-10x", untornSync, report.Rate, 1, pebble, badger, bolt),
		target("YCSB C, ten times memory", "ycsb-c-10x", untornSync, report.Rate, 1, pebble, badger, bolt),
		target("Aged puts: io_uring refused, against allowed", "aged-4k", untornNoRing, report.Rate, 0.85, untornSync),
		target("Gets from disk: io_uring refused, against allowed", "get-4k", untornNoRing, report.Rate, 0.85, untornSync),
		// The two should be equal, and a tenth is what rounds differ by.
		target("CPU of a put: after large reads, against without", "burst-4k", untornAfterBurst, report.CPU, 1.1, untornSync),
	}
}

// fewAllocs stands for none. Allocations are counted for the whole process, so
// those of a checkpoint in the background are in the figure.
const fewAllocs = 0.01

// targets returns all that untorn is meant to reach.
func targets() []report.Target {
	async := target("PutAsync against 100 writers", "async-4k", untornSync, report.Rate, 1, untornSync)
	async.AgainstWorkload = "put-4k"
	list := append(summary(), async,
		ofPeer(target("One writer, 4 KiB", "one-4k", untornSync, report.Rate, 1.2, pebble, pebbleBlobs)),
		ofPeer(target("100 writers, 256 KiB", "put-256k", untornSync, report.Rate, 1.5, files, filesDirect)),
		target("No-flush disk: aged 4 KiB overwrites", "noflush-aged-4k", untornFree, report.Rate, 0.7, fioWrite1, fioWrite2),
		target("100 readers, 4 KiB, from disk", "get-4k", untornSync, report.Rate, 0.8, fioRead1, fioRead2),
		target("Disk bytes for each byte put, 4 KiB", "put-4k", untornSync, report.Written, 1.2),
		target("Allocations for a put, overwriting", "aged-4k", untornSync, report.Allocs, fewAllocs),
		target("Allocations for a GetInto", "get-4k", untornSync, report.Allocs, fewAllocs),
		target("pread/pwrite against io_uring", "put-4k", untornSyncPread, report.Rate, 0.8, untornSync),
	)
	for _, w := range workloads {
		if w.entries == 0 {
			continue
		}
		list = append(list, target(w.title, w.name, untornSync, report.Rate, 2, raftBolt))
		if !inSummary(w.name, raftWAL.Name) {
			list = append(list, target(w.title, w.name, untornSync, report.Rate, 1, raftWAL))
		}
	}
	return list
}

// inSummary reports whether the summary needs a store's trials under a workload.
func inSummary(workload, store string) bool {
	return slices.ContainsFunc(summary(), func(t report.Target) bool {
		return t.Workload == workload && (t.Store == store || slices.Contains(t.Against, store))
	})
}

func target(title, workload string, ours subject, metric report.Metric, bound float64, against ...subject) report.Target {
	t := report.Target{Title: title, Workload: workload, Store: ours.Name, Metric: metric, Bound: bound}
	for _, s := range against {
		t.Against = append(t.Against, s.Name)
	}
	return t
}

func ofPeer(t report.Target) report.Target {
	t.OfBestPeer = true
	return t
}

// plan describes the workloads and the targets to package report. That of a
// summary has only the summary's targets and rows.
func plan(summaryOnly bool) report.Plan {
	p := report.Plan{Targets: targets()}
	if summaryOnly {
		p.Targets = summary()
	}
	for _, w := range workloads {
		table := report.Workload{Name: w.name, Title: w.title, Note: w.note, Charted: w.charted}
		for _, s := range w.subjects {
			if !summaryOnly || inSummary(w.name, s.Name) {
				table.Stores = append(table.Stores, s.Store)
			}
		}
		p.Workloads = append(p.Workloads, table)
	}
	return p
}
