package resize

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

const gib = 1024 * mib

var serving = Policy{Limit: 8192 * gib, Share: 4}

func TestHeadroomAndStep(t *testing.T) {
	for name, c := range map[string]struct {
		policy                      Policy
		size, short, headroom, next int64
	}{
		"the smallest volume":      {serving, 16 * mib, 0, 4 * mib, 20 * mib},
		"a step is whole MiB":      {serving, 25 * mib, 0, 25 * mib / 4, 32 * mib},
		"a write needs more":       {serving, 16 * mib, 9 * mib, 4 * mib, 25 * mib},
		"steps stay short":         {serving, 512 * mib, 0, 128 * mib, 576 * mib},
		"a step holds two rings":   {serving, 100 * gib, 0, gib, 100*gib + 128*mib},
		"the last step is cut":     {Policy{Limit: 17*mib + 1, Share: 4}, 16 * mib, 0, 4 * mib, 17*mib + 1},
		"at the limit":             {Policy{Limit: 16 * mib, Share: 4}, 16 * mib, 0, 0, 16 * mib},
		"a restore keeps it tight": {Policy{Limit: gib, Share: 16}, 96 * mib, 0, 6 * mib, 102 * mib},
	} {
		if headroom, next := c.policy.headroom(c.size), c.policy.next(c.size, c.short); headroom != c.headroom || next != c.next {
			t.Errorf("%s: got a headroom of %d and then %d blocks, want %d and %d", name, headroom, next, c.headroom, c.next)
		}
	}
	if got := (Policy{}).headroom(16 * mib); got != 0 {
		t.Errorf("a fixed size keeps %d blocks free", got)
	}
}

func TestTheJournalKeepsUpAtEverySize(t *testing.T) {
	sb := superblock.Superblock{Blocks: 16 * mib, JournalBlocks: mib}
	for sb.Blocks < serving.Limit {
		sb = sb.Grown(serving.next(sb.Blocks, 0))
		if formatted := superblock.DefaultJournalBlocks(sb.Blocks); 5*sb.JournalBlocks < 4*formatted {
			t.Fatalf("%d blocks have a journal of %d, and would be formatted with %d", sb.Blocks, sb.JournalBlocks, formatted)
		}
	}
}

func TestSmallerStepsEndAtOneMiB(t *testing.T) {
	for step, want := range map[int64]int64{64 * mib: 32 * mib, 3 * mib: mib, 2 * mib: mib, 2*mib - 1: 0, 1: 0} {
		if next, worthIt := smaller(gib, gib+step); worthIt != (want > 0) || next != gib+want {
			t.Errorf("after %d blocks: got %d, %v, want %d", step, next-gib, worthIt, want)
		}
	}
}

func TestGrowthRestsOnlyWithHalfOfItsHeadroom(t *testing.T) {
	for c, want := range map[[2]int64]bool{{50, 100}: false, {49, 100}: true, {0, 0}: false} {
		if late(c[0], c[1]) != want {
			t.Errorf("with %d of %d blocks, late is %v", c[0], c[1], !want)
		}
	}
}

// Whatever steps and batches made a volume grow, it can still get the journal of its limit.
func TestEveryHistoryKeepsTheLongestJournalWithinReach(t *testing.T) {
	random := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	for range 2000 {
		p := Policy{Limit: 18*mib + random.Int64N(mib<<random.IntN(15)), Share: 4}
		sb, want := superblock.Superblock{Blocks: 16 * mib, JournalBlocks: mib}, superblock.DefaultJournalBlocks(p.Limit)
		for sb.Blocks < p.Limit {
			size, journal := p.next(sb.Blocks, 0), int64(0)
			if sb.JournalBlocks < want && random.IntN(8) == 0 {
				size, journal = sb.Blocks, sb.JournalBlocks+1+random.Int64N(want-sb.JournalBlocks)
			}
			next := p.plan(&sb, size, journal)
			_, err := superblock.Decode(encoded(next))
			if err != nil || next.Blocks <= sb.Blocks || next.Blocks > p.Limit || next.JournalBlocks < journal || p.longestJournal(&next) != want {
				t.Fatalf("with a limit of %d, %+v becomes %+v for a journal of %d: %v", p.Limit, sb, next, journal, err)
			}
			sb = next
		}
	}
}

func encoded(sb superblock.Superblock) []byte {
	block := make([]byte, blockdev.BlockSize)
	sb.State, sb.JournalSeq = superblock.Ready, 1
	sb.Encode(block)
	return block
}

func TestGrowthLeavesATwentiethOrAGiB(t *testing.T) {
	const size = 3 << 30
	for room, want := range map[blockdev.Room]int64{
		{Total: 10 << 30}: 512 << 20, {Total: 1 << 40}: 1 << 30, {Total: 1 << 40, CopyOnWrite: true}: 1<<30 + size,
	} {
		if got := keptFree(room, size); got != want {
			t.Errorf("%+v: %d bytes are left free, want %d", room, got, want)
		}
	}
}

func TestALoadOfTwoGiBLogsThreeGrowths(t *testing.T) {
	lines := 0
	for size := int64(16 * mib); size < 3*gib; size = serving.next(size, 0) {
		if serving.worthLogging(size, serving.next(size, 0)) {
			lines++
		}
	}
	if lines != 3 || !serving.worthLogging(serving.Limit-1, serving.Limit) {
		t.Errorf("%d growths are logged, or not the one that reaches the limit", lines)
	}
}

// valuesOf is the load of a volume of large values.
func valuesOf(live int64) space.Load { return space.Load{Live: live, Least: live + live/40 + 200} }

func TestAVolumeThatHasShrunkByItselfHasNoCauseToChangeAgain(t *testing.T) {
	r := &Resizer{Config: Config{Policy: serving}}
	for live := int64(0); live < 100*gib; live += live/7 + mib {
		sb := superblock.Superblock{Blocks: 16 * mib, JournalBlocks: mib}
		sb = sb.Grown(2*live + 32*mib + 1)
		load := valuesOf(live)
		size := r.sizeByItself(&sb, load)
		if live >= slackBelow(sb.Blocks) || size >= sb.Blocks || size < serving.safe(&sb, load) {
			t.Fatalf("%d blocks with %d live shrink to %d", sb.Blocks, live, size)
		}
		sb.JournalBlocks, sb.Blocks = serving.journalAt(&sb, size), size
		if _, grows := serving.nextWithin(size, 0, serving.ceiling(&sb, load)); grows || live < slackBelow(size) {
			t.Fatalf("%d blocks with %d live grow again (%v), or shrink again", size, live, grows)
		}
	}
}

// Each round of a shrink may be its last, and may end between the journal's move and the cut.
func TestNoShrinkPutsTheLongestJournalOutOfReach(t *testing.T) {
	random := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	for range 2000 {
		p := Policy{Limit: 18*mib + random.Int64N(mib<<random.IntN(15)), Share: 4}
		sb, want := superblock.Superblock{Blocks: 16 * mib, JournalBlocks: mib}, superblock.DefaultJournalBlocks(p.Limit)
		for peak := min(p.Limit, random.Int64N(2*p.Limit)); sb.Blocks < peak; {
			sb = p.plan(&sb, p.next(sb.Blocks, 0), 0)
		}
		load := valuesOf(random.Int64N(sb.Blocks) >> random.IntN(8))
		for round := 0; p.safe(&sb, load) < sb.Blocks; round++ {
			size, journal := p.stage(&sb, p.safe(&sb, load))
			sb.JournalBlocks = journal
			if round == 2 || p.longestJournal(&sb) != want || superblock.CheckLayout(size, journal) != nil {
				t.Fatalf("with a limit of %d, round %d takes %d blocks to %d, with a journal of %d", p.Limit, round, sb.Blocks, size, journal)
			}
			sb.Blocks = size
		}
	}
}

func TestALoadThatKeepsComingBackKeepsItsRoom(t *testing.T) {
	var h history
	now, shrinks := time.Duration(0), 0
	// The load needs 1,000 blocks for a minute, and then none for two.
	for size := int64(1000); now < 24*time.Hour; now += 3 * time.Minute {
		if wait := h.patience(now, size); shrinks < 2 && wait >= time.Minute {
			t.Fatalf("after %d shrinks, the next waits %v", shrinks, wait)
		} else if wait < 2*time.Minute {
			h.at, h.halfway, shrinks = now+time.Minute+wait, 550, shrinks+1
		}
	}
	if shrinks != 2 {
		t.Errorf("the volume shrank %d times in a day", shrinks)
	}
	h.at, h.halfway = now, 550
	if wait := h.patience(now+2*time.Hour, 1000); wait != Patience {
		t.Errorf("after a shrink that lasted, the next waits %v", wait)
	}
}
