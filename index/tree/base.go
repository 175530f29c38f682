package tree

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

// The sizes in a base.
const (
	// An offset into a base's entries shares 32 bits with a small offset.
	smallBits    = 14
	smallMask    = 1<<smallBits - 1
	MaxLeafBytes = 1<<(32-smallBits) - 1

	markBytes   = 8
	markSpacing = 256 // bytes of entries that a search reads, about
)

// base is the sorted bulk of a leaf: its entries as on disk, behind marks that
// let a search start near its key.
//
//	| prefix | mark ... | separator ... | entry ... |
//
// Every key in the leaf's span has the same first skip bytes, and every key in
// the base goes on with prefix. A separator is the shortest key after a marked
// entry's predecessor that starts the entry's key, less those common bytes.
// A mark is a number made of, from the top: the separator's first four bytes,
// the entry's offset, and the separator's end.
type base struct {
	Block
	entriesAt           uint32
	skip, prefix, marks uint16
}

// position says where a key is, or would be, among the entries of a base.
type position struct {
	off    int // of the first entry at or after the key
	shared int // with the key before that entry
	found  bool
}

func (b *base) entries() []byte { return b.b[b.entriesAt:] }

func (b *base) mark(i int) uint64 {
	return binary.LittleEndian.Uint64(b.b[int(b.prefix)+i*markBytes:])
}

// markOffset returns where the entry of mark i is. Mark -1 is the first entry.
func (b *base) markOffset(i int) int {
	if i < 0 {
		return 0
	}
	return int(uint32(b.mark(i)) >> smallBits)
}

// segment returns about what a search reads from the mark at off.
func (b *base) segment(off int) []byte {
	run := b.entries()
	return run[off:min(off+markSpacing+CacheLineBytes, len(run))]
}

func (b *base) separator(i int) []byte {
	all, start := b.b[int(b.prefix)+int(b.marks)*markBytes:], uint64(0)
	if i > 0 {
		start = b.mark(i-1) & smallMask
	}
	return all[start : b.mark(i)&smallMask]
}

// floorMark returns the last mark at or before key, or -1, and how many bytes
// at least key shares with its separator, exactly so if they differ within it.
func (b *base) floorMark(key []byte) (i, shared int) {
	n := int(b.marks)
	if n == 0 {
		return -1, 0
	}
	rest, prefix := key[b.skip:], b.b[:b.prefix]
	if same := wire.CommonPrefix(rest, prefix); same < len(prefix) {
		if same == len(rest) || rest[same] < prefix[same] {
			return -1, 0
		}
		return n - 1, int(b.skip) + same
	}
	rest = rest[len(prefix):]
	shared = len(key) - len(rest)

	// Counting has no branch to mispredict, and its cache misses overlap.
	h, lo := core.Head(rest), 0
	for m := b.b[len(prefix):][:n*markBytes]; len(m) >= markBytes; m = m[markBytes:] {
		lo += int((uint64(binary.LittleEndian.Uint32(m[4:])) - h) >> 63)
	}
	if lo < n && b.mark(lo)>>32 == h {
		for hi := n; lo < hi; {
			if mid := (lo + hi) / 2; b.mark(mid)>>32 == h && bytes.Compare(b.separator(mid), rest) <= 0 {
				lo = mid + 1
			} else {
				hi = mid
			}
		}
	}
	if lo == 0 {
		return -1, 0
	}
	if x := b.mark(lo-1)>>32 ^ h; x != 0 {
		return lo - 1, shared + bits.LeadingZeros32(uint32(x))/8
	}
	return lo - 1, shared + wire.CommonPrefix(b.separator(lo-1), rest)
}

// seek finds key, which is in the span that starts at fence. It spells out no
// key: an entry that shares more with its predecessor than key does is smaller.
func (b *base) seek(key []byte, fence string) position {
	i, shared := b.floorMark(key)
	run, off := b.entries(), b.markOffset(i)
	warm(b.segment(off))
	if i >= 0 {
		shared = min(shared, core.EntryAt(run, off).Shared)
	} else {
		shared = wire.CommonPrefix(key, core.View(fence))
	}
	for off < len(run) {
		e, ok := core.ShortEntry(run, off)
		if !ok {
			e = core.EntryAt(run, off)
		}
		if e.Shared < shared {
			break
		}
		if e.Shared == shared {
			suffix, rest := run[e.Key:e.Value], key[shared:]
			same := wire.CommonPrefix(suffix, rest)
			if same == len(rest) {
				return position{off, shared, same == len(suffix)}
			}
			if same < len(suffix) && suffix[same] > rest[same] {
				break
			}
			shared += same
		}
		off = e.End
	}
	return position{off, shared, false}
}

// markBefore appends to dst[:0] a separator about back marks below bound, or
// else the fence. bound is above the fence and at most the end of the span.
func (b *base) markBefore(dst, bound []byte, back int, r core.Span) []byte {
	i := int(b.marks) - 1
	if string(bound) < r.Hi {
		i, _ = b.floorMark(bound)
	}
	for i -= back; i >= 0; i-- {
		dst = append(append(append(dst[:0], r.Lo[:b.skip]...), b.b[:b.prefix]...), b.separator(i)...)
		if bytes.Compare(dst, bound) < 0 {
			return dst
		}
	}
	return append(dst[:0], r.Lo...)
}

// baseBuilder is the scratch space for making bases.
type baseBuilder struct {
	marks, separators []byte
	key               core.KeyBuffer
}

// build copies a well-formed run of entries into a new base, and counts them.
func (w *baseBuilder) build(mem *Arena, run []byte, r core.Span) (b base, count int) {
	if len(run) == 0 {
		return base{}, 0
	}
	count, common := survey(run)
	w.marks, w.separators = w.marks[:0], w.separators[:0]
	w.key.Set(core.View(r.Lo))
	for off, marked := 0, 0; ; {
		if off = w.key.Advance(run, off, min(off+markSpacing, len(run))); off == len(run) {
			break
		}
		// Long separators are spaced out, to keep them a small part of the base.
		e := core.EntryAt(run, off)
		if n := e.Shared + 1 - common; off-marked >= 8*n && len(w.separators)+n <= smallMask {
			w.separators = append(append(w.separators, w.key.B[common:e.Shared]...), run[e.Key])
			sep := w.separators[len(w.separators)-n:]
			w.marks = binary.LittleEndian.AppendUint64(w.marks, core.Head(sep)<<32|uint64(off<<smallBits|len(w.separators)))
			marked = off
		}
	}
	var prefix []byte
	skip := wire.CommonPrefix(core.View(r.Lo), core.View(r.Hi))
	if len(w.marks) > 0 {
		prefix = w.key.B[skip:common]
	}
	at := len(prefix) + len(w.marks) + len(w.separators)
	b = base{mem.alloc(at + len(run)), uint32(at), uint16(skip), uint16(len(prefix)), uint16(len(w.marks) / markBytes)}
	rest := b.b
	for _, part := range [...][]byte{prefix, w.marks, w.separators, run} {
		rest = rest[copy(rest, part):]
	}
	return b, count
}

// survey counts the entries of a run and, if there are several, the bytes that
// all their keys start with.
func survey(run []byte) (count, common int) {
	count, common = 1, core.MaxKeyBytes
	for off := core.EntryAt(run, 0).End; off < len(run); count++ {
		e, ok := core.ShortEntry(run, off)
		if !ok {
			e = core.EntryAt(run, off)
		}
		common, off = min(common, e.Shared), e.End
	}
	return count, common
}
