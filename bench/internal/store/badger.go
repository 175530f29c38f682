package store

import (
	"errors"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/ristretto/v2/z"
)

// OpenBadger opens or creates a Badger store. It has no block cache, as Badger
// advises where nothing is compressed or encrypted.
//
// Concurrent writers share the sync of its value log, but it syncs the
// memtable's log once for each transaction, and no option changes that.
func OpenBadger(c Config) (KV, error) {
	db, err := badger.Open(BadgerOptions(c))
	return &badgerKV{DB: db}, err
}

// BadgerOptions returns the options of [OpenBadger].
func BadgerOptions(c Config) badger.Options {
	return badger.DefaultOptions(c.Dir).
		WithSyncWrites(true).
		WithDetectConflicts(c.Transacts).
		WithMemTableSize(c.memTableBytes()).
		WithMetricsEnabled(false).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithValueThreshold(badgerThreshold(c)).
		WithLoggingLevel(badger.ERROR)
}

// badgerThreshold is the size from which values go to the value log. That
// spares the tree, and costs a second sync, which only many writers can share.
func badgerThreshold(c Config) int64 {
	if c.Workers == 1 {
		return 1 << 20
	}
	return 2 << 10
}

type badgerKV struct {
	*badger.DB
	loading *badger.StreamWriter
}

func (b *badgerKV) Put(key, value []byte) error {
	return b.Update(func(txn *badger.Txn) error { return txn.Set(key, value) })
}

func (b *badgerKV) Get(key, buf []byte) ([]byte, error) {
	err := b.View(func(txn *badger.Txn) error {
		item, err := txn.Get(key)
		if err == nil {
			buf, err = item.ValueCopy(buf)
		}
		return err
	})
	return buf, err
}

// Load writes whole tables, as Badger's own restore does, which leaves nothing to compact.
func (b *badgerKV) Load(pairs []Pair) error {
	if b.loading == nil {
		b.loading = b.NewStreamWriter()
		if err := b.loading.Prepare(); err != nil {
			return err
		}
	}
	buf := z.NewBuffer(1<<20, "load")
	for _, pair := range pairs {
		badger.KVToBuffer(&pb.KV{Key: pair.Key, Value: pair.Value, Version: 1}, buf)
	}
	err := b.loading.Write(buf)
	return errors.Join(err, buf.Release())
}

func (b *badgerKV) Loaded() error {
	loading := b.loading
	if loading == nil {
		return nil
	}
	b.loading = nil
	return loading.Flush()
}
