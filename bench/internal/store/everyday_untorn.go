package store

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/untorn-kv/untorn"
)

// EverydayUntorn is untorn with no option but MaxSize.
type EverydayUntorn struct{}

func openDefault(dir string, data Dataset) (*untorn.Engine, error) {
	return untorn.Open(filepath.Join(dir, "bench.untorn"), untorn.Options{MaxSize: 4*data.Bytes() + 16<<30})
}

// Load writes the records in random key order, with a few batches in flight.
func (EverydayUntorn) Load(dir string, data Dataset) error {
	engine, err := openDefault(dir, data)
	if err != nil {
		return err
	}
	const writers = 4
	results := make(chan error)
	for i := range int64(writers) {
		go func() {
			var batch untorn.Batch
			for pairs := range data.Shuffled(data.Records()*i/writers, data.Records()*(i+1)/writers) {
				if err := applyPairs(engine, &batch, pairs); err != nil {
					results <- err
					return
				}
			}
			results <- nil
		}()
	}
	for range writers {
		err = errors.Join(err, <-results)
	}
	return errors.Join(err, engine.Close())
}

func applyPairs(engine *untorn.Engine, batch *untorn.Batch, pairs []Pair) error {
	batch.Reset()
	for _, pair := range pairs {
		batch.Put(pair.Key, pair.Value)
	}
	return engine.Apply(batch)
}

// Open opens the volume.
func (EverydayUntorn) Open(dir string, data Dataset) (DB, error) {
	engine, err := openDefault(dir, data)
	if err != nil {
		return nil, err
	}
	if err := engine.DeleteRange([]byte{AppendPrefix}, []byte{AppendPrefix + 1}); err != nil {
		return nil, errors.Join(err, engine.Close())
	}
	return &untornDB{Engine: engine}, nil
}

type untornDB struct {
	*untorn.Engine
	// batch keeps its memory from one Append to the next.
	batch untorn.Batch
}

func (u *untornDB) Read(key, buf []byte, visit Visit) error {
	value, err := u.GetInto(key, buf)
	if err != nil && !errors.Is(err, untorn.ErrNotFound) {
		return err
	}
	if err != nil {
		value = nil
	}
	visit(key, value)
	return nil
}

func (u *untornDB) ReadTogether(keys [][]byte, buf []byte, visit Visit) error {
	snapshot, err := u.Snapshot()
	if err != nil {
		return err
	}
	for _, key := range keys {
		value, err := snapshot.GetInto(key, buf)
		if err != nil {
			return errors.Join(err, snapshot.Close())
		}
		visit(key, value)
	}
	return snapshot.Close()
}

func (u *untornDB) Scan(r Range, reverse bool, limit int, visit Visit) error {
	for item, err := range u.Engine.Scan(untorn.ScanOptions{Start: r.Start, End: r.End, Reverse: reverse, Limit: limit}) {
		if err != nil || !visit(item.Key, item.Value) {
			return err
		}
	}
	return nil
}

func (u *untornDB) List(after []byte, limit int, visit Visit) error {
	for entry, err := range u.Engine.List(untorn.ListOptions{After: after, Limit: limit}) {
		if err != nil || !visit(entry.Key, nil) {
			return err
		}
	}
	return nil
}

func (u *untornDB) Walk(start []byte, visit Visit) error {
	c := u.Cursor(untorn.ScanOptions{})
	for ok := c.Seek(start); ok; ok = c.Next() {
		value, err := c.Value()
		if err != nil || !visit(c.Key(), value) {
			return errors.Join(err, c.Close())
		}
	}
	return c.Close()
}

func (u *untornDB) Join(left, right Range, use func(left, right Cursor)) error {
	return u.View(func(snapshot *untorn.Snapshot) (err error) {
		var cursors [2]Cursor
		for i, r := range [2]Range{left, right} {
			c := snapshot.Cursor(untorn.ScanOptions{Start: r.Start, End: r.End})
			defer func() { err = errors.Join(err, c.Close()) }()
			cursors[i] = func() (key, value []byte) {
				if !c.Next() {
					return nil, nil
				}
				value, failure := c.Value()
				if failure != nil {
					err = failure
					return nil, nil
				}
				return c.Key(), value
			}
		}
		use(cursors[0], cursors[1])
		return err
	})
}

func (u *untornDB) Count(r Range) (int64, error) {
	return u.Engine.Count(untorn.ScanOptions{Start: r.Start, End: r.End})
}

func (u *untornDB) Modify(key, buf []byte, change func(old []byte) []byte) error {
	return u.Update(context.Background(), func(tx *untorn.Tx) error {
		old, err := tx.GetInto(key, buf)
		if err != nil {
			return err
		}
		return tx.Put(key, change(old))
	})
}

func (u *untornDB) Append(pairs []Pair) error { return applyPairs(u.Engine, &u.batch, pairs) }
