package checkpoint

import "github.com/untorn-kv/untorn/internal/engine/state"

// Flatten makes checkpoints until the tree of the index holds all the changes that were visible before the call.
// That takes one checkpoint, or a series of them on a volume that has no room for a rewrite of the whole index.
func (c *Checkpointer) Flatten() error {
	return c.series(state.Flatten, func() bool { return false })
}

// MakeRoom is Flatten for the mover. It also packs the index's leaves if the volume is short of room,
// and it ends as soon as the write that waits for room, if there is one, has left the line.
func (c *Checkpointer) MakeRoom() error {
	blocks := c.store.Space()
	first := blocks.Pressure().First
	return c.series(state.MakeRoom, func() bool { return first != nil && blocks.Pressure().First != first })
}

// series makes checkpoints until they have been through all the keys, from the first to the last, or until enough says so.
// A checkpoint with a limit goes on where the one before it stopped, so the first lap may be only part of one.
func (c *Checkpointer) series(aim state.Aim, enough func() bool) error {
	for whole := false; ; {
		saved, err := c.save(request{hurry: always, aim: aim})
		if err != nil || enough() {
			return err
		}
		first, last := saved.Reach()
		// The stepwise reserve may have come into force only at the end of this checkpoint, which then packed nothing.
		unpacked := aim == state.MakeRoom && !saved.Limited() && c.store.Space().Stepwise()
		if whole = (whole || first) && !unpacked; whole && last {
			return nil
		}
		if err := c.health.Admit(); err != nil {
			return err
		}
	}
}
