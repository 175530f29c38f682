package powertest

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/untorn-kv/untorn/blockdev"
)

// Prepare overwrites the first sizeBytes of dev with a new run, durably.
func Prepare(ctx context.Context, dev blockdev.Device, sizeBytes int64) (*Run, error) {
	if sizeBytes < MinBytes || sizeBytes > dev.Size() {
		return nil, fmt.Errorf("the test needs from %d bytes up to the target's %d, not %d", MinBytes, dev.Size(), sizeBytes)
	}
	r := &Run{dev: dev, id: rand.Uint64(), rows: rowsIn(sizeBytes)}
	buf := blockdev.Alloc(chunkSlots * blockBytes)
	defer blockdev.Free(buf)

	// The header goes first, so that an interrupted start is recognised as ours.
	// No log names the run until all of it is flushed.
	r.encodeHeader(buf[:blockBytes])
	if err := dev.Write([]blockdev.Request{{Buf: buf[:blockBytes]}}); err != nil {
		return nil, err
	}
	for first := uint64(0); first < r.slots(); first += chunkSlots {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		count := min(chunkSlots, r.slots()-first)
		for i := range count {
			r.fill(buf[i*blockBytes:], first+i, 0)
		}
		if err := dev.Write([]blockdev.Request{{Offset: slotOffset(first), Buf: buf[:count*blockBytes]}}); err != nil {
			return nil, err
		}
	}
	return r, dev.Flush()
}

// Write makes count writes or, if count is 0, goes on until ctx ends or the
// device fails. After each round it logs how many have been acknowledged. With
// flush, a round counts as acknowledged only after a flush.
func (r *Run) Write(ctx context.Context, log io.Writer, count uint64, flush bool) error {
	buf := blockdev.Alloc(lanes * blockBytes)
	defer blockdev.Free(buf)
	round := make([]blockdev.Request, 0, lanes)
	for done := uint64(0); count == 0 || done < count; {
		if err := ctx.Err(); err != nil {
			return err
		}
		for round = round[:0]; len(round) < lanes && (count == 0 || done < count); {
			done++
			block, slot := buf[len(round)*blockBytes:][:blockBytes], r.slotOf(done)
			r.fill(block, slot, done)
			round = append(round, blockdev.Request{Offset: slotOffset(slot), Buf: block})
		}
		err := r.dev.Write(round)
		if err == nil && flush {
			err = r.dev.Flush()
		}
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(log, "run %016x acknowledged %d blocks\n", r.id, done); err != nil {
			return fmt.Errorf("write the log: %w", err)
		}
	}
	return nil
}
