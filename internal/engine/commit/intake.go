package commit

import (
	"context"
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/engine/view"
	"github.com/untorn-kv/untorn/journal"
)

// An Intake is the way into a pipeline. It does all that a write can do on its
// caller's goroutine, beside other writers. It has no lock and no state.
type Intake struct {
	*Pipeline
	Store *store.Store
	// Loading says that the volume is being restored or imported. How fast it reads afterwards then matters more than the writes.
	Loading bool
	// DeletesNeverWait has deletes that lack room fail with [fault.ErrFull]. It is for a caller that the mover may be waiting for.
	DeletesNeverWait bool
	// Journal lengthens the journal for writes that it cannot hold yet.
	Journal interface {
		// MaxBatchBytes is what the longest journal that can be had holds.
		MaxBatchBytes() int64
		FitBatch(ctx context.Context, recordBytes int64) error
	}
}

// Submit admits writes that are to take effect together, and returns the ID to
// [Pipeline.Wait] for. waits says that the caller is about to do that. If it fails,
// none of the writes has any effect.
func (in Intake) Submit(writes []Write, waits bool) (id uint64, err error) {
	id, err = in.SubmitIf(context.Background(), writes, waits, nil)
	if refused, ok := err.(refusal); ok { //nolint:errorlint // join returns it unwrapped
		return refused.by.Resubmit(refused.writes, waits)
	}
	return id, err
}

// SubmitIf is Submit for writes that join a commit only if condition returns nil. The observer
// is not told of them. The context ends a wait for free space.
func (in Intake) SubmitIf(ctx context.Context, writes []Write, waits bool, condition Condition) (id uint64, err error) {
	cost, err := in.prepare(ctx, writes)
	if err != nil || len(writes) == 0 {
		return 0, err
	}
	// The values have their room by now, so the journal never grows for writes that are then refused.
	for err = errJournalShrank; errors.Is(err, errJournalShrank); {
		err = in.fitJournal(ctx, cost.recordBytes)
		if err == nil {
			id, err = in.join(writes, &cost, condition, waits)
		}
	}
	if err != nil {
		in.Store.Space().Cancel(cost.need.Plus(space.SmallNeed.Times(cost.prepaid)))
	}
	return id, err
}

// prepare checks writes, loads their index and has their room promised.
func (in Intake) prepare(ctx context.Context, writes []Write) (cost, error) {
	cost := costOf(writes)
	if err := in.CheckSize(cost.recordBytes); err != nil {
		return cost, err
	}
	if err := in.health.Admit(); err != nil {
		return cost, err
	}
	if err := in.prefetch(writes); err != nil || len(writes) == 0 {
		return cost, err
	}
	if cost.longInlineBytes > 0 && in.Store.Index().HasRoomForValues() && (in.Loading || !isLongAscendingRun(writes)) {
		cost.inlineLong(in.MaxBatchBytes())
	}
	err := in.reserve(ctx, writes, &cost)
	return cost, err
}

// BatchLimit is the most that the records of writes which go together may take.
func (in Intake) BatchLimit() int64 { return max(in.MaxBatchBytes(), in.Journal.MaxBatchBytes()) }

// CheckSize refuses writes whose records, by [Write.RecordBytes], cannot go in one commit.
func (in Intake) CheckSize(recordBytes int64) error {
	if recordBytes <= in.MaxBatchBytes() || recordBytes <= in.BatchLimit() {
		return nil
	}
	return fmt.Errorf("batch is %w: its journal records may take %d bytes, and the limit is %d; "+
		"split it, or raise MaxSize or grow the volume, whose journal grows with it", fault.ErrTooLarge, recordBytes, in.BatchLimit())
}

// fitJournal returns nil once the journal is long enough for these records.
func (in Intake) fitJournal(ctx context.Context, recordBytes int64) error {
	if recordBytes <= in.MaxBatchBytes() {
		return nil
	}
	if err := in.Journal.FitBatch(ctx, recordBytes); err != nil {
		return err
	}
	return in.CheckSize(recordBytes) // Another growth may have taken the room for a longer journal.
}

func (in Intake) prefetch(writes []Write) error {
	pin, err := in.Store.Space().Pin()
	if err != nil {
		return err
	}
	defer in.Store.Space().Unpin(pin)
	var absent [][]byte
	blind := in.Store.WillBeBlind(len(writes))
	for i := 0; i < len(writes) && err == nil; i++ {
		// The copies keep the callers' keys off the heap on the usual path.
		if w := &writes[i]; w.Kind == journal.DeleteRange {
			err = in.Store.PrefetchRange(append([]byte(nil), w.Key...), append([]byte(nil), w.Arg...))
		} else if w.Kind != journal.Followed && !blind && !in.Store.Index().AtHand(w.Key) {
			absent = append(absent, append([]byte(nil), w.Key...))
		}
	}
	if err != nil || len(absent) == 0 {
		return err
	}
	return in.Store.Prefetch(absent)
}

func (in Intake) reserve(ctx context.Context, writes []Write, cost *cost) error {
	blocks, need := in.Store.Space(), cost.need
	if writes[0].Kind == journal.Move {
		// The mover is what others wait for, so it must not wait itself.
		if !blocks.TryReserve(need, space.Moving) {
			return fault.ErrFull
		}
		return nil
	}
	if need.Entries == 0 {
		if in.credit.draw(blocks, cost) || blocks.TryReserve(need, space.Deleting) {
			return nil
		} else if in.DeletesNeverWait {
			return fault.ErrFull
		}
		return blocks.Reserve(ctx, need, space.Deleting)
	}
	if in.credit.draw(blocks, cost) || blocks.TryReserve(need, space.Ordinary) {
		return nil
	}
	if stored, freed := in.weigh(writes); freed.Covers(stored) {
		// The values go where those that they replace were. In the other place they might take more than those free.
		if stored.InlineBytes > freed.InlineBytes {
			cost.inlineBytes = 0
		} else {
			cost.inlineLong(in.MaxBatchBytes())
		}
		return blocks.Reserve(ctx, need, space.Replacing)
	}
	return blocks.Reserve(ctx, need, space.Ordinary)
}

// weigh returns what writes store and, up to as much, what they overwrite or delete. A put that a later one of the writes
// undoes stores nothing. A write in flight may make the result untrue, which costs the reserve no more than that write's room.
func (in Intake) weigh(writes []Write) (stored, freed view.Load) {
	var changed keyrange.Set
	ranges := make([]keyrange.Range, len(writes))
	for i := len(writes) - 1; i >= 0; i-- {
		// The copies keep the callers' keys off the heap on the usual path.
		w := &writes[i]
		if ranges[i] = keyrange.Only(append([]byte(nil), w.Key...)); w.Kind == journal.DeleteRange {
			ranges[i].End = append([]byte(nil), w.Arg...)
		}
		if w.Kind == journal.Put && !changed.Has(ranges[i].Start) {
			stored.Add(w.Key, int64(len(w.Value)), w.inlineUpTo(datazone.MaxInlineBytes), w.Expires)
		}
		if i > 0 && w.Kind != journal.Followed {
			changed.Add(ranges[i])
		}
	}
	counted := map[string]bool{}
	for i := 0; i < len(writes) && !freed.Covers(stored); i++ {
		in.Store.Weigh(ranges[i], &freed, stored, counted)
	}
	return stored, freed
}
