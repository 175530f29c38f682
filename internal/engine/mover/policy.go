package mover

import (
	"math"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/engine/space"
)

// The cost of a move is the bytes that it writes for each byte that it gains. These are the
// highest costs that a pass accepts.
const (
	// tidyCost is for a volume with plenty of free blocks. It takes blocks that are half dead.
	tidyCost = 1
	// scarceCost is for a volume whose free blocks are running out.
	scarceCost = 16
	// urgentCost is for a write that waits. The reserve lets a 64th of even a full volume be
	// dead, so there are always cheaper moves than this for a write that replaces others.
	urgentCost = 128
)

// An aim is what a pass is for. Its counts are in bytes.
type aim struct {
	// goal is what to gain, if that can be had at maxCost. A pass takes much at once, since
	// its sweep costs the same however little it gains.
	goal    int64
	maxCost float64
	// short is what a waiting write lacks beyond the blocks that views keep. A pass that
	// cannot gain that much is not made.
	short int64
}

// unaskedAim is that of a pass which is due.
func unaskedAim(p *space.Pressure) aim {
	if !p.Scarce {
		return aim{maxCost: tidyCost}
	}
	return aim{goal: p.Usage.DeadBytes / 2, maxCost: scarceCost}
}

// urgentAim is that of a pass for the first write in line.
func urgentAim(p *space.Pressure) aim {
	// The last block that a pass writes is partly empty.
	goal := max(p.Usage.DeadBytes/2, (p.Short+1)*blockdev.BlockSize)
	return aim{goal: goal, maxCost: urgentCost, short: (p.Short - p.Kept) * blockdev.BlockSize}
}

// cheapest returns the lowest cost at which gainAt reaches the aim's goal, or else its highest cost.
func (a aim) cheapest(gainAt func(cost float64) int64) (cost float64, gain int64) {
	for cost = tidyCost; ; cost = min(cost*math.Sqrt2, a.maxCost) {
		if gain = gainAt(cost); gain >= a.goal || cost == a.maxCost {
			return cost, gain
		}
	}
}

// dead returns the blocks that moving every value would gain, at the most.
func dead(p *space.Pressure) int64 { return p.Usage.DeadBytes / blockdev.BlockSize }

// helps says whether going on with a pass is the way to make room for the first write in line.
func helps(p *space.Pressure) bool {
	if p.CanGrow {
		return p.Scarce && p.Short <= p.Gainable/2
	}
	return p.Short <= dead(p)+p.Kept
}

// reclaimsFirst says whether a pass is a fair way to make room on a volume that could grow instead.
// It is not if the pass would rewrite much for little, or if views are in its way.
func reclaimsFirst(p *space.Pressure, tried attempts) bool {
	return !tried.stuck && !tried.futile && dead(p) >= max(2*p.Short, p.Usage.Blocks/32, p.Kept)
}

// A step is what to do next for a write that waits for room, when no pass can go on and the volume cannot grow.
type step int

const (
	checkpoint step = iota
	beginPass
	pressViews
	refuse
)

// attempts is what has been tried for one write.
type attempts struct {
	// checkpointed says that nothing has moved since a checkpoint was made for the write.
	checkpointed bool
	// stuck says that a pass is under way, and that views keep the room which it needs.
	stuck bool
	// futile says that the last pass for the write gained nothing.
	futile bool
	// spared says that this pass left blocks to views that are still open.
	spared bool
}

// decide takes the cheapest step that may yet make room.
func decide(p *space.Pressure, tried attempts) step {
	switch {
	case p.Shrunk && !tried.checkpointed:
		return checkpoint
	case p.Short > dead(p)+p.Kept:
		return refuse
	case tried.stuck, tried.futile && tried.spared:
		return pressViews
	case p.Kept >= p.Short && (tried.futile || p.Gainable <= p.Short):
		return pressViews
	case tried.futile:
		return refuse
	}
	return beginPass
}
