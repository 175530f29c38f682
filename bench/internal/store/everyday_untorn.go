package store

import (
	"context"
	"errors"
	"iter"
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

// Walk, Join and Count are built on Scan.

func (u *untornDB) Walk(start []byte, visit Visit) error {
	return u.Scan(Range{Start: start}, false, 0, visit)
}

func (u *untornDB) Join(left, right Range, use func(left, right Cursor)) (err error) {
	snapshot, err := u.Snapshot()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, snapshot.Close()) }()
	var cursors [2]Cursor
	for i, r := range [2]Range{left, right} {
		next, stop := iter.Pull2(snapshot.Scan(untorn.ScanOptions{Start: r.Start, End: r.End}))
		defer stop()
		cursors[i] = func() (key, value []byte) {
			item, failure, _ := next()
			if failure != nil {
				err = failure
				return nil, nil
			}
			return item.Key, item.Value
		}
	}
	use(cursors[0], cursors[1])
	return err
}

func (u *untornDB) Count(r Range) (n int64, err error) {
	err = u.Scan(r, false, 0, func(_, _ []byte) bool {
		n++
		return true
	})
	return n, err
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
