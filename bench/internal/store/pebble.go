package store

import (
	"context"
	"errors"
	"hash/maphash"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pebble follows the settings of Pebble's own benchmark tool.
type Pebble struct {
	SeparateValues bool
	// MemoryBytes, if set, is for its cache and its memtables together.
	MemoryBytes int64
}

// Open opens or creates the store.
func (p Pebble) Open(c Config) (KV, error) {
	db, err := p.OpenDB(c)
	kv := pebbleKV{db, &stripes{seed: maphash.MakeSeed()}}
	// Tables that are ingested keep their values inside them.
	if c.LoadOnly && !p.SeparateValues {
		return pebbleIngester{kv, p.options(c), filepath.Join(c.Dir, "incoming")}, err
	}
	return kv, err
}

// OpenDB is Open with all of Pebble in reach.
func (p Pebble) OpenDB(c Config) (*pebble.DB, error) { return pebble.Open(c.Dir, p.options(c)) }

func (p Pebble) options(c Config) *pebble.Options {
	opts := &pebble.Options{
		CacheSize:                   cacheBytes + 4*c.memTableBytes(), // memtables are charged to the cache
		CompactionConcurrencyRange:  func() (int, int) { return 1, 3 },
		DisableWAL:                  c.LoadOnly,
		FormatMajorVersion:          pebble.FormatNewest,
		L0CompactionThreshold:       2,
		L0StopWritesThreshold:       1000,
		LBaseMaxBytes:               64 << 20,
		Logger:                      quietPebble{pebble.DefaultLogger},
		MaxOpenFiles:                16384,
		MemTableSize:                uint64(c.memTableBytes()),
		MemTableStopWritesThreshold: 4,
	}
	for i := range opts.Levels {
		level := &opts.Levels[i]
		level.BlockSize, level.IndexBlockSize = 32<<10, 256<<10
		if c.Reads {
			level.BlockSize = 4 << 10 // a lookup reads a whole block
		}
		level.FilterPolicy = bloom.FilterPolicy(10)
	}
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	opts.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{
			Enabled:               p.SeparateValues,
			MinimumSize:           512,
			MaxBlobReferenceDepth: 10,
			RewriteMinimumAge:     5 * time.Minute,
			TargetGarbageRatio:    1,
		}
	}
	if p.MemoryBytes > 0 {
		opts.CacheSize, opts.MemTableSize = p.MemoryBytes, uint64(min(p.MemoryBytes/4, c.memTableBytes()))
	}
	return opts
}

// cacheBytes is the size of untorn's default cache.
const cacheBytes = 64 << 20

type quietPebble struct{ pebble.Logger }

func (quietPebble) Infof(string, ...any) {}

type pebbleKV struct {
	*pebble.DB
	locks *stripes
}

func (p pebbleKV) Put(key, value []byte) error { return p.Set(key, value, pebble.Sync) }

func (p pebbleKV) Get(key, buf []byte) ([]byte, error) {
	value, closer, err := p.DB.Get(key)
	if err != nil {
		return nil, err
	}
	buf = append(buf[:0], value...)
	return buf, closer.Close()
}

func (p pebbleKV) Load(pairs []Pair) error { return p.putAll(pairs, pebble.NoSync) }

func (p pebbleKV) putAll(pairs []Pair, durability *pebble.WriteOptions) error {
	batch := p.NewBatch()
	for _, pair := range pairs {
		if err := batch.Set(pair.Key, pair.Value, nil); err != nil {
			return err
		}
	}
	if err := batch.Commit(durability); err != nil {
		return err
	}
	return batch.Close()
}

// Loaded also waits for compactions, which would slow the reads that follow.
func (p pebbleKV) Loaded() error {
	err := p.Flush()
	if err == nil {
		p.Settle()
	}
	return err
}

// Settle waits until no flush or compaction is running.
func (p pebbleKV) Settle() {
	for m := p.Metrics(); m.Compact.NumInProgress+m.Flush.NumInProgress > 0; m = p.Metrics() {
		time.Sleep(10 * time.Millisecond)
	}
}

// A pebbleIngester loads whole tables into the last level, which leaves nothing to compact.
type pebbleIngester struct {
	pebbleKV
	opts *pebble.Options
	path string
}

func (p pebbleIngester) Load(pairs []Pair) error {
	file, err := vfs.Default.Create(p.path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	p.opts.EnsureDefaults()
	table := sstable.NewWriter(objstorageprovider.NewFileWritable(file), p.opts.MakeWriterOptions(len(p.opts.Levels)-1, p.TableFormat()))
	for _, pair := range pairs {
		if err := table.Set(pair.Key, pair.Value); err != nil {
			return errors.Join(err, table.Close())
		}
	}
	if err := table.Close(); err != nil {
		return err
	}
	return p.Ingest(context.Background(), []string{p.path})
}
