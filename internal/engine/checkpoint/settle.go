package checkpoint

import (
	"time"

	"github.com/untorn-kv/untorn/internal/base/meter"
)

// SettleAfter is how long blind writes must pause before a checkpoint settles them. Tests shorten it.
var SettleAfter = 2 * time.Second

// A checkpoint that settles is followed by a rest this many times as long. That bounds what bursts of writes make the engine rewrite.
const restAfterSettling = 4

// An idleWatch finds out when no blind commit has come for a while. The zero value does not watch.
type idleWatch struct {
	due <-chan time.Time
	// commits is the count of blind commits when due was set.
	commits uint64
	// rest is how much longer than usual the next watch lasts.
	rest time.Duration
}

func (w *idleWatch) start(commits uint64) {
	if w.due == nil {
		w.due, w.commits = time.After(SettleAfter+w.rest), commits
		w.rest = 0
	}
}

// settleIfIdle settles the blind writes if no more have come since the watch began, and watches on while any are left.
// A checkpoint that settles none has met a blob that it cannot read, and only a later write leads to another try.
func (c *Checkpointer) settleIfIdle(w *idleWatch) (err error) {
	before, idle := c.store.Index().Unsettled(), c.store.BlindCommits() == w.commits
	if w.due = nil; before == 0 || c.closing() {
		return nil
	}
	if idle {
		start := meter.Now()
		err = c.pushAll(c.store.Index().SettleNext)
		w.rest = max(0, restAfterSettling*(meter.Now()-start)-SettleAfter)
	}
	if left := c.store.Index().Unsettled(); left > 0 && (!idle || left < before || c.store.BlindCommits() != w.commits) {
		w.start(c.store.BlindCommits())
	}
	return err
}
