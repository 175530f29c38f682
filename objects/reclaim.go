package objects

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/untorn-kv/untorn"
)

// sweepInterval is how often writes look for space to give back.
const sweepInterval = time.Minute

// holds counts those in this process who still need what a key stands for: the writer of
// a marked segment, the readers of a blob, and the senders of an upload's parts.
//
// Nothing of it is stored. One process writes to a volume at a time, so what nobody here
// holds is needed by nobody, and a crash lets go of everything. It is shared by all
// Stores, so that two on one prefix respect each other's holds.
var holds = holdTable{counts: map[holdKey]int{}}

type holdTable struct {
	mu     sync.Mutex
	counts map[holdKey]int
}

type holdKey struct {
	engine *untorn.Engine
	key    string
}

// add changes a count, and returns the result.
func (t *holdTable) add(key holdKey, change int) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	count := t.counts[key] + change
	if count == 0 {
		delete(t.counts, key)
	} else {
		t.counts[key] = count
	}
	return count
}

func (s *Store) hold(key []byte)      { holds.add(holdKey{s.engine, string(key)}, 1) }
func (s *Store) release(key []byte)   { holds.add(holdKey{s.engine, string(key)}, -1) }
func (s *Store) held(key []byte) bool { return holds.add(holdKey{s.engine, string(key)}, 0) > 0 }

// free deletes a mark and its chunks, if the mark exists and nobody holds it. Whoever makes
// a mark or lets go of one calls it, so the last of them does the work.
//
// The order of its three steps matters. A reader takes its hold and then makes sure that the
// blob has no mark, so once the mark has been seen no new reader can come. A writer lifts its
// mark and then lets go, so the mark is looked for again after the holds.
func (s *Store) free(mark []byte) error {
	marked, err := exists(s.engine, mark)
	if !marked || s.held(mark) {
		return err
	}
	return s.engine.Update(context.Background(), func(tx *untorn.Tx) error {
		marked, err := exists(tx, mark)
		if !marked {
			return err
		}
		return errors.Join(tx.DeleteRange(s.keys.under(kindChunk, s.keys.suffix(mark))), tx.Delete(mark))
	})
}

// Sweep frees the space of puts that were killed, of objects that were deleted while a process
// that later crashed had them open, and of uploads that have been idle for longer than their MaxIdle.
//
// Few programs need to call Sweep. [New] calls it, and so do writes, at most once a minute; both
// ignore its errors. Sweep continues after an error, and returns all the errors that it met.
func (s *Store) Sweep(ctx context.Context) error {
	if s.engine.Stats().ReadOnly {
		return nil
	}
	var errs []error
	var uploads bool
	for _, kind := range []byte{kindWriting, kindGarbage, kindUpload} {
		for entry, err := range s.engine.List(untorn.ListOptions{Prefix: s.keys.key(kind, "")}) {
			switch {
			case ctx.Err() != nil:
				return ctx.Err()
			case err != nil:
			case kind == kindUpload:
				uploads = true
				err = s.expire(ctx, s.keys.suffix(entry.Key))
			default:
				err = s.free(entry.Key)
			}
			errs = append(errs, err)
		}
	}
	if uploads {
		// If the clock cannot be saved, as on a full volume, uploads are only kept for longer.
		_ = s.engine.Put(s.versionKey(), s.clock.encode())
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("sweep objects: %w", err)
	}
	return nil
}

// sweepIfDue lets one caller sweep in each interval.
func (s *Store) sweepIfDue() {
	due := s.nextSweep.Load()
	if due != nil && time.Until(*due) > 0 {
		return
	}
	next := time.Now().Add(sweepInterval)
	mine := s.nextSweep.CompareAndSwap(due, &next)
	if mine {
		_ = s.Sweep(context.Background()) // What it leaves costs only space, until the next.
	}
}
