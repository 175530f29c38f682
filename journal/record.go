package journal

import (
	"bytes"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

// Kind is what a record does.
type Kind uint8

// The kinds of record.
const (
	Put Kind = 1 + iota
	Delete
	DeleteRange
	Move
	_ // This byte starts the notes.
	Followed
)

// RecordOverhead bounds what a record adds to the bytes of its fields.
const RecordOverhead = 9

// A Record is one change. It names the space that it takes and never the space
// that it frees, which depends on the commits before it. It is its kind's byte,
// then its fields, each after its length as a varint:
//
//	1 Put          Key, Pointer
//	2 Delete       Key
//	3 DeleteRange  Key, Arg           from Key up to Arg; an empty Arg is no bound
//	4 Move         Key, Arg, Pointer  a Put, if Key's pointer is still Arg
//	6 Followed     Key                changes no key: the volume now holds its primary at the position Key
//
// The Pointer of a put that expires starts with a [stamp.Stamp].
type Record struct {
	Kind              Kind
	Key, Arg, Pointer []byte
}

func (k Kind) hasArg() bool { return k == DeleteRange || k == Move }

// HasValue says that a record of this kind has a Pointer.
func (k Kind) HasValue() bool { return k == Put || k == Move }

// Append encodes r.
func (r *Record) Append(dst []byte) []byte {
	dst = wire.AppendField(append(dst, byte(r.Kind)), r.Key)
	if r.Kind.hasArg() {
		dst = wire.AppendField(dst, r.Arg)
	}
	if r.Kind.HasValue() {
		dst = wire.AppendField(dst, r.Pointer)
	}
	return dst
}

// ParseRecords appends a commit's records to dst, and skips its notes. They refer to b.
func ParseRecords(dst []Record, b []byte, maxKeyBytes int) ([]Record, error) {
	b, err := cutNotes(b, func(Note) {})
	if err != nil {
		return nil, err
	}
	for r := wire.NewReader(b); len(r.Rest()) > 0; {
		rec := readRecord(&r)
		keyOK := len(rec.Key) <= maxKeyBytes && len(rec.Key) > 0
		if rec.Kind == DeleteRange {
			keyOK = max(len(rec.Key), len(rec.Arg)) <= maxKeyBytes
		}
		if !r.OK() || !keyOK || rec.Kind < Put || rec.Kind > Move && rec.Kind != Followed {
			return nil, fault.Corrupt("a journal record is malformed")
		}
		dst = append(dst, rec)
	}
	return dst, nil
}

func readRecord(r *wire.Reader) Record {
	rec := Record{Kind: Kind(r.Byte()), Key: r.Field()}
	if rec.Kind.hasArg() {
		rec.Arg = r.Field()
	}
	if rec.Kind.HasValue() {
		rec.Pointer = r.Field()
	}
	return rec
}

// CutRecord decodes the first of some records that are known to be well formed, and returns the others.
func CutRecord(b []byte) (first Record, rest []byte) {
	r := wire.NewReader(b)
	return readRecord(&r), r.Rest()
}

// KeyOf returns the key of the first of some records that are known to be well formed.
func KeyOf(b []byte) []byte {
	if n := int(b[1]); n < 0x80 {
		return b[2:][:n:n]
	}
	n := int(b[1]&0x7f) | int(b[2])<<7 // No key is so long that its length takes three bytes.
	return b[3:][:n:n]
}

// Moves says whether a move takes effect on a key that has this entry in the index.
func (r *Record) Moves(entry []byte) bool {
	return len(entry) > 0 && bytes.Equal(stamp.Skip(entry), stamp.Skip(r.Arg))
}

// AppendEntry appends the entry that a put or a move gives its key in the index. A put has the version
// of its commit. A move keeps the stamp of the entry that it replaces.
func (r *Record) AppendEntry(dst []byte, version uint64, replaced []byte) []byte {
	s, pointer := stamp.Cut(r.Pointer)
	if s.Version = version; r.Kind == Move {
		s = stamp.Of(replaced)
	}
	return append(s.Append(dst), pointer...)
}
