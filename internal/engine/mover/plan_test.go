package mover

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

var testZone = datazone.Zone{Blocks: 4096}

// layOut puts values end to end, and lists those that live. A negative size is a value that has died.
func layOut(t *testing.T, sizes []int, limit int64) (*list, *datazone.Ledger) {
	t.Helper()
	ledger := datazone.NewLedger(testZone)
	free, err := datazone.NewSpace(ledger, &datazone.SavedMap{})
	if err != nil {
		t.Fatal(err)
	}
	var stage datazone.Stage
	defer stage.Reset()
	var slots []datazone.Slot
	for _, size := range sizes {
		slots = append(slots, stage.Add(make([]byte, max(size, -size)), 1, datazone.ClassShared))
	}
	stage.Place(free, nil)
	var items []index.Item
	for i, slot := range slots {
		if loc := stage.AppendPointer(nil, slot); sizes[i] > 0 {
			items = append(items, index.Item{Key: []byte("key"), Loc: loc})
			if err := ledger.Claim(parse(t, loc)); err != nil {
				t.Fatal(err)
			}
		}
	}
	found, rank := &list{limit: limit}, sparseFirst(ledger)
	for _, item := range items {
		if found.add(item, parse(t, item.Loc), rank); found.bytes > limit {
			found.dropWorst()
		}
	}
	return found, ledger
}

func parse(t *testing.T, loc []byte) *datazone.Pointer {
	t.Helper()
	p, err := testZone.Parse(loc)
	if err != nil {
		t.Fatal(err)
	}
	return &p
}

// outcome works out from the ledger alone what some moves write, and what they free beyond that.
func outcome(t *testing.T, moves []survivor, ledger *datazone.Ledger) (moved, gain int64) {
	t.Helper()
	after := ledger.Clone()
	for i := range moves {
		if _, err := after.Release(parse(t, moves[i].stored().Pointer), nil); err != nil {
			t.Fatal(err)
		}
		moved += int64(moves[i].size)
	}
	return moved, (ledger.Usage().Blocks-after.Usage().Blocks)*block - moved
}

func neverHeld(int64) bool { return false }

func TestPlanIsTheBestOfAllSetsOfMoves(t *testing.T) {
	rng := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	for range testenv.Scale(200) {
		sizes, longest := make([]int, 9), 1000<<rng.IntN(5)
		for i := range sizes {
			sizes[i] = (1 + rng.IntN(longest)) * min(1, 2*rng.IntN(4)-1)
		}
		found, ledger := layOut(t, sizes, ListBytes)
		cost := int64(1) << rng.IntN(6)
		var best int64
		for set := range 1 << len(found.survivors) {
			var moves []survivor
			for i, s := range found.survivors {
				if set>>i&1 == 1 {
					moves = append(moves, s)
				}
			}
			moved, gain := outcome(t, moves, ledger)
			best = max(best, gain*cost-moved)
		}
		l := newLayout(found.survivors, ledger, neverHeld)
		planned := l.choose(float64(cost), false)
		if moved, gain := outcome(t, l.moves(), ledger); gain != planned || gain*cost-moved != best {
			t.Fatalf("%v at cost %d: the plan was to gain %d, and gains %d for %d. That scores %d, and the best moves %d",
				sizes, cost, planned, gain, moved, gain*cost-moved, best)
		}
	}
}

func TestPlanSparesTheBlocksThatAViewHolds(t *testing.T) {
	found, ledger := layOut(t, []int{96, -4000, 1096, -3000}, ListBytes)
	l := newLayout(found.survivors, ledger, func(b int64) bool { return b == found.survivors[0].first() })
	if all, unheld := l.choose(1, false), l.choose(1, true); all != 7000 || unheld != 3000 {
		t.Errorf("the plans gain %d bytes in all, and %d beside the view", all, unheld)
	}
}

func TestShortListKeepsTheDeadestBlocksAndEmptiesNoneInPart(t *testing.T) {
	var sizes []int
	for n := range 8000 { // Each block has eight values. One in ten is sparse, and the others an eighth dead.
		if n%8 == 0 || n/8%10 == 0 && n%8 < 6 {
			sizes = append(sizes, -512)
		} else {
			sizes = append(sizes, 512)
		}
	}
	const limit = 32 << 10
	found, ledger := layOut(t, sizes, limit)
	l := newLayout(found.survivors, ledger, neverHeld)
	if gain := l.choose(1, false); !found.partial || found.bytes > limit || gain != 100*6*512 {
		t.Errorf("a list of %d bytes gains %d from the sparse blocks", found.bytes, gain)
	}
	planned := l.choose(urgentCost, false)
	if _, gain := outcome(t, l.moves(), ledger); gain != planned {
		t.Errorf("the plan was to gain %d bytes, and gains %d", planned, gain)
	}
}

func TestPlanReachesAChainThatRunsBackToItsNeighbour(t *testing.T) {
	ledger := datazone.NewLedger(testZone)
	// The second value starts in the last byte of block 2 and ends in block 0, as when the allocator has wrapped around.
	found := &list{limit: ListBytes}
	for _, loc := range []string{
		"\x2a" + "hashhash" + "\x00\x00" + "\x01",
		"\x2b" + "hashhash" + "\xff\x0f" + "\x02\x01\x00\x01",
	} {
		p := parse(t, []byte(loc))
		if err := ledger.Claim(p); err != nil {
			t.Fatal(err)
		}
		found.add(index.Item{Key: []byte("key"), Loc: []byte(loc)}, p, sparseFirst(ledger))
	}
	l := newLayout(found.survivors, ledger, neverHeld)
	planned := l.choose(1, false)
	if _, gain := outcome(t, l.moves(), ledger); planned != 3*block-20 || gain != planned {
		t.Errorf("the plan was to gain %d bytes, and gains %d", planned, gain)
	}
}

func TestPlanPrefersOneLongStretchToManyShortOnesOfLikeCost(t *testing.T) {
	const lone, together = 20, 30
	var sizes []int
	for range lone { // A block that is three quarters dead, and then eight that are nearly full.
		sizes = append(append(sizes, 1024, -3072), slices.Repeat([]int{4032, -64}, 8)...)
	}
	sizes = append(sizes, slices.Repeat([]int{2048, -2048}, together)...)
	found, ledger := layOut(t, sizes, ListBytes)
	l, goal := newLayout(found.survivors, ledger, neverHeld), int64(together*2048)
	cost, planned := l.preferLongStretches(2, l.choose(2, false), goal)
	l.choose(cost, false)
	if moved, gain := outcome(t, l.moves(), ledger); planned != goal || gain != goal || moved != together*2048 {
		t.Errorf("the plan was to gain %d bytes, and gains %d for %d", planned, gain, moved)
	}

	// A goal that needs the lone blocks takes them.
	goal += lone * 3072
	if cost, planned = l.preferLongStretches(2, goal, goal); planned != goal || l.choose(cost, false) != goal {
		t.Errorf("the plan gains %d bytes, want %d", l.choose(cost, false), goal)
	}
}
