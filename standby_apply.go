package untorn

import (
	"context"
	"fmt"

	"github.com/untorn-kv/untorn/internal/engine/commit"
)

// The changes from one mark to the next must take effect together, and with the position of the
// second mark. Usually they are few, and go into one batch that ends with a record of the position.
// A catch-up can be of any size. One that outgrows a batch is written in several, inside a
// savepoint: until that ends, a crash or a Close takes the volume back to the earlier mark.

const (
	// maxAtomicBytes bounds the keys and values that are held in memory for one batch.
	maxAtomicBytes = MaxValueSize + MaxKeySize
	// pieceBytes is the size of the batches of a catch-up that does not fit in one.
	pieceBytes = 2 << 20
)

// An applier writes a primary's changes to a standby's volume. It is for one goroutine.
type applier struct {
	engine *Engine
	// firstCopy says that the volume is marked as unfinished, and so needs no savepoint.
	firstCopy   bool
	inSavepoint bool
	// position is that of the last mark that was submitted.
	position Position

	// writes have yet to be submitted. They take recordBytes of the journal, and hold dataBytes.
	writes                 []commit.Write
	recordBytes, dataBytes int64
	// submitted holds the latest mark that report has yet to wait for. It is nil if nobody listens.
	submitted chan submittedMark
}

type submittedMark struct {
	Pending
	position Position
}

// restart drops the changes since the last mark, and returns the position to watch from.
func (a *applier) restart(fromStart bool) Position {
	a.reset()
	if !fromStart {
		return a.position
	}
	a.add(commit.DeleteRange(nil, nil))
	return Position{}
}

func (a *applier) apply(ctx context.Context, c Change) error {
	if c.Kind == ChangeMark {
		return a.mark(c.Position)
	}
	w, err := writeOfChange(c)
	if err != nil {
		return fmt.Errorf("a change from the primary: %w", err)
	}
	if !a.fits(&w) {
		if err := a.submitPiece(ctx); err != nil {
			return err
		}
	}
	a.add(w)
	return nil
}

func writeOfChange(c Change) (commit.Write, error) {
	switch c.Kind {
	case ChangePut:
		return expiringPut(c.Key, c.Value, c.Expires)
	case ChangeDelete:
		return commit.Delete(c.Key), checkKey(c.Key)
	case ChangeDeleteRange:
		return commit.DeleteRange(c.Key, c.End), checkRange(c.Key, c.End)
	default:
		return commit.Write{}, fmt.Errorf("%w: its kind is %v; upgrade the standby", ErrVersion, c.Kind)
	}
}

// fits says whether the batch has room for w, and for the position after it.
func (a *applier) fits(w *commit.Write) bool {
	maxRecords, maxData := a.engine.intake.MaxBatchBytes()/2, int64(maxAtomicBytes)
	if a.firstCopy || a.inSavepoint {
		maxRecords, maxData = maxRecords/4, pieceBytes
	}
	return len(a.writes) == 0 || a.recordBytes+w.RecordBytes() <= min(maxRecords, pieceBytes) && a.dataBytes+dataBytes(w) <= maxData
}

func dataBytes(w *commit.Write) int64 { return int64(len(w.Key) + len(w.Arg) + len(w.Value)) }

func (a *applier) add(w commit.Write) {
	a.writes = append(a.writes, w)
	a.recordBytes += w.RecordBytes()
	a.dataBytes += dataBytes(&w)
}

func (a *applier) reset() {
	clear(a.writes)
	a.writes, a.recordBytes, a.dataBytes = a.writes[:0], 0, 0
}

func (a *applier) submit() Pending {
	defer a.reset()
	return a.engine.submit("write", a.writes, false)
}

// submitPiece submits changes that end at no mark.
func (a *applier) submitPiece(ctx context.Context) error {
	if !a.firstCopy && !a.inSavepoint {
		if err := a.engine.intake.Flush(); err != nil {
			return err
		}
		a.inSavepoint = true
		if err := a.engine.checkpoints.BeginSavepoint(ctx); err != nil {
			return err
		}
	}
	return a.submit().err
}

func (a *applier) mark(position Position) error {
	if position == a.position && len(a.writes) == 0 && !a.inSavepoint {
		return nil
	}
	a.add(commit.Followed(position.at.Append(nil)))
	pending := a.submit()
	if pending.err != nil {
		return pending.err
	}
	if a.inSavepoint {
		if err := pending.Wait(); err != nil {
			return err
		}
		if err := a.engine.checkpoints.EndSavepoint(); err != nil {
			return err
		}
		a.inSavepoint = false
	}
	a.position = position
	if a.submitted != nil {
		select {
		case <-a.submitted: // The new mark stands for this one too.
		default:
		}
		a.submitted <- submittedMark{pending, position}
	}
	return nil
}

// report calls reached with the marks that have become durable, or else fail, on a goroutine of its
// own. stop waits until it has reported the last mark.
func (a *applier) report(reached func(Position), fail func(error)) (stop func()) {
	submitted, done := make(chan submittedMark, 1), make(chan struct{})
	a.submitted = submitted
	go func() {
		defer close(done)
		for mark := range submitted {
			if err := mark.Wait(); err != nil {
				fail(err)
				continue
			}
			reached(mark.position)
		}
	}()
	return func() {
		close(submitted)
		<-done
	}
}

// close leaves the volume at the last mark that was submitted.
func (a *applier) close() error {
	err := a.engine.Close()
	if a.inSavepoint {
		return nil // The volume goes back to the savepoint, whether or not the last checkpoint was saved.
	}
	return err
}
