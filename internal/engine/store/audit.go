package store

import (
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// An Audit is a frozen view for one reading, with all that the store believed at its
// moment. Besides the values, it holds the index blobs of the last checkpoint.
type Audit struct {
	*View
	// Superblock is the last checkpoint's, and Seq the journal block of the view's moment.
	Superblock superblock.Superblock
	Seq        uint64
	Totals     superblock.Totals
	Ledger     *datazone.Ledger
	// Lossy says that the ledger may count values whose keys were lost, and Unreliable that it means nothing.
	Lossy, Unreliable bool
	// Unaccounted counts the blocks that are neither free nor known to be in use.
	Unaccounted int64
	// Reader reads the device for as long as the view lasts.
	Reader *datazone.Reader
}

// Audit opens one. The caller ends its view.
func (s *Store) Audit() (*Audit, error) {
	s.AwaitSweeps() // A pin would keep what they free from being used.
	pin, err := s.space.Pin()
	if err != nil {
		return nil, err
	}
	defer s.space.Unpin(pin)
	err = s.takeSweptTurn()
	defer s.endTurn()
	if err != nil {
		return nil, err
	}
	v, err := s.View(true)
	if err != nil {
		return nil, err
	}
	s.freeze(v)
	return &Audit{
		View: v, Superblock: s.last.sb, Seq: s.state.seq, Totals: s.state.totals, Ledger: s.state.ledger.Clone(),
		Lossy: s.last.sb.Recount || s.state.lossy(), Unreliable: s.state.unreliable, Unaccounted: s.space.Stats().Unaccounted,
		Reader: &datazone.Reader{Dev: viewDevice{s.reader().Dev, v}, Zone: s.reader().Zone, Mishaps: s.reader().Mishaps},
	}, nil
}

// A viewDevice keeps Close waiting for one read at a time, not for a whole audit.
type viewDevice struct {
	blockdev.Device
	view *View
}

func (d viewDevice) Read(reqs []blockdev.Request) error {
	call, err := d.view.enter()
	if err != nil {
		return err
	}
	defer d.view.leave(call)
	defer d.view.Moving()
	return d.Device.Read(reqs)
}
