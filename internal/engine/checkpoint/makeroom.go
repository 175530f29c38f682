package checkpoint

// MakeRoom makes checkpoints that push all the index's changes into its tree, and that pack its leaves under the stepwise
// reserve. It ends when they have been through all the keys, or when the write that waits for room has left the line.
func (c *Checkpointer) MakeRoom() error {
	blocks := c.store.Space()
	waiting := blocks.Pressure().First
	served := func() bool { return waiting != nil && blocks.Pressure().First != waiting }
	stepwise := blocks.Stepwise()
	err := c.lap(request{hurry: always, urgent: true}, func() {}, served)
	if err == nil && !stepwise && blocks.Stepwise() && !served() { // Only now can the leaves be packed.
		err = c.lap(request{hurry: always, urgent: true}, func() {}, served)
	}
	return err
}

// pushAll makes checkpoints that push what ask selects for each of them. It leaves the rest
// for later as soon as writers would have to wait.
func (c *Checkpointer) pushAll(ask func()) error {
	hurry := func() bool { return c.closing() || c.late() }
	return c.lap(request{hurry: hurry}, ask, hurry)
}

// lap makes checkpoints until they have been through all the keys, or until enough says so. That takes one checkpoint, unless
// it has a limit. Such a checkpoint goes on where the one before it stopped, which need not have been at the first key.
func (c *Checkpointer) lap(r request, prepare func(), enough func() bool) error {
	for fromFirst := false; ; {
		prepare()
		saved, err := c.save(r)
		if err != nil {
			return err
		}
		first, last := saved.Reach()
		if fromFirst = fromFirst || first; fromFirst && last || enough() || c.closing() {
			return nil
		}
	}
}
