// Package journal owns the ring of commit blocks: their encoding, the records in
// them, and the decision of which commits a crash left whole.
//
// This package is not for users of untorn. Its API may change freely between releases.
//
// Block number seq lies at seq modulo the ring's length. A commit is one or more
// consecutive blocks whose payloads, joined, are its records. A block is written
// once a lap, and describes itself; each field is listed with what it guards against:
//
//	 0  4  CRC-32C of bytes 4 to 4095      tearing and rot
//	 4  4  "untJ"
//	 8 16  volume id                       an earlier format
//	24  8  generation                      a tail that an earlier recovery abandoned
//	32  8  checkpoint epoch                a superblock that has gone back in time
//	40  8  sequence number                 an earlier lap; a misdirected write
//	48  8  confirmed: the highest number   taking damage for the end of the journal
//	       known durable, with all before it
//	56  4  the block's place in its commit a commit that is not whole
//	60  4  blocks in the commit
//	64  4  blocks in the ring              the loss of both superblocks
//	68  4  bytes of payload
//	72  …  payload, then zeros
//
// It is a building block of package untorn, imports blockdev, and has no lock and
// no state: the engine keeps the ring's head and tail.
package journal

import (
	"encoding/binary"

	"github.com/klauspost/crc32"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

const (
	blockSize    = blockdev.BlockSize
	magic        = "untJ"
	headerBytes  = 72
	payloadBytes = blockSize - headerBytes

	ringBlocksOffset = 64
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Ring is one generation of a volume's journal. Start and Blocks place it on the device.
type Ring struct {
	Start, Blocks int64
	VolumeID      [16]byte
	Generation    uint64
}

// A Commit is some records that count together or not at all.
type Commit struct {
	// Seq numbers its first block.
	Seq, Epoch, Confirmed uint64
	Records               []byte
}

// BlocksFor counts the blocks of a commit with this many bytes of records.
func BlocksFor(recordBytes int64) int64 { return max(1, (recordBytes+payloadBytes-1)/payloadBytes) }

// Capacity is the most bytes of records in a commit of this many blocks.
func Capacity(blocks int64) int64 { return blocks * payloadBytes }

// Last numbers c's last block.
func (c *Commit) Last() uint64 { return c.Seq + uint64(BlocksFor(int64(len(c.Records)))) - 1 }

func (r *Ring) position(seq uint64) int64 { return int64(seq % uint64(r.Blocks)) }

// Append encodes c into buf, which has exactly its length, and appends the one
// or two requests that write it.
func (r *Ring) Append(reqs []blockdev.Request, buf []byte, c *Commit) []blockdev.Request {
	le := binary.LittleEndian
	count, records := len(buf)/blockSize, c.Records
	for i := range count {
		block := buf[i*blockSize:][:blockSize]
		n := copy(block[headerBytes:], records)
		clear(block[headerBytes+n:])
		records = records[n:]
		h := append(append(block[:4], magic...), r.VolumeID[:]...)
		h = le.AppendUint64(le.AppendUint64(h, r.Generation), c.Epoch)
		h = le.AppendUint64(le.AppendUint64(h, c.Seq+uint64(i)), c.Confirmed)
		h = le.AppendUint32(le.AppendUint32(h, uint32(i)), uint32(count))
		le.AppendUint32(le.AppendUint32(h, uint32(r.Blocks)), uint32(n))
		le.PutUint32(block, crc32.Checksum(block[4:], castagnoli))
	}
	for at := r.position(c.Seq); len(buf) > 0; at = 0 {
		n := min(int64(len(buf)), (r.Blocks-at)*blockSize)
		reqs, buf = append(reqs, blockdev.Request{Offset: (r.Start + at) * blockSize, Buf: buf[:n]}), buf[n:]
	}
	return reqs
}

// A header is a decoded block. The zero value stands for a block that is not valid.
type header struct {
	valid                             bool
	volumeID                          [16]byte
	generation, epoch, seq, confirmed uint64
	index, count, ringBlocks          int64
	block, payload                    []byte
}

func decode(block []byte) header {
	r := wire.NewReader(block)
	if sum := r.Uint32(); string(r.Bytes(4)) != magic || sum != crc32.Checksum(block[4:], castagnoli) {
		return header{}
	}
	h := header{block: block}
	copy(h.volumeID[:], r.Bytes(16))
	h.generation, h.epoch, h.seq, h.confirmed = r.Uint64(), r.Uint64(), r.Uint64(), r.Uint64()
	h.index, h.count, h.ringBlocks = int64(r.Uint32()), int64(r.Uint32()), int64(r.Uint32())
	h.payload = r.Bytes(uint64(r.Uint32()))
	full, last := len(h.payload) == payloadBytes, h.index == h.count-1
	h.valid = r.OK() && h.index < h.count && h.count <= h.ringBlocks &&
		h.seq < 1<<62 && h.seq > uint64(h.index) && h.confirmed < h.seq-uint64(h.index) &&
		(full || last && (h.index == 0 || len(h.payload) > 0))
	if !h.valid {
		return header{}
	}
	return h
}
