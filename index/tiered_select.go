package index

import (
	"errors"
	"sort"
)

// A runTier is the runs that have the same place in their partitions, counted from the newest.
type runTier struct {
	*layers
	place int
}

func (t runTier) skip(s *scanner, from string) string {
	all := t.shelf.partitions
	for _, p := range all[sort.Search(len(all), func(i int) bool { return all[i].hi > from }):] {
		if p.lo >= string(s.hi) {
			break
		}
		if t.place >= len(p.runs) || !s.admits(p.runs[t.place].summary) {
			continue
		}
		chunks := p.runs[t.place].chunks
		for _, c := range chunks[sort.Search(len(chunks), func(i int) bool { return chunks[i].bounds().hi > from }):] {
			if s.admitsLeaf(c, c.chunkSummary()) {
				return max(c.bounds().lo, from)
			}
		}
	}
	return beyond
}

func (t runTier) chunk(key []byte, at side) *leaf {
	p, _ := t.shelf.around(key, at)
	return p.runs[t.place].chunk(key, at)
}

func (t runTier) lock(key []byte, at side) (held, error) {
	return t.x.base.lockChunk(t.chunk(key, at))
}

func (t runTier) end(key []byte) string { return t.chunk(key, holding).bounds().hi }

// selectInTiers is a selective scan of a snapshot's layers, or with nil of the live ones.
func selectInTiers(s *scanner, x *Tiered, frozen *layers) (full bool, err error) {
	if frozen != nil {
		return selectInLayers(s, frozen, func() bool { return true })
	}
	s.reaping = s.MinVersion == 0
	for {
		pinned := x.pin()
		l := x.layersOf(pinned.stack)
		full, err = selectInLayers(s, &l, func() bool { return x.now.Load() == l.stack })
		x.unpin(pinned)
		if !errors.Is(err, errRestacked) {
			return full, err
		}
	}
}

func selectInLayers(s *scanner, l *layers, current func() bool) (full bool, err error) {
	erased := l.erased
	if l.inFresh.exists() {
		s.addFinder(l.inFresh, nil)
	}
	if l.inFrozen.exists() {
		s.addFinder(l.inFrozen, erased)
	}
	if l.loan != nil {
		for _, r := range l.loan.erased {
			erased = erased.with(r)
		}
	}
	for place := range l.shelf.mostRuns {
		s.addFinder(runTier{l, place}, erased)
	}
	s.addFinder(l.inBase, erased)
	return s.listMatches(func(item Item) (loc []byte, err error) {
		s.spare, _, err = l.get(item.Key, s.spare)
		return s.spare, err
	}, current)
}
