package datazone

import "github.com/untorn-kv/untorn/blockdev"

const (
	// chunkBytes is the size of a stage's buffers, and so the most in one request.
	chunkBytes = 2 << 20
	largeBytes = 16 * blockSize
)

// ClassOf places a value by its size. One that wastes at most an eighth of its
// size by padding gets blocks of its own: it reads in the fewest blocks, and
// never needs moving. Only the others share, and they are all under 32 KiB.
func ClassOf(size int64) Class {
	switch padding := BlocksFor(size)*blockSize - size; {
	case padding > size/8:
		return ClassShared
	case size < largeBytes:
		return ClassSmall
	}
	return ClassLarge
}

// ClassOfMoved places a value that is stored again. A value that shares its blocks goes among the cold ones.
func ClassOfMoved(size int64) Class {
	if class := ClassOf(size); class != ClassShared {
		return class
	}
	return ClassCold
}

func (c Class) shared() bool { return c == ClassShared || c == ClassCold }

// Footprint is the bytes that a value takes.
func Footprint(size int64, class Class) int64 {
	if class.shared() {
		return size
	}
	return BlocksFor(size) * blockSize
}

// A Stage collects the values of one commit, end to end in one stream for each
// class. They get their blocks only when the commit closes, all at once, so a
// stream is one request unless free space is in pieces.
type Stage struct {
	streams [ClassIndex]stream
	scratch []Run
}

type stream struct {
	chunks [][]byte
	bytes  int64
	runs   []Run
	// run is the one that AppendPointer has reached, after passed blocks.
	run    int
	passed int64
}

// A Slot is a value's place in a [Stage].
type Slot struct {
	class        Class
	offset, size int64
	hash         uint64
}

// Size is the value's length.
func (s Slot) Size() int64 { return s.size }

// Add copies a value in.
func (s *Stage) Add(value []byte, hash uint64, class Class) Slot {
	var few [2][]byte
	slot, pieces := s.Reserve(len(value), hash, class, few[:0])
	for _, piece := range pieces {
		value = value[copy(piece, value):]
	}
	return slot
}

// Reserve is Add without the copy. It appends the pieces of memory that the value must
// fill, in order, before the stage is written. Filling them needs no lock.
func (s *Stage) Reserve(size int, hash uint64, class Class, pieces [][]byte) (Slot, [][]byte) {
	st := &s.streams[class]
	slot := Slot{class: class, offset: st.bytes, size: int64(size), hash: hash}
	for size > 0 {
		if st.bytes == int64(len(st.chunks))*chunkBytes {
			st.chunks = append(st.chunks, blockdev.Alloc(chunkBytes))
		}
		piece := st.from(st.bytes)
		piece = piece[:min(size, len(piece))]
		pieces = append(pieces, piece)
		size, st.bytes = size-len(piece), st.bytes+int64(len(piece))
	}
	if !class.shared() {
		st.pad()
	}
	return slot, pieces
}

// from returns the stream from an offset to the end of that chunk.
func (st *stream) from(offset int64) []byte { return st.chunks[offset/chunkBytes][offset%chunkBytes:] }

// pad ends the block with zeros, so that nothing from an earlier use of the buffer is stored.
func (st *stream) pad() {
	if padding := -st.bytes & (blockSize - 1); padding > 0 {
		clear(st.from(st.bytes)[:padding])
		st.bytes += padding
	}
}

// Blocks counts the blocks that Place would take.
func (s *Stage) Blocks() (blocks int64) {
	for i := range s.streams {
		blocks += BlocksFor(s.streams[i].bytes)
	}
	return blocks
}

// Place takes the blocks, and appends the requests that write them.
func (s *Stage) Place(space *Space, reqs []blockdev.Request) []blockdev.Request {
	for class := range s.streams {
		st := &s.streams[class]
		st.pad()
		st.runs = space.alloc.take(Class(class), st.bytes/blockSize, st.runs[:0])
		offset := int64(0)
		for _, run := range st.runs {
			for run.Blocks > 0 {
				buf := st.from(offset)
				n := min(run.Blocks, int64(len(buf))/blockSize)
				reqs = append(reqs, blockdev.Request{Offset: space.zone.offset(run.Start), Buf: buf[:n*blockSize]})
				run, offset = Run{run.Start + n, run.Blocks - n}, offset+n*blockSize
			}
		}
	}
	return reqs
}

// AppendPointer encodes where Place put a slot. Ask in the order of Add.
func (s *Stage) AppendPointer(dst []byte, slot Slot) []byte {
	st := &s.streams[slot.class]
	p := Pointer{Size: slot.size, Hash: slot.hash, shared: slot.class.shared(), skip: slot.offset % blockSize}
	runs := s.scratch[:0]
	for block, left := slot.offset/blockSize, p.Blocks(); left > 0 && p.Size > 0; {
		run, into := st.runs[st.run], block-st.passed
		if into >= run.Blocks {
			st.run, st.passed = st.run+1, st.passed+run.Blocks
			continue
		}
		n := min(left, run.Blocks-into)
		runs, block, left = append(runs, Run{run.Start + into, n}), block+n, left-n
	}
	s.scratch = runs
	return appendPointer(dst, p, runs)
}

// BlocksOf returns all of the blocks that a slot touches, or nil if they do not lie in one piece of memory.
func (s *Stage) BlocksOf(slot Slot) []byte {
	start := slot.offset &^ (blockSize - 1)
	size := BlocksFor(slot.offset+slot.size)*blockSize - start
	if slot.size == 0 || start%chunkBytes+size > chunkBytes {
		return nil
	}
	return s.streams[slot.class].from(start)[:size]
}

// AppendValue appends a copy of a slot's value.
func (s *Stage) AppendValue(dst []byte, slot Slot) []byte {
	for at, end := slot.offset, slot.offset+slot.size; at < end; {
		piece := s.streams[slot.class].from(at)
		piece = piece[:min(int64(len(piece)), end-at)]
		dst, at = append(dst, piece...), at+int64(len(piece))
	}
	return dst
}

// Reset empties the stage and gives its buffers back.
func (s *Stage) Reset() {
	for i := range s.streams {
		st := &s.streams[i]
		for _, chunk := range st.chunks {
			blockdev.Free(chunk)
		}
		*st = stream{chunks: st.chunks[:0], runs: st.runs[:0]}
	}
}
