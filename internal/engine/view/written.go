package view

import (
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/journal"
)

// WantsWritten says whether the cache wants the values that a commit has just written to some blocks.
func (s *Source) WantsWritten(blocks int64) bool {
	return s.cache != nil && blocks > 0 && s.cache.WantsWritten(blocks*blockdev.BlockSize)
}

// CacheWritten offers the cache the values of a visible commit, which the stage still holds. There is a slot for each record.
func (s *Source) CacheWritten(records []byte, stage *datazone.Stage, slots []datazone.Slot) {
	pin, err := s.space.Pin()
	if err != nil {
		return
	}
	defer s.space.Unpin(pin)
	zone, full := s.state.Zone(), s.cache.Full()
	for _, slot := range slots {
		var r journal.Record
		r, records = journal.CutRecord(records)
		blocks := stage.BlocksOf(slot)
		if blocks == nil {
			continue
		}
		if p, err := zone.Parse(r.Pointer); err == nil && (!full || s.isCached(r.Key)) {
			s.cache.AdmitWritten(&p, blocks)
		}
	}
}

// isCached says whether the cache has the value that the index names for key. A full cache takes a written
// value only in place of that one. If the index has applied the write already, the value is merely not admitted.
func (s *Source) isCached(key []byte) bool {
	if !s.tree.AtHand(key) {
		return false
	}
	var scratch entryBuffer
	entry, _, _ := s.tree.Get(key, scratch[:0])
	p, err := s.state.Zone().Parse(entry)
	return err == nil && p.Blocks() > 0 && s.cache.Has(&p)
}
