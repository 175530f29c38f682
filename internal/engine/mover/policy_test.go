package mover

import (
	"testing"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/space"
)

const block = blockdev.BlockSize

func TestDecide(t *testing.T) {
	dead := datazone.Usage{DeadBytes: 20 * block}
	for _, c := range []struct {
		name     string
		pressure space.Pressure
		tried    attempts
		want     step
	}{
		{"nothing to gain", space.Pressure{Short: 1}, attempts{}, refuse},
		{"an index that has shrunk comes first", space.Pressure{Short: 1, Shrunk: true, Usage: dead}, attempts{}, checkpoint},
		{"but only once", space.Pressure{Short: 1, Shrunk: true}, attempts{checkpointed: true}, refuse},
		{"moving comes before pressing views", space.Pressure{Short: 10, Usage: dead, Gainable: 20, Kept: 50}, attempts{}, beginPass},
		{"unless the dead space has proved out of reach", space.Pressure{Short: 10, Usage: dead, Kept: 50}, attempts{}, pressViews},
		{"even that is tried before a refusal", space.Pressure{Short: 10, Usage: dead}, attempts{}, beginPass},
		{"no pass that cannot be enough", space.Pressure{Short: 30, Usage: dead}, attempts{}, refuse},
		{"no pass after one that gained nothing", space.Pressure{Short: 10, Usage: dead}, attempts{futile: true}, refuse},
		{"views keep enough", space.Pressure{Short: 10, Kept: 10}, attempts{}, pressViews},
		{"views and moves together would do", space.Pressure{Short: 30, Usage: dead, Kept: 15}, attempts{}, beginPass},
		{"no view ends in vain", space.Pressure{Short: 10, Kept: 9}, attempts{}, refuse},
		{"a view holds the blocks to empty", space.Pressure{Short: 10, Usage: dead}, attempts{futile: true, spared: true}, pressViews},
		{"a view keeps the room for moves", space.Pressure{Short: 10, Usage: dead, Kept: 5}, attempts{stuck: true}, pressViews},
	} {
		if got := decide(&c.pressure, c.tried); got != c.want {
			t.Errorf("%s: got step %d, want %d", c.name, got, c.want)
		}
	}
}

func TestLongestBatch(t *testing.T) {
	for _, c := range []struct {
		name      string
		moves     int
		size      int32
		room      space.Need
		want      int
		wantSmall bool
	}{
		{"all that are left", 5, 1000, space.Need{Blocks: 2, Entries: 5}, 5, false},
		{"up to the limit of values", 1000, 1024, space.Need{Blocks: 1000, Entries: 1000}, 256, false},
		{"the least reserve, of tiny values", 1000, 33, space.Need{Blocks: 24, Entries: space.MoveEntries}, space.MoveEntries, false},
		{"the least reserve, of long values", 1000, 9000, space.Need{Blocks: 24, Entries: space.MoveEntries}, 10, false},
		{"little room in the index", 1000, 300, space.Need{Blocks: 1000, Entries: 3}, 3, true},
		{"no room", 1000, 300, space.Need{}, 0, true},
	} {
		moves := make([]survivor, c.moves)
		for i := range moves {
			moves[i].size = c.size
		}
		fits := func(need space.Need) bool { return need.Blocks <= c.room.Blocks && need.Entries <= c.room.Entries }
		if got, small := longestBatch(moves, maxBatchRecordBytes, fits); got != c.want || small != c.wantSmall {
			t.Errorf("%s: got %d, small: %v", c.name, got, small)
		}
	}
}

func TestABatchEndsWhereItPadsLeast(t *testing.T) {
	moves := make([]commit.Write, 43)
	for i := range moves {
		moves[i].Value = make([]byte, 3072)
	}
	if got := leastPadded(moves, writeSize); got != 40 {
		t.Errorf("got %d values, want 40", got)
	}
}
