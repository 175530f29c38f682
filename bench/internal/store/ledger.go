package store

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/dgraph-io/badger/v4"
	"go.etcd.io/bbolt"

	"github.com/untorn-kv/untorn"
)

// NumberBytes is the size of a value that holds a number.
const NumberBytes = 8

// Number returns the number that a value holds.
func Number(value []byte) int64 { return int64(binary.BigEndian.Uint64(value)) }

// A Change adds Delta to the number under Key. It is one goroutine's to use.
type Change struct {
	Key   []byte
	Delta int64
	// The store may keep the new value until the transaction ends.
	read, written [NumberBytes]byte
}

// applied returns the value that follows old.
func (c *Change) applied(old []byte) []byte {
	return binary.BigEndian.AppendUint64(c.written[:0], uint64(Number(old)+c.Delta))
}

// A Ledger is a KV whose writes can depend on its reads.
type Ledger interface {
	// Add makes changes to keys that exist and differ, as one serializable
	// transaction, and returns when that is durable.
	Add(changes []Change) error
}

// Add is one call of Update.
func (u UntornKV) Add(changes []Change) error {
	return u.Update(context.Background(), func(tx *untorn.Tx) error {
		for i := range changes {
			c := &changes[i]
			old, err := tx.GetInto(c.Key, c.read[:0])
			if err == nil {
				err = tx.Put(c.Key, c.applied(old))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (b boltKV) Add(changes []Change) error {
	return b.write(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket(boltBucket)
		for i := range changes {
			c := &changes[i]
			if err := bucket.Put(c.Key, c.applied(bucket.Get(c.Key))); err != nil {
				return err
			}
		}
		return nil
	})
}

// Add tries again after a conflict, which Badger leaves to its caller.
func (b *badgerKV) Add(changes []Change) error {
	for {
		err := b.Update(func(txn *badger.Txn) error {
			for i := range changes {
				c := &changes[i]
				item, err := txn.Get(c.Key)
				if err == nil {
					err = item.Value(func(old []byte) error { return txn.Set(c.Key, c.applied(old)) })
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		if !errors.Is(err, badger.ErrConflict) {
			return err
		}
	}
}

func (p pebbleKV) Add(changes []Change) error {
	return p.update(changes, func(batch *pebble.Batch) error { return p.fill(batch, changes) })
}

// update holds the locks of the changes' keys, since Pebble has no transactions that read.
// It lets them go once the batch is visible and before it is durable, which is
// safe because the log is synced in order.
func (p pebbleKV) update(changes []Change, fill func(*pebble.Batch) error) error {
	batch := p.NewBatch()
	var room [2]int
	held := p.locks.lock(changes, room[:0])
	err := fill(batch)
	if err == nil {
		err = p.ApplyNoSyncWait(batch, pebble.Sync)
	}
	p.locks.unlock(held)
	if err == nil {
		err = batch.SyncWait()
	}
	return errors.Join(err, batch.Close())
}

func (p pebbleKV) fill(batch *pebble.Batch, changes []Change) error {
	for i := range changes {
		c := &changes[i]
		old, err := p.Get(c.Key, c.read[:0])
		if err == nil {
			err = batch.Set(c.Key, c.applied(old), nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stripes has so many locks that two keys in use seldom share one.
type stripes struct {
	seed  maphash.Seed
	locks [1 << 16]sync.Mutex
}

// lock takes the keys' locks in ascending order, and appends their numbers to held.
func (s *stripes) lock(changes []Change, held []int) []int {
	for i := range changes {
		held = append(held, int(maphash.Bytes(s.seed, changes[i].Key)%uint64(len(s.locks))))
	}
	slices.Sort(held)
	held = slices.Compact(held)
	for _, stripe := range held {
		s.locks[stripe].Lock()
	}
	return held
}

func (s *stripes) unlock(held []int) {
	for _, stripe := range held {
		s.locks[stripe].Unlock()
	}
}
