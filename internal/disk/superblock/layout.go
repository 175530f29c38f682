package superblock

import (
	"encoding/binary"
	"fmt"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/wire"
	"github.com/untorn-kv/untorn/journal"
)

// A Moved says where things are once the journal has left its first place. Pointers
// count from the start of the data zone, so that stays where it was, and the journal
// is a run of the zone's blocks. These are the fields of [MovedJournal]:
//
//	8  the data zone's first block
//	8  the journal's first block
type Moved struct{ DataStart, JournalStart int64 }

// RingStart is the journal's first block.
func (s *Superblock) RingStart() int64 {
	if s.Features&MovedJournal != 0 {
		return s.Moved.JournalStart
	}
	return JournalStart
}

// Ring returns the journal that follows the checkpoint.
func (s *Superblock) Ring() journal.Ring {
	return journal.Ring{Start: s.RingStart(), Blocks: s.JournalBlocks, VolumeID: s.VolumeID, Generation: s.Generation}
}

// DataStart is the data zone's first block.
func (s *Superblock) DataStart() int64 {
	if s.Features&MovedJournal != 0 {
		return s.Moved.DataStart
	}
	return JournalStart + s.JournalBlocks
}

// DataBlocks is the data zone's length. It ends before the volume's last block.
func (s *Superblock) DataBlocks() int64 { return s.Blocks - 1 - s.DataStart() }

// MoveJournal gives the journal a new place and length, in the data zone.
func (s *Superblock) MoveJournal(start, blocks int64) {
	s.Moved = Moved{DataStart: s.DataStart(), JournalStart: start}
	s.JournalBlocks = blocks
	s.Features |= MovedJournal
}

func (s *Superblock) appendMoved(b []byte) []byte {
	if s.Features&MovedJournal == 0 {
		return b
	}
	le := binary.LittleEndian
	return le.AppendUint64(le.AppendUint64(b, uint64(s.Moved.DataStart)), uint64(s.Moved.JournalStart))
}

func (s *Superblock) readMoved(r *wire.Reader) {
	if s.Features&MovedJournal != 0 {
		s.Moved = Moved{DataStart: int64(r.Uint64()), JournalStart: int64(r.Uint64())}
	}
}

// CheckSizes is [CheckLayout] for sizes in bytes. Its errors quote them as they were given.
func CheckSizes(size, journalSize int64) error {
	return checkLayout(size/blockdev.BlockSize, journalSize/blockdev.BlockSize, size, journalSize)
}

// checkLayout judges the blocks, and uses the sizes in bytes only in its errors.
func checkLayout(blocks, journalBlocks, size, journalSize int64) error {
	switch {
	case blocks < MinBlocks || blocks > MaxBlocks:
		return fmt.Errorf("a volume has from 16 MiB to 128 TiB, not %d bytes", size)
	case journalBlocks < MinJournalBlocks || journalBlocks > min(MaxJournalBlocks, blocks/4):
		return fmt.Errorf("a journal has from 256 KiB to 1 GiB and at most a quarter of the volume's %d bytes, not %d bytes",
			size, journalSize)
	}
	return nil
}

// checkPlaces says why the journal and the data zone cannot be where they are said to be.
func (s *Superblock) checkPlaces() error {
	if err := CheckLayout(s.Blocks, s.JournalBlocks); err != nil || s.Features&MovedJournal == 0 {
		return err
	}
	m := s.Moved
	if CheckLayout(s.Blocks, m.DataStart-JournalStart) != nil || m.JournalStart < m.DataStart || m.JournalStart >= s.Blocks-s.JournalBlocks {
		return fmt.Errorf("the data zone starts at block %d and the journal at %d, of %d", m.DataStart, m.JournalStart, s.Blocks)
	}
	return nil
}

// Grown returns s for a volume that has become this long. The journal moves to the
// start of the added blocks if that makes it at least a quarter longer. It aims at the
// default length for the new size, and leaves the data half of what was added.
func (s *Superblock) Grown(blocks int64) Superblock {
	next, added, vacated := *s, blocks-s.Blocks, int64(0)
	if s.Features&MovedJournal != 0 {
		vacated = s.JournalBlocks
	}
	next.Blocks = blocks
	// The last of the added blocks is for the third copy.
	length := min(DefaultJournalBlocks(blocks), added-1, added/2+vacated)
	if 4*length >= 5*s.JournalBlocks {
		next.MoveJournal(s.Blocks, length)
	}
	return next
}

// LeastBlocks is the size below which the volume cannot shrink, whatever it holds. The data zone's
// start never moves, so the journal's first place keeps its length, and that is at most a quarter of a volume.
func (s *Superblock) LeastBlocks() int64 { return max(MinBlocks, 4*(s.DataStart()-JournalStart)) }
