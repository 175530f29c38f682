package datazone

// release frees a run that held something, and notes the regions that this leaves empty.
func (s *Space) release(run Run) {
	a := &s.alloc
	a.flip(run, +1)
	for n := run.Start / RegionBlocks; n*RegionBlocks < run.End(); n++ {
		if g := &a.regions[n]; g.free == RegionBlocks && !g.emptied {
			g.emptied = true
			s.emptied = append(s.emptied, n)
		}
	}
}

// HasEmptied says whether [Space.LendEmptied] may find a run of at most this many blocks.
func (s *Space) HasEmptied(most int64) bool { return len(s.emptied) > 0 && most >= RegionBlocks }

// LendEmptied is [Space.Lend] for a run, in whole 2 MiB, that has held something and is
// now free. It is for telling a device so. The run is empty if there is none of at most
// this many blocks, and none comes twice unless it has been used in between.
func (s *Space) LendEmptied(most int64) Run {
	a := &s.alloc
	claim := func(n int64) bool {
		if n < 0 || n >= int64(len(a.regions)) || !a.regions[n].emptied {
			return false
		}
		a.regions[n].emptied = false
		return a.regions[n].free == RegionBlocks
	}
	for s.HasEmptied(most) {
		first := s.emptied[0]
		s.emptied = s.emptied[1:]
		if !claim(first) {
			continue
		}
		count := int64(1)
		for count < most/RegionBlocks && claim(first+count) {
			count++
		}
		for count < most/RegionBlocks && claim(first-1) {
			first, count = first-1, count+1
		}
		run := Run{first * RegionBlocks, count * RegionBlocks}
		a.flip(run, -1)
		return run
	}
	return Run{}
}
