package raftstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/untorn-kv/untorn"
)

// CopyOptions lists the application's own keys in the source stable store, because raft.StableStore
// has no way to enumerate keys. Raft's own keys are always copied.
type CopyOptions struct {
	// Keys lists the keys that were stored with Set, and Uint64Keys those stored with SetUint64.
	// They are listed separately because each store encodes numbers in its own way.
	Keys, Uint64Keys [][]byte
}

// Copy migrates a raft node to untorn. It copies the log, the term and the vote from the given
// stores, such as raft-boltdb's, into e's volume, and does not modify the source stores. Raft must
// be shut down during the copy. Afterwards, call [New], and do not use any Store that was created
// on e before the copy.
//
// If the volume already holds raft state, the error wraps [untorn.ErrNotBlank]. If Copy fails or
// the process is killed, New refuses the volume until Copy has been run again.
func Copy(ctx context.Context, e *untorn.Engine, log raft.LogStore, stable raft.StableStore, opts CopyOptions) error {
	if e == nil || log == nil || stable == nil {
		return errors.New("raftstore: Copy needs an engine, a log store and a stable store")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	s := &Store{engine: e}
	if err := s.beginCopy(); err != nil {
		return fmt.Errorf("raftstore: copy: %w", err)
	}
	if err := s.copyStable(stable, opts); err != nil {
		return err
	}
	if err := s.copyLog(ctx, log); err != nil {
		return err
	}
	if err := e.Delete([]byte(copyingKey)); err != nil {
		return fmt.Errorf("raftstore: finish the copy: %w", err)
	}
	return nil
}

// beginCopy marks the store as unfinished, and clears what an earlier try left.
func (s *Store) beginCopy() error {
	_, err := s.engine.Get([]byte(copyingKey))
	if errors.Is(err, untorn.ErrNotFound) {
		err = s.checkBlank()
	}
	if err != nil {
		return err
	}
	var batch untorn.Batch
	batch.DeleteRange([]byte(versionPrefix), []byte(versionEnd))
	batch.Put([]byte(copyingKey), nil)
	if err := s.engine.Apply(&batch); err != nil {
		return err
	}
	return s.setRoomAside()
}

func (s *Store) checkBlank() error {
	if err := s.load(); err != nil {
		return err
	}
	hasStableKey := false
	for _, err := range s.engine.List(untorn.ListOptions{Prefix: []byte(stablePrefix), Limit: 1}) {
		if err != nil {
			return err
		}
		hasStableKey = true
	}
	if hasStableKey || s.last.Load() != 0 {
		return fmt.Errorf("%w: it already holds raft's state; go on with that, or use a new volume", untorn.ErrNotBlank)
	}
	return nil
}

// isMissing follows raft, which knows a stable store's missing key by the error's text.
func isMissing(err error) bool { return err != nil && err.Error() == ErrKeyNotFound.Error() }

// copyStable leaves out zeros and empty values, which is how some stores report a
// missing key.
func (s *Store) copyStable(from raft.StableStore, opts CopyOptions) error {
	for _, key := range append([][]byte{[]byte(termKey), []byte(voteTermKey)}, opts.Uint64Keys...) {
		n, err := from.GetUint64(key)
		if err != nil && !isMissing(err) {
			return fmt.Errorf("raftstore: read %q to copy it: %w", key, err)
		}
		if n == 0 {
			continue
		}
		if err := s.SetUint64(key, n); err != nil {
			return err
		}
	}
	for _, key := range append([][]byte{[]byte(candidateKey)}, opts.Keys...) {
		value, err := from.Get(key)
		if err != nil && !isMissing(err) {
			return fmt.Errorf("raftstore: read %q to copy it: %w", key, err)
		}
		if len(value) == 0 {
			continue
		}
		if err := s.Set(key, value); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) copyLog(ctx context.Context, from raft.LogStore) error {
	// A batch of this size fits the smallest journal.
	const batchEntries, batchBytes = 1024, 2 << 20

	first, last, err := endsOf(from)
	if err != nil {
		return err
	}
	var batch []*raft.Log
	size := 0
	// The second test ends the loop if the index wraps around.
	for index := max(first, 1); index <= last && index != 0; index++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		entry := new(raft.Log)
		err := from.GetLog(index, entry)
		if errors.Is(err, raft.ErrLogNotFound) && index != last {
			continue // Raft leaves a gap when it installs a snapshot.
		}
		if err != nil {
			return fmt.Errorf("raftstore: read entry %d to copy it: %w", index, err)
		}
		batch = append(batch, entry)
		size += len(entry.Data) + len(entry.Extensions)
		if len(batch) == batchEntries || size >= batchBytes || index == last {
			if err := s.StoreLogs(batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	firstNow, lastNow, err := endsOf(from)
	if err == nil && (firstNow != first || lastNow != last) {
		err = errors.New("raftstore: the log changed while it was copied: shut raft down, and copy it again")
	}
	return err
}

func endsOf(log raft.LogStore) (first, last uint64, err error) {
	first, firstErr := log.FirstIndex()
	last, lastErr := log.LastIndex()
	if err := errors.Join(firstErr, lastErr); err != nil {
		return 0, 0, fmt.Errorf("raftstore: find the ends of the log to copy: %w", err)
	}
	return first, last, nil
}
