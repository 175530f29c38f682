package space

import (
	"testing"

	"github.com/untorn-kv/untorn/datazone"
)

func TestShortfall(t *testing.T) {
	zone := datazone.Zone{Blocks: 4096}
	empty := room{zone: zone}
	checkpoint, kept := empty.checkpointBound(Need{}), empty.keptFrom(Ordinary).Blocks
	for _, c := range []struct {
		name         string
		room         room
		blocks, want int64
		rank         Rank
	}{
		{"an exact fit", room{free: 10 + checkpoint + kept, saved: checkpoint}, 10, 0, Ordinary},
		{"one block too many", room{free: 10 + checkpoint + kept, saved: checkpoint}, 11, 1, Ordinary},
		{"room to spare", room{free: 10 + checkpoint + kept, saved: checkpoint}, 3, -7, Ordinary},
		{"the mover leaves only the checkpoint's part", room{free: 10 + checkpoint, saved: checkpoint}, 10, 0, Moving},
		{"a checkpoint that may grow counts again", room{free: 10 + checkpoint, saved: checkpoint - 2}, 10, 2, Moving},
		{"one that will shrink frees nothing yet", room{free: 10 + checkpoint, saved: checkpoint + 50}, 10, 0, Moving},
		{"the one under way keeps all that it set aside", room{free: 10 + checkpoint, saved: 900, setAside: checkpoint + 5}, 10, 5, Moving},
	} {
		c.room.zone = zone
		if got := c.room.shortfall(Need{Blocks: c.blocks}, c.rank); got != c.want {
			t.Errorf("%s: %d blocks are short, want %d", c.name, got, c.want)
		}
	}
}

func TestNewEntriesNeedRoomInTheNextCheckpoint(t *testing.T) {
	r, entries := room{zone: datazone.Zone{Blocks: 4096}}, Need{Entries: 1000, EntryBytes: 1 << 20}
	none, own := r.shortfall(Need{}, Ordinary), r.shortfall(entries, Ordinary)
	r.promised = entries
	if promised := r.shortfall(Need{}, Ordinary); own-none < 256 || promised != own {
		t.Errorf("a MiB of entries costs %d blocks, and %d once it is promised", own-none, promised-none)
	}
}

func TestEachRankLeavesRoomForThoseAboveIt(t *testing.T) {
	for zone, replaceable := range map[int64]int64{4000: 64, 1 << 16: 1 << 10, 1 << 30: 1 << 24} {
		r := room{zone: datazone.Zone{Blocks: zone}}
		ordinary, replacing, moving := r.keptFrom(Ordinary), r.keptFrom(Replacing), r.keptFrom(Moving)
		if ordinary.Blocks-replacing.Blocks < replaceable || ordinary.Entries-replacing.Entries < 64 ||
			replacing.Blocks < 24 || replacing.Entries < MoveEntries || moving != (Need{}) {
			t.Errorf("of %d blocks, the ranks leave %+v, %+v and %+v", zone, ordinary, replacing, moving)
		}
	}
}

func TestScarce(t *testing.T) {
	for _, c := range []struct {
		name              string
		dead, spare, zone int64
		canGrow, want     bool
	}{
		{"too little, however full the volume", 31, 0, 4000, false, false},
		{"the least, on a full volume", 32, -10, 4000, false, true},
		{"under twice what is spare", 399, 200, 4000, false, false},
		{"twice what is spare", 400, 200, 4000, false, true},
		{"too little for a sweep of a large volume", 999, 0, 128_000, false, false},
		{"a volume that can grow does so for under a sixteenth", 249, 0, 4000, true, false},
		{"and reclaims a sixteenth", 250, 0, 4000, true, true},
	} {
		if got := scarce(c.dead, c.spare, c.zone, c.canGrow); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}

func TestLacksReserve(t *testing.T) {
	empty := room{zone: datazone.Zone{Blocks: 1 << 16}}
	whole, forMover := empty.shortfall(Need{}, Ordinary), empty.shortfall(Need{}, Replacing)
	for _, c := range []struct {
		name       string
		free, dead int64
		want       bool
	}{
		{"all of it is free", whole, 0, false},
		{"overwrites have turned their part into dead space", forMover, whole - forMover, false},
		{"one block is missing for good", whole - 1, 0, true},
		{"much is dead, but the mover's part has been taken", forMover - 1, 10_000, true},
	} {
		if got := (room{zone: empty.zone, free: c.free}).lacksReserve(c.dead); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}

func TestMovesOnALeanVolumeLeaveRoomForACheckpointWithAllTheirSplits(t *testing.T) {
	r := room{zone: datazone.Zone{Blocks: 4096}, lean: true}
	for _, moves := range []Need{{Blocks: 5, Entries: 1}, {Blocks: 5, Entries: 1000, EntryBytes: 1 << 20}} {
		if free := r.shortfall(moves, Moving); free < moves.Blocks+r.checkpointBound(moves) || free < moves.Blocks+2*r.checkpointBound(Need{}) {
			t.Errorf("%+v are admitted with only %d blocks free", moves, free)
		}
	}
}
