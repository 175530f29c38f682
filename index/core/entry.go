package core

import (
	"encoding/binary"
	"math/bits"
	"unsafe"

	"github.com/untorn-kv/untorn/internal/base/wire"
)

// The limits of an entry, and the tags with which blobs start.
const (
	MaxKeyBytes = 4096
	MaxLocBytes = 48 << 10
	// MaxChangeLocBytes leaves room for the mark of an unsettled entry.
	MaxChangeLocBytes = MaxLocBytes - len(UnsettledMark)

	shortCopyBytes = 16 // a copy of this fixed size is one instruction, not a call

	TagLeaf   = 'L'
	TagPage   = 'P'
	TagCopies = 'C'

	TagTiers     = 'T'
	TagDirectory = 'D'
	TagLeftover  = 'B'
	TagFilter    = 'F'
)

// View returns the bytes of s, which must not be written to.
func View(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// Entry locates the parts of an encoded entry: the suffix is at [key, value)
// and the value at [value, end).
type Entry struct{ Shared, Key, Value, End int }

// ShortEntry decodes the entry at off if each of its numbers takes one byte.
// It is apart from EntryAt so that it inlines into the hottest loops.
func ShortEntry(b []byte, off int) (Entry, bool) {
	shared, k, v := int(b[off]), int(b[off+1]), int(b[off+2])
	off += 3
	return Entry{shared, off, off + k, off + k + v}, shared|k|v < 0x80
}

// EntryAt decodes an entry that is known to be well formed.
func EntryAt(b []byte, off int) Entry {
	e, ok := ShortEntry(b, off)
	if !ok {
		e, _ = parseEntry(b, off)
	}
	return e
}

// parseEntry decodes an entry, and reports whether it lies within b.
func parseEntry(b []byte, off int) (Entry, bool) {
	var f [3]int
	for i := range f {
		v, n := binary.Uvarint(b[off:])
		if n <= 0 || v > 1<<24 {
			return Entry{}, false
		}
		f[i] = int(v)
		off += n
	}
	e := Entry{f[0], off, off + f[1], off + f[1] + f[2]}
	return e, e.End <= len(b)
}

// AppendEntry encodes an entry whose key is shared bytes of the key before it, and then suffix.
func AppendEntry(b []byte, shared int, suffix, value []byte) []byte {
	b = binary.AppendUvarint(b, uint64(shared))
	b = binary.AppendUvarint(b, uint64(len(suffix)))
	b = binary.AppendUvarint(b, uint64(len(value)))
	return append(append(b, suffix...), value...)
}

// UvarintBytes returns the length of v as a uvarint.
func UvarintBytes(v int) int { return (bits.Len(uint(v)|1) + 6) / 7 }

// KeyBuffer holds the key that a run of entries has spelled so far.
type KeyBuffer struct {
	N int
	B [MaxKeyBytes + shortCopyBytes]byte
}

// Bytes returns the key, which is valid until the buffer changes.
func (k *KeyBuffer) Bytes() []byte { return k.B[:k.N] }

// Set copies key into the buffer.
func (k *KeyBuffer) Set(key []byte) { k.N = copy(k.B[:], key) }

// Follow moves on to the key of e, an entry of b.
func (k *KeyBuffer) Follow(b []byte, e Entry) {
	k.N = e.Shared + e.Value - e.Key
	copy(k.B[e.Shared:], b[e.Key:e.Value])
}

// Advance follows the entries from off until it reaches stop, and returns where
// it is then. Rebuilding a leaf spends most of its time here.
func (k *KeyBuffer) Advance(run []byte, off, stop int) int {
	for off < stop {
		e, ok := ShortEntry(run, off)
		if ok && e.Value-e.Key <= shortCopyBytes && e.Key+shortCopyBytes <= len(run) {
			*(*[shortCopyBytes]byte)(k.B[e.Shared:]) = [shortCopyBytes]byte(run[e.Key:])
			k.N = e.Shared + e.Value - e.Key
		} else {
			e = EntryAt(run, off)
			k.Follow(run, e)
		}
		off = e.End
	}
	return off
}

// Encoder writes a run of entries.
type Encoder struct {
	Out  []byte
	Last KeyBuffer
}

// Reset starts a run whose first entry follows fence.
func (w *Encoder) Reset(fence string) {
	w.Out = w.Out[:0]
	w.Last.Set(View(fence))
}

// Add appends an entry. Keys must ascend.
func (w *Encoder) Add(key, value []byte) {
	shared := wire.CommonPrefix(w.Last.Bytes(), key)
	w.Out = AppendEntry(w.Out, shared, key[shared:], value)
	w.Last.N = shared + copy(w.Last.B[shared:], key[shared:])
}

// EachEntry checks and decodes a run of entries that follows fence, and stops
// at the first error. The first key may equal the fence. fn may be nil.
func EachEntry(run []byte, fence string, maxValue int, k *KeyBuffer, fn func(key, value []byte) error) error {
	k.Set(View(fence))
	for off := 0; off < len(run); {
		if len(run)-off < 3 {
			return Malformed("an entry is cut short")
		}
		e, ok := ShortEntry(run, off)
		if !ok || e.End > len(run) {
			if e, ok = parseEntry(run, off); !ok {
				return Malformed("an entry is cut short")
			}
		}
		switch {
		case e.Shared > k.N || e.Shared+e.Value-e.Key > MaxKeyBytes || e.End-e.Value > maxValue:
			return Malformed("an entry's lengths are out of range")
		case e.Key == e.Value && (off > 0 || e.Shared < k.N),
			e.Key < e.Value && e.Shared < k.N && run[e.Key] <= k.B[e.Shared]:
			return Malformed("keys are out of order")
		}
		k.Follow(run, e)
		if fn != nil {
			if err := fn(k.Bytes(), run[e.Value:e.End]); err != nil {
				return err
			}
		}
		off = e.End
	}
	return nil
}

// DecodeLeaf checks a leaf blob against what its page says of it, and returns
// its entries.
func DecodeLeaf(blob []byte, r Span, size int, k *KeyBuffer) ([]byte, error) {
	if len(blob) != size+1 || blob[0] != TagLeaf {
		return nil, Malformed("not the leaf that its page describes")
	}
	run := blob[1:]
	if err := EachEntry(run, r.Lo, MaxLocBytes, k, nil); err != nil {
		return nil, err
	}
	if size > 0 {
		if e := EntryAt(run, 0); e.Shared == 0 && e.Key == e.Value || string(k.Bytes()) >= r.Hi {
			return nil, Malformed("a key is outside its leaf")
		}
	}
	return run, nil
}

// Head returns the first four bytes of s, padded with zeros.
func Head(s []byte) uint64 {
	if len(s) >= 4 {
		return uint64(binary.BigEndian.Uint32(s))
	}
	var h uint64
	for i, c := range s {
		h |= uint64(c) << (24 - 8*i)
	}
	return h
}

// UnsettledMark comes before the location of an unsettled entry. A location that starts with these bytes is refused.
const UnsettledMark = "\x00\xff"

// IsUnsettled says whether a location has the mark of a blind write.
func IsUnsettled(loc []byte) bool { return len(loc) >= 2 && string(loc[:2]) == UnsettledMark }

// Unmarked returns the location of an entry, which is empty for a tombstone.
func Unmarked(loc []byte) []byte {
	if IsUnsettled(loc) {
		return loc[len(UnsettledMark):]
	}
	return loc
}
