package datazone

import "testing"

func TestAGrownSpaceHandsOutExactlyTheNewBlocks(t *testing.T) {
	b := newBench(t, 700)
	b.space.alloc.take(ClassSmall, 700, nil)
	for _, blocks := range []int64{701, 1024, 1025, sheetBlocks + 5} {
		old := b.zone.Blocks
		b.zone.Blocks = blocks
		b.must(b.space.Resize(b.zone))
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
	b.must(b.space.Resize(b.zone))
	blob := Run{sheetBlocks + 1, 1}
	b.must(b.space.Checkpointed([]Pointer{*b.whole(blob)}))
	if !b.space.Reached(blob.Start) || b.space.Reached(blob.End()) {
		t.Error("the hold does not follow a checkpoint into the new blocks")
	}
}

func TestOnlyWholeRegionsThatWereFreedAreLentForDiscards(t *testing.T) {
	const g = RegionBlocks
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

func TestAvoidedBlocksAreUsedLastAndLowestFirst(t *testing.T) {
	const g = RegionBlocks
	b := newBench(t, 8*g)
	for class := range classCount {
		b.space.alloc.take(class, 1, nil) // Some classes begin in the run.
	}
	tail := Run{3*g + 5, 5*g - 5}
	b.space.Avoid(tail)
	_, avoidedFree := b.space.Avoided()
	plot := b.space.SetAside(100)
	runs, err := plot.take(100, true, nil)
	b.must(err)
	for n := 0; b.space.Free() > avoidedFree; n++ {
		runs = append(runs, b.space.alloc.take(Class(n)%ClassIndex, 1, nil)...)
	}
	for _, run := range runs {
		if run.Overlaps(tail) {
			t.Fatalf("got %+v while other blocks were free", run)
		}
	}
	if run := b.space.alloc.take(ClassLarge, 1, nil)[0]; run.Start/g != 3 {
		t.Errorf("got %+v, and the lowest avoided region has room", run)
	}
	b.space.alloc.take(ClassSmall, b.space.Free(), nil)
}

func TestASpaceShrinksOnlyByFreeBlocks(t *testing.T) {
	b := newBench(t, sheetBlocks+700)
	whole := Run{0, b.zone.Blocks}
	b.must(b.space.Lend(Run{600, 41}))
	if from := b.space.FreeFrom(whole); from != 641 {
		t.Fatalf("the free end starts at %d", from)
	}
	if b.space.Resize(Zone{Blocks: 640}) == nil || b.space.Free() != whole.Blocks-41 {
		t.Fatal("a block in use was cut off, or the refusal took blocks")
	}
	b.space.Avoid(Run{641, whole.Blocks - 641})
	b.must(b.space.Resize(Zone{Blocks: 650}))
	for _, run := range b.space.alloc.take(ClassIndex-1, 650-41, nil) {
		if run.End() > 650 {
			t.Fatalf("got %+v, past the end", run)
		}
	}
	b.must(b.space.Resize(Zone{Blocks: 2000}))
	if b.space.Free() != 2000-650 {
		t.Errorf("%d blocks are free after growing back", b.space.Free())
	}
}

func TestTheDeadestGroupsAreChosenFirst(t *testing.T) {
	b := newBench(t, 100)
	for block, live := range []int64{4000, 100, 2000, 4096, 500, 3000} {
		b.occupy(b.part(int64(block), 0, live))
	}
	all := Choice{Within: Run{0, 100}, GroupBlocks: 1, EdgeBytes: 100, MaxCost: 100, GoalBytes: 1 << 30, BudgetBytes: 1 << 30}
	for want, change := range map[string]func(*Choice){
		"-xx-xx": func(*Choice) {},
		"-x--x-": func(c *Choice) { c.GoalBytes = 5000 },
		"-xx-x-": func(c *Choice) { c.MaxCost = 2 },
		"-x----": func(c *Choice) { c.BudgetBytes = 150 },
		"----xx": func(c *Choice) { c.GroupBlocks, c.GoalBytes = 2, 1 },
	} {
		c, got := all, []byte("------")
		change(&c)
		chosen := b.ledger.Deadest(c)
		for block := range got {
			if chosen.Has(int64(block)) {
				got[block] = 'x'
			}
		}
		if string(got) != want {
			t.Errorf("%+v chooses %s, want %s", c, got, want)
		}
	}
}
