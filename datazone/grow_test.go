package datazone

import "testing"

func TestAGrownSpaceHandsOutExactlyTheNewBlocks(t *testing.T) {
	b := newBench(t, 700)
	b.space.alloc.take(ClassSmall, 700, nil)
	for _, blocks := range []int64{701, 1024, 1025, sheetBlocks + 5} {
		old := b.zone.Blocks
		b.zone.Blocks = blocks
		b.space.Grow(b.zone)
		if b.space.Free() != blocks-old {
			t.Fatalf("%d blocks are free after %d were added", b.space.Free(), blocks-old)
		}
		for _, run := range b.space.alloc.take(ClassLarge, blocks-old, nil) {
			if run.Start < old || run.End() > blocks {
				t.Fatalf("got %+v, outside %d to %d", run, old, blocks)
			}
		}
	}
}

func TestAHoldOutlivesAGrowth(t *testing.T) {
	b := newBench(t, 700)
	b.space.Hold(b.ledger.Clone())
	b.zone.Blocks = 2 * sheetBlocks
	b.space.Grow(b.zone)
	blob := Run{sheetBlocks + 1, 1}
	b.must(b.space.Checkpointed([]Pointer{*b.whole(blob)}))
	if !b.space.Reached(blob.Start) || b.space.Reached(blob.End()) {
		t.Error("the hold does not follow a checkpoint into the new blocks")
	}
}

func TestOnlyWholeRegionsThatWereFreedAreLentForDiscards(t *testing.T) {
	const g = regionBlocks
	b := newBench(t, 10*g+7)
	free := func(runs ...Run) {
		b.space.RetireValues(runs, 1, 0)
		b.space.Reclaim(1, 1)
	}
	want := func(most int64, run Run) {
		t.Helper()
		before := b.space.Free()
		got := b.space.LendEmptied(most)
		if got != run || b.space.Free() != before-run.Blocks {
			t.Fatalf("got %+v and %d blocks fewer, want %+v", got, before-b.space.Free(), run)
		}
		b.space.TakeBack(got)
	}
	b.must(b.space.Lend(Run{g, 9*g + 7}))
	want(9*g, Run{}) // The first region was never used.

	b.space.RetireValues([]Run{{3 * g, g}}, 1, 0)
	want(9*g, Run{}) // It is not free yet.
	free(Run{g + 1, 2*g - 1}, Run{4 * g, 2 * g}, Run{9 * g, g + 7})
	b.must(b.space.Lend(Run{9*g + 1, 1}))
	want(g-1, Run{})
	want(2*g+1, Run{3 * g, 2 * g})
	want(9*g, Run{2 * g, g})
	want(9*g, Run{5 * g, g})
	want(9*g, Run{})

	free(Run{9*g + 1, 1})
	want(9*g, Run{9 * g, g})
}
