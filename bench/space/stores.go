package main

import (
	"errors"
	"log/slog"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"
	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"go.etcd.io/bbolt"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/bench/internal/store"
)

// A write with a nil value is a delete.
type write struct{ key, value []byte }

// A database is a store with its default options for space.
type database struct {
	// apply returns once a batch is durable.
	apply func(batch []write) error
	// tend, if set, is the upkeep that the store's manual has a running program repeat.
	tend  func() error
	close func() error
}

var openers = map[string]func(dir string) (database, error){
	"untorn": func(dir string) (database, error) {
		engine, err := openUntorn(dir)
		return untornDatabase(engine), err
	},
	"bbolt": openBolt, "pebble": openPebble, "badger": openBadger,
}

func openUntorn(dir string) (*untorn.Engine, error) {
	return untorn.Open(filepath.Join(dir, "space.untorn"), untorn.Options{MaxSize: 1 << 40, Logger: slog.New(slog.DiscardHandler)})
}

func untornDatabase(engine *untorn.Engine) database {
	return database{close: engine.Close, apply: func(batch []write) error {
		var b untorn.Batch
		for _, w := range batch {
			if w.value == nil {
				b.Delete(w.key)
			} else {
				b.Put(w.key, w.value)
			}
		}
		return engine.Apply(&b)
	}}
}

func openBolt(dir string) (database, error) {
	db, err := bbolt.Open(filepath.Join(dir, "bolt.db"), 0o600, &bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType})
	return database{close: db.Close, apply: func(batch []write) error {
		return db.Update(func(tx *bbolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists([]byte("bench"))
			for i := 0; i < len(batch) && err == nil; i++ {
				if w := batch[i]; w.value == nil {
					err = bucket.Delete(w.key)
				} else {
					err = bucket.Put(w.key, w.value)
				}
			}
			return err
		})
	}}, err
}

func openPebble(dir string) (database, error) {
	db, err := store.Pebble{}.OpenDB(store.Config{Dir: dir, Workers: 1})
	return database{close: db.Close, apply: func(batch []write) (err error) {
		b := db.NewBatch()
		for _, w := range batch {
			if w.value == nil {
				err = errors.Join(err, b.Delete(w.key, nil))
			} else {
				err = errors.Join(err, b.Set(w.key, w.value, nil))
			}
		}
		return errors.Join(err, b.Commit(pebble.Sync), b.Close())
	}}, err
}

func openBadger(dir string) (database, error) {
	db, err := badger.Open(badger.DefaultOptions(dir).WithSyncWrites(true).WithCompression(options.None).WithLoggingLevel(badger.ERROR))
	return database{
		close: db.Close,
		apply: func(batch []write) error {
			return db.Update(func(txn *badger.Txn) (err error) {
				for _, w := range batch {
					if w.value == nil {
						err = errors.Join(err, txn.Delete(w.key))
					} else {
						err = errors.Join(err, txn.Set(w.key, w.value))
					}
				}
				return err
			})
		},
		tend: func() error {
			if err := db.RunValueLogGC(0.5); !errors.Is(err, badger.ErrNoRewrite) {
				return err
			}
			return nil
		},
	}, err
}
