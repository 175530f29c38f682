// Package memtable shows readers the durable commits that the index may not hold yet. A commit is
// acknowledged as soon as it is in a [Table], and is applied to the index afterwards.
//
// Invariants:
//
//   - A Table never changes. Adding a commit makes a new Table that shares the runs of the old one, so
//     a reader that keeps a Table keeps one moment, and costs later commits nothing.
//   - A Table has every commit from some point up to its own moment, with no gap.
//   - Laying a Table over the index gives the same result however many of the Table's commits the index
//     holds already, even if the index holds only a part of one.
//
// Most commits are applied before anyone reads their keys. So adding a commit only copies its records and
// fills a small filter, and the first reader that needs them in order sorts them. The package has no lock
// besides the one that makes that sort happen once.
package memtable

import (
	"slices"

	"github.com/untorn-kv/untorn/journal"
)

const (
	// A Table with this many runs merges its newest ones, so that a lookup asks few filters.
	manyRuns = 8
	// A commit of up to this many bytes takes its memory from slabs, so that a lone put allocates nothing.
	tinyBytes = 512
)

// A Table is a list of runs, oldest first. The zero value is empty.
type Table struct {
	runs []*Run
}

// Since returns the part of t that matters over an index which has applied the journal up to a block.
func (t Table) Since(applied uint64) Table {
	for len(t.runs) > 0 && t.runs[0].newest <= applied {
		t.runs = t.runs[1:]
	}
	return t
}

// Empty says that t has no commit.
func (t Table) Empty() bool { return len(t.runs) == 0 }

// Tiny says that t keeps little memory alive.
func (t Table) Tiny() bool {
	return len(t.runs) < manyRuns/2 && !slices.ContainsFunc(t.runs, func(r *Run) bool { return !r.tiny })
}

// A Builder makes each Table from the one before. One goroutine at a time may use it.
type Builder struct {
	runs    slab[Run]
	lists   slab[*Run]
	bytes   slab[byte]
	filters slab[uint64]
	last    Table
}

// Add copies a commit, and returns it as a run, and the Table that ends with it. The keys are those of the commit's records,
// and ranges says that one of the records is a range delete. applied is the last journal block that the index holds.
func (b *Builder) Add(c *journal.Commit, keys [][]byte, ranges bool, applied uint64) (*Run, Table) {
	run := b.newRun(c, keys, ranges)
	older := b.last.Since(applied).runs
	if len(keys) == 0 {
		if b.last = (Table{older}); len(older) == 0 {
			b.last = Table{} // Even an empty slice keeps its array alive.
		}
		return run, b.last
	}
	var runs []*Run
	if run.tiny && (Table{older}).Tiny() {
		runs = b.lists.take(len(older)+1, 256)[:0]
	} else {
		runs = make([]*Run, 0, len(older)+1)
	}
	b.last = Table{mergeNewest(append(append(runs, older...), run), applied)}
	return run, b.last
}

func (b *Builder) newRun(c *journal.Commit, keys [][]byte, ranges bool) (run *Run) {
	records := journal.WithoutNotes(c.Records)
	if words := filterWords(len(keys)); len(records) <= tinyBytes {
		run = &b.runs.take(1, 64)[0]
		run.tiny, run.Records, run.filter = true, b.bytes.take(len(records), 16<<10), b.filters.take(words, 256)
	} else {
		run = &Run{Records: make([]byte, len(records)), filter: make(filter, words)}
	}
	copy(run.Records, records)
	run.oldest, run.newest, run.count, run.hasRanges = c.Last(), c.Last(), len(keys), ranges
	for _, key := range keys {
		run.filter.add(hashKey(key))
	}
	return run
}

// mergeNewest keeps a list short while a view holds the index back. A run joins the merge only if it is at most
// twice as long as the newer ones together, so each change is merged a logarithmic number of times. A run
// that the index has begun to apply stays as it is, or else it would never leave the list.
func mergeNewest(runs []*Run, applied uint64) []*Run {
	first, count := len(runs)-1, runs[len(runs)-1].count
	for first > 0 && runs[first-1].count <= 2*count && runs[first-1].oldest > applied {
		first--
		count += runs[first].count
	}
	if len(runs) < manyRuns || first == len(runs)-1 {
		return runs
	}
	parts := append([]*Run(nil), runs[first:]...)
	clear(runs[first:])
	return append(runs[:first], &Run{parts: parts, merged: true, oldest: parts[0].oldest, newest: parts[len(parts)-1].newest, count: count})
}

// A slab hands out the pieces of a larger allocation. The garbage collector frees them together.
type slab[T any] []T

func (s *slab[T]) take(n, slabSize int) []T {
	if len(*s) < n {
		*s = make([]T, max(n, slabSize))
	}
	piece := (*s)[:n:n]
	*s = (*s)[n:]
	return piece
}
