package datazone

// A Choice says how to pick the parts of a zone that are the best to empty, from a ledger alone.
//
// The ledger does not know where values begin and end, and a value that reaches out of a chosen
// part must be moved whole. So the zone is judged in groups of blocks that are several values long.
type Choice struct {
	// Within is the blocks to choose from, and GroupBlocks the length of a group.
	Within      Run
	GroupBlocks int64
	// EdgeBytes is about what the values that reach out of a group add to its moves.
	EdgeBytes int64
	// MaxCost is the most bytes to move for each byte gained.
	MaxCost float64
	// The choice ends once it gains GoalBytes, or has BudgetBytes to move.
	GoalBytes, BudgetBytes int64
}

// A Selection is the groups that a [Choice] has picked.
type Selection struct {
	// GainBytes and MoveBytes are estimates of what emptying them gains and writes.
	GainBytes, MoveBytes int64

	groupBlocks int64
	// groups is a bitmap, by word.
	groups map[int64]uint64
}

// Has says whether a block is in a picked group.
func (s *Selection) Has(block int64) bool {
	n := block / s.groupBlocks
	return s.groups[n/64]&(1<<(n%64)) != 0
}

// deadnessLevels is how finely groups are ranked.
const deadnessLevels = 256

type group struct{ number, gain, move int64 }

func (g group) level() int64 { return g.gain * (deadnessLevels - 1) / (g.gain + g.move) }

// Deadest picks the groups that gain the most for what must be moved. It reads the ledger twice,
// first to find how dead a group must be, and sorts nothing.
func (l *Ledger) Deadest(c Choice) *Selection {
	var levels [deadnessLevels]group
	l.eachGroup(c, func(g group) {
		levels[g.level()].gain += g.gain
		levels[g.level()].move += g.move
	})
	s := &Selection{groupBlocks: c.GroupBlocks, groups: map[int64]uint64{}}
	enough := func(more group) bool {
		return s.GainBytes+more.gain >= c.GoalBytes || s.MoveBytes+more.move >= c.BudgetBytes
	}
	// All groups above the last level are picked, and of that level as many as it takes.
	last := int64(deadnessLevels - 1)
	for ; last > 0 && !enough(levels[last]); last-- {
		s.GainBytes, s.MoveBytes = s.GainBytes+levels[last].gain, s.MoveBytes+levels[last].move
	}
	l.eachGroup(c, func(g group) {
		switch level := g.level(); {
		case level == last && !enough(group{}):
			s.GainBytes, s.MoveBytes = s.GainBytes+g.gain, s.MoveBytes+g.move
		case level <= last:
			return
		}
		s.groups[g.number/64] |= 1 << (g.number % 64)
	})
	return s
}

// eachGroup visits the groups that are worth emptying, in order.
func (l *Ledger) eachGroup(c Choice, visit func(group)) {
	var g group
	finish := func() {
		g.gain, g.move = g.gain-c.EdgeBytes, g.move+c.EdgeBytes
		if g.gain > 0 && float64(g.move) <= c.MaxCost*float64(g.gain) {
			visit(g)
		}
	}
	for block, live := range l.InUse(c.Within) {
		if n := block / c.GroupBlocks; n != g.number {
			finish()
			g = group{number: n}
		}
		g.gain, g.move = g.gain+int64(blockSize-live), g.move+int64(live)
	}
	finish()
}
