package commit

import (
	"bytes"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/journal"
)

// A Write is one change on its way into a commit. Its slices are the caller's.
type Write struct {
	Kind journal.Kind
	// Key and Arg are as in [journal.Record].
	Key, Arg []byte
	Value    []byte
	// Expires is as in [stamp.Stamp].
	Expires int64
	hash    uint64
	class   datazone.Class
}

// Put stores value under key. It hashes the value, on the caller's goroutine.
func Put(key, value []byte) Write {
	return Write{Kind: journal.Put, Key: key, Value: value, hash: datazone.Hash(value), class: datazone.ClassOf(int64(len(value)))}
}

// Delete removes key.
func Delete(key []byte) Write { return Write{Kind: journal.Delete, Key: key} }

// DeleteRange removes the keys from start up to end. An empty end is no bound.
func DeleteRange(start, end []byte) Write {
	return Write{Kind: journal.DeleteRange, Key: start, Arg: end}
}

// Followed says that the writes before it bring a standby to its primary's position. It is no key.
func Followed(position []byte) Write { return Write{Kind: journal.Followed, Key: position} }

// Move stores a value again, if key still has this pointer then.
func Move(key, pointer, value []byte, hash uint64) Write {
	return Write{Kind: journal.Move, Key: key, Arg: pointer, Value: value, hash: hash, class: datazone.ClassOfMoved(int64(len(value)))}
}

// Keys returns the keys that w changes.
func (w *Write) Keys() keyrange.Range {
	if w.Kind == journal.DeleteRange {
		return keyrange.Range{Start: w.Key, End: keyrange.End(w.Arg)}
	}
	return keyrange.Only(w.Key)
}

// Touches says whether w changes a key of r.
func (w *Write) Touches(r keyrange.Range) bool {
	if w.Kind == journal.DeleteRange {
		return !r.Within(w.Keys()).Empty()
	}
	return r.Has(w.Key)
}

// Changes says whether w changes key.
func (w *Write) Changes(key []byte) bool {
	if w.Kind == journal.DeleteRange {
		return w.Keys().Has(key)
	}
	return bytes.Equal(w.Key, key)
}

// ExpiredAt says whether w is a put whose value has expired at a time.
func (w *Write) ExpiredAt(now int64) bool { return stamp.Stamp{Expires: w.Expires}.ExpiredAt(now) }

// HasRange says whether one of some writes is a range delete.
func HasRange(writes []Write) bool {
	for i := range writes {
		if writes[i].Kind == journal.DeleteRange {
			return true
		}
	}
	return false
}

// RecordBytes bounds what w needs of the journal. The inline pointer of a short value may be two bytes
// longer than any other to its value, which the record's overhead has to spare.
func (w *Write) RecordBytes() int64 {
	n := int64(journal.RecordOverhead + len(w.Key) + len(w.Arg))
	if w.Kind.HasValue() {
		n += datazone.MaxPointerBytes(int64(len(w.Value)))
	}
	if w.Expires != 0 {
		n += stamp.ExpiryBytes
	}
	return n
}

// entryBytes bounds what a write with a value adds to the index. A move adds no key, and replaces a pointer.
func (w *Write) entryBytes() int64 {
	pointer := datazone.MaxPointerBytes(int64(len(w.Value)))
	if w.inlineUpTo(datazone.MaxInlineBytes) {
		pointer = max(pointer, 1+int64(len(w.Value)))
	}
	if w.Kind == journal.Move {
		return max(0, pointer-int64(len(stamp.Skip(w.Arg))))
	}
	return int64(len(w.Key)) + stamp.MaxBytes + pointer
}

// A cost bounds what some writes will take, however scattered their blocks turn out to be.
type cost struct {
	load
	need space.Need
	// inlineBytes is the length of the longest value that is to be inline, and longInlineBytes sums [Write.longInlineBytes].
	inlineBytes     int
	longInlineBytes int64
	// prepaid is the [credit] that was promised along with need, for other writes.
	prepaid int64
}

func costOf(writes []Write) (c cost) {
	c.inlineBytes = shortValueBytes
	for i := range writes {
		w := &writes[i]
		c.recordBytes += w.RecordBytes()
		c.need.ChangeBytes += index.ChangeBytes(int64(len(w.Key) + len(w.Arg)))
		if w.Kind.HasValue() {
			// An inline value asks for room like any other, so that a full volume refuses it like any other.
			c.valueBytes += datazone.Footprint(int64(len(w.Value)), w.class)
			c.longInlineBytes += w.longInlineBytes()
			c.need.Entries++
			c.need.EntryBytes += w.entryBytes()
			c.need.ChangeBytes += w.entryBytes()
		}
	}
	c.need.Blocks = datazone.BlocksFor(c.valueBytes)
	return c
}

// An Arena holds copies of writes' bytes. A full one is replaced, not grown, so earlier copies stay where they are.
type Arena []byte

// Keep returns a copy of w that refers to none of the caller's memory.
func (a *Arena) Keep(w Write) Write {
	return Write{Kind: w.Kind, Key: a.keep(w.Key), Arg: a.keep(w.Arg), Value: a.keep(w.Value), Expires: w.Expires, hash: w.hash, class: w.class}
}

func (a *Arena) keep(data []byte) []byte {
	if len(data) > cap(*a)-len(*a) {
		*a = make(Arena, 0, max(len(data), min(2*cap(*a), 4<<20), 256))
	}
	*a = append(*a, data...)
	return (*a)[len(*a)-len(data) : len(*a) : len(*a)]
}
