package history

import (
	"encoding/binary"
	"fmt"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

// A saved log is its chunks, each in a blob of its own, and a directory of them:
//
//	1       the byte 1
//	varint  the floor
//	…       for each chunk, oldest first: its last version as a varint, then its pointer after its length
//
// The superblock has room only for a pointer to less than one block. So a longer blob is reached
// through another, which is the byte 2 and a pointer.
type saved struct {
	floor  uint64
	chunks []chunk
	// roots point to the directory, and then to each blob that leads to it. The superblock has the last.
	roots [][]byte
	// blocks is what the chunks and the roots take.
	blocks int64
}

const (
	blobDirectory = 1
	blobIndirect  = 2

	// maxRoots is more than the longest directory needs, however scattered its blocks are.
	maxRoots = 4
)

// blobs returns the pointers to all that s takes on the device.
func (s *saved) blobs() (pointers [][]byte) {
	for i := range s.chunks {
		pointers = append(pointers, s.chunks[i].pointer)
	}
	return append(pointers, s.roots...)
}

// entryBytes bounds what a chunk of some size takes in the directory.
func entryBytes(size int64) int64 { return binary.MaxVarintLen64 + 1 + datazone.MaxPointerBytes(size) }

// directoryBlocks bounds what a directory takes whose entries have so many bytes.
func directoryBlocks(entries int64) (blocks int64) {
	size := 1 + binary.MaxVarintLen64 + entries
	for ; size >= blockdev.BlockSize; size = 1 + datazone.MaxPointerBytes(size) {
		blocks += datazone.BlocksFor(size)
	}
	return blocks + 1
}

// writeDirectory saves the directory of s, whose chunks have been saved, and sets s.roots and s.blocks.
func (s *saved) writeDirectory(w Saver) error {
	blob := binary.AppendUvarint([]byte{blobDirectory}, s.floor)
	for i := range s.chunks {
		blob = wire.AppendField(binary.AppendUvarint(blob, s.chunks[i].last), s.chunks[i].pointer)
		s.blocks += datazone.BlocksFor(s.chunks[i].size)
	}
	for {
		pointer, err := w.Save(blob)
		s.roots, s.blocks = append(s.roots, pointer), s.blocks+datazone.BlocksFor(int64(len(blob)))
		if err != nil || len(blob) < blockdev.BlockSize {
			return err
		}
		blob = append([]byte{blobIndirect}, pointer...)
	}
}

var errMalformedDirectory = fault.Corrupt("the directory of the log of deletes is malformed")

// readDirectory reads what [saved.writeDirectory] wrote.
func readDirectory(r *datazone.Reader, root []byte) (saved, error) {
	var rootBlocks int64
	for roots := [][]byte{root}; len(roots) <= maxRoots; {
		blob, err := r.ReadEncoded(roots[0], nil)
		if err != nil {
			return saved{}, fmt.Errorf("the directory of the log of deletes: %w", err)
		}
		rootBlocks += datazone.BlocksFor(int64(len(blob)))
		if len(blob) > 0 && blob[0] == blobIndirect {
			roots = append([][]byte{blob[1:]}, roots...)
			continue
		}
		s, err := decodeDirectory(r.Zone, blob)
		if err == nil {
			s.roots, s.blocks = roots, s.blocks+rootBlocks
		}
		return s, err
	}
	return saved{}, errMalformedDirectory
}

func decodeDirectory(zone datazone.Zone, blob []byte) (saved, error) {
	r := wire.NewReader(blob)
	kind := r.Byte()
	s := saved{floor: r.Uvarint()}
	for last := uint64(0); len(r.Rest()) > 0; {
		c := chunk{last: r.Uvarint(), pointer: r.Field()}
		p, err := zone.Parse(c.pointer)
		if err != nil || c.last < last || p.Blocks() == 0 || p.Shared() || p.Size > chunkBytes {
			return saved{}, errMalformedDirectory
		}
		last, c.size = c.last, p.Size
		s.chunks, s.blocks = append(s.chunks, c), s.blocks+p.Blocks()
	}
	if !r.OK() || kind != blobDirectory {
		return saved{}, errMalformedDirectory
	}
	return s, nil
}
