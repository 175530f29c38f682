package resize

import (
	"context"
	"errors"
	"time"

	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/space"
)

// A volume with a limit shrinks by itself once it has been larger than twice its live data and 32 MiB for
// a while. It shrinks to its ceiling, at which it has no cause to grow, and from which the data must
// fall by a quarter before it shrinks again.

// Patience is how long a volume must stay too large before it shrinks by itself. Tests shorten it.
var Patience = 20 * time.Second

// patienceFactors stretches the patience of a volume that has grown back after so many shrinks in a row,
// in quarters. After one, the wait is still under a minute. A load that keeps coming back soon keeps its room.
var patienceFactors = [...]time.Duration{4, 9, 36, 144, 576}

const (
	// A shrink that has lasted for so many times the patience, which is an hour, was no mistake.
	lastingFactor = 180
	// looksInAWait is how often the size is judged again while the patience runs.
	looksInAWait = 32
)

// slackBelow is the live data below which a volume of this size is more than twice as large, and 32 MiB.
func slackBelow(size int64) int64 { return (size - 32*mib + 1) / 2 }

// A history is what the volume remembers of its last shrink, so that it does not swing.
type history struct {
	// at is when it shrank, and halfway the size at which it has grown half of the way back, or zero.
	at      time.Duration
	halfway int64
	// mistakes counts the shrinks in a row that were soon undone.
	mistakes int
}

// patience returns how long a volume that has this size now is to wait before it shrinks.
func (h *history) patience(now time.Duration, size int64) time.Duration {
	switch {
	case h.halfway == 0:
	case now-h.at > lastingFactor*Patience:
		*h = history{}
	case size > h.halfway:
		h.halfway, h.mistakes = 0, min(h.mistakes+1, len(patienceFactors)-1)
	}
	return Patience * patienceFactors[h.mistakes] / 4
}

// shrinkWhenSlack runs until the health refuses writes.
func (r *Resizer) shrinkWhenSlack() {
	blocks := r.Store.Space()
	var last history
	// woken says that the live data or the held blocks have fallen below their mark.
	woken := !r.Store.Index().Flat() // An index with tiers may hold the deletes of an earlier run.
	// triedAt is the size after the last try, and triedWith the live data at its start.
	var triedAt, triedWith, heldBelow int64
	for r.Health.Admit() == nil {
		size := r.size()
		patience := last.patience(meter.Now(), size)
		// The index counts deleted keys until they are dropped from it. So after deletes, it is worth a try in any case.
		if (woken || size != triedAt && r.worthShrinking()) && r.staysSlack(patience) {
			size, triedWith = r.size(), blocks.Load().Live
			heldBelow = r.shrinkByItself(patience)
			if triedAt = r.size(); triedAt < size {
				last.at, last.halfway = meter.Now(), (triedAt+size)/2
			}
		}
		liveBelow := slackBelow(r.size())
		// A volume that is still slack is as small as it can be for now, unless deletes went on during the try.
		if live := blocks.Load().Live; live < liveBelow && live >= triedWith-triedWith/32 {
			liveBelow = live * 3 / 4
		}
		select {
		case <-blocks.Slack(liveBelow, heldBelow):
			woken, triedWith, heldBelow = true, 0, 0
		case <-r.resizedForShrink:
			woken = false
		case <-r.Health.Refusing():
		}
	}
}

// shrinkByItself shrinks the volume to its ceiling. If writers get in the way, it tries a few more times, with
// longer and longer waits. If views do, it returns the count of held blocks below which another try is worthwhile.
func (r *Resizer) shrinkByItself(patience time.Duration) (heldBelow int64) {
	const tries = 4
	for try := 1; ; try++ {
		sb, load := r.Store.Superblock(), r.Store.Space().Load()
		err := errViews
		if load.Held <= max(0, sb.Blocks-r.Policy.least(&sb, load.Least))/2 { // Otherwise moving values is in vain.
			s := &shrink{Resizer: r, ctx: context.Background()}
			err = s.run(func(sb *superblock.Superblock, load space.Load, least int64) (int64, error) {
				return max(least, r.sizeByItself(sb, load)), nil
			})
		}
		switch {
		case errors.Is(err, errViews):
			return r.Store.Space().Load().Held/2 + 1
		case errors.Is(err, errWriters) && try < tries:
			if r.staysSlack(patience << try) {
				continue
			}
		case err != nil && r.Health.Admit() == nil:
			r.Log.Warn("the volume could not shrink", "cause", err)
		}
		return 0
	}
}

// slack says that the volume is too large for its live data, and may shrink. A volume that a caller
// has grown past the limit may not, because it could not grow back.
func (r *Resizer) slack() bool {
	size := r.size()
	return r.Store.Space().Load().Live < slackBelow(size) && size > max(r.Policy.Floor, r.floor.Load()) && size <= r.Policy.Limit
}

func (r *Resizer) worthShrinking() bool {
	sb := r.Store.Superblock()
	return r.sizeByItself(&sb, r.Store.Space().Load()) < sb.Blocks
}

// sizeByItself returns the size to shrink to, which is the present one unless the ceiling is a fifth less.
func (r *Resizer) sizeByItself(sb *superblock.Superblock, load space.Load) int64 {
	ceiling := r.Policy.ceiling(sb, load)
	if sb.Blocks < ceiling+ceiling/4 {
		return sb.Blocks
	}
	return max((ceiling+mib-1)/mib*mib, r.Policy.Floor, r.floor.Load())
}

// staysSlack waits for as long as the volume is slack, and says whether the patience has run out.
func (r *Resizer) staysSlack(patience time.Duration) bool {
	for range looksInAWait {
		if !r.slack() {
			return false
		}
		select {
		case <-time.After(patience / looksInAWait):
		case <-r.Health.Refusing():
			return false
		}
	}
	return r.slack()
}
