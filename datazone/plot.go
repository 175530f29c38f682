package datazone

import (
	"errors"
	"math/bits"
)

// A Plot is the blocks set aside for one checkpoint, at the journal position that
// it saves. A block that becomes free later would not do. At that position it still
// belongs to a value, so a replay from there would free it while the checkpoint uses it.
//
// It keeps whole words of the bitmap, so that setting much aside is quick. It needs no lock.
type Plot struct{ words []plotWord }

type plotWord struct {
	index int64
	mask  uint64
}

// SetAside takes n blocks for a checkpoint. There must be that many free.
func (s *Space) SetAside(n int64) *Plot {
	a, p := &s.alloc, &Plot{}
	s.checkpointing = true
	for n > 0 {
		if a.next[ClassIndex] >= a.end[ClassIndex] || a.mustLeave(ClassIndex) {
			a.enterRegion(ClassIndex)
		}
		w := plotWord{index: a.next[ClassIndex] / 64}
		for w.mask = ^a.busy[w.index]; int64(bits.OnesCount64(w.mask)) > n; {
			w.mask &^= 1 << (bits.Len64(w.mask) - 1)
		}
		a.next[ClassIndex] = (w.index + 1) * 64
		if w.mask != 0 {
			n -= a.flipWord(w.index, w.mask, -1)
			p.words = append(p.words, w)
		}
	}
	return p
}

// Add moves the blocks of another plot into p.
func (p *Plot) Add(other *Plot) { p.words, other.words = append(p.words, other.words...), nil }

// PutBack frees what is left of a plot. The next plot will start with those blocks.
func (s *Space) PutBack(p *Plot) {
	a := &s.alloc
	for _, w := range p.words {
		a.flipWord(w.index, w.mask, +1)
	}
	if len(p.words) > 0 {
		first := p.words[0].index
		a.next[ClassIndex], a.end[ClassIndex] = first*64, (first/regionWords+1)*RegionBlocks
	}
	p.words, s.checkpointing = nil, false
}

// take appends n blocks to runs, from the plot's start or from its far end.
func (p *Plot) take(n int64, far bool, runs []Run) ([]Run, error) {
	first := len(runs)
	for ; n > 0; n-- {
		if len(p.words) == 0 {
			return nil, errors.New("the reserve for checkpoints is used up: grow the volume")
		}
		w, rest := &p.words[0], p.words[1:]
		bit := bits.TrailingZeros64(w.mask)
		if last := len(p.words) - 1; far {
			w, rest = &p.words[last], p.words[:last]
			bit = bits.Len64(w.mask) - 1
		}
		block := w.index*64 + int64(bit)
		if last := len(runs) - 1; far && last >= first && runs[last].Start == block+1 {
			runs[last] = Run{block, runs[last].Blocks + 1} // A run for each block would make a long pointer.
		} else {
			runs = appendRun(runs, Run{block, 1})
		}
		w.mask &^= 1 << bit
		if w.mask == 0 {
			p.words = rest
		}
	}
	return runs, nil
}
