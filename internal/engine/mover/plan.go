package mover

import (
	"cmp"
	"iter"
	"math"
	"math/bits"
	"slices"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
)

// Values that share blocks lie end to end, so many of them reach into the next block:
//
//	│ a ░░ b b│b c c c c│c ░░░░ d │ e e ░ f │      ░ is dead
//	└───────── one chain ─────────┴─ another┘
//
// Emptying one block moves such a value too, which leaves a new hole in the neighbour. With
// values of a few KiB, that hole may be as large as the one that was closed. So the mover
// does not judge blocks one by one. It links them into chains, and picks the stretches of
// each chain that free the most for what they write.

// A link is a block in which a listed value starts or ends.
type link struct {
	block int64
	// listed counts the block's bytes that listed values own, and inner those of the values that lie wholly in it.
	listed, inner int32
	// bridge is the size of the value, if any, that starts here and ends in the next link of the chain,
	// and between counts the blocks that this value has to itself on the way.
	bridge, between int32
	next            *link
	// continued says that a bridge ends here.
	continued bool
	// known says that the list has every value in the block, and held that a view holds the block.
	known, held bool
	// emptied is the choice. The search notes in after, for this link left and emptied,
	// whether the link before it is then best emptied.
	emptied bool
	after   [2]bool
	// order is the link's place in the plan, from 1, if it is emptied.
	order int32
}

// linksAtOnce is how many links are allocated together.
const linksAtOnce = 256

// A layout is how the values of a list lie in their blocks.
type layout struct {
	survivors []survivor
	// ends has the links in which each survivor starts and ends.
	ends [][2]*link
	// toll is what a stretch must gain to be worth choosing: see [layout.preferLongStretches].
	toll   float64
	chains [][]*link
}

// newLayout takes a ledger from after the sweep. A block that was written or reused during
// the sweep may be misjudged, which can only make a move gain less than was planned.
func newLayout(survivors []survivor, ledger *datazone.Ledger, held func(block int64) bool) *layout {
	l := &layout{survivors: survivors, ends: make([][2]*link, len(survivors))}
	links := map[int64]*link{}
	var all []*link
	var unused []link
	at := func(block int64) *link {
		k := links[block]
		if k == nil {
			if len(unused) == 0 {
				unused = make([]link, linksAtOnce)
			}
			k, unused = &unused[0], unused[1:]
			k.block = block
			links[block], all = k, append(all, k)
		}
		return k
	}
	for i := range survivors {
		s := &survivors[i]
		first := at(s.first())
		last := first
		if s.last != first.block {
			last = at(s.last)
		}
		if l.ends[i] = [2]*link{first, last}; last == first {
			first.listed, first.inner = first.listed+s.size, first.inner+s.size
		} else if first.next == nil && !last.continued {
			head := blockdev.BlockSize - int32(s.address%blockdev.BlockSize)
			first.next, first.bridge, first.between = last, s.size, (s.size-head-1)/blockdev.BlockSize
			first.listed += head
			last.listed += s.size - head - first.between*blockdev.BlockSize
			last.continued = true
		}
	}
	slices.SortFunc(all, func(a, b *link) int { return cmp.Compare(a.block, b.block) })
	ordered := make([]*link, 0, len(all))
	for _, head := range all {
		if head.continued {
			continue
		}
		start := len(ordered)
		if start > 0 && ordered[start-1].block+1 == head.block {
			// No value bridges the two chains, but their blocks can be read and reused as one run.
			last := len(l.chains) - 1
			ordered[start-1].next, start, l.chains = head, start-len(l.chains[last]), l.chains[:last]
		}
		for k := head; k != nil; k = k.next {
			live := ledger.Live(k.block)
			k.known, k.held = live > 0 && int(k.listed) >= live, held(k.block)
			ordered = append(ordered, k)
		}
		l.chains = append(l.chains, ordered[start:])
	}
	return l
}

// choose marks the blocks to empty, and returns the bytes that this gains. It takes each
// stretch that writes no more than cost bytes for each byte that it gains. With sparing,
// it leaves the blocks that a view holds.
func (l *layout) choose(cost float64, sparing bool) (gain int64) {
	for _, chain := range l.chains {
		chooseIn(chain, 1+1/cost, l.toll, sparing)
		for s := range stretches(chain) {
			gain += s.gain
		}
	}
	return gain
}

// preferLongStretches takes a cost at which choose gains so much. If fewer and longer stretches reach the goal at up to
// twice that cost, it has choose take those from now on, and returns their cost and gain instead. Each stretch takes
// a request to read it, and leaves a gap that takes another to fill, and those hold up commits more than the bytes do.
func (l *layout) preferLongStretches(cost float64, gain, goal int64) (float64, int64) {
	l.toll = 2 * blockdev.BlockSize
	for _, higher := range [...]float64{cost, cost * math.Sqrt2, cost * 2} {
		if tolled := l.choose(higher, false); tolled >= goal {
			return higher, tolled
		}
	}
	l.toll = 0
	return cost, gain
}

// chooseIn finds the choice for which the bytes freed, less the bytes moved times price and a toll for each
// stretch, are the most. It goes along the chain, and keeps the best sum so far for each fate of the last link.
func chooseIn(chain []*link, price, toll float64, sparing bool) {
	const impossible = -1e18
	left, emptied, bridge := 0.0, impossible, 0.0
	for _, k := range chain {
		k.after = [2]bool{emptied+bridge > left, emptied > left-toll}
		left, emptied = max(left, emptied+bridge), max(left-toll, emptied)+bridge+blockdev.BlockSize-price*float64(k.inner)
		if !k.known || sparing && k.held {
			emptied = impossible
		}
		bridge = float64(k.between)*blockdev.BlockSize - price*float64(k.bridge)
	}
	empty := emptied > left
	for _, k := range slices.Backward(chain) {
		k.emptied = empty
		if empty {
			empty = k.after[1]
		} else {
			empty = k.after[0]
		}
	}
}

// A stretch is some links in a row that are all to be emptied.
type stretch struct {
	links []*link
	// moved is the bytes that emptying them writes, and gain what it frees beyond those.
	moved, gain int64
}

// stretches yields those that are chosen in a chain.
func stretches(chain []*link) iter.Seq[stretch] {
	return func(yield func(stretch) bool) {
		var s stretch
		for i, k := range chain {
			goesOn := k.next != nil && k.next.emptied
			if k.emptied {
				s.links = chain[i-len(s.links) : i+1]
				s.moved += int64(k.inner)
				s.gain += blockdev.BlockSize - int64(k.inner)
			}
			if k.emptied || goesOn {
				s.moved += int64(k.bridge)
				s.gain += int64(k.between)*blockdev.BlockSize - int64(k.bridge)
			}
			if k.emptied && !goesOn {
				if !yield(s) {
					return
				}
				s = stretch{}
			}
		}
	}
}

// moves returns the values of the chosen blocks, in the order in which to move them: stretch
// by stretch, the cheapest first, so that the first moves pay for the later ones. Stretches of
// about the same cost stay in the order of the zone, which makes their reads adjacent.
func (l *layout) moves() []survivor {
	var chosen []stretch
	for _, chain := range l.chains {
		chosen = slices.AppendSeq(chosen, stretches(chain))
	}
	costClass := func(s stretch) int { return bits.Len64(uint64(s.moved / max(s.gain, 1))) }
	slices.SortStableFunc(chosen, func(a, b stretch) int { return cmp.Compare(costClass(a), costClass(b)) })
	order := int32(0)
	for _, s := range chosen {
		for _, k := range s.links {
			order++
			k.order = order
		}
	}

	// A value goes with the last emptied block that it touches. One that comes from the block before goes first.
	type placed struct{ at, index int64 }
	var places []placed
	for i := range l.survivors {
		if first, last := l.ends[i][0], l.ends[i][1]; last != first && last.emptied {
			places = append(places, placed{2*blockdev.BlockSize*int64(last.order) - 1, int64(i)})
		} else if first.emptied {
			places = append(places, placed{2*blockdev.BlockSize*int64(first.order) + l.survivors[i].address%blockdev.BlockSize, int64(i)})
		}
	}
	slices.SortFunc(places, func(a, b placed) int { return cmp.Compare(a.at, b.at) })
	moves := make([]survivor, len(places))
	for i, p := range places {
		moves[i] = l.survivors[p.index]
	}
	return moves
}
