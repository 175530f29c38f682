package simdisk

import (
	"bytes"
	"slices"

	"github.com/untorn-kv/untorn/blockdev"
)

const (
	blockSize   = blockdev.BlockSize
	sectorSize  = 512
	chunkBlocks = 64
)

// A block never changes once it is made, so images share it. Nil stands for zeros.
type block = *[blockSize]byte

var zeroBlock [blockSize]byte

func newBlock(data []byte) block {
	if bytes.Equal(data, zeroBlock[:]) {
		return nil
	}
	return block(bytes.Clone(data))
}

func contents(b block) []byte {
	if b == nil {
		return zeroBlock[:]
	}
	return b[:]
}

// An image is a sparse, copy-on-write array of blocks.
type image struct {
	chunks []*[chunkBlocks]block
	// owned marks the chunks that no other image shares.
	owned []bool
}

func (m *image) clone() image {
	clear(m.owned)
	return image{chunks: slices.Clone(m.chunks), owned: make([]bool, len(m.chunks))}
}

func (m *image) get(n int64) block {
	if c := n / chunkBlocks; c < int64(len(m.chunks)) && m.chunks[c] != nil {
		return m.chunks[c][n%chunkBlocks]
	}
	return nil
}

func (m *image) set(n int64, b block) {
	if m.get(n) == b {
		return
	}
	c := n / chunkBlocks
	for c >= int64(len(m.chunks)) {
		m.chunks, m.owned = append(m.chunks, nil), append(m.owned, false)
	}
	if !m.owned[c] {
		chunk := new([chunkBlocks]block)
		if m.chunks[c] != nil {
			*chunk = *m.chunks[c]
		}
		m.chunks[c], m.owned[c] = chunk, true
	}
	m.chunks[c][n%chunkBlocks] = b
}

func (m *image) truncate(size int64) {
	for n := size / blockSize; n < int64(len(m.chunks))*chunkBlocks; n++ {
		m.set(n, nil)
	}
}

func (m *image) read(offset int64, buf []byte) {
	for len(buf) > 0 {
		n := copy(buf, contents(m.get(offset / blockSize))[offset%blockSize:])
		offset, buf = offset+int64(n), buf[n:]
	}
}

func (m *image) write(offset int64, data []byte) {
	for len(data) > 0 {
		b := [blockSize]byte(contents(m.get(offset / blockSize)))
		n := copy(b[offset%blockSize:], data)
		m.set(offset/blockSize, &b)
		offset, data = offset+int64(n), data[n:]
	}
}
