// Package wire reads little-endian fields from bytes that cannot be trusted. A
// read past the end returns zero and is remembered, so a decoder checks once.
package wire

import "encoding/binary"

// A Reader consumes a byte slice.
type Reader struct {
	rest []byte
	bad  bool
}

// NewReader reads from b.
func NewReader(b []byte) Reader { return Reader{rest: b} }

// OK says that every read so far found its bytes.
func (r *Reader) OK() bool { return !r.bad }

// Rest returns what has not been read.
func (r *Reader) Rest() []byte { return r.rest }

func (r *Reader) fail() { r.rest, r.bad = nil, true }

// Bytes returns the next n bytes, without copying them.
func (r *Reader) Bytes(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.fail()
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Field returns bytes that follow their length, as [AppendField] wrote them.
func (r *Reader) Field() []byte { return r.Bytes(r.Uvarint()) }

// AppendField appends b's length as a varint, then b.
func AppendField(dst, b []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// Uvarint reads an unsigned varint.
func (r *Reader) Uvarint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.Bytes(1); r.OK() {
		return b[0]
	}
	return 0
}

// Uint16 reads two bytes.
func (r *Reader) Uint16() uint16 {
	if b := r.Bytes(2); r.OK() {
		return binary.LittleEndian.Uint16(b)
	}
	return 0
}

// Uint32 reads four bytes.
func (r *Reader) Uint32() uint32 {
	if b := r.Bytes(4); r.OK() {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}

// Uint64 reads eight bytes.
func (r *Reader) Uint64() uint64 {
	if b := r.Bytes(8); r.OK() {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}
