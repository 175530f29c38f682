package state

import (
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// Reader reads the zone as it is now. The zone grows before any pointer names the new blocks, and it
// shrinks only by blocks that no pin or view keeps. So a reader suits every pointer that may still be
// followed, and that was found before the reader was asked for.
func (s *State) Reader() *datazone.Reader { return s.loader.reader.Load() }

// JournalRun returns the blocks of the zone that a volume's journal takes, if any.
func JournalRun(sb *superblock.Superblock) datazone.Run {
	if sb.RingStart() < sb.DataStart() {
		return datazone.Run{}
	}
	return datazone.Run{Start: sb.RingStart() - sb.DataStart(), Blocks: sb.JournalBlocks}
}

// Amended takes in a superblock that both copies now hold, of the same checkpoint as the last.
func (s *State) Amended(sb superblock.Superblock) {
	s.lock()
	defer s.unlock()
	s.last.sb = sb
}

// Relayout takes up the size and the journal's place that both superblock copies now name.
// No write to an earlier journal may be in flight, since its blocks become free.
func (s *State) Relayout() error {
	s.lock()
	defer s.unlock()
	reader := *s.Reader()
	reader.Zone = ZoneOf(&s.last.sb)
	s.loader.reader.Store(&reader)
	s.books.zone = reader.Zone
	s.books.ledger.Resize(reader.Zone)
	s.tree.SetRewriteBytes(rewriteBytes(&s.last.sb))
	if s.loader.cache != nil {
		s.loader.cache.SetVolumeBytes(s.last.sb.Blocks * blockdev.BlockSize)
	}
	return s.space.Resize(reader.Zone, JournalRun(&s.last.sb))
}
