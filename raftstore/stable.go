package raftstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/untorn-kv/untorn"
)

// ErrKeyNotFound is returned by [Store.Get] for a missing key. It is never wrapped, because raft
// recognizes the error by its text.
var ErrKeyNotFound = errors.New("not found")

const maxStableKeyBytes = untorn.MaxKeySize - len(stablePrefix)

// The keys under which raft saves its term and its vote.
const termKey, voteTermKey, candidateKey = "CurrentTerm", "LastVoteTerm", "LastVoteCand"

var electionKeys = []string{termKey, voteTermKey, candidateKey}

// setRoomAside stores a placeholder for each of the electionKeys that has no value
// yet. Raft panics if it cannot save its term, and a full volume takes only a write
// that needs no more room than it frees. Values count in whole blocks there, so a
// placeholder of one byte makes way for any value of up to 4 KiB.
func (s *Store) setRoomAside() error {
	var batch untorn.Batch
	for _, key := range electionKeys {
		held := false
		for _, prefix := range []string{stablePrefix, roomPrefix} {
			for entry, err := range s.engine.List(untorn.ListOptions{Prefix: []byte(prefix + key), Limit: 1}) {
				if err != nil {
					return err
				}
				held = held || string(entry.Key) == prefix+key && entry.Size > 0
			}
		}
		if !held {
			batch.Put([]byte(roomPrefix+key), []byte{0})
		}
	}
	if batch.Len() == 0 {
		return nil
	}
	return s.engine.Apply(&batch)
}

// Set stores a value in the stable store. The key may have up to 4087 bytes. Raft's term and vote
// can be stored even when the volume is full, provided that the candidate's name is at most 4 KiB.
func (s *Store) Set(key, value []byte) error {
	if len(key) > maxStableKeyBytes {
		return fmt.Errorf("raftstore: a key of %d bytes is %w: the limit is %d", len(key), untorn.ErrTooLarge, maxStableKeyBytes)
	}
	var batch untorn.Batch
	if len(value) > 0 && slices.Contains(electionKeys, string(key)) {
		batch.Delete([]byte(roomPrefix + string(key)))
	}
	batch.Put(stableKey(key), value)
	if err := s.engine.Apply(&batch); err != nil {
		return fmt.Errorf("raftstore: set %q: %w", key, err)
	}
	return nil
}

// Get returns the value of a key in the stable store, or [ErrKeyNotFound].
func (s *Store) Get(key []byte) ([]byte, error) {
	if len(key) > maxStableKeyBytes {
		return nil, ErrKeyNotFound
	}
	value, err := s.engine.Get(stableKey(key))
	if errors.Is(err, untorn.ErrNotFound) {
		return nil, ErrKeyNotFound
	}
	if err != nil {
		return nil, fmt.Errorf("raftstore: get %q: %w", key, err)
	}
	return value, nil
}

// SetUint64 stores a number in the stable store. Set and SetUint64 share one key space.
func (s *Store) SetUint64(key []byte, n uint64) error {
	return s.Set(key, binary.LittleEndian.AppendUint64(nil, n))
}

// GetUint64 returns the number that SetUint64 stored under key. For a missing key it returns 0 and
// no error, as [raft.StableStore] requires.
func (s *Store) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	switch {
	case errors.Is(err, ErrKeyNotFound):
		return 0, nil
	case err != nil:
		return 0, err
	case len(value) != 8:
		return 0, fmt.Errorf("raftstore: %q holds %d bytes, not a number: read it with Get", key, len(value))
	}
	return binary.LittleEndian.Uint64(value), nil
}
