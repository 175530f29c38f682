package commit

import (
	"bytes"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/journal"
)

// An inline value is kept in its pointer. A commit of such values writes only the journal, a get reads only the
// index, and a scan finds the values in key order. But they take room in the journal and in the index's memory.
//
// A short value, of up to shortValueBytes, takes little more there than a pointer would, and is always inline. A longer
// one, of up to [datazone.MaxInlineBytes], is inline while the index has memory to spare. A batch that fits the journal only
// with pointers has pointers, so the limit on a batch does not depend on where its values go.
const shortValueBytes = 32

// inlineUpTo says whether w's value is inline, given the longest that is.
func (w *Write) inlineUpTo(bytes int) bool {
	return w.Kind == journal.Put && len(w.Value) > 0 && len(w.Value) <= bytes
}

// longInlineBytes is what w's record takes beyond [Write.RecordBytes] if its value is inline although it is not short.
func (w *Write) longInlineBytes() int64 {
	if !w.inlineUpTo(datazone.MaxInlineBytes) {
		return 0
	}
	return int64(max(0, len(w.Value)-shortValueBytes))
}

// inlineLong makes the longer values inline too, if the journal holds their records then.
func (c *cost) inlineLong(maxRecordBytes int64) {
	if c.inlineBytes < datazone.MaxInlineBytes && c.recordBytes+c.longInlineBytes <= maxRecordBytes {
		c.inlineBytes, c.recordBytes = datazone.MaxInlineBytes, c.recordBytes+c.longInlineBytes
	}
}

// minAscendingRun is so many values that they fill blocks with little padding.
const minAscendingRun = 512

// isLongAscendingRun says whether some writes are many, and in key order. Their values lie in key order in blocks
// too, and writing them there once costs far less than copying them through the journal and the index.
func isLongAscendingRun(writes []Write) bool {
	for i := 1; i < len(writes) && len(writes) >= minAscendingRun; i++ {
		if bytes.Compare(writes[i-1].Key, writes[i].Key) >= 0 {
			return false
		}
	}
	return len(writes) >= minAscendingRun
}
