package datazone

import (
	"encoding/binary"
	"iter"

	"github.com/zeebo/xxh3"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

const (
	flagScattered = 1
	flagShared    = 2
	flagBits      = 2

	// maxStoredBytes bounds anything that a pointer names.
	maxStoredBytes = 256 << 20

	// inlineHead would be a scattered pointer to nothing.
	inlineHead = flagScattered
	// MaxInlineBytes is the most that an inline pointer holds.
	MaxInlineBytes = 128
	// lostHead would be a shared pointer to nothing.
	lostHead = flagShared
)

// A Pointer names stored bytes and holds their hash, so that a lost or
// misdirected write shows as plainly as rot. Encoded:
//
//	varint  size<<2 | shared<<1 | scattered; with size 0, nothing follows
//	8       XXH3-64 of the bytes
//	2       only if shared: where in the first block they start
//	varint  the first block; or, if scattered, varint pairs of
//	        first block and block count, until the bytes are covered
//
// Bytes that are not shared own all of their last block. An inline pointer takes no
// block, and is checked by the checksum or hash of whatever holds it:
//
//	1         the byte 1
//	1 to 128  the bytes themselves
//
// A lost pointer takes no block either. It stands for a value whose place is not
// known, and reading it is ErrCorrupt:
//
//	1       the byte 2
//	varint  the size that the value last had
type Pointer struct {
	Size int64
	// Hash is zero for an inline pointer.
	Hash uint64

	shared, scattered, inline, lost bool
	// skip is where in its first block the value starts, and first is that block.
	skip, first int64
	// runs is the encoded blocks, or an inline pointer's bytes.
	runs []byte
}

// Hash is the hash that a pointer keeps.
func Hash(b []byte) uint64 { return xxh3.Hash(b) }

// MaxPointerBytes bounds the encoded pointer to size bytes, however scattered.
func MaxPointerBytes(size int64) int64 { return 24 + 7*BlocksFor(size) }

// AppendInline encodes a pointer that holds value, which has 1 to [MaxInlineBytes] bytes.
func AppendInline(dst, value []byte) []byte { return append(append(dst, inlineHead), value...) }

// InlineValue returns the value that an encoded pointer holds, or nil if it is not inline. The result refers to b.
func InlineValue(b []byte) []byte { return inlineValue(stamp.Skip(b)) }

func inlineValue(b []byte) []byte {
	if len(b) > 1 && len(b) <= 1+MaxInlineBytes && b[0] == inlineHead {
		return b[1:]
	}
	return nil
}

// AppendLost encodes a pointer to a value that has been lost.
func AppendLost(dst []byte, size int64) []byte {
	return binary.AppendUvarint(append(dst, lostHead), uint64(size))
}

// WithoutValue returns a lost pointer of the same size in place of an inline one, in buf's storage. It returns any other pointer as it is.
func WithoutValue(pointer, buf []byte) []byte {
	if len(pointer) > 1 && pointer[0] == inlineHead {
		return AppendLost(buf[:0], int64(len(pointer)-1))
	}
	return pointer
}

// Parse decodes a pointer, which may follow a [stamp.Stamp], and checks that it lies in the zone. The result refers to b.
func (z Zone) Parse(b []byte) (p Pointer, err error) {
	b = stamp.Skip(b)
	if runs := z.parseUsual(&p, b); runs > 0 {
		p.runs = b[runs:]
		return p, nil
	}
	return z.parseAny(b)
}

// ParseInto is Parse without a copy of the result, for loops over many pointers. It makes b escape to the heap.
func (z Zone) ParseInto(p *Pointer, b []byte) (err error) {
	b = stamp.Skip(b)
	if runs := z.parseUsual(p, b); runs > 0 {
		p.runs = b[runs:]
		return nil
	}
	*p, err = z.parseAny(b)
	return err
}

// SizeOf returns the size of the value that an encoded pointer names.
func (z Zone) SizeOf(b []byte) (int64, error) {
	b = stamp.Skip(b)
	if head, n := shortHead(b); n > 0 {
		return head >> flagBits, nil
	}
	p, err := z.parseAny(b)
	return p.Size, err
}

// shortHead decodes the head of a pointer to blocks, if it takes one to three bytes. Otherwise n is zero.
func shortHead(b []byte) (head int64, n int) {
	switch {
	case len(b) < 10 || b[0] < 1<<flagBits:
		return 0, 0
	case b[0] < 0x80:
		return int64(b[0]), 1
	case b[1] < 0x80:
		return int64(b[0]&0x7f) | int64(b[1])<<7, 2
	case b[2] < 0x80:
		return int64(b[0]&0x7f) | int64(b[1]&0x7f)<<7 | int64(b[2])<<14, 3
	}
	return 0, 0
}

// parseUsual is the quick way for a sound pointer to one run of blocks. It sets all but p.runs, and returns
// where those start in b. For any other pointer it returns zero.
func (z Zone) parseUsual(p *Pointer, b []byte) (runs int) {
	head, at := shortHead(b)
	if head>>flagBits == 0 || head&flagScattered != 0 || len(b) < at+9+int(head&flagShared) {
		return 0
	}
	hash, skip := binary.LittleEndian.Uint64(b[at:]), int64(0)
	if at += 8; head&flagShared != 0 {
		skip, at = int64(binary.LittleEndian.Uint16(b[at:])), at+2
	}
	first, n := binary.Uvarint(b[at:])
	blocks := BlocksFor(skip + head>>flagBits)
	if at+n != len(b) || skip >= blockSize || blocks > z.Blocks || first > uint64(z.Blocks-blocks) {
		return 0
	}
	p.Size, p.Hash, p.skip, p.first = head>>flagBits, hash, skip, int64(first)
	p.shared, p.scattered, p.inline, p.lost = head&flagShared != 0, false, false, false
	return at
}

func (z Zone) parseAny(b []byte) (Pointer, error) {
	if value := inlineValue(b); value != nil {
		return Pointer{Size: int64(len(value)), inline: true, runs: value}, nil
	}
	r := wire.NewReader(b)
	head := r.Uvarint()
	if head == lostHead && b[0] == lostHead {
		return parseLost(b[1:])
	}
	p := Pointer{Size: int64(head >> flagBits), shared: head&flagShared != 0, scattered: head&flagScattered != 0}
	if head != 0 {
		p.Hash = r.Uint64()
	}
	if p.shared {
		p.skip = int64(r.Uint16())
	}
	p.runs = r.Rest()
	first, _ := binary.Uvarint(p.runs)
	p.first = int64(first)
	left := uint64(p.Blocks())
	ok := p.Size <= maxStoredBytes && p.skip < blockSize && left <= uint64(z.Blocks) && (p.Size > 0 || head == 0)
	for ok && left > 0 {
		start, n := r.Uvarint(), left
		if p.scattered {
			n = r.Uvarint()
		}
		ok = n > 0 && n <= left && start <= uint64(z.Blocks)-n
		left -= n
	}
	if !ok || !r.OK() || len(r.Rest()) > 0 {
		return Pointer{}, fault.Corrupt("a pointer is malformed or leaves the data zone")
	}
	return p, nil
}

func parseLost(b []byte) (Pointer, error) {
	r := wire.NewReader(b)
	size := r.Uvarint()
	if !r.OK() || len(r.Rest()) > 0 || size > maxStoredBytes {
		return Pointer{}, fault.Corrupt("a pointer to a lost value is malformed")
	}
	return Pointer{Size: int64(size), lost: true}, nil
}

// Blocks counts the blocks that p touches.
func (p *Pointer) Blocks() int64 {
	if p.inline || p.lost {
		return 0
	}
	return BlocksFor(p.skip + p.Size)
}

// Shared says that p's first and last block may hold other values too.
func (p *Pointer) Shared() bool { return p.shared }

// Address is the byte in the zone where p starts, or zero if it touches no block.
func (p *Pointer) Address() int64 {
	return p.first*blockSize + p.skip
}

// Runs yields p's blocks in order.
func (p *Pointer) Runs() iter.Seq[Run] {
	return func(yield func(Run) bool) {
		for w := p.walk(); w.nextRun(); {
			if !yield(w.run) {
				return
			}
		}
	}
}

// A walk goes through a pointer's blocks, either by nextRun or by next.
type walk struct {
	Pointer
	read int
	run  Run
	// block is the current one, and bytes how much of it the pointer owns.
	block int64
	bytes int
}

func (p *Pointer) walk() walk { return walk{Pointer: *p} }

func (w *walk) nextRun() bool {
	if w.read == len(w.runs) || w.inline {
		return false
	}
	w.run = Run{Start: w.number(), Blocks: w.Blocks()}
	if w.scattered {
		w.run.Blocks = w.number()
	}
	return true
}

func (w *walk) number() int64 {
	v, n := binary.Uvarint(w.runs[w.read:])
	w.read += n
	return int64(v)
}

func (w *walk) next() bool {
	w.block++
	if w.block >= w.run.End() {
		if !w.nextRun() {
			return false
		}
		w.block = w.run.Start
	}
	w.bytes = blockSize
	if w.shared {
		n := min(w.Size, blockSize-w.skip)
		w.bytes, w.skip, w.Size = int(n), 0, w.Size-n
	}
	return true
}

// appendPointer encodes p as lying in runs, which cover it exactly.
func appendPointer(dst []byte, p Pointer, runs []Run) []byte {
	if p.Size == 0 {
		return append(dst, 0)
	}
	head := uint64(p.Size) << flagBits
	if p.shared {
		head |= flagShared
	}
	if len(runs) > 1 {
		head |= flagScattered
	}
	dst = binary.LittleEndian.AppendUint64(binary.AppendUvarint(dst, head), p.Hash)
	if p.shared {
		dst = binary.LittleEndian.AppendUint16(dst, uint16(p.skip))
	}
	for _, run := range runs {
		dst = binary.AppendUvarint(dst, uint64(run.Start))
		if len(runs) > 1 {
			dst = binary.AppendUvarint(dst, uint64(run.Blocks))
		}
	}
	return dst
}
