// Package store opens each Go store for the benchmark, set up as its own
// documentation and tools advise, and so that a write which has returned is
// durable. Compression is off everywhere, since the values are random.
//
// It imports package host and the stores, and holds no lock of its own.
package store

import (
	"io"

	"github.com/hashicorp/raft"
)

// Config is what a store's operator would know of a workload.
type Config struct {
	// Dir is the store's own folder: empty, or as the store left it.
	Dir        string
	Workers    int
	ValueBytes int
	// Reads says that the workload looks keys up.
	Reads bool
	// Transacts says that its writes depend on its reads.
	Transacts bool
	// LoadOnly says that the store is closed again once it is loaded, so it needs no log.
	LoadOnly bool
	// NoFlush says that Dir is on the stand-in for a drive that needs no flush.
	NoFlush bool
	// Uncached turns untorn's value cache off.
	Uncached bool
	// MemoryBytes is all the memory that the process may use, or zero for no limit.
	MemoryBytes int64
	// VolumeBytes and JournalBytes size untorn's volume. A journal of zero is the default one.
	VolumeBytes, JournalBytes int64
}

// memTableBytes is the size of each table that Pebble and Badger fill in memory.
func (c Config) memTableBytes() int64 {
	if c.MemoryBytes > 0 {
		return c.MemoryBytes / 16
	}
	return 64 << 20
}

// A Pair is a key with its value.
type Pair struct{ Key, Value []byte }

// KV is a key-value store, safe for concurrent use.
type KV interface {
	// Put returns when the write is durable.
	Put(key, value []byte) error
	// Get copies the value into buf, which has room for it.
	Get(key, buf []byte) ([]byte, error)
	io.Closer
}

// A Loader is a KV with a quick way in for data that is not measured.
type Loader interface {
	// Load stores pairs, which are sorted and follow all earlier ones.
	Load(pairs []Pair) error
	// Loaded makes what was loaded durable and ready to read.
	Loaded() error
}

// Log is a store for raft's log.
type Log interface {
	raft.LogStore
	io.Closer
}
