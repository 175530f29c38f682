package space

import (
	"context"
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

func TestSmallDeletesDoNotPassADeleteThatWaits(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.stepwise = true
		small, large := Need{ChangeBytes: 100}, Need{ChangeBytes: 1 << 19}
		for r.TryReserve(large, Deleting) {
			// Each one leaves less room for the buffer.
		}
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		r.queue(ctx, 1000)
		if !r.TryReserve(small, Deleting) {
			t.Error("a delete waits behind a put")
		}
		verdict := make(chan error, 1)
		go func() { verdict <- r.Reserve(ctx, large, Deleting) }()
		r.wantVerdict("the large delete", verdict, errWaiting)
		if r.TryReserve(small, Deleting) {
			t.Error("a small delete takes room that the large one waits for")
		}
		if !r.Pressure().Unsettled {
			t.Error("the checkpoints for the large delete may begin before the earlier deletes are in the index")
		}
		r.Cancel(large)
		r.wantVerdict("the large delete, with room", verdict, nil)
	})
}

// Deletes pass a put that waits, so many writers may have some under way at all times.
func TestDeletesUnderWayDoNotKeepRoomFromBeingMadeForAPut(t *testing.T) {
	inBubble(t, func(r *rig) {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		r.queue(ctx, 2000)
		if !r.TryReserve(Need{ChangeBytes: 100}, Deleting) || r.Pressure().Unsettled {
			t.Error("the delete is refused, or the mover has to wait for it")
		}
	})
}
