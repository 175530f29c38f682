package datazone

import (
	"math/bits"
	"slices"
)

// A Hold keeps the blocks of a snapshot from being reused, and no others.
type Hold struct {
	ledger *Ledger
	// serial numbers the holds in the order in which they began, from 1.
	serial uint64
	// The snapshot shares parts of the index that are only in memory so far. Once a
	// checkpoint has saved those they may be evicted, so the hold must keep their blobs
	// too. expecting counts the checkpoints that may still save some.
	expecting int
}

// Hold keeps what the ledger reaches. The ledger is the hold's own from now on.
func (s *Space) Hold(l *Ledger) *Hold {
	s.lastHold++
	h := &Hold{ledger: l, serial: s.lastHold, expecting: 1}
	if s.checkpointing {
		h.expecting++ // That checkpoint is of an earlier moment, so the next one matters too.
	}
	s.holds = append(s.holds, h)
	return h
}

// HoldExactly keeps what the ledger reaches and some runs of whole blocks. No checkpoint extends this hold.
func (s *Space) HoldExactly(l *Ledger, runs []Run) *Hold {
	l.Resize(s.zone)
	for _, run := range runs {
		for block := run.Start; block < run.End(); block++ {
			l.set(block, l.Live(block), blockSize)
		}
	}
	h := s.Hold(l)
	h.expecting = 0
	return h
}

// Checkpointed extends each new hold to the index blobs that a checkpoint wrote.
func (s *Space) Checkpointed(written []Pointer) error {
	s.checkpointing = false
	for _, h := range s.holds {
		if h.expecting == 0 {
			continue
		}
		h.expecting--
		if _, err := h.ledger.Reindex(written, nil); err != nil {
			return err
		}
	}
	return nil
}

// Holds returns the serial numbers of the oldest and the newest hold in force, or zeros if there is none.
func (s *Space) Holds() (oldest, newest uint64) {
	if len(s.holds) == 0 {
		return 0, 0
	}
	return s.holds[0].serial, s.holds[len(s.holds)-1].serial
}

// Reached says whether some hold would keep a block if it were freed.
func (s *Space) Reached(block int64) bool {
	return slices.ContainsFunc(s.holds, func(h *Hold) bool { return h.ledger.Live(block) > 0 })
}

// LetGo takes one value out of a hold, whose reader will not ask for it again.
func (s *Space) LetGo(h *Hold, p *Pointer) {
	// A ledger that lacks the value never kept its blocks.
	unneeded, _ := h.ledger.Release(p, nil)
	for _, run := range unneeded {
		for block := run.Start; block < run.End(); block++ {
			s.freeIfHeldInVain(block)
		}
	}
}

// Unhold ends a hold, if it is still in force.
func (s *Space) Unhold(h *Hold) {
	s.holds = slices.DeleteFunc(s.holds, func(other *Hold) bool { return other == h })
	for word, mask := range s.held {
		for ; mask != 0; mask &= mask - 1 {
			s.freeIfHeldInVain(word*64 + int64(bits.TrailingZeros64(mask)))
		}
	}
	if s.heldBlocks == 0 {
		s.held = map[int64]uint64{} // A map never shrinks.
	}
}

// HeldIn counts the freed blocks of a run that only a hold keeps.
func (s *Space) HeldIn(run Run) (blocks int64) {
	for word, mask := range s.held {
		for ; mask != 0; mask &= mask - 1 {
			if run.Has(word*64 + int64(bits.TrailingZeros64(mask))) {
				blocks++
			}
		}
	}
	return blocks
}

func (s *Space) freeIfHeldInVain(block int64) {
	word, bit := block/64, uint64(1)<<(block%64)
	if s.held[word]&bit == 0 || s.Reached(block) {
		return
	}
	s.held[word] &^= bit
	s.heldBlocks--
	s.release(Run{block, 1})
}

// giveBack frees the blocks of runs that no hold reaches, and holds the others.
func (s *Space) giveBack(runs []Run) {
	for _, run := range runs {
		if len(s.holds) == 0 {
			s.release(run)
			continue
		}
		for block := run.Start; block < run.End(); block++ {
			if s.Reached(block) {
				s.held[block/64] |= 1 << (block % 64)
				s.heldBlocks++
			} else {
				s.release(Run{block, 1})
			}
		}
	}
}
