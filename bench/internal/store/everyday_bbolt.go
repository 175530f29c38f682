package store

import (
	"bytes"
	"errors"

	"go.etcd.io/bbolt"
)

// EverydayBolt is bbolt, set up as [Bolt] is. No read copies a value.
type EverydayBolt struct{}

// loadFills are used in turn. Random inserts leave bbolt's pages 68% full with values of
// 100 bytes, and 59% with values of 1,000, where a page holds two or three. No single
// fill gives both figures, but these two together come close.
var loadFills = [2]float64{0.61, 0.78}

var appendBucket = []byte{AppendPrefix}

func openBolt(dir string) (boltKV, error) {
	kv, err := Bolt{}.Open(Config{Dir: dir, Workers: 1})
	if err != nil {
		return boltKV{}, err
	}
	return kv.(boltKV), nil
}

// Load writes in key order, which is quick, but leaves pages as full as random inserts would.
func (EverydayBolt) Load(dir string, data Dataset) error {
	kv, err := openBolt(dir)
	if err != nil {
		return err
	}
	kv.NoSync = true
	turn := 0
	for pairs := range data.Sorted(data.Records()) {
		if err := kv.putSorted(boltBucket, pairs, loadFills[turn%2]); err != nil {
			return errors.Join(err, kv.Close())
		}
		turn++
	}
	kv.NoSync = false
	return kv.Close()
}

// Open opens the file.
func (EverydayBolt) Open(dir string, _ Dataset) (DB, error) {
	kv, err := openBolt(dir)
	if err != nil {
		return nil, err
	}
	err = kv.Update(func(tx *bbolt.Tx) error {
		if tx.Bucket(appendBucket) == nil {
			return nil
		}
		return tx.DeleteBucket(appendBucket)
	})
	if err != nil {
		return nil, errors.Join(err, kv.Close())
	}
	return &boltDB{kv}, nil
}

type boltDB struct{ boltKV }

// Tunings offers Update, and to several writers also Batch, sized for all of them or for half.
func (b *boltDB) Tunings(writers int) []func() {
	tunings := []func(){func() { b.write = b.Update }}
	for _, size := range []int{writers, writers / 2} {
		if size > 1 {
			tunings = append(tunings, func() { b.write, b.MaxBatchSize = b.Batch, size })
		}
	}
	return tunings
}

func (b *boltDB) view(use func(*bbolt.Bucket)) error {
	return b.View(func(tx *bbolt.Tx) error {
		use(tx.Bucket(boltBucket))
		return nil
	})
}

func (b *boltDB) Read(key, _ []byte, visit Visit) error {
	return b.view(func(bucket *bbolt.Bucket) { visit(key, bucket.Get(key)) })
}

func (b *boltDB) ReadTogether(keys [][]byte, _ []byte, visit Visit) error {
	return b.view(func(bucket *bbolt.Bucket) {
		for _, key := range keys {
			visit(key, bucket.Get(key))
		}
	})
}

// endsAfter reports whether a key that a cursor has moved forward to is still in r.
func (r Range) endsAfter(key []byte) bool {
	return key != nil && (r.End == nil || bytes.Compare(key, r.End) < 0)
}

func (b *boltDB) Scan(r Range, reverse bool, _ int, visit Visit) error {
	return b.view(func(bucket *bbolt.Bucket) {
		cursor := bucket.Cursor()
		if !reverse {
			for key, value := cursor.Seek(r.Start); r.endsAfter(key) && visit(key, value); {
				key, value = cursor.Next()
			}
			return
		}
		key, value := lastBefore(cursor, r.End)
		for key != nil && (r.Start == nil || bytes.Compare(key, r.Start) >= 0) && visit(key, value) {
			key, value = cursor.Prev()
		}
	})
}

func lastBefore(cursor *bbolt.Cursor, end []byte) (key, value []byte) {
	if end != nil {
		if key, _ := cursor.Seek(end); key != nil {
			return cursor.Prev()
		}
	}
	return cursor.Last()
}

func (b *boltDB) List(after []byte, _ int, visit Visit) error {
	return b.view(func(bucket *bbolt.Bucket) {
		cursor := bucket.Cursor()
		key, _ := cursor.Seek(after)
		if bytes.Equal(key, after) {
			key, _ = cursor.Next()
		}
		for key != nil && visit(key, nil) {
			key, _ = cursor.Next()
		}
	})
}

func (b *boltDB) Walk(start []byte, visit Visit) error {
	return b.Scan(Range{Start: start}, false, 0, visit)
}

func (b *boltDB) Join(left, right Range, use func(left, right Cursor)) error {
	return b.view(func(bucket *bbolt.Bucket) { use(boltCursor(bucket, left), boltCursor(bucket, right)) })
}

func boltCursor(bucket *bbolt.Bucket, r Range) Cursor {
	cursor, started := bucket.Cursor(), false
	return func() (key, value []byte) {
		if started {
			key, value = cursor.Next()
		} else {
			key, value = cursor.Seek(r.Start)
			started = true
		}
		if !r.endsAfter(key) {
			return nil, nil
		}
		return key, value
	}
}

func (b *boltDB) Count(r Range) (n int64, err error) {
	err = b.view(func(bucket *bbolt.Bucket) {
		cursor := bucket.Cursor()
		for key, _ := cursor.Seek(r.Start); r.endsAfter(key); key, _ = cursor.Next() {
			n++
		}
	})
	return n, err
}

func (b *boltDB) Modify(key, _ []byte, change func(old []byte) []byte) error {
	return b.write(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket(boltBucket)
		return bucket.Put(key, change(bucket.Get(key)))
	})
}

func (b *boltDB) Append(pairs []Pair) error { return b.putSorted(appendBucket, pairs, 1) }
