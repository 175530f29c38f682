package store

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"
)

var boltBucket = []byte("bench")

// boltOptions are etcd's choices: no free list in each commit, and a mapping
// so large that it is never made again.
func boltOptions() *bbolt.Options {
	return &bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType, InitialMmapSize: 10 << 30}
}

// Bolt is one way to open bbolt. Many writers share commits through Batch, and
// a lone one calls Update, which does not wait for company. A batch starts the
// moment that every writer has joined it, or after a millisecond.
type Bolt struct {
	// HalfBatches starts a batch when half have joined, so that the other half
	// gathers while it commits.
	HalfBatches bool
}

// Open opens or creates the store.
func (b Bolt) Open(c Config) (KV, error) {
	db, err := bbolt.Open(filepath.Join(c.Dir, "bolt.db"), 0o600, boltOptions())
	if err != nil {
		return nil, err
	}
	db.MaxBatchSize, db.MaxBatchDelay = c.Workers, time.Millisecond
	if b.HalfBatches {
		db.MaxBatchSize = c.Workers / 2
	}
	kv := boltKV{db, db.Batch}
	if c.Workers == 1 {
		kv.write = db.Update
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucketIfNotExists(boltBucket)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return kv, nil
}

type boltKV struct {
	*bbolt.DB
	write func(func(*bbolt.Tx) error) error
}

func (b boltKV) Put(key, value []byte) error {
	return b.write(func(tx *bbolt.Tx) error { return tx.Bucket(boltBucket).Put(key, value) })
}

func (b boltKV) Get(key, buf []byte) ([]byte, error) {
	err := b.View(func(tx *bbolt.Tx) error {
		value := tx.Bucket(boltBucket).Get(key)
		if value == nil {
			return fmt.Errorf("key %q not found", key)
		}
		buf = append(buf[:0], value...)
		return nil
	})
	return buf, err
}

// Load fills pages completely, as bbolt advises for keys that come in order.
func (b boltKV) Load(pairs []Pair) error { return b.putSorted(boltBucket, pairs, 1) }

// putSorted stores pairs in one transaction, and fills the given share of each page.
func (b boltKV) putSorted(name []byte, pairs []Pair, fill float64) error {
	return b.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists(name)
		if err != nil {
			return err
		}
		bucket.FillPercent = fill
		for _, pair := range pairs {
			if err := bucket.Put(pair.Key, pair.Value); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b boltKV) Loaded() error { return b.Sync() }

// Close stores the free list, without which the next Open would read the whole file into memory.
func (b boltKV) Close() error {
	b.NoFreelistSync = false
	err := b.Update(func(*bbolt.Tx) error { return nil })
	return errors.Join(err, b.DB.Close())
}
