// Package namespace is the layout of the keys that untorn.Namespace stores. It does no I/O.
//
// The layout is stored in users' volumes, so it never changes. Each namespace has a path:
//
//	path    the parent's path, 0xff, the escaped name, 0x00
//
// The top of the volume has the empty path. Escaping turns 0x00 into 0x01 0x01, and 0x01
// into 0x01 0x02. All that a namespace holds starts with its path, in this order:
//
//	stored key                  value
//	path                        the record: the sequence, 8 bytes, little-endian
//	path, "/", key              the key's value; the key is not escaped
//	path, 0xff, name, 0x00 ...  a child, laid out in the same way
//
// An escaped name has no 0x00, so the first 0x00 ends it, and one path starts with another
// only if it is that one's descendant. The byte after a path tells keys from children. So
// no two namespaces collide or interleave, and one range delete removes a whole namespace.
// Keys keep their byte order because they follow a fixed prefix, and names keep theirs
// because the escapes sort as the bytes that they stand for do.
//
// UTF-8 never has the byte 0xff, so plain keys that start with text lie before all namespaces.
//
// The record is optional. It keeps the sequence, and lets an empty namespace exist.
package namespace

import (
	"encoding/binary"
	"strings"
)

const (
	keyMark   = "/"
	childMark = "\xff"
	// NameEnd is the delimiter with which a listing of [Path.ChildPrefix] yields one path for each child.
	NameEnd = "\x00"
)

var (
	escaper   = strings.NewReplacer("\x00", "\x01\x01", "\x01", "\x01\x02")
	unescaper = strings.NewReplacer("\x01\x01", "\x00", "\x01\x02", "\x01")
)

// A Path is the start of every stored key of a namespace, and the key of its record.
type Path string

// Top is the parent of the outermost namespaces. It has no keys and no record.
const Top Path = ""

// Child returns the path of the namespace of this name in p.
func (p Path) Child(name string) Path { return p + childMark + Path(escaper.Replace(name)) + NameEnd }

// KeyPrefix returns the bytes that come before each of the namespace's own keys.
func (p Path) KeyPrefix() string { return string(p) + keyMark }

// ChildPrefix returns the bytes that the paths of all of the namespace's children start with.
func (p Path) ChildPrefix() string { return string(p) + childMark }

// ChildName is the inverse of [Path.Child]. It returns false for bytes that Child never returns.
func (p Path) ChildName(child []byte) (name string, ok bool) {
	name = unescaper.Replace(strings.TrimSuffix(strings.TrimPrefix(string(child), p.ChildPrefix()), NameEnd))
	return name, string(p.Child(name)) == string(child)
}

// Record returns the value of the record of a namespace with this sequence.
func Record(sequence uint64) []byte { return binary.LittleEndian.AppendUint64(nil, sequence) }

// Sequence is the inverse of [Record].
func Sequence(record []byte) (sequence uint64, ok bool) {
	if len(record) != 8 {
		return 0, false
	}
	return binary.LittleEndian.Uint64(record), true
}

// Bare takes a namespace's key prefix off a stored key, or off a bound of a range within the namespace's
// keys. It returns nil for a bound at either end of those keys.
func Bare(prefix string, stored []byte) []byte {
	if len(stored) <= len(prefix) || string(stored[:len(prefix)]) != prefix {
		return nil
	}
	return stored[len(prefix):]
}
