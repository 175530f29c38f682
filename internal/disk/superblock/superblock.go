// Package superblock owns the first 16 blocks of a volume: the label, and the two
// copies of the superblock, each of which holds all that Open needs. It has no
// lock: one goroutine at a time updates a volume's superblock.
//
//	block 0    the label: see label.go
//	block 1    copy 0
//	block 8    copy 1
//	block 16   the journal, then the data zone; layout.go has what growth changes
//	last block a third copy, only for salvage when the start has been overwritten
//
// A copy, with what each field guards against:
//
//	   0  8  "untornSB"
//	   8  4  format version            a reader too old for the volume
//	  12  4  required Features         the same, for an unknown bit
//	  16  4  optional features         nothing: a writer drops bits that it does not know
//	  20  1  state                     a half-made volume
//	  21  1  flags: 1 clean, 2 recount, 4 truncate
//	  22  2  zero
//	  24 16  volume id                 blocks of an earlier format
//	  40  8  epoch                     the older copy
//	  48  8  generation                a journal tail that recovery abandoned
//	  56  8  blocks in the volume      truncation
//	  64  8  blocks in the journal
//	  72  8  first journal sequence number that the checkpoint lacks
//	  80 24  keys, their bytes, their values' bytes
//	 104  …  pointers to the index's root, a spare copy of that root, and the
//	         space map, each after its length as a varint
//	   …  …  the fields of each required feature that has any, in the order of
//	         their bits; the longest pointers leave 357 bytes for them
//	4092  4  CRC-32C of all before it  tearing and rot
//
// The magic, the version and the checksum keep their places in every version.
package superblock

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/klauspost/crc32"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/clock"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

// The format's constants. Positions and lengths are in blocks.
const (
	JournalStart = 16

	MinBlocks        = 16 << 20 / blockdev.BlockSize
	MaxBlocks        = 1 << 35
	MinJournalBlocks = 256 << 10 / blockdev.BlockSize
	MaxJournalBlocks = 1 << 30 / blockdev.BlockSize

	// MaxRootBytes bounds each of the two pointers to the index's root, and MaxMapRootBytes the one to the space map.
	MaxRootBytes    = 1300
	MaxMapRootBytes = 1025

	magic     = "untornSB"
	crcOffset = blockdev.BlockSize - 4

	flagClean    = 1
	flagRecount  = 2
	flagTruncate = 4
)

// CopyBlocks are the block numbers of the two copies.
var CopyBlocks = [2]int64{1, 8}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// State says whether a volume is complete.
type State uint8

// Only a Ready volume opens. One that is Formatting counts as blank.
const (
	Ready State = 1 + iota
	Formatting
	Restoring
)

// Totals counts what a volume holds.
type Totals struct{ Keys, KeyBytes, ValueBytes int64 }

// A Superblock describes a volume and its latest checkpoint.
type Superblock struct {
	Features Features
	State    State
	// Clean says that the journal holds nothing past the checkpoint.
	Clean bool
	// Recount says that index was lost, so the map and the totals count too much.
	Recount bool
	// Truncate says that the volume has shrunk, and that its file may still have the old length.
	Truncate bool

	VolumeID [16]byte
	// Epoch rises with every update, and Generation with every writable open.
	Epoch, Generation     uint64
	Blocks, JournalBlocks int64
	JournalSeq            uint64
	Totals                Totals

	IndexRoot, SpareRoot, MapRoot []byte
	// Moved counts only with the feature MovedJournal.
	Moved Moved
	// Followed, Clock and History count only with the feature Stamps.
	Followed Followed
	Clock    clock.Saved
	History  History
}

// Encode fills block with a copy.
func (s *Superblock) Encode(block []byte) {
	clear(block)
	var flags byte
	if s.Clean {
		flags |= flagClean
	}
	if s.Recount {
		flags |= flagRecount
	}
	if s.Truncate {
		flags |= flagTruncate
	}
	le := binary.LittleEndian
	b := le.AppendUint32(append(block[:0], magic...), uint32(s.Version()))
	b = le.AppendUint32(le.AppendUint32(b, uint32(s.Features)), 0) // No feature is optional yet.
	b = append(append(b, byte(s.State), flags, 0, 0), s.VolumeID[:]...)
	for _, n := range []uint64{
		s.Epoch, s.Generation, uint64(s.Blocks), uint64(s.JournalBlocks), s.JournalSeq,
		uint64(s.Totals.Keys), uint64(s.Totals.KeyBytes), uint64(s.Totals.ValueBytes),
	} {
		b = le.AppendUint64(b, n)
	}
	for _, root := range [][]byte{s.IndexRoot, s.SpareRoot, s.MapRoot} {
		b = wire.AppendField(b, root)
	}
	s.appendHistory(s.appendClock(s.appendFollowed(s.appendMoved(b))))
	Seal(block)
}

// Seal sets a copy's checksum.
func Seal(block []byte) {
	binary.LittleEndian.PutUint32(block[crcOffset:], crc32.Checksum(block[:crcOffset], castagnoli))
}

// Decode reads a copy. It is not ours, or damaged, or of a later version: three errors.
func Decode(block []byte) (Superblock, error) {
	if len(block) != blockdev.BlockSize || !bytes.HasPrefix(block, []byte(magic)) {
		return Superblock{}, fault.ErrNotFormatted
	}
	if binary.LittleEndian.Uint32(block[crcOffset:]) != crc32.Checksum(block[:crcOffset], castagnoli) {
		return Superblock{}, fault.Corrupt("the superblock fails its checksum")
	}
	r := wire.NewReader(block[len(magic):crcOffset])
	version := r.Uint32()
	s := Superblock{Features: Features(r.Uint32())}
	if err := s.checkVersion(version); err != nil {
		return Superblock{}, err
	}
	r.Uint32()
	s.State = State(r.Byte())
	flags := r.Byte()
	s.Clean, s.Recount, s.Truncate = flags&flagClean != 0, flags&flagRecount != 0, flags&flagTruncate != 0
	r.Uint16()
	copy(s.VolumeID[:], r.Bytes(16))
	s.Epoch, s.Generation = r.Uint64(), r.Uint64()
	s.Blocks, s.JournalBlocks, s.JournalSeq = int64(r.Uint64()), int64(r.Uint64()), r.Uint64()
	s.Totals = Totals{Keys: int64(r.Uint64()), KeyBytes: int64(r.Uint64()), ValueBytes: int64(r.Uint64())}
	s.IndexRoot, s.SpareRoot, s.MapRoot = bytes.Clone(r.Field()), bytes.Clone(r.Field()), bytes.Clone(r.Field())
	s.readMoved(&r)
	s.readFollowed(&r)
	s.readClock(&r)
	s.readHistory(&r)
	if !r.OK() {
		return Superblock{}, fault.Corrupt("a pointer runs past the superblock's end")
	}
	if err := s.check(); err != nil {
		return Superblock{}, fault.Corrupt("the superblock makes no sense: %v", err)
	}
	return s, nil
}

func (s *Superblock) check() error {
	const counterLimit = 1 << 62 // No volume lives long enough, and sums cannot overflow.
	switch {
	case s.State < Ready || s.State > Restoring:
		return fmt.Errorf("state %d", s.State)
	case s.JournalSeq == 0 || max(s.JournalSeq, s.Epoch, s.Generation) > counterLimit:
		return fmt.Errorf("sequence number %d, epoch %d, generation %d", s.JournalSeq, s.Epoch, s.Generation)
	case max(len(s.IndexRoot), len(s.SpareRoot)) > MaxRootBytes, len(s.MapRoot) > MaxMapRootBytes, len(s.History.LogRoot) > MaxLogRootBytes:
		return errors.New("a pointer is too long")
	}
	return s.checkPlaces()
}

// CheckLayout says why a volume cannot have these lengths.
func CheckLayout(blocks, journalBlocks int64) error {
	return checkLayout(blocks, journalBlocks, blocks*blockdev.BlockSize, journalBlocks*blockdev.BlockSize)
}

// DefaultJournalBlocks is 1/32 of the volume, from 1 to 64 MiB, which replays in
// seconds. Past 256 GiB it is 1/4096, so that the checkpoints of a large index
// stay a small share of the writes.
func DefaultJournalBlocks(blocks int64) int64 {
	const mib = 1 << 20 / blockdev.BlockSize
	return max(mib, min(blocks/32, 64*mib), min(blocks/4096, MaxJournalBlocks))
}
