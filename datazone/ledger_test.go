package datazone

import (
	"slices"
	"testing"
)

func TestSharedBlockIsFreedWithItsLastValue(t *testing.T) {
	b := newBench(t, 100)
	first, spanning := b.part(5, 0, 4000), b.part(5, 4000, 600)
	b.must(b.ledger.Claim(first))
	b.must(b.ledger.Claim(spanning))
	if !b.refused(b.ledger.Clone().Claim(b.part(5, 0, 1))) || !b.refused(b.ledger.Clone().Claim(b.whole(Run{6, 1}))) {
		t.Error("bytes were claimed twice")
	}
	if u := b.ledger.Usage(); u.Blocks != 2 || u.DeadBytes != 2*blockSize-4600 || u.SparseDeadBytes != 2*blockSize-4600 || b.ledger.Dead(5) != 0 {
		t.Errorf("usage is %+v", u)
	}
	if s := b.ledger.Segments(); s.Dead(5) != blockSize-2300 || s.Dead(segmentBlocks) != 0 {
		t.Errorf("the average block of the first two segments has %d and %d dead bytes", s.Dead(5), s.Dead(segmentBlocks))
	}
	if freed, err := b.ledger.Release(first, nil); err != nil || freed != nil || b.ledger.Dead(5) != 4000 {
		t.Errorf("the first release frees %v, %v", freed, err)
	}
	if freed, err := b.ledger.Release(spanning, nil); err != nil || !slices.Equal(freed, []Run{{5, 2}}) || b.ledger.Usage() != (Usage{}) {
		t.Errorf("the last release frees %v, %v, and leaves %+v", freed, err, b.ledger.Usage())
	}
	if _, err := b.ledger.Release(first, nil); !b.refused(err) {
		t.Error("bytes were freed twice")
	}
}

func TestClonesAreIndependent(t *testing.T) {
	b := newBench(t, 2*sheetBlocks)
	b.must(b.ledger.Claim(b.part(1, 0, 100)))
	clone := b.ledger.Clone()
	b.must(b.ledger.Claim(b.part(1, 100, 50)))
	b.must(clone.Claim(b.whole(Run{sheetBlocks - 1, 2})))
	want := []Difference{{1, 150, 100}, {sheetBlocks - 1, 0, blockSize}, {sheetBlocks, 0, blockSize}}
	if got := slices.Collect(b.ledger.Diff(clone)); !slices.Equal(got, want) {
		t.Errorf("they differ in %v, want %v", got, want)
	}
}

func TestReindexAndEvict(t *testing.T) {
	b := newBench(t, 100)
	old, now := []Pointer{*b.whole(Run{1, 2})}, []Pointer{*b.whole(Run{9, 1}, Run{4, 2})}
	_, err := b.ledger.Reindex(old, nil)
	b.must(err)
	if freed, err := b.ledger.Reindex(now, old); err != nil || !slices.Equal(freed, []Run{{1, 2}}) || b.ledger.Usage().IndexBlocks != 3 {
		t.Errorf("freed %v, %v, leaving %+v", freed, err, b.ledger.Usage())
	}
	b.must(b.ledger.Claim(b.part(20, 0, 4000)))
	b.ledger.Evict(b.whole(Run{20, 2}))
	if u := b.ledger.Usage(); u.Blocks != 3 || u.DeadBytes != 0 {
		t.Errorf("an eviction leaves %+v", u)
	}
}
