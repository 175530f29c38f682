package tiers

import (
	"errors"
	"sort"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
)

// A runTier is the runs that have the same place in their partitions, counted from the newest.
type runTier struct {
	*layers
	place int
}

func (t runTier) Skip(s *tree.Scanner, from string) string {
	all := t.runSet.partitions
	for _, p := range all[sort.Search(len(all), func(i int) bool { return all[i].Hi > from }):] {
		if p.Lo >= string(s.Hi) {
			break
		}
		if t.place >= len(p.runs) || !s.Admits(p.runs[t.place].summary) {
			continue
		}
		chunks := p.runs[t.place].chunks
		for _, c := range chunks[sort.Search(len(chunks), func(i int) bool { return chunks[i].Bounds().Hi > from }):] {
			if s.AdmitsLeaf(c, c.ChunkSummary()) {
				return max(c.Bounds().Lo, from)
			}
		}
	}
	return core.Beyond
}

func (t runTier) chunk(key []byte, at core.Side) *tree.Leaf {
	p, _ := t.runSet.around(key, at)
	return p.runs[t.place].chunk(key, at)
}

func (t runTier) Lock(key []byte, at core.Side) (tree.LockedLeaf, error) {
	return t.x.base.LockChunk(t.chunk(key, at))
}

func (t runTier) End(key []byte) string { return t.chunk(key, core.Holding).Bounds().Hi }

// selectInTiers is a selective scan of a snapshot's layers, or with nil of the live ones.
func selectInTiers(s *tree.Scanner, x *Tiered, frozen *layers) (full bool, err error) {
	if frozen != nil {
		return selectInLayers(s, frozen, func() bool { return true })
	}
	s.Reaping = s.MinVersion == 0
	for {
		pinned := x.pin()
		l := x.layersOf(pinned.stack)
		full, err = selectInLayers(s, &l, func() bool { return x.now.Load() == l.stack })
		x.unpin(pinned)
		if !errors.Is(err, tree.ErrRearranged) {
			return full, err
		}
	}
}

func selectInLayers(s *tree.Scanner, l *layers, current func() bool) (full bool, err error) {
	erased := l.erased
	if l.inFresh.Exists() {
		s.AddFinder(l.inFresh, nil)
	}
	if l.inFrozen.Exists() {
		s.AddFinder(l.inFrozen, erased)
	}
	if l.loan != nil {
		for _, r := range l.loan.erased {
			erased = erased.With(r)
		}
	}
	for place := range l.runSet.mostRuns {
		s.AddFinder(runTier{l, place}, erased)
	}
	s.AddFinder(l.inBase, erased)
	return s.ListMatches(func(item tree.Item) (loc []byte, err error) {
		s.Spare, _, err = l.get(item.Key, s.Spare)
		return s.Spare, err
	}, current)
}
