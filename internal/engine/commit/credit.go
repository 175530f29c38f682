package commit

import (
	"sync/atomic"

	"github.com/untorn-kv/untorn/internal/engine/space"
)

// While many goroutines write, the first small write of each commit has room promised for the others too.
// They draw on that credit with one atomic operation, and do not take the lock of the space manager.
// What is left when the commit closes counts as promised to that commit, and goes back with its own surplus.
const (
	// A commit with fewer writes than this gets its successor no credit.
	minWritesForCredit = 8
	maxCredit          = 512
)

// credit counts in units of [space.SmallNeed].
type credit struct {
	// left is negative once it is used up. wanted is what the next small write should prepay.
	left, wanted atomic.Int64
}

// draw says whether a write's room has been promised out of the credit, and then rounds its need up to one unit.
func (cr *credit) draw(blocks *space.Manager, cost *cost) bool {
	if !space.SmallNeed.Covers(cost.need) {
		return false
	}
	if cr.left.Load() <= 0 || cr.left.Add(-1) < 0 {
		if cr.wanted.Load() == 0 {
			return false
		}
		units := cr.wanted.Swap(0)
		if units == 0 || !blocks.Prepay(space.SmallNeed.Times(1+units)) {
			return false
		}
		cost.prepaid = units
	}
	cost.need = space.SmallNeed
	return true
}

// replace sets the credit, and leaves what remains of the old one to the open commit. It needs Pipeline.mu.
func (cr *credit) replace(units int64, open *commit) {
	open.Promised = open.Promised.Plus(space.SmallNeed.Times(max(0, cr.left.Swap(units))))
}

// close ends the credit of a commit that is closing. It needs Pipeline.mu.
func (cr *credit) close(c *commit) {
	cr.replace(0, c)
	if c.writes() >= minWritesForCredit {
		cr.wanted.Store(min(2*c.writes(), maxCredit))
	} else {
		cr.wanted.Store(0)
	}
}
