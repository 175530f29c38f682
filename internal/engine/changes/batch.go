package changes

import (
	"bytes"
	"sync"
	"unsafe"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/invariant"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/engine/state"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/journal"
)

// A batch is a copy of the changes in one commit that some watcher wants. It is made before the
// commit's buffers are reused, so a watcher needs neither the device nor a hold on the values' blocks.
type batch struct {
	// seq is the commit's last journal block, and before is that of the commit that the feed saw before it.
	seq, before uint64
	// The slices of changes refer to data.
	changes []Change
	data    []byte
	// bytes is the memory that the batch and its entries take.
	bytes int64
	// queued counts the entries that are in a queue, and held those and the ones that a watcher is giving out.
	queued, held int
}

// Batches are reused, since each commit would otherwise leave as much garbage as it has values.
var batchPool = sync.Pool{New: func() any { return new(batch) }}

func newBatch(seq, before uint64) *batch {
	b := batchPool.Get().(*batch)
	*b = batch{seq: seq, before: before, changes: b.changes[:0], data: b.data[:0]}
	return b
}

// release notes that nobody will read some of the batch's entries again.
func (b *batch) release(entries int) {
	const maxIdleBytes = 8 << 20
	if b.held -= entries; b.held == 0 && b.bytes <= maxIdleBytes {
		clear(b.changes)
		batchPool.Put(b)
	}
}

// A match is a record that some watchers want.
type match struct{ record, readers int }

// parse appends the records of a commit, which the pipeline has encoded.
func parse(dst []journal.Record, c *store.Commit) []journal.Record {
	records, err := journal.ParseRecords(dst, c.Records, state.MaxKeyBytes)
	invariant.Check(err == nil, "a published commit is well formed")
	return records
}

// fill copies the records that were matched.
func (b *batch) fill(c *store.Commit, records []journal.Record, matched []match) {
	size := 0
	for _, m := range matched {
		r := &records[m.record]
		size += len(r.Key) + len(r.Arg) + valueSize(c, r, m.record)
		b.queued += m.readers
	}
	b.held = b.queued
	// Spare room counts toward the bound, so a small commit does not take over a large one's memory.
	const slack = 4
	if cap(b.data) < size || cap(b.data) > slack*size || cap(b.changes) > slack*len(matched) {
		b.data, b.changes = make([]byte, 0, size+size/4), make([]Change, 0, len(matched)+len(matched)/4)
	}
	for _, m := range matched {
		r, change := &records[m.record], Change{Kind: Delete}
		change.Key = b.added(append(b.data, r.Key...))
		switch r.Kind {
		case journal.Put:
			change.Kind, change.Expires = Put, stamp.Of(r.Pointer).Expires
			change.Value = b.added(appendValue(b.data, c, r, m.record))
		case journal.DeleteRange:
			change.Kind, change.End = DeleteRange, b.added(append(b.data, r.Arg...))
		default:
		}
		b.changes = append(b.changes, change)
	}
	b.bytes = int64(int(unsafe.Sizeof(*b)) + cap(b.data) + cap(b.changes)*int(unsafe.Sizeof(Change{})) + b.queued*int(unsafe.Sizeof(entry{})))
}

// added takes in b.data with something appended, and returns that.
func (b *batch) added(longer []byte) []byte {
	part := longer[len(b.data):len(longer):len(longer)]
	b.data = longer
	return part
}

// valueSize returns the length of the value of a commit's record i, which lies in the record or in the commit's stage.
func valueSize(c *store.Commit, r *journal.Record, i int) int {
	return len(datazone.InlineValue(r.Pointer)) + int(c.Slots[i].Size())
}

func appendValue(dst []byte, c *store.Commit, r *journal.Record, i int) []byte {
	return c.Stage.AppendValue(append(dst, datazone.InlineValue(r.Pointer)...), c.Slots[i])
}

// forReader returns an entry's change as a watcher of some keys is to see it.
func (e entry) forReader(keys keyrange.Range, borrow bool) Change {
	c := e.changes[e.change]
	switch {
	case c.Kind == DeleteRange:
		return rangeChange(keys.Within(keyrange.Range{Start: c.Key, End: keyrange.End(c.End)}))
	case !borrow:
		c.Key, c.Value = bytes.Clone(c.Key), bytes.Clone(c.Value)
	}
	return c
}

// rangeChange returns the delete of a range, with bounds of its own.
func rangeChange(r keyrange.Range) Change {
	r = r.Clone()
	if len(r.Start) == 0 {
		r.Start = nil
	}
	return Change{Kind: DeleteRange, Key: r.Start, End: r.End}
}
