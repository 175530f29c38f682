package journal

import (
	"encoding/binary"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

// notesKind is the first byte of a commit that has notes.
const notesKind = 5

// A Note says what an earlier commit replaced, so that replay need not look that up
// in the index. It is only ever a shortcut: a commit may have no note, and replay
// may ignore one. Notes come before a commit's records:
//
//	notes  the byte 5, then a field that holds one note after another
//	note   Seq as a varint, then the field Replaced
type Note struct {
	// Seq numbers the first block of the commit that it is about.
	Seq uint64
	// Replaced has a field for each of that commit's records: the pointer that a put, a
	// delete or a move replaced. It is empty if there was none, and for a range delete. A lost
	// pointer may stand for an inline one. The bytes 00 ff say that the write was blind, and did not look.
	Replaced []byte
}

// Append encodes n.
func (n *Note) Append(dst []byte) []byte {
	return wire.AppendField(binary.AppendUvarint(dst, n.Seq), n.Replaced)
}

// NotesOverhead bounds what AppendNotes adds to the bytes of the notes.
const NotesOverhead = 1 + binary.MaxVarintLen32

// AppendNotes starts a commit with some encoded notes.
func AppendNotes(dst, notes []byte) []byte { return wire.AppendField(append(dst, notesKind), notes) }

// cutNotes passes a commit's notes to visit, and returns its records.
func cutNotes(b []byte, visit func(Note)) (records []byte, err error) {
	if len(b) == 0 || b[0] != notesKind {
		return b, nil
	}
	all := wire.NewReader(b[1:])
	notes := wire.NewReader(all.Field())
	for len(notes.Rest()) > 0 {
		visit(Note{Seq: notes.Uvarint(), Replaced: notes.Field()})
	}
	if !all.OK() || !notes.OK() {
		return nil, fault.Corrupt("a note in the journal is malformed")
	}
	return all.Rest(), nil
}

// ParseNotes appends a commit's notes to dst. They refer to b.
func ParseNotes(dst []Note, b []byte) ([]Note, error) {
	if _, err := cutNotes(b, func(n Note) { dst = append(dst, n) }); err != nil {
		return nil, err
	}
	return dst, nil
}

// WithoutNotes returns the records of a commit that is known to be well formed.
func WithoutNotes(b []byte) []byte {
	if len(b) == 0 || b[0] != notesKind {
		return b
	}
	r := wire.NewReader(b[1:])
	r.Field()
	return r.Rest()
}
