package datazone

// Resize takes up a zone of another length. The blocks that it gains become free. It
// fails, and changes nothing, unless the blocks that it loses are free.
func (s *Space) Resize(z Zone) error {
	a := &s.alloc
	regions := (z.Blocks + RegionBlocks - 1) / RegionBlocks
	// The blocks past the zone's end count as busy.
	if z.Blocks < s.zone.Blocks {
		if err := a.occupy(Run{z.Blocks, s.zone.Blocks - z.Blocks}); err != nil {
			return err
		}
		s.Avoid(Run{})
		a.regions, a.busy = a.regions[:regions], a.busy[:regions*regionWords]
		for class := range classCount {
			if a.end[class] > regions*RegionBlocks {
				a.next[class], a.end[class] = 0, 0
			}
		}
	} else {
		for int64(len(a.regions)) < regions {
			a.regions = append(a.regions, region{})
			for range regionWords {
				a.busy = append(a.busy, ^uint64(0))
			}
		}
		a.flip(Run{s.zone.Blocks, z.Blocks - s.zone.Blocks}, +1)
	}
	s.zone = z
	for _, h := range s.holds {
		h.ledger.Resize(z)
	}
	return nil
}

// Lend takes a run out of the free blocks, for a use that no ledger knows of. It
// fails, and takes nothing, unless all of the run is free.
func (s *Space) Lend(run Run) error { return s.alloc.occupy(run) }

// TakeBack undoes [Space.Lend].
func (s *Space) TakeBack(run Run) { s.alloc.flip(run, +1) }

// Avoid has the regions that a run touches used only when all others are full, so that the run
// can be emptied. Its blocks still count as free. Each call replaces the last, and an empty run ends it.
func (s *Space) Avoid(run Run) {
	a := &s.alloc
	for n := a.avoided.Start; n < a.avoided.End(); n++ {
		a.regions[n].avoided = false
	}
	a.avoided, a.avoidedFree = Run{Start: run.Start / RegionBlocks}, 0
	for n := a.avoided.Start; run.Blocks > 0 && n*RegionBlocks < min(run.End(), s.zone.Blocks); n++ {
		a.regions[n].avoided = true
		a.avoided.Blocks++
		a.avoidedFree += int64(a.regions[n].free)
	}
}

// Avoided returns about how many blocks are avoided, and how many of them are free.
func (s *Space) Avoided() (blocks, free int64) {
	return s.alloc.avoided.Blocks * RegionBlocks, s.alloc.avoidedFree
}

// FreeFrom returns the first block of a run from which the rest of the run is free.
// That is the run's end if its last block is busy.
func (s *Space) FreeFrom(run Run) int64 {
	a := &s.alloc
	block := min(run.End(), s.zone.Blocks)
	for block > run.Start {
		switch word := a.busy[(block-1)/64]; {
		case word == 0:
			block -= (block-1)%64 + 1
		case word>>((block-1)%64)&1 == 0:
			block--
		default:
			return block
		}
	}
	return run.Start
}
