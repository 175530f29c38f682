package store

import (
	"bytes"
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

// EverydayPebble is Pebble with a cache of 256 MiB, and otherwise set up as [Pebble] is.
type EverydayPebble struct{}

var everydayPebble = Pebble{MemoryBytes: 256 << 20}

// Load ingests nine tenths of the records into the last level, where a tree that has
// been written at random keeps about that share, and writes the rest in random order.
func (EverydayPebble) Load(dir string, data Dataset) (err error) {
	kv, err := everydayPebble.Open(Config{Dir: dir, Reads: true, LoadOnly: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, kv.Close()) }()
	ingester, ingested := kv.(pebbleIngester), data.Records()*9/10
	for pairs := range data.Sorted(ingested) {
		if err := ingester.Load(pairs); err != nil {
			return err
		}
	}
	for pairs := range data.Shuffled(ingested, data.Records()) {
		if err := ingester.putAll(pairs, pebble.NoSync); err != nil {
			return err
		}
	}
	return ingester.Loaded()
}

// Open opens the store, and waits for its compactions.
func (EverydayPebble) Open(dir string, _ Dataset) (DB, error) {
	kv, err := everydayPebble.Open(Config{Dir: dir, Reads: true})
	if err != nil {
		return nil, err
	}
	db := pebbleDB{kv.(pebbleKV)}
	if err := db.deleteAppended(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	db.Settle()
	return db, nil
}

type pebbleDB struct{ pebbleKV }

// deleteAppended also compacts the range, because a range tombstone would slow every later read.
func (p pebbleDB) deleteAppended() error {
	appended := Range{[]byte{AppendPrefix}, []byte{AppendPrefix + 1}}
	if n, err := p.Count(appended); n == 0 || err != nil {
		return err
	}
	if err := p.DeleteRange(appended.Start, appended.End, pebble.Sync); err != nil {
		return err
	}
	return p.Compact(context.Background(), appended.Start, appended.End, true)
}

func pebbleRead(from pebble.Reader, key []byte, visit Visit) error {
	value, closer, err := from.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		visit(key, nil)
		return nil
	} else if err != nil {
		return err
	}
	visit(key, value)
	return closer.Close()
}

func (p pebbleDB) Read(key, _ []byte, visit Visit) error { return pebbleRead(p.DB, key, visit) }

func (p pebbleDB) ReadTogether(keys [][]byte, _ []byte, visit Visit) error {
	snapshot := p.NewSnapshot()
	for _, key := range keys {
		if err := pebbleRead(snapshot, key, visit); err != nil {
			return errors.Join(err, snapshot.Close())
		}
	}
	return snapshot.Close()
}

func (r Range) iterOptions() *pebble.IterOptions {
	return &pebble.IterOptions{LowerBound: r.Start, UpperBound: r.End}
}

// iterate returns the iterator's error, which Close reports.
func (p pebbleDB) iterate(r Range, use func(*pebble.Iterator)) error {
	it, err := p.NewIter(r.iterOptions())
	if err != nil {
		return err
	}
	use(it)
	return it.Close()
}

func (p pebbleDB) Scan(r Range, reverse bool, _ int, visit Visit) error {
	return p.iterate(r, func(it *pebble.Iterator) {
		if reverse {
			for ok := it.Last(); ok && visit(it.Key(), it.Value()); {
				ok = it.Prev()
			}
			return
		}
		for ok := it.First(); ok && visit(it.Key(), it.Value()); {
			ok = it.Next()
		}
	})
}

func (p pebbleDB) List(after []byte, _ int, visit Visit) error {
	return p.iterate(Range{Start: after}, func(it *pebble.Iterator) {
		ok := it.First()
		if ok && bytes.Equal(it.Key(), after) {
			ok = it.Next()
		}
		for ok && visit(it.Key(), nil) {
			ok = it.Next()
		}
	})
}

func (p pebbleDB) Walk(start []byte, visit Visit) error {
	return p.Scan(Range{Start: start}, false, 0, visit)
}

// Join clones the first iterator, which gives the second one the same view.
func (p pebbleDB) Join(left, right Range, use func(left, right Cursor)) error {
	first, err := p.NewIter(left.iterOptions())
	if err != nil {
		return err
	}
	second, err := first.Clone(pebble.CloneOptions{IterOptions: right.iterOptions()})
	if err != nil {
		return errors.Join(err, first.Close())
	}
	use(pebbleCursor(first), pebbleCursor(second))
	return errors.Join(first.Close(), second.Close())
}

func pebbleCursor(it *pebble.Iterator) Cursor {
	started := false
	return func() (key, value []byte) {
		if started {
			it.Next()
		} else {
			it.First()
			started = true
		}
		if !it.Valid() {
			return nil, nil
		}
		return it.Key(), it.Value()
	}
}

func (p pebbleDB) Count(r Range) (n int64, err error) {
	err = p.iterate(r, func(it *pebble.Iterator) {
		for ok := it.First(); ok; ok = it.Next() {
			n++
		}
	})
	return n, err
}

func (p pebbleDB) Modify(key, buf []byte, change func(old []byte) []byte) error {
	return p.update([]Change{{Key: key}}, func(batch *pebble.Batch) error {
		old, err := p.Get(key, buf)
		if err != nil {
			return err
		}
		return batch.Set(key, change(old), nil)
	})
}

func (p pebbleDB) Append(pairs []Pair) error { return p.putAll(pairs, pebble.Sync) }
