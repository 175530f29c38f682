package raftstore

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/untorn-kv/untorn"
)

// keptBytes is the largest append whose buffers are kept for the next.
const keptBytes = 4 << 20

// FirstIndex returns the lowest index in the log, or 0 if the log is empty. It does no I/O.
func (s *Store) FirstIndex() (uint64, error) { return s.first.Load(), nil }

// LastIndex returns the highest index in the log, or 0 if the log is empty. It does no I/O.
func (s *Store) LastIndex() (uint64, error) { return s.last.Load(), nil }

// GetLog reads the entry at index into log, and sets every field. If there is no such entry, it
// returns [raft.ErrLogNotFound], unwrapped. AppendedAt is returned in UTC, and an empty Data or
// Extensions is returned as nil.
func (s *Store) GetLog(index uint64, log *raft.Log) error {
	var key logKey
	value, err := s.engine.Get(key.of(index))
	if errors.Is(err, untorn.ErrNotFound) {
		return raft.ErrLogNotFound // raft compares with ==, to send a snapshot instead
	}
	if err == nil {
		*log, err = decodeEntry(index, value)
	}
	if err != nil {
		return fmt.Errorf("raftstore: read entry %d: %w", index, err)
	}
	return nil
}

// StoreLog stores one entry. See [Store.StoreLogs].
func (s *Store) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

// StoreLogs stores the entries atomically, in one commit. An entry replaces any existing entry with
// the same index. The error wraps [untorn.ErrTooLarge] if an entry exceeds [MaxEntrySize], or if
// the entries together exceed the size limit of an [untorn.Batch].
func (s *Store) StoreLogs(logs []*raft.Log) error {
	if len(logs) == 0 {
		return nil
	}
	lowest, highest, totalBytes, err := survey(logs)
	if err != nil {
		return fmt.Errorf("raftstore: %w", err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.batch.Reset()
	for _, log := range logs {
		s.value = appendEntry(s.value[:0], log)
		s.batch.Put(s.key.of(log.Index), s.value)
	}
	err = s.engine.Apply(&s.batch)
	if totalBytes > keptBytes {
		s.batch, s.value = untorn.Batch{}, nil
	}
	if errors.Is(err, untorn.ErrTooLarge) {
		err = fmt.Errorf("%w; or lower raft's MaxAppendEntries", err)
	}
	if err != nil {
		return fmt.Errorf("raftstore: store entries %d to %d: %w", lowest, highest, err)
	}
	// Last goes first, so that no reader sees a first index past the last.
	s.last.Store(max(s.last.Load(), highest))
	s.first.Store(min(cmp.Or(s.first.Load(), lowest), lowest))
	return nil
}

// survey checks entries, and returns their span and their size.
func survey(logs []*raft.Log) (lowest, highest uint64, totalBytes int64, err error) {
	lowest = logs[0].Index
	for _, log := range logs {
		size := len(log.Data) + len(log.Extensions)
		if log.Index == 0 {
			return 0, 0, 0, errors.New("an entry has index 0, but a log starts at 1")
		}
		if size > MaxEntrySize {
			return 0, 0, 0, fmt.Errorf("entry %d is %w: it has %d bytes of data and extensions, and the limit is %d",
				log.Index, untorn.ErrTooLarge, size, MaxEntrySize)
		}
		lowest, highest = min(lowest, log.Index), max(highest, log.Index)
		totalBytes += int64(headerBytes + size)
	}
	return lowest, highest, totalBytes, nil
}

// DeleteRange atomically deletes the entries with indexes from low to high, inclusive. It writes
// one journal record, however many entries it deletes.
func (s *Store) DeleteRange(low, high uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.deleteRange(low, high); err != nil {
		return fmt.Errorf("raftstore: delete entries %d to %d: %w", low, high, err)
	}
	return nil
}

func (s *Store) deleteRange(low, high uint64) (err error) {
	first, last := s.first.Load(), s.last.Load()
	if first == 0 || max(low, first) > min(high, last) {
		return nil
	}
	var lowKey, highKey logKey
	start, end := lowKey.of(low), highKey.of(high)

	// A gap may follow the range, so the new ends are looked up. That comes
	// before the delete, so that an error cannot leave them out of date.
	if low <= first {
		if first, err = s.neighbour(end, false); err != nil {
			return err
		}
	}
	if high >= last {
		if last, err = s.neighbour(start, true); err != nil {
			return err
		}
	}
	// The key just after high's is one byte longer. high+1 could overflow.
	if err := s.engine.DeleteRange(start, append(end, 0)); err != nil {
		return err
	}
	s.first.Store(first)
	s.last.Store(last)
	return nil
}

// neighbour returns the index of the entry after a key, or before it if
// reverse, or 0 if there is none. A nil key stands outside the whole log.
func (s *Store) neighbour(key []byte, reverse bool) (index uint64, err error) {
	opts := untorn.ListOptions{Prefix: []byte(logPrefix), After: key, Reverse: reverse, Limit: 1}
	for entry, err := range s.engine.List(opts) {
		if err != nil {
			return 0, err
		}
		return indexOf(entry.Key)
	}
	return 0, nil
}
