package journal

import (
	"github.com/untorn-kv/untorn/internal/base/fault"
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
		rec := Record{Kind: Kind(r.Byte()), Key: r.Field()}
		if rec.Kind.hasArg() {
			rec.Arg = r.Field()
		}
		if rec.Kind.HasValue() {
			rec.Pointer = r.Field()
		}
		keyOK := len(rec.Key) <= maxKeyBytes && len(rec.Key) > 0
		if rec.Kind == DeleteRange {
			keyOK = max(len(rec.Key), len(rec.Arg)) <= maxKeyBytes
		}
		if !r.OK() || !keyOK || rec.Kind < Put || rec.Kind > Move {
			return nil, fault.Corrupt("a journal record is malformed")
		}
		dst = append(dst, rec)
	}
	return dst, nil
}
