package changes

import (
	"bytes"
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
	changes     []copied
	// bytes is the memory that the batch and its entries take, and queued counts the entries that are still in a queue.
	bytes  int64
	queued int
}

// A copied change belongs to its one reader, unless it is shared.
type copied struct {
	kind            Kind
	shared          bool
	key, end, value []byte
	expires         int64
}

// A match is a record that some watchers want.
type match struct{ record, readers int }

// sharedBytes bounds an allocation that several keys and values share. Whoever keeps one of them keeps it all.
const sharedBytes = 32 << 10

// parse appends the records of a commit, which the pipeline has encoded.
func parse(dst []journal.Record, c *store.Commit) []journal.Record {
	records, err := journal.ParseRecords(dst, c.Records, state.MaxKeyBytes)
	invariant.Check(err == nil, "a published commit is well formed")
	return records
}

// fill copies the records that were matched.
func (b *batch) fill(c *store.Commit, records []journal.Record, matched []match) {
	if len(matched) == 0 {
		return
	}
	left := 0
	for _, m := range matched {
		r := &records[m.record]
		left += len(r.Key) + len(r.Arg) + valueSize(c, r, m.record)
		b.queued += m.readers
	}
	b.bytes = int64(left+len(matched)*int(unsafe.Sizeof(copied{}))+b.queued*int(unsafe.Sizeof(entry{}))) + int64(unsafe.Sizeof(*b))

	var free []byte
	room := func(n int) []byte {
		if n > len(free) || free == nil {
			free = make([]byte, max(n, min(left, sharedBytes)))
		}
		part := free[:0:n]
		free, left = free[n:], left-n
		return part
	}
	b.changes = make([]copied, len(matched))
	for i, m := range matched {
		r, change := &records[m.record], &b.changes[i]
		change.shared, change.key = m.readers > 1, append(room(len(r.Key)), r.Key...)
		switch r.Kind {
		case journal.Put:
			change.kind, change.expires = Put, stamp.Of(r.Pointer).Expires
			change.value = appendValue(room(valueSize(c, r, m.record)), c, r, m.record)
		case journal.DeleteRange:
			change.kind, change.end = DeleteRange, append(room(len(r.Arg)), r.Arg...)
		default:
			change.kind = Delete
		}
	}
}

// valueSize returns the length of the value of a commit's record i, which lies in the record or in the commit's stage.
func valueSize(c *store.Commit, r *journal.Record, i int) int {
	return len(datazone.InlineValue(r.Pointer)) + int(c.Slots[i].Size())
}

func appendValue(dst []byte, c *store.Commit, r *journal.Record, i int) []byte {
	return c.Stage.AppendValue(append(dst, datazone.InlineValue(r.Pointer)...), c.Slots[i])
}

// forReader returns the change as a watcher of some keys is to see it.
func (c *copied) forReader(keys keyrange.Range) Change {
	switch {
	case c.kind == DeleteRange:
		return rangeChange(keys.Within(keyrange.Range{Start: c.key, End: keyrange.End(c.end)}))
	case c.shared:
		return Change{Kind: c.kind, Key: bytes.Clone(c.key), Value: bytes.Clone(c.value), Expires: c.expires}
	}
	return Change{Kind: c.kind, Key: c.key, Value: c.value, Expires: c.expires}
}

// rangeChange returns the delete of a range, with bounds of its own.
func rangeChange(r keyrange.Range) Change {
	r = r.Clone()
	if len(r.Start) == 0 {
		r.Start = nil
	}
	return Change{Kind: DeleteRange, Key: r.Start, End: r.End}
}
