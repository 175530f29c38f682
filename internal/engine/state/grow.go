package state

import (
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// Reader reads the zone as it is now. The zone only ever grows, and it does so before
// any pointer names the new blocks. So a reader suits every pointer that was found before
// it was asked for.
func (s *State) Reader() *datazone.Reader { return s.loader.reader.Load() }

// journalRun returns the blocks of the zone that a volume's journal takes, if any.
func journalRun(sb *superblock.Superblock) datazone.Run {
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

// Grow takes up the size and the journal's place that both superblock copies now name.
// No write to an earlier journal may be in flight, since its blocks become free.
func (s *State) Grow() error {
	s.lock()
	defer s.unlock()
	reader := *s.Reader()
	reader.Zone = ZoneOf(&s.last.sb)
	s.loader.reader.Store(&reader)
	s.books.zone = reader.Zone
	s.books.ledger.Grow(reader.Zone)
	s.tree.SetRewriteBytes(rewriteBytes(&s.last.sb))
	if s.loader.cache != nil {
		s.loader.cache.SetVolumeBytes(s.last.sb.Blocks * blockdev.BlockSize)
	}
	return s.space.Grow(reader.Zone, journalRun(&s.last.sb))
}
