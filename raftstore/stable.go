package raftstore

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn"
)

// ErrKeyNotFound is what [Store.Get] returns for a missing key. Raft knows it
// by its text, so it is never wrapped.
var ErrKeyNotFound = errors.New("not found")

const maxStableKeyBytes = untorn.MaxKeySize - len(stablePrefix)

// Set stores a value of raft's stable state. The key may have 4087 bytes.
func (s *Store) Set(key, value []byte) error {
	if len(key) > maxStableKeyBytes {
		return fmt.Errorf("raftstore: a key of %d bytes is %w: the limit is %d", len(key), untorn.ErrTooLarge, maxStableKeyBytes)
	}
	if err := s.engine.Put(stableKey(key), value); err != nil {
		return fmt.Errorf("raftstore: set %q: %w", key, err)
	}
	return nil
}

// Get returns a key's value, or [ErrKeyNotFound].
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

// SetUint64 is Set for a number. The two share one set of keys.
func (s *Store) SetUint64(key []byte, n uint64) error {
	return s.Set(key, binary.LittleEndian.AppendUint64(nil, n))
}

// GetUint64 returns 0 and no error for a missing key, as [raft.StableStore] asks.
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
