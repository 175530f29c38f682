package checkpoint

// MakeRoom makes checkpoints that push all the index's changes into its tree, and that pack its leaves under the stepwise
// reserve. It ends when they have been through all the keys, or when the write that waits for room has left the line.
func (c *Checkpointer) MakeRoom() error {
	blocks := c.store.Space()
	waiting := blocks.Pressure().First
	// A checkpoint with a limit goes on where the one before it stopped, so the first lap may be only part of one.
	for whole := false; ; {
		saved, err := c.save(request{hurry: always, urgent: true})
		if err != nil || waiting != nil && blocks.Pressure().First != waiting {
			return err
		}
		first, last := saved.Reach()
		// The stepwise reserve may have come into force only at the end of this checkpoint, which then packed nothing.
		if whole = (whole || first) && (saved.Limited() || !blocks.Stepwise()); whole && last {
			return nil
		}
		if err := c.health.Admit(); err != nil {
			return err
		}
	}
}
