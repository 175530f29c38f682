package space

import (
	"testing"

	"github.com/untorn-kv/untorn/datazone"
)

func TestWritesLeaveRoomForTheLargestBatchOfDeletes(t *testing.T) {
	r := room{zone: datazone.Zone{Blocks: 1 << 16}, stepwise: true, journalBytes: 8 << 20}
	r.free = r.shortfall(Need{}, Moving)
	if short := r.shortfall(Need{ChangeBytes: r.journalBytes}, Deleting); short > 0 {
		t.Errorf("once the mover has taken all that it may, a journal's worth of deletes lacks %d blocks", short)
	}
	r.promised.ChangeBytes = r.journalBytes
	if r.shortfall(Need{ChangeBytes: 1 << 20}, Deleting) <= 0 {
		t.Error("further deletes do not wait for a checkpoint")
	}
}

func TestChangesBesideACheckpointLeaveItsOptionalBlocksAlone(t *testing.T) {
	r := room{zone: datazone.Zone{Blocks: 1 << 16}, stepwise: true, journalBytes: 8 << 20}
	r.free = r.shortfall(Need{}, Ordinary)
	_, r.setAside = r.limited(true)
	r.optional = r.setAside - r.leastCheckpoint(Need{}, 0)
	admitted := 0
	for deletes := (Need{ChangeBytes: 64 << 10}); r.shortfall(deletes, Deleting) <= 0; admitted++ {
		r.promised = r.promised.Plus(deletes)
	}
	if r.free -= r.optional; admitted == 0 || r.free < 2*r.leastCheckpoint(r.promised, 0) {
		t.Errorf("after %d writes, %d blocks are left for two checkpoints of %d", admitted, r.free, r.leastCheckpoint(r.promised, 0))
	}
}
