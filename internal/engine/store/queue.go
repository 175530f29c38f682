package store

import (
	"slices"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/engine/state"
)

// A queued commit has been published, and not yet applied.
type queued struct {
	state.Commit
	// work is about how many puts take as long to apply.
	work int64
}

// rangeWork is the work of one range delete.
const rangeWork = 64

// A backlog measures some queued commits. Until a commit is applied, the blocks that it frees cannot be reused.
// blocks counts those that the commits took, which is about as many if they overwrite.
type backlog struct{ work, recordBytes, blocks int64 }

func (b *backlog) add(q *queued, sign int64) {
	b.work += sign * q.work
	b.recordBytes += sign * int64(len(q.Records))
	b.blocks += sign * q.Placed
}

// exceeds says whether b is more than some times a limit, in any of its measures.
func (b backlog) exceeds(limit backlog, times int64) bool {
	return b.work > times*limit.work || b.recordBytes > times*limit.recordBytes || b.blocks > times*limit.blocks
}

// backlogLimit is how much views may hold back before they are frozen. At twice as much, commits wait for the applier.
func (s *Store) backlogLimit() backlog {
	return backlog{work: 8192, recordBytes: 1 << 20, blocks: min(s.Zone().Blocks/32, 64<<20/blockdev.BlockSize)}
}

// A queue has the commits to apply, oldest first.
type queue struct {
	commits []queued
	// first is the place of the oldest.
	first int
	total backlog
}

func (q *queue) all() []queued { return q.commits[q.first:] }

// waiting leaves out the oldest commit, so that one large batch does not stop the small commits that follow it.
func (q *queue) waiting() backlog {
	b := q.total
	if all := q.all(); len(all) > 0 {
		b.add(&all[0], -1)
	}
	return b
}

func (q *queue) push(c queued) {
	q.total.add(&c, +1)
	q.commits = append(q.commits, c)
}

func (q *queue) pop() {
	q.total.add(&q.commits[q.first], -1)
	q.commits[q.first] = queued{}
	if q.first++; q.first > len(q.commits)/2 {
		q.commits, q.first = slices.Delete(q.commits, 0, q.first), 0
	}
}

// upTo returns the commits that end at or before a journal block.
func (q *queue) upTo(seq uint64) (commits []state.Commit) {
	for _, c := range q.all() {
		if c.Last <= seq {
			commits = append(commits, c.Commit)
		}
	}
	return commits
}
