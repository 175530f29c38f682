package checkpoint

import "time"

// SettleAfter is how long writes must pause before a checkpoint settles the blind ones. Tests shorten it.
var SettleAfter = 2 * time.Second

// An idleWatch finds out when no commit has come for a while. The zero value does not watch.
type idleWatch struct {
	due <-chan time.Time
	// seq is the last journal block that was visible when due was set.
	seq uint64
}

func (w *idleWatch) start(seq uint64) {
	if w.due == nil {
		w.due, w.seq = time.After(SettleAfter), seq
	}
}

// settleIfIdle settles the blind writes if no commit has come since the watch began, and watches on while any are left.
// A checkpoint that settles none has met a blob that it cannot read, and only a later write leads to another try.
func (c *Checkpointer) settleIfIdle(w *idleWatch) (err error) {
	before, idle := c.store.Index().Unsettled(), c.store.LatestSeq() == w.seq
	if w.due = nil; before == 0 || c.closing() {
		return nil
	}
	if idle {
		c.store.Index().SettleNext()
		_, err = c.save(request{hurry: func() bool { return c.closing() || c.late() }})
	}
	if left := c.store.Index().Unsettled(); left > 0 && (!idle || left < before || c.store.LatestSeq() != w.seq) {
		w.start(c.store.LatestSeq())
	}
	return err
}
