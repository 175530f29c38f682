// Package raftstore stores the log and the stable state of hashicorp/raft in an untorn volume, as
// raft-boltdb does in a bbolt file. Pass one [Store] to raft as both its LogStore and its
// StableStore:
//
//	store, err := raftstore.New(db)
//	if err != nil {
//		return err
//	}
//	node, err := raft.NewRaft(config, fsm, store, store, snapshots, transport)
//
// All the store's keys start with [Prefix], and the application may use the rest of the volume. To
// migrate an existing node from another store, use [Copy].
//
// # Format
//
// The "1" in each key is the format's version. [New] refuses a volume that has any other key under
// Prefix.
//
//	key                                value
//	"!raft/1/l" index, big-endian u64  a log entry
//	"!raft/1/s" raft's key             raft's value; a number is a little-endian u64
//	"!raft/1/r" raft's key             one byte, which reserves space for a term or a vote until its first Set
//	"!raft/copying"                    empty; present while a Copy is unfinished
//
// A log entry has this layout, with numbers in little-endian order:
//
//	offset  size
//	0       8     Term
//	8       8     AppendedAt, signed seconds since 1970 UTC
//	16      4     AppendedAt, nanoseconds
//	20      4     n, the length of Extensions
//	24      1     Type
//	25      n     Extensions
//	25+n    rest  Data
//
// An entry has no checksum of its own, because the engine verifies every value that it reads.
//
// The package imports only untorn's public API and raft. Its only lock is Store.mu.
package raftstore

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/untorn-kv/untorn"
)

// Prefix is the prefix of every key that a [Store] uses. The application must not write or delete
// keys with this prefix.
const Prefix = "!raft/"

// A Store implements [raft.LogStore] and [raft.StableStore]. It is safe for concurrent use, and
// every write is durable when it returns nil.
//
// A Store allows gaps in the log, such as the one that raft leaves when it installs a snapshot. It
// therefore does not implement [raft.MonotonicLogStore].
type Store struct {
	engine *untorn.Engine

	// mu is held across each write to the log, and guards what follows.
	// Readers never take it, so they do not wait for the device.
	mu sync.Mutex
	// first and last are zero for an empty log.
	first, last atomic.Uint64
	batch       untorn.Batch
	key         logKey
	value       []byte
}

var (
	_ raft.LogStore    = (*Store)(nil)
	_ raft.StableStore = (*Store)(nil)
)

// New returns a Store that keeps its data in e's volume. Use only one Store for each engine at a
// time. The caller still owns e, and should close it after raft has shut down.
//
// New reserves disk space for raft's first term and vote, so call it before the application can
// fill the volume. If the volume does not accept writes, New succeeds without the reservation, and
// the next call of New tries again.
//
// If the keys under [Prefix] are in a format that this release does not know, the error wraps
// [untorn.ErrVersion].
func New(e *untorn.Engine) (*Store, error) {
	if e == nil {
		return nil, errors.New("raftstore: the engine is nil")
	}
	s := &Store{engine: e}
	if err := s.load(); err != nil {
		return nil, fmt.Errorf("raftstore: %w", err)
	}
	err := s.setRoomAside()
	if err != nil && !errors.Is(err, untorn.ErrFull) && !errors.Is(err, untorn.ErrReadOnly) && !errors.Is(err, untorn.ErrFailed) {
		return nil, fmt.Errorf("raftstore: set room aside for the term and the vote: %w", err)
	}
	return s, nil
}

func (s *Store) load() error {
	for entry, err := range s.engine.List(untorn.ListOptions{Prefix: []byte(Prefix), Delimiter: []byte("/")}) {
		if err != nil {
			return err
		}
		if string(entry.Key) == copyingKey {
			return errors.New("a copy into this volume did not finish: call Copy again")
		}
		if string(entry.Key) != versionPrefix {
			return fmt.Errorf("%q is from a later release, or is an application's key under %q: %w",
				entry.Key, Prefix, untorn.ErrVersion)
		}
	}
	first, err := s.neighbour(nil, false)
	if err != nil {
		return err
	}
	last, err := s.neighbour(nil, true)
	s.first.Store(first)
	s.last.Store(last)
	return err
}
