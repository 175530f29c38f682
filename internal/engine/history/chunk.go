package history

import (
	"encoding/binary"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

// chunkBytes bounds a chunk, which is the unit in which the log is saved, read and dropped.
const chunkBytes = 32 << 10

// A chunk is some consecutive records of the log. Each starts with a varint, which is n<<2 | kind:
//
//	0  version  n is the version of the records that follow; they never fall
//	1  delete   a varint that says how many bytes the key shares with the last deleted one, then the n others
//	2  range    the n bytes of its start, then its end after its length; an empty end is no bound
//	3  branch   n is the last version that a branch wrote, and 8 bytes with its id follow
//
// A chunk starts with a version, and its first deleted key shares nothing. So two chunks, joined, are a chunk.
type chunk struct {
	// last is the version of its last record.
	last uint64
	size int64
	// It has data until a checkpoint has saved it, and a pointer from then on.
	data, pointer []byte
}

const (
	kindVersion = iota
	kindDelete
	kindRange
	kindBranch

	kindBits = 2

	// recordOverhead bounds what a record and the version before it add to its keys.
	recordOverhead = 2*binary.MaxVarintLen64 + 8
)

// A Record is a delete or a range delete.
type Record struct {
	// Version is the last journal block of its commit.
	Version uint64
	// A range is from Key up to End. An empty End is no bound.
	Key, End []byte

	kind          uint8
	branch, ended uint64
}

// IsRange says that r is a range delete.
func (r *Record) IsRange() bool { return r.kind == kindRange }

// An encoder fills one chunk. It only appends, so others may read what it has written so far.
type encoder struct {
	chunk
	lastKey []byte
}

func (e *encoder) fits(r *Record) bool {
	return len(e.data)+len(r.Key)+len(r.End)+recordOverhead <= chunkBytes
}

func (e *encoder) add(r *Record) {
	b := e.data
	if len(b) == 0 || r.Version != e.last {
		b = binary.AppendUvarint(b, r.Version<<kindBits+kindVersion)
	}
	switch r.kind {
	case kindDelete:
		shared := wire.CommonPrefix(r.Key, e.lastKey)
		b = binary.AppendUvarint(b, uint64(len(r.Key)-shared)<<kindBits|kindDelete)
		b = append(binary.AppendUvarint(b, uint64(shared)), r.Key[shared:]...)
		e.lastKey = append(e.lastKey[:shared], r.Key[shared:]...)
	case kindRange:
		b = binary.AppendUvarint(b, uint64(len(r.Key))<<kindBits|kindRange)
		b = wire.AppendField(append(b, r.Key...), r.End)
	case kindBranch:
		b = binary.LittleEndian.AppendUint64(binary.AppendUvarint(b, r.ended<<kindBits|kindBranch), r.branch)
	}
	e.chunk = chunk{last: r.Version, size: int64(len(b)), data: b}
}

// finish returns the chunk, and starts the next.
func (e *encoder) finish() chunk {
	done := e.chunk
	*e = encoder{lastKey: e.lastKey[:0]}
	return done
}

var errMalformedChunk = fault.Corrupt("a chunk of the log of deletes is malformed")

// decodeChunk calls visit for each record, until it returns false. The record is valid during the call.
func decodeChunk(data []byte, visit func(*Record) bool) error {
	var version uint64
	var key []byte
	var record Record
	for r := wire.NewReader(data); len(r.Rest()) > 0; {
		head := r.Uvarint()
		n := head >> kindBits
		record = Record{Version: version, kind: uint8(head & (1<<kindBits - 1))}
		switch record.kind {
		case kindVersion:
			if !r.OK() || n < version {
				return errMalformedChunk
			}
			version = n
			continue
		case kindDelete:
			shared := r.Uvarint()
			if shared > uint64(len(key)) || shared+n == 0 {
				return errMalformedChunk
			}
			key = append(key[:shared], r.Bytes(n)...)
			record.Key = key
		case kindRange:
			record.Key, record.End = r.Bytes(n), r.Field()
		case kindBranch:
			record.ended, record.branch = n, r.Uint64()
		}
		if !r.OK() || version == 0 {
			return errMalformedChunk
		}
		if !visit(&record) {
			break
		}
	}
	return nil
}
