package index

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

const (
	maxKeyBytes = 4096
	maxLocBytes = 48 << 10
	// maxChangeLocBytes leaves room for the mark of an unsettled entry.
	maxChangeLocBytes = maxLocBytes - len(unsettledMark)

	shortCopyBytes = 16 // a copy of this fixed size is one instruction, not a call

	tagLeaf   = 'L'
	tagPage   = 'P'
	tagCopies = 'C'

	tagTiers     = 'T'
	tagDirectory = 'D'
	tagLeftover  = 'B'
	tagFilter    = 'F'
)

// view returns the bytes of s, which must not be written to.
func view(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

func commonPrefix(a, b []byte) int {
	n, i := min(len(a), len(b)), 0
	for ; i+8 <= n; i += 8 {
		if x := binary.LittleEndian.Uint64(a[i:]) ^ binary.LittleEndian.Uint64(b[i:]); x != 0 {
			return i + bits.TrailingZeros64(x)/8
		}
	}
	for i < n && a[i] == b[i] {
		i++
	}
	return i
}

// entry locates the parts of an encoded entry: the suffix is at [key, value)
// and the value at [value, end).
type entry struct{ shared, key, value, end int }

// shortEntry decodes the entry at off if each of its numbers takes one byte.
// It is apart from entryAt so that it inlines into the hottest loops.
func shortEntry(b []byte, off int) (entry, bool) {
	shared, k, v := int(b[off]), int(b[off+1]), int(b[off+2])
	off += 3
	return entry{shared, off, off + k, off + k + v}, shared|k|v < 0x80
}

// entryAt decodes an entry that is known to be well formed.
func entryAt(b []byte, off int) entry {
	e, ok := shortEntry(b, off)
	if !ok {
		e, _ = parseEntry(b, off)
	}
	return e
}

// parseEntry decodes an entry, and reports whether it lies within b.
func parseEntry(b []byte, off int) (entry, bool) {
	var f [3]int
	for i := range f {
		v, n := binary.Uvarint(b[off:])
		if n <= 0 || v > 1<<24 {
			return entry{}, false
		}
		f[i] = int(v)
		off += n
	}
	e := entry{f[0], off, off + f[1], off + f[1] + f[2]}
	return e, e.end <= len(b)
}

func appendEntry(b []byte, shared int, suffix, value []byte) []byte {
	b = binary.AppendUvarint(b, uint64(shared))
	b = binary.AppendUvarint(b, uint64(len(suffix)))
	b = binary.AppendUvarint(b, uint64(len(value)))
	return append(append(b, suffix...), value...)
}

func uvarintBytes(v int) int { return (bits.Len(uint(v)|1) + 6) / 7 }

// keyBuffer holds the key that a run of entries has spelled so far.
type keyBuffer struct {
	n int
	b [maxKeyBytes + shortCopyBytes]byte
}

func (k *keyBuffer) bytes() []byte { return k.b[:k.n] }

func (k *keyBuffer) set(key []byte) { k.n = copy(k.b[:], key) }

// follow moves on to the key of e, an entry of b.
func (k *keyBuffer) follow(b []byte, e entry) {
	k.n = e.shared + e.value - e.key
	copy(k.b[e.shared:], b[e.key:e.value])
}

// advance follows the entries from off until it reaches stop, and returns where
// it is then. Rebuilding a leaf spends most of its time here.
func (k *keyBuffer) advance(run []byte, off, stop int) int {
	for off < stop {
		e, ok := shortEntry(run, off)
		if ok && e.value-e.key <= shortCopyBytes && e.key+shortCopyBytes <= len(run) {
			*(*[shortCopyBytes]byte)(k.b[e.shared:]) = [shortCopyBytes]byte(run[e.key:])
			k.n = e.shared + e.value - e.key
		} else {
			e = entryAt(run, off)
			k.follow(run, e)
		}
		off = e.end
	}
	return off
}

// encoder writes a run of entries.
type encoder struct {
	out  []byte
	last keyBuffer
}

// reset starts a run whose first entry follows fence.
func (w *encoder) reset(fence string) {
	w.out = w.out[:0]
	w.last.set(view(fence))
}

func (w *encoder) add(key, value []byte) {
	shared := commonPrefix(w.last.bytes(), key)
	w.out = appendEntry(w.out, shared, key[shared:], value)
	w.last.n = shared + copy(w.last.b[shared:], key[shared:])
}

// eachEntry checks and decodes a run of entries that follows fence, and stops
// at the first error. The first key may equal the fence. fn may be nil.
func eachEntry(run []byte, fence string, maxValue int, k *keyBuffer, fn func(key, value []byte) error) error {
	k.set(view(fence))
	for off := 0; off < len(run); {
		if len(run)-off < 3 {
			return malformed("an entry is cut short")
		}
		e, ok := shortEntry(run, off)
		if !ok || e.end > len(run) {
			if e, ok = parseEntry(run, off); !ok {
				return malformed("an entry is cut short")
			}
		}
		switch {
		case e.shared > k.n || e.shared+e.value-e.key > maxKeyBytes || e.end-e.value > maxValue:
			return malformed("an entry's lengths are out of range")
		case e.key == e.value && (off > 0 || e.shared < k.n),
			e.key < e.value && e.shared < k.n && run[e.key] <= k.b[e.shared]:
			return malformed("keys are out of order")
		}
		k.follow(run, e)
		if fn != nil {
			if err := fn(k.bytes(), run[e.value:e.end]); err != nil {
				return err
			}
		}
		off = e.end
	}
	return nil
}

// decodeLeaf checks a leaf blob against what its page says of it, and returns
// its entries.
func decodeLeaf(blob []byte, r span, size int, k *keyBuffer) ([]byte, error) {
	if len(blob) != size+1 || blob[0] != tagLeaf {
		return nil, malformed("not the leaf that its page describes")
	}
	run := blob[1:]
	if err := eachEntry(run, r.lo, maxLocBytes, k, nil); err != nil {
		return nil, err
	}
	if size > 0 {
		if e := entryAt(run, 0); e.shared == 0 && e.key == e.value || string(k.bytes()) >= r.hi {
			return nil, malformed("a key is outside its leaf")
		}
	}
	return run, nil
}

// head returns the first four bytes of s, padded with zeros.
func head(s []byte) uint64 {
	if len(s) >= 4 {
		return uint64(binary.BigEndian.Uint32(s))
	}
	var h uint64
	for i, c := range s {
		h |= uint64(c) << (24 - 8*i)
	}
	return h
}

// unsettledMark comes before the location of an unsettled entry. A location that starts with these bytes is refused.
const unsettledMark = "\x00\xff"

func isUnsettled(loc []byte) bool { return len(loc) >= 2 && string(loc[:2]) == unsettledMark }

// unmarked returns the location of an entry, which is empty for a tombstone.
func unmarked(loc []byte) []byte {
	if isUnsettled(loc) {
		return loc[len(unsettledMark):]
	}
	return loc
}
